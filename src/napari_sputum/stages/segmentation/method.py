"""What every segmentation method gives."""

from typing import NamedTuple

import numpy as np

from napari_sputum.core.arrays import Array


class Segmentation(NamedTuple):
    cells: Array
    """Instance labels, one for each nucleus; a cell includes its nucleus. Numbers may skip."""
    nuclei: Array
    twins: Array
    """Pairs (N, 2) of labels whose nuclei lie in one cytoplasm; (n, n) if one label holds both."""
    regions: Array | None = None
    """A method's raw regions or clusters, before they were merged."""
    errors: Array | None = None
    """An iterative method's error at each step, summed over the cells."""


def nothing(shape: tuple[int, int]) -> Segmentation:
    return Segmentation(np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros((0, 2), int))
