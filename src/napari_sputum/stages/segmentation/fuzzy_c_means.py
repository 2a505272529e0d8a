"""Fuzzy c-means segmentation, after Taher et al. (2012), section 4."""

from functools import partial

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.parallel import summing
from napari_sputum.stages.declarations import setting
from napari_sputum.stages.segmentation.clumps import (
    Cell,
    Division,
    cell_by_cell,
)
from napari_sputum.stages.segmentation.clusters import (
    Clustering,
    ClusterSettings,
    cluster_colours,
    divide_by_clusters,
    squared_distances,
    weighted_mean,
)

SETTLED = 0.01
"""Iteration stops when no centre moves by more levels than this."""


class FuzzySettings(ClusterSettings):
    fuzzifier: float = setting(2.0, "Fuzzifier", "How far clusters overlap.", (1.1, 4))
    fuzzy_iterations: int = setting(50, "Iterations", "The most steps that are taken.", (5, 300))


def _divide(cell: Cell, settings: FuzzySettings) -> Division:
    pixels = cell.rgb[cell.mask]
    found = fuzzy_c_means(pixels, settings.clusters, settings.fuzzifier, settings.fuzzy_iterations)
    return divide_by_clusters(cell, found, settings)


def fuzzy_c_means(
    pixels: Array, clusters: int, fuzzifier: float = 2.0, iterations: int = 50
) -> Clustering:
    """Cluster 8-bit pixels (N, 3). The errors are Σ membershipᵐ × distance²."""
    return cluster_colours(
        pixels, clusters, partial(_iterate, fuzzifier=float(fuzzifier), steps=iterations)
    )


@summing
def _iterate(
    colours: Array, counts: Array, affinity: Array, fuzzifier: float, steps: int
) -> tuple[Array, Array, Array]:
    """A colour's memberships are its `affinity` for each cluster, over their sum."""
    clusters, size = affinity.shape
    centres, errors = np.zeros((clusters, 3)), np.zeros(steps)
    weights, distances = np.empty(size, np.float32), np.empty(size, np.float32)
    inverse_total = np.empty(size, np.float32)
    for step in range(steps):
        before = centres.copy()
        inverse_total[:] = 0
        for k in range(clusters):
            inverse_total += affinity[k]
        np.reciprocal(inverse_total, inverse_total)
        for k in range(clusters):
            row, error = affinity[k], np.float32(0)
            for i in range(size):
                weights[i] = row[i] * inverse_total[i]
            weights *= weights if fuzzifier == 2 else weights ** np.float32(fuzzifier - 1)
            weights *= counts
            weighted_mean(colours, weights, centres[k])
            squared_distances(colours, centres[k], distances)
            for i in range(size):
                error += weights[i] * distances[i]
                row[i] = np.float32(100) / (distances[i] + np.float32(0.05))
            if fuzzifier != 2:
                row **= np.float32(1 / (fuzzifier - 1))
            errors[step] += error
        if step > 3 and np.abs(centres - before).max() < SETTLED:
            errors = errors[: step + 1]
            break
    labels = np.zeros(size, np.int32)
    for k in range(1, clusters):
        for i in range(size):
            if affinity[k, i] > affinity[labels[i], i]:
                labels[i] = k
    return labels, centres, errors


METHOD = cell_by_cell(FuzzySettings, _divide)
