"""Logistic regression: the default classifier, over the patch network's judgement and size."""

import numpy as np

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.stages.classification.feature_inputs import FittedSettings, on_scaled_features
from napari_sputum.stages.classification.method import Weights


class LogisticSettings(FittedSettings):
    """It has none of its own."""


def regress(x: Array, y: Mask, importance: Array) -> Array:
    """The coefficients, then the intercept."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(max_iter=500).fit(x, y, importance)
    return np.append(fitted.coef_[0], fitted.intercept_)


def fit(x: Array, y: Mask, importance: Array, settings: LogisticSettings) -> Weights:
    return {"line": regress(x, y, importance)}


def decide(weights: Weights, x: Array, settings: LogisticSettings) -> Array:
    return np.asarray(x @ weights["line"][:-1] + weights["line"][-1])


METHOD = on_scaled_features(LogisticSettings, fit, decide)
