"""A fitted classifier of any method, and its calibration."""

import dataclasses

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.errors import InputError
from napari_sputum.core.parallel import in_parallel
from napari_sputum.stages.classification import logistic
from napari_sputum.stages.classification.folds import folds
from napari_sputum.stages.classification.method import Weights
from napari_sputum.stages.classification.stage import METHODS, ClassificationSettings

MALIGNANT_SHARE = 0.25
"""Every classifier is fitted to this prior, so that a threshold means the same for all."""
FEWEST_CELLS = 3
"""Of each class, to fit or teach a classifier."""


def prior_weights(malignant: Mask, share: float = MALIGNANT_SHARE) -> Array:
    """Weights, 1 on average, that give the malignant cells this share of the whole."""
    actual = np.clip(malignant.mean(), 1e-6, 1 - 1e-6)
    return np.asarray(np.where(malignant, share / actual, (1 - share) / (1 - actual)))


def _importance(table: pd.DataFrame, malignant: Mask) -> Array:
    return np.asarray(table["weight"], float) if "weight" in table else prior_weights(malignant)


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted classifier, as plain arrays."""

    weights: Weights

    @classmethod
    def fit(
        cls, table: pd.DataFrame, malignant: Mask, groups: Array, settings: ClassificationSettings
    ) -> "Classifier":
        """Fit, then calibrate with Platt's sigmoid on decisions from grouped cross-validation."""
        counts = np.bincount(malignant, minlength=2)
        if counts.min() < FEWEST_CELLS:
            raise InputError(
                f"Fitting needs at least {FEWEST_CELLS} benign and {FEWEST_CELLS} malignant cells; "
                f"there are {counts[0]} and {counts[1]}."
            )
        parts = folds(malignant, groups, 3)
        # If one group holds most of a class, leaving it out would measure the gap and not the fit.
        if any((np.bincount(malignant[out], minlength=2) > 0.6 * counts).any() for out in parts):
            parts = folds(malignant, np.arange(len(groups)), 3)
        whole, *others = in_parallel(
            lambda rows: cls.uncalibrated(table[rows], malignant[rows], settings),
            [np.ones(len(table), bool), *(~held_out for held_out in parts)],
        )
        decisions = np.empty(len(table))
        for part, held_out in zip(others, parts, strict=True):
            decisions[held_out] = part.decide(table[held_out], settings)
        sigmoid = logistic.regress(decisions[:, None], malignant, _importance(table, malignant))
        # With few groups, held-out decisions can run backwards by chance; the ranking must not.
        if sigmoid[0] <= 0:
            sigmoid = logistic.regress(
                whole.decide(table, settings)[:, None], malignant, _importance(table, malignant)
            )
        return cls(whole.weights | {"sigmoid": sigmoid})

    @classmethod
    def uncalibrated(
        cls, table: pd.DataFrame, malignant: Mask, settings: ClassificationSettings
    ) -> "Classifier":
        importance = _importance(table, malignant)
        return cls(METHODS[settings.method].fit(table, malignant, importance, settings))

    def decide(self, table: pd.DataFrame, settings: ClassificationSettings) -> Array:
        return METHODS[settings.method].decide(self.weights, table, settings)

    def probability(self, table: pd.DataFrame, settings: ClassificationSettings) -> Array:
        """Of malignancy, for an epithelial cell."""
        slope, intercept = self.weights["sigmoid"]
        return np.asarray(expit(slope * self.decide(table, settings) + intercept))
