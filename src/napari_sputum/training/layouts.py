"""Where cut-out cells lie in a composed scene: scattered, or in sheets, balls, rows and palisades.

Benign and malignant cells are laid out by the same rules, so that a layout tells nothing.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.training.atlas import density, rotations, turns
from napari_sputum.training.labels import NAMES, weights_for
from napari_sputum.training.material import YES, Example

NEIGHBOURS = {
    "tumour": 10, "high grade": 3, "low grade": 2, "squamous": 4, "cervical squamous": 5,
    "epithelial": 3, "bronchial": 10, "columnar": 1, "macrophage": 12, "neutrophil": 12,
    "lymphocyte": 3, "leukocyte": 8, "benign": 12, "red cell": 9, "artefact": 5,
}  # fmt: skip
FLAT_RADIUS = 17.0
"""µm. Larger cells are thin sheets, which others may lie upon."""

# A hexagonal lattice of 19 places, from the middle outward.
_LATTICE = np.array([(row * 0.87, k + row % 2 / 2) for row in range(-2, 3) for k in range(-3, 3)])
_LATTICE = _LATTICE[np.argsort(np.hypot(*_LATTICE.T), kind="stable")[:19]]
_ROW = np.column_stack([np.zeros(19), (np.arange(19) + 1) // 2 * (-1.0) ** np.arange(19)])


class Layout(NamedTuple):
    """Arrays over (scene, place)."""

    cutout: Array
    """-1 for an empty place."""
    position: Array
    """Of the nucleus, in µm from the scene's middle."""
    turn: Array
    """From directions in the scene to those in the cut-out."""
    size: Array
    gain: Array
    """Multiplies the density of each colour."""
    moulded: Array
    """Such cells share out what they both cover; of others, the smaller lies on top."""


