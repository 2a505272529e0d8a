"""Dividing a mask among seeds, each of which has a reach of its own."""

import numpy as np

from napari_sputum.core.arrays import Array, LabelImage, Mask, Points
from napari_sputum.core.parallel import compiled
from napari_sputum.models.networks.field import POINTER_ERROR, pointer

UNIT = 128
"""The cost of going one reach from a seed."""


@compiled
def peaks(values: Array, radius: int, threshold: float) -> Points:
    """(row, column) of each value above the threshold that is the highest within `radius`."""
    height, width = values.shape
    found = []
    for y in range(height):
        for x in range(width):
            value = values[y, x]
            highest = value > threshold
            for span in (1, radius):  # most pixels already fail beside their neighbours
                if not highest:
                    break
                for v in range(max(y - span, 0), min(y + span + 1, height)):
                    for u in range(max(x - span, 0), min(x + span + 1, width)):
                        beaten = values[v, u] > value or (values[v, u] == value and (v, u) < (y, x))
                        if beaten and (v - y) ** 2 + (u - x) ** 2 <= radius**2:
                            highest = False
            if highest:
                found.append((y, x))
    out = np.empty((len(found), 2), np.int64)
    for i, point in enumerate(found):
        out[i] = point
    return out


def planted(points: Points, shape: tuple[int, ...]) -> LabelImage:
    """A label image with one pixel for each point, numbered from 1."""
    labels = np.zeros(shape[:2], np.int32)
    labels[tuple(points.T)] = np.arange(1, len(points) + 1)
    return labels


@compiled
def grow(
    seeds: LabelImage, centres: Points, reach: Array, mask: Mask, toll: Array, limit: float,
    pointers: Array | None = None,
) -> LabelImage:  # fmt: skip
    """Spread the labels of `seeds` through `mask`, cheapest pixel first, so each stays connected.

    A pixel costs label n its distance from `centres[n - 1]` over `reach[n - 1]`, plus the `toll`
    (in 1/`UNIT`) of every pixel on the way there. No label pays more than `limit`.

    With `pointers`, the field network's two planes, the distance is from where the pixel points.
    """
    height, width = seeds.shape
    labels = seeds.copy()
    levels = int(limit * UNIT)
    cost = np.full((height, width), levels, np.uint16)
    paid = np.zeros((height, width), np.uint16)
    # A bucket queue: for each cost, a linked list of pixels.
    first = np.full(levels, -1, np.int32)
    pixel, following = np.empty(4 * seeds.size, np.int32), np.empty(4 * seeds.size, np.int32)
    entries = 0
    for y in range(height):
        for x in range(width):
            if seeds[y, x]:
                cost[y, x] = 0
                pixel[entries], following[entries], first[0] = y * width + x, first[0], entries
                entries += 1
    for level in range(levels):
        while first[level] >= 0:
            y, x = divmod(pixel[first[level]], width)
            first[level] = following[first[level]]
            if cost[y, x] != level:
                continue
            n = labels[y, x] - 1
            for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                if 0 <= v < height and 0 <= u < width and cost[v, u] > level and mask[v, u]:
                    down, across = centres[n, 0] - v, centres[n, 1] - u
                    distance, allowed = np.sqrt(down**2 + across**2), reach[n]
                    if pointers is not None:
                        allowed += POINTER_ERROR * distance
                        aim = pointer(pointers[0, v, u], pointers[1, v, u])
                        distance = np.sqrt((down - aim[0]) ** 2 + (across - aim[1]) ** 2)
                    tolls = paid[y, x] + toll[v, u]
                    offer = max(level, int(UNIT * distance / allowed) + tolls)
                    if offer < cost[v, u]:
                        cost[v, u], paid[v, u], labels[v, u] = offer, tolls, n + 1
                        pixel[entries], following[entries] = v * width + u, first[offer]
                        first[offer] = entries
                        entries += 1
    return labels


def grow_evenly(points: Points, mask: Mask, farthest: float) -> LabelImage:
    """Each pixel of the mask goes to the nearest point that can reach it."""
    reach = np.full(len(points), farthest / 4)
    no_toll = np.zeros(mask.shape, np.uint8)
    return grow(planted(points, mask.shape), points.astype(float), reach, mask, no_toll, 4.0)
