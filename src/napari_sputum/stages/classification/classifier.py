"""What all classifiers share: their inputs, scaling and calibration.

Each method is a module with `fit(x, y, importance, settings)`, which gives named arrays, and
`decide(weights, x, settings)`, which gives a number that grows with malignancy.
"""

import dataclasses
from collections.abc import Sequence
from importlib import import_module

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.parallel import in_parallel
from napari_sputum.core.vocabulary import FEATURES
from napari_sputum.stages.classification import logistic, rules
from napari_sputum.stages.settings import ClassificationSettings

MALIGNANT_SHARE = 0.25
"""Every classifier is fitted to this prior, so that a threshold means the same for all."""
FEWEST_CELLS = 3
"""Of each class, to fit or teach a classifier."""


def check_features(names: set[str]) -> None:
    if unknown := sorted(names - set(FEATURES)):
        raise InputError(f"it needs features that this version lacks: {', '.join(unknown)}")


def inputs(table: pd.DataFrame, names: Sequence[str]) -> Array:
    """The named features as columns, with logarithms of the skewed ones."""
    for name in set(names) - set(table):
        raise InputError(f"The model's cells were measured without the feature '{name}'.")
    columns = [table[name].to_numpy(float) for name in names]
    return np.column_stack(
        [
            np.log(c.clip(1e-3)) if FEATURES[n].skewed else c
            for n, c in zip(names, columns, strict=True)
        ]
    )


def prior_weights(malignant: Array, share: float = MALIGNANT_SHARE) -> Array:
    """Weights, 1 on average, that give the malignant cells this share of the whole."""
    actual = np.clip(malignant.mean(), 1e-6, 1 - 1e-6)
    return np.asarray(np.where(malignant, share / actual, (1 - share) / (1 - actual)))


def _importance(table: pd.DataFrame, malignant: Array) -> Array:
    return np.asarray(table["weight"], float) if "weight" in table else prior_weights(malignant)


def folds(labels: Array, groups: Array, count: int) -> list[Array]:
    """Masks of the held-out rows. No group is parted, and each class is spread evenly.

    A single group cannot be kept whole; then its rows are dealt out one by one.
    """
    _, classes = np.unique(labels, return_inverse=True)
    names, members = np.unique(groups, return_inverse=True)
    if len(names) == 1:
        members = np.arange(len(labels))
    shares = np.zeros((members.max() + 1, classes.max() + 1))
    np.add.at(shares, (members, classes), 1 / np.bincount(classes)[classes])
    load = np.zeros((min(count, len(shares)), shares.shape[1]))
    fold = np.empty(len(shares), int)
    for group in np.argsort(-shares.max(axis=1), kind="stable"):
        fold[group] = np.argmin(load @ shares[group] + 1e-9 * load.sum(axis=1))
        load[fold[group]] += shares[group]
    return [fold[members] == k for k in range(len(load))]


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted classifier, as plain arrays."""

    weights: dict[str, Array]

    @classmethod
    def fit(
        cls, table: pd.DataFrame, malignant: Array, groups: Array, settings: ClassificationSettings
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
        cls, table: pd.DataFrame, malignant: Array, settings: ClassificationSettings
    ) -> "Classifier":
        if settings.method == "rules":
            return cls({})
        x = inputs(table, settings.features)
        if settings.method == "ann":  # the paper scales these inputs to 0..1
            centre, spread = x.min(axis=0), np.ptp(x, axis=0)
        else:
            centre, spread = x.mean(axis=0), x.std(axis=0)
        spread = np.where(spread > 1e-9, spread, 1)
        method = import_module(f"{__package__}.{settings.method}")
        weights = method.fit(
            (x - centre) / spread, malignant, _importance(table, malignant), settings
        )
        return cls(weights | {"centre": centre, "spread": spread})

    def decide(self, table: pd.DataFrame, settings: ClassificationSettings) -> Array:
        if settings.method == "rules":
            return np.asarray(rules.fired(table, settings).sum(axis=1).to_numpy(float, copy=True))
        x = (inputs(table, settings.features) - self.weights["centre"]) / self.weights["spread"]
        method = import_module(f"{__package__}.{settings.method}")
        return np.asarray(method.decide(self.weights, x, settings))

    def probability(self, table: pd.DataFrame, settings: ClassificationSettings) -> Array:
        """Of malignancy, for an epithelial cell."""
        slope, intercept = self.weights["sigmoid"]
        return np.asarray(expit(slope * self.decide(table, settings) + intercept))
