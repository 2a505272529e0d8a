"""How alike two cells look, by their measured features and the patch network's embedding."""

from typing import NamedTuple

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells
from napari_sputum.core.vocabulary import MEASURED
from napari_sputum.stages.classification.feature_inputs import inputs

MEASURED_COUNT = len(MEASURED)


def looks_of(cells: Cells, centre: Array, spread: Array) -> Array:
    """A row for each cell: the measured features, standardised, and then any embedding."""
    return np.hstack([(inputs(cells.table, list(MEASURED)) - centre) / spread, cells.embedding])


class Reach(NamedTuple):
    """How far a cell's neighbourhood extends, in root-mean-square standard deviations."""

    measured: float
    embedding: float
    measured_alone: float
    """Where there is no embedding."""

    def scaled(self, looks: Array) -> Array:
        """So that the neighbourhood has a radius of 1."""
        size = looks.shape[1] - MEASURED_COUNT
        measured = (self.measured if size else self.measured_alone) * np.sqrt(MEASURED_COUNT)
        units = np.repeat([measured, self.embedding * np.sqrt(size)], [MEASURED_COUNT, size])
        return np.asarray(looks / units, np.float32)


LOOK_ALIKES = Reach(0.38, 0.38, 0.3)
"""Narrow enough that few benign cells have a tumour cell within it."""
SAME_TYPE = Reach(1.2, 0.69, 0.42)


def squared_distances(rows: Array, columns: Array) -> Array:
    distances: Array = rows @ (-2 * columns.T)
    distances += (rows**2).sum(axis=1, keepdims=True)
    distances += (columns**2).sum(axis=1)
    return np.asarray(distances.clip(0, out=distances))
