"""The Gaussian support vector machine of Taher et al. (2015), section 5.2."""

import numpy as np
from scipy.spatial.distance import cdist

from napari_sputum.core.arrays import Array
from napari_sputum.stages.settings import ClassificationSettings


def _gamma(settings: ClassificationSettings) -> float:
    return 1 / (2 * settings.sigma**2)


def fit(
    x: Array, y: Array, importance: Array, settings: ClassificationSettings
) -> dict[str, Array]:
    from sklearn.svm import SVC

    # Unbalanced, overlapping classes would be best served by calling everything benign.
    balanced = importance * (importance.sum() / 2 / np.bincount(y, importance))[y.astype(int)]
    machine = SVC(C=settings.cost, gamma=_gamma(settings)).fit(x, y, balanced)
    return {
        "vectors": machine.support_vectors_,
        "duals": machine.dual_coef_[0],
        "bias": machine.intercept_,
    }


def decide(weights: dict[str, Array], x: Array, settings: ClassificationSettings) -> Array:
    sums = [
        np.exp(-_gamma(settings) * cdist(rows, weights["vectors"], "sqeuclidean"))
        @ weights["duals"]
        for rows in np.array_split(x, 1 + len(x) // 2000)
    ]
    return np.asarray(np.concatenate(sums) + weights["bias"])