class Cutouts:
    """The measurements of the cut-outs that layouts are planned with."""

    def __init__(self, examples: Sequence[Example], variety: float = 1.0) -> None:
        """`variety` scales the random changes to each one's size and stain."""
        self.variety = variety
        self.labels = np.array([NAMES.index(one.points[0].label) for one in examples])
        self.sources = np.array([one.source for one in examples])
        self.centres = np.array([one.points[0][:2] for one in examples])
        self.nucleus_radius = np.array([one.points[0].radius for one in examples])
        self.radius, self.width, self.direction = np.array([*map(_shape, examples)]).T
        stain = np.array([density(one.rgb).sum(axis=(0, 1)).clip(1e-3) for one in examples])
        self.hue = stain / stain.sum(axis=1, keepdims=True)
        self.is_cell = ~np.isin(self.labels, [NAMES.index("artefact"), NAMES.index("red cell")])
        # Herlev's nuclei are larger than those of other laboratories' smears.
        self.shrinks = np.array([one.outlined_by_people for one in examples])
        self._by_size = np.lexsort([self.radius, self.labels])
        self._rank = np.argsort(self._by_size)
        self._label_starts = np.searchsorted(np.sort(self.labels), np.arange(len(NAMES) + 1))

    def draw(
        self, random: np.random.Generator, shape: tuple[int, ...], shares: Mapping[str, float]
    ) -> Array:
        weights = weights_for(self.labels, shares)
        return random.choice(len(weights), shape, p=weights if weights.any() else None)

    def placed(self, random: np.random.Generator, cutout: Array, position: Array) -> Layout:
        """These cut-outs at these positions, turned at random; some in another's hue."""
        shape = cutout.shape
        shrink = random.uniform(-0.42, 0, shape) * self.shrinks[cutout]
        size = np.exp(random.normal(0, 0.07 * self.variety, shape) + shrink)
        donor = random.choice(np.flatnonzero(self.is_cell), shape)
        swap = (random.random(shape) < 0.45 * self.variety) & self.is_cell[cutout]
        gain = np.where(swap[..., None], self.hue[donor] / self.hue[cutout], 1).clip(0.2, 4)
        gain = gain * np.exp(random.normal(0, 0.14 * self.variety**2, (*shape, 1)))
        return Layout(
            cutout, position, turns(random, shape, 0.1), size, gain, np.zeros(shape, bool)
        )

    def scattered(
        self,
        random: np.random.Generator,
        counts: Array,
        places: int,
        reach: Array | float,
        shares: Mapping[str, float] = NEIGHBOURS,
    ) -> Layout:
        """For each scene, its count of cells within `reach` µm of the middle."""
        cutout = self.draw(random, (len(counts), places), shares)
        cutout[np.arange(places) >= counts[:, None]] = -1
        position = random.uniform(-1, 1, (*cutout.shape, 2)) * np.reshape(reach, (-1, 1, 1))
        return self.placed(random, cutout, position)

    def alike(self, random: np.random.Generator, first: Array, places: int) -> Array:
        """For each of these cut-outs, others of its label and about its size."""
        label = self.labels[first, None]
        low, high = self._label_starts[label], self._label_starts[label + 1] - 1
        spread = (high - low) * random.uniform(0, 0.15, (len(first), 1))
        rank = self._rank[first, None] + (random.normal(size=(len(first), places)) * spread).round()
        return np.asarray(self._by_size[rank.astype(int).clip(low, high)])

    def grouped(self, random: np.random.Generator, first: Array) -> Layout:
        """Each of these cut-outs in the middle of its scene, in a cohesive group of its like."""
        count, places = len(first), len(_LATTICE)
        cutout = self.alike(random, first, places)
        cutout[:, 0] = first

        radius, nucleus = self.radius[first], np.maximum(self.nucleus_radius[first], 2)
        slender = radius > 1.25 * self.width[first]
        is_row = random.random(count) < np.where(slender, 0.6, 0.25)
        looseness = random.random(count) ** np.where(radius > FLAT_RADIUS, 0.3, 1.3)
        widest = np.maximum(1.9 * np.where(slender, self.width[first], radius), 2.2 * nucleus)
        base = self.placed(random, cutout, np.zeros((count, places, 2)))
        spacing = (2 * nucleus + (widest - 2 * nucleus) * looseness) * base.size[:, 0]
        in_line = (is_row & (random.random(count) < 0.6))[:, None, None]
        lattice = np.where(in_line, _ROW, _LATTICE) + random.normal(0, 0.13, (count, places, 2))
        lattice[..., 0] *= np.where(is_row & slender, 1.7, 1)[:, None]
        lattice -= lattice[:, :1]
        heading = turns(random, (count,))
        position = lattice * spacing[:, None, None] @ heading
        # The group's middle is seldom the first cell, which may lie at its edge.
        middle = random.normal(0, 0.8, (count, 1, 2))
        outside = np.linalg.norm(lattice - middle, axis=2) > random.uniform(1.1, 3.6, (count, 1))
        cutout = np.where(outside & (np.arange(places) > 0), -1, cutout)

        # In a palisade all cells point one way, across the row.
        aligned = np.swapaxes(heading, 1, 2)[:, None] @ rotations(
            self.direction[cutout] + random.normal(0, 0.13, cutout.shape)
        )
        parallel = slender & (is_row | (random.random(count) < 0.5))
        turn = np.where(parallel[:, None, None, None], aligned, base.turn)
        shared = (base.gain[:, :1] * self.hue[first, None] / self.hue[cutout]).clip(0.2, 4)
        gain = shared * np.exp(random.normal(0, 0.06, (count, places, 1)))
        size = base.size[:, :1] * np.exp(random.normal(0, 0.04, cutout.shape))
        return Layout(cutout, position, turn, size, gain, np.ones(cutout.shape, bool))

    def together(self, *layouts: Layout) -> Layout:
        """The layouts in one, without the cells that would hide an earlier one."""
        whole = Layout(*(np.concatenate(parts, axis=1) for parts in zip(*layouts, strict=True)))
        cutout = whole.cutout.copy()
        radius = self.radius[cutout] * whole.size
        nucleus = np.maximum(self.nucleus_radius[cutout] * whole.size, 1.5)
        for place in range(1, cutout.shape[1]):
            own, earlier = np.s_[:, place, None], np.s_[:, :place]
            gap = np.linalg.norm(whole.position[earlier] - whole.position[own], axis=2)
            is_flat = np.maximum(radius[earlier], radius[own]) > FLAT_RADIUS
            may_overlap = is_flat | (whole.moulded[earlier] & whole.moulded[own])
            least = np.where(
                may_overlap,
                0.75 * (nucleus[earlier] + nucleus[own]),
                0.72 * (radius[earlier] + radius[own]),
            )
            both_flat = np.minimum(radius[earlier], radius[own]) > FLAT_RADIUS
            hides = gap < np.where(both_flat, FLAT_RADIUS, least)
            cutout[(hides & (cutout[earlier] >= 0)).any(axis=1), place] = -1
        whole = whole._replace(cutout=cutout)
        # Empty places cost as much to paint as full ones.
        order = np.argsort(cutout < 0, axis=1, kind="stable")
        order = order[:, : max(1, (cutout >= 0).sum(axis=1).max())]
        return Layout(*(part[np.arange(len(order))[:, None], order] for part in whole))


def _shape(example: Example) -> tuple[float, float, float]:
    """Radius, half width, and the angle of the long axis on the side away from the nucleus."""
    points = (np.argwhere(example.cell == YES) + 0.5) * example.pixel_size
    variances, axes = np.linalg.eigh(np.cov(points.T))
    along = axes[:, 1] * (
        1 if axes[:, 1] @ (points.mean(axis=0) - example.points[0][:2]) > 0 else -1
    )
    radius = np.sqrt(len(points) / np.pi) * example.pixel_size
    return radius, 2 * np.sqrt(variances[0]), np.arctan2(along[1], along[0])
