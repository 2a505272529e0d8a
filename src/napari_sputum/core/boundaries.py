"""Exact boundaries of masks, along pixel edges. Pixel (0, 0) spans the corners (0, 0) to (1, 1)."""

import numpy as np

from napari_sputum.core.arrays import Mask, Points
from napari_sputum.core.geometry import Box
from napari_sputum.core.parallel import compiled


@compiled
def _is_set(mask: Mask, y: int, x: int) -> bool:
    return bool(0 <= y < mask.shape[0] and 0 <= x < mask.shape[1] and mask[y, x])


@compiled
def loops(mask: Mask) -> list[Points]:
    """Every boundary, holes included, as (row, column) corners one pixel edge apart."""
    seen = np.zeros(mask.shape, np.bool_)
    found = []
    for top in range(mask.shape[0]):
        for left in range(mask.shape[1]):
            if not mask[top, left] or seen[top, left] or _is_set(mask, top - 1, left):
                continue
            corners = []
            y, x, down, across = top, left, 0, 1  # walking with the outside on the left
            while True:
                corners.append((y + (1 - across - down) // 2, x + (1 + down - across) // 2))
                seen[y, x] |= across == 1
                if not _is_set(mask, y + down, x + across):
                    down, across = across, -down
                elif _is_set(mask, y + down - across, x + across + down):
                    y, x, down, across = y + down - across, x + across + down, -across, down
                else:
                    y, x = y + down, x + across
                if (y, x, down, across) == (top, left, 0, 1):
                    break
            found.append(np.array(corners))
    return found


@compiled
def longest_loop(mask: Mask) -> Points:
    found = loops(mask)
    return found[np.argmax(np.array([len(loop) for loop in found]))]


@compiled
def _turning_corners(loop: Points) -> Points:
    """A loop without the corners at which it runs straight on."""
    turns = np.empty(len(loop), np.bool_)
    for i in range(len(loop)):
        before, after = loop[i - 1], loop[(i + 1) % len(loop)]
        turns[i] = before[0] != after[0] and before[1] != after[1]
    return loop[turns]


def rings_of(mask: Mask, box: Box) -> list[Points]:
    """The `loops` of a mask that covers `box`, as the (x, y) vertices that other tools expect."""
    return [(_turning_corners(loop) + box[:2])[:, ::-1] for loop in loops(mask)]
