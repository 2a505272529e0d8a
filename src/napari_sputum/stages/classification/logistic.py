"""Logistic regression: the default classifier, over the patch network's judgement and size."""

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.stages.settings import ClassificationSettings


def regress(x: Array, y: Array, importance: Array) -> Array:
    """The coefficients, then the intercept."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(max_iter=500).fit(x, y, importance)
    return np.append(fitted.coef_[0], fitted.intercept_)


def fit(
    x: Array, y: Array, importance: Array, settings: ClassificationSettings
) -> dict[str, Array]:
    return {"line": regress(x, y, importance)}


def decide(weights: dict[str, Array], x: Array, settings: ClassificationSettings) -> Array:
    return np.asarray(x @ weights["line"][:-1] + weights["line"][-1])
