"""The Gaussian support vector machine of Taher et al. (2015), section 5.2."""

import numpy as np
from scipy.spatial.distance import cdist

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.stages.classification.feature_inputs import FittedSettings, on_scaled_features
from napari_sputum.stages.classification.method import Weights
from napari_sputum.stages.declarations import setting


class SvmSettings(FittedSettings):
    sigma: float = setting(
        0.6, "σ", "The width of the Gaussian kernel, on standardised features.", (0.1, 5), main=True
    )
    cost: float = setting(1.0, "C", "The cost of a training error.", (0.05, 30))


def _gamma(settings: SvmSettings) -> float:
    return 1 / (2 * settings.sigma**2)


def fit(x: Array, y: Mask, importance: Array, settings: SvmSettings) -> Weights:
    from sklearn.svm import SVC

    # Unbalanced, overlapping classes would be best served by calling everything benign.
    balanced = importance * (importance.sum() / 2 / np.bincount(y, importance))[y.astype(int)]
    machine = SVC(C=settings.cost, gamma=_gamma(settings)).fit(x, y, balanced)
    return {
        "vectors": machine.support_vectors_,
        "duals": machine.dual_coef_[0],
        "bias": machine.intercept_,
    }


def decide(weights: Weights, x: Array, settings: SvmSettings) -> Array:
    sums = [
        np.exp(-_gamma(settings) * cdist(rows, weights["vectors"], "sqeuclidean"))
        @ weights["duals"]
        for rows in np.array_split(x, 1 + len(x) // 2000)
    ]
    return np.asarray(np.concatenate(sums) + weights["bias"])


METHOD = on_scaled_features(SvmSettings, fit, decide)
