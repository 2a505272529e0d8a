"""What the two colour clustering methods share: from a cell to colours, and back to a nucleus."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from napari_sputum.core.arrays import Array
from napari_sputum.core.parallel import compiled, summing
from napari_sputum.stages.declarations import setting
from napari_sputum.stages.segmentation.clumps import Cell, ClumpSettings, Division
from napari_sputum.stages.segmentation.merge_rules import nuclei_of_mask

NOISE_SCALE = 0.3
"""µm. Specks of the nucleus cluster finer than this are smoothed away."""


class ClusterSettings(ClumpSettings):
    clusters: int = setting(
        3, "Clusters", "Colour clusters in each cell; the darkest is nucleus.", (2, 6), main=True
    )
    merge_distance: float = setting(
        15.0,
        "Merge clusters within",
        "Clusters whose mean colours are closer than this merge.",
        (0, 100),
        unit="levels",
        main=True,
    )


class Clustering(NamedTuple):
    labels: Array
    """The cluster of each pixel; 0 is the darkest."""
    centres: Array
    errors: Array
    """The method's criterion at each iteration."""


@compiled
def _distinct(pixels: Array) -> tuple[Array, Array, Array]:
    """Colours as (3, N), their counts, and each pixel's colour; by hashing, which beats sorting."""
    bits = int(np.log2(len(pixels) + 1)) + 2
    slots = np.full(1 << bits, -1, np.int32)
    codes, counts = np.empty(len(pixels), np.int32), np.zeros(len(pixels), np.float32)
    index = np.empty(len(pixels), np.int32)
    found = 0
    for i in range(len(pixels)):
        code = np.int64(pixels[i, 0]) << 16 | np.int64(pixels[i, 1]) << 8 | np.int64(pixels[i, 2])
        slot = (code * 2654435761 & 0xFFFFFFFF) >> (32 - bits)
        while slots[slot] >= 0 and codes[slots[slot]] != code:
            slot = (slot + 1) & (slots.size - 1)
        if slots[slot] < 0:
            slots[slot], codes[found] = found, code
            found += 1
        index[i] = slots[slot]
        counts[slots[slot]] += 1
    colours = np.empty((3, found), np.float32)
    for channel in range(3):
        colours[channel] = codes[:found] >> (16 - 8 * channel) & 255
    return colours, counts[:found], index


def cluster_colours(
    pixels: Array, count: int, method: Callable[[Array, Array, Array], tuple[Array, Array, Array]]
) -> Clustering:
    """Cluster 8-bit pixels (N, 3), each distinct colour once.

    `method` takes the colours, their counts and a seeded random start (count, colours), and gives
    the colours' labels, the centres and the errors.
    """
    colours, weights, index = _distinct(np.ascontiguousarray(pixels))
    start = np.random.default_rng(0).random((count, len(weights)), np.float32)
    labels, centres, errors = method(colours, weights, start)
    empty = np.bincount(labels, minlength=count) == 0
    order = np.argsort(np.where(empty, np.inf, centres.sum(axis=1)))
    return Clustering(np.argsort(order).astype(np.uint8)[labels][index], centres[order], errors)


@compiled
def squared_distances(colours: Array, centre: Array, out: Array) -> None:
    red, green, blue = colours[0], colours[1], colours[2]
    r, g, b = np.float32(centre[0]), np.float32(centre[1]), np.float32(centre[2])
    for i in range(out.size):
        out[i] = (red[i] - r) ** 2 + (green[i] - g) ** 2 + (blue[i] - b) ** 2


@summing
def weighted_mean(colours: Array, weights: Array, centre: Array) -> None:
    """Move `centre` to the colours' mean, unless nothing has any weight."""
    red, green, blue = colours[0], colours[1], colours[2]
    total = r = g = b = np.float32(0)
    for i in range(weights.size):
        total += weights[i]
        r += weights[i] * red[i]
        g += weights[i] * green[i]
        b += weights[i] * blue[i]
    if total > 0:
        centre[0], centre[1], centre[2] = r / total, g / total, b / total


def divide_by_clusters(cell: Cell, found: Clustering, settings: ClusterSettings) -> Division:
    """The darkest cluster, with those whose means are close to it, is nucleus."""
    regions = np.zeros(cell.mask.shape, np.uint8)
    regions[cell.mask] = found.labels + 1
    close = np.linalg.norm(found.centres - found.centres[0], axis=1) <= settings.merge_distance
    close[found.labels.max() :] = False  # the lightest cluster is always cytoplasm
    dark = np.append(False, close)[regions].astype(np.float32)
    dark = ndimage.gaussian_filter(dark, NOISE_SCALE / cell.pixel_size, truncate=2) > 0.5
    return Division(nuclei_of_mask(cell, dark, settings), regions, found.errors)
