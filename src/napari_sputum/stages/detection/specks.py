"""Dropping specks and filling holes, on runs of pixels: fast enough to follow a slider."""

import numpy as np

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.parallel import compiled


@compiled
def _root(parents: Array, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@compiled
def flip_small_parts(mask: Mask, value: bool, limit: float) -> None:
    """Invert, in place, each 4-connected part that equals `value` and has under `limit` pixels."""
    height, width = mask.shape
    most = height * (width // 2 + 1)
    starts, ends = np.empty(most, np.int32), np.empty(most, np.int32)
    parents = np.empty(most, np.int32)
    first_run = np.zeros(height + 1, np.int64)
    count = 0
    for y in range(height):
        row, x = mask[y], 0
        above = first_run[max(y - 1, 0)]
        while True:
            while x < width and row[x] != value:
                x += 1
            if x == width:
                break
            starts[count], parents[count] = x, count
            while x < width and row[x] == value:
                x += 1
            ends[count] = x
            while above < first_run[y] and ends[above] <= starts[count]:
                above += 1
            touching = above
            while touching < first_run[y] and starts[touching] < x:
                parents[_root(parents, count)] = _root(parents, touching)
                touching += 1
            count += 1
        first_run[y + 1] = count
    areas = np.zeros(count, np.int64)
    for run in range(count):
        areas[_root(parents, run)] += ends[run] - starts[run]
    for y in range(height):
        for run in range(first_run[y], first_run[y + 1]):
            if areas[_root(parents, run)] < limit:
                mask[y, starts[run] : ends[run]] = not value
