"""Sensitivity and its kin, with confidence intervals that respect groups."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaincinv, ndtr, stdtrit

from napari_sputum.core.arrays import Array
from napari_sputum.core.proportions import exact_interval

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


Interval = tuple[float, float, float]
"""A figure, and the low and high ends of its 95% interval."""


def interval(
    figure: Callable[[Array], float], groups: Array, at_least: tuple[float, float] | None = None
) -> Interval:
    """By resampling whole groups. `figure` takes row weights. One group gives no interval.

    Groups that all agree resample to no width at all, so the interval also covers `at_least`:
    the one that independent rows would have.
    """
    names, member = np.unique(groups, return_inverse=True)
    value, count = figure(np.ones(len(groups))), len(names)
    if count < 2 or np.isnan(value):
        return value, np.nan, np.nan
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    # Plain percentiles are too narrow with few groups (Hesterberg's expanded interval).
    tail = ndtr(stdtrit(count - 1, 0.025) * np.sqrt(count / (count - 1)))
    ends = [*np.nanquantile([figure(draw[member]) for draw in draws], [tail, 1 - tail])]
    ends += at_least or []
    return value, float(min(ends)), float(max(ends))


def quotient(part: Array, whole: Array) -> Callable[[Array], float]:
    return lambda weight: ratio(weight @ part, weight @ whole)


def share_interval(part: Array, whole: Array, groups: Array) -> Interval:
    """Of successes among trials; no narrower than Clopper and Pearson's."""
    return interval(quotient(part, whole), groups, exact_interval(part.sum(), whole.sum()))


def rate_interval(events: Array, exposure: Array, groups: Array) -> Interval:
    """No narrower than Poisson's exact interval."""
    count, total = events.sum(), exposure.sum()
    low, high = gammaincinv(count, 0.025) if count else 0, gammaincinv(count + 1, 0.975)
    return interval(quotient(events, exposure), groups, (low / total, high / total))


def difference_interval(gained: Array, groups: Array) -> Interval:
    """Of the mean of paired outcomes of 1, 0 or -1; no narrower than Agresti and Min's."""
    count, net = len(gained) + 2, gained.sum()
    error = 1.96 * np.sqrt(np.count_nonzero(gained) + 1 - net**2 / count)
    ends = max((net - error) / count, -1), min((net + error) / count, 1)
    return interval(quotient(gained, np.ones(len(gained))), groups, ends)


def auc_interval(truth: Array, score: Array, groups: Array) -> Interval:
    """Of both classes; no narrower than the score interval of Hanley and McNeil's variance."""
    areas = np.linspace(0, 1, 2001)
    ties = (1 - areas) / (2 - areas) + areas / (1 + areas)
    pairs = truth.sum() * (~truth).sum()
    variance = areas * (1 - areas) * (1 + (len(truth) / 2 - 1) * ties) / pairs
    plausible = areas[np.abs(areas - auc(truth, score)) <= 1.96 * np.sqrt(variance) + areas[1]]
    return interval(partial(auc, truth, score), groups, (plausible[0], plausible[-1]))
