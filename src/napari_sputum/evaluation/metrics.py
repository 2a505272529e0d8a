"""Sensitivity and its kin, with confidence intervals that respect groups."""

from collections.abc import Callable
from typing import Any

import numpy as np

from napari_sputum.core.arrays import Array

RESAMPLES = 500


def ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else np.nan


def confusion(truth: Array, found: Array) -> Array:
    """True negatives, false positives, false negatives, true positives. Truth of -1 is unknown."""
    positive, negative = truth == 1, truth == 0
    hits, alarms = np.count_nonzero(positive & found), np.count_nonzero(negative & found)
    return np.array(
        [np.count_nonzero(negative) - alarms, alarms, np.count_nonzero(positive) - hits, hits]
    )


def rates(counts: Array) -> dict[str, float]:
    """From `confusion`."""
    cleared, alarms, misses, hits = counts
    return {
        "sensitivity": ratio(hits, hits + misses),
        "specificity": ratio(cleared, cleared + alarms),
        "accuracy": ratio(hits + cleared, counts.sum()),
        "dice": ratio(2 * hits, 2 * hits + alarms + misses),
    }


def roc(truth: Array, score: Array, weight: Array | None = None) -> tuple[Array, Array]:
    """False and true positive counts, from the highest threshold down."""
    rank = np.unique(-score, return_inverse=True)[1]
    weight = np.ones(len(score)) if weight is None else weight
    alarms, hits = (
        np.append(0, np.bincount(rank, weight * side).cumsum()) for side in (~truth, truth)
    )
    return alarms, hits


def auc(truth: Array, score: Array, weight: Array | None = None) -> float:
    """NaN unless both classes occur."""
    alarms, hits = roc(truth, score, weight)
    return ratio(float(np.trapezoid(hits, alarms)), alarms[-1] * hits[-1])


def interval(figure: Callable[[Array], float], groups: Array) -> tuple[float, float, float]:
    """A figure and its 95% interval, by resampling whole groups. `figure` takes row weights."""
    names, member = np.unique(groups, return_inverse=True)
    value = figure(np.ones(len(groups)))
    if len(names) < 2 or np.isnan(value):
        return value, np.nan, np.nan
    draws = np.random.default_rng(0).multinomial(
        len(names), [1 / len(names)] * len(names), RESAMPLES
    )
    low, high = np.nanquantile([figure(draw[member]) for draw in draws], [0.025, 0.975])
    return value, float(low), float(high)
