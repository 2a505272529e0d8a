"""Hopfield network segmentation, after Taher et al. (2012), section 3.

A grid of neurons has a row for each colour and a column for each class. In each row the neuron
with the largest input U fires, and U falls by μ(t) R², where R is the distance from the colour
to the class's mean and μ(t) = t (T − t).
"""

from functools import partial

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.parallel import compiled, summing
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


class HopfieldSettings(ClusterSettings):
    hopfield_iterations: int = setting(
        120, "Iterations", "T, the most steps that the network takes.", (5, 500)
    )


def _divide(cell: Cell, settings: HopfieldSettings) -> Division:
    found = hopfield(cell.rgb[cell.mask], settings.clusters, settings.hopfield_iterations)
    return divide_by_clusters(cell, found, settings)


def hopfield(pixels: Array, classes: int, iterations: int = 120) -> Clustering:
    """Cluster 8-bit pixels (N, 3). The errors are Σ R² V."""
    return cluster_colours(pixels, classes, partial(_settle, steps=iterations))


@compiled
def _fire(inputs: Array, winner: Array) -> int:
    """Set each row's winner; returns how many changed."""
    best, choice = inputs[0].copy(), np.zeros(winner.size, np.int32)
    for k in range(1, len(inputs)):
        column = inputs[k]
        for i in range(winner.size):
            choice[i] = k if column[i] > best[i] else choice[i]
            best[i] = max(best[i], column[i])
    changed = 0
    for i in range(winner.size):
        changed += choice[i] != winner[i]
        winner[i] = choice[i]
    return changed


@summing
def _settle(colours: Array, counts: Array, inputs: Array, steps: int) -> tuple[Array, Array, Array]:
    classes, size = inputs.shape
    winner = np.full(size, -1, np.int32)
    centres, errors = np.zeros((classes, 3)), np.zeros(steps)
    members, distances = np.empty(size, np.float32), np.empty(size, np.float32)
    for t in range(1, steps + 1):
        if _fire(inputs, winner) == 0:
            return winner, centres, errors[: t - 1]
        rate = np.float32(t * (steps - t))
        for k in range(classes):
            for i in range(size):
                members[i] = counts[i] if winner[i] == k else 0
            weighted_mean(colours, members, centres[k])
            squared_distances(colours, centres[k], distances)
            column, error = inputs[k], np.float32(0)
            for i in range(size):
                error += members[i] * distances[i]
                column[i] -= rate * distances[i]
            errors[t - 1] += error
    return winner, centres, errors


METHOD = cell_by_cell(HopfieldSettings, _divide)
