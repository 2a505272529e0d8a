"""Views of real pictures, with their targets."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_sputum.core.arrays import Array
from napari_sputum.training.atlas import turns
from napari_sputum.training.labels import NAMES, weights_for
from napari_sputum.training.material import UNSURE, YES, Example

CLEAR_OF_NUCLEI = 8.0
"""µm from the edge of any nucleus, for a place where a cut-out may be laid."""


def known_masks(example: Example) -> list[Array]:
    """Cell, where that is known, nucleus, and where that is known."""
    return [
        plane for mask in (example.cell, example.nucleus) for plane in (mask == YES, mask != UNSURE)
    ]


class Smears:
    """The labelled points of some pictures, and places between them."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        points = [(n, point) for n, one in enumerate(examples) for point in one.points]
        self.picture = np.array([n for n, _ in points], int)
        self.position = np.reshape([point[:2] for _, point in points], (-1, 2))
        self.radius = np.array([point.radius for _, point in points])
        self.labels = np.array([NAMES.index(point.label) for _, point in points], int)
        self.extents = np.array([one.extent for one in examples])
        self.in_field = np.array([examples[n].role == "field" for n in self.picture], bool)
        self._gaps = np.vstack([[-1, 0, 0], *(_gaps(n, one) for n, one in enumerate(examples))])

    def weights(self, shares: Mapping[str, float], among: Array) -> Array:
        """Chances for the points; a picture with many of one label counts for less than all."""
        weights = np.zeros(len(self.labels))
        _, pair, alike = np.unique(
            self.picture * len(NAMES) + self.labels, return_inverse=True, return_counts=True
        )
        damped = (1 / np.sqrt(alike[pair]))[among]
        mean = np.bincount(self.labels[among], damped) / np.bincount(self.labels[among]).clip(1)
        weights[among] = weights_for(self.labels[among], shares) * damped / mean[self.labels[among]]
        return weights

    def backdrops(
        self, random: np.random.Generator, count: int, share: float
    ) -> tuple[Array, Array, Array]:
        """`Atlas.cut`'s index, centre and axes: a share of real backgrounds, and else glass."""
        places = self._gaps[random.integers(len(self._gaps), size=count)]
        index = np.where(random.random(count) < share, places[:, 0], -1).astype(int)
        return index, places[:, 1:], turns(random, (count,))


def _gaps(number: int, example: Example) -> Array:
    """Rows of (number, y, x)."""
    if example.role != "field" or not example.points or example.pixel_size > 0.5:
        return np.zeros((0, 3))
    places = np.random.default_rng(number).uniform(0.1, 0.9, (60, 2)) * example.extent
    points = np.array([point[:3] for point in example.points])
    distance, nearest = KDTree(points[:, :2]).query(places)
    places = places[distance > points[nearest, 2] + CLEAR_OF_NUCLEI]
    return np.column_stack([np.full(len(places), number), places])
