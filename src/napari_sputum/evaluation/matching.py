"""Pairing the cells that were found with the cells that people marked."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from napari_sputum.core.arrays import Array

REACH = 5.0
"""µm between a mark and the centre of its nucleus, at most."""


def pair_up(marks: Array, found: Array, reach: float) -> Array:
    """For each mark, the row of `found` that is paired with it, one to one; or -1."""
    partner = np.full(len(marks), -1)
    if len(marks) and len(found):
        near = np.unique(
            np.concatenate([[], *KDTree(found).query_ball_point(marks, reach)])
        ).astype(int)
        distance = cdist(marks, found[near])
        rows, columns = linear_sum_assignment(np.where(distance <= reach, distance, 1e6))
        close = distance[rows, columns] <= reach
        partner[rows[close]] = near[columns[close]]
    return partner
