"""Patches around nuclei, real and composed, and the loss on their labels."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_sputum.core.arrays import Array
from napari_sputum.models.bundle import Patch
from napari_sputum.models.networks.patch import fovea
from napari_sputum.training.atlas import Atlas, on_device, turns
from napari_sputum.training.augment import light, photographed, restained, uniform
from napari_sputum.training.backgrounds import Backgrounds
from napari_sputum.training.labels import NAMES, TUMOUR, TYPES, target_table
from napari_sputum.training.layouts import Layout
from napari_sputum.training.loop import mean_where
from napari_sputum.training.material import Example
from napari_sputum.training.scenes import Painter
from napari_sputum.training.smears import Smears

PATCH = Patch(side=72, pixel_size=0.3, stretch=6.5e-4, views=2, embedding_size=48, outputs=TYPES)
VARIETY = 0.6
"""Size and darkness are true signs, and more variety than this hides them."""
ALONE, GROUPED, REAL = 0.4, 0.18, 0.42
"""The shares of a batch: a cut-out among strays, a cut-out in a group, and real pictures."""
CUTOUT_SHARES = {
    "tumour": 29, "high grade": 5.5, "low grade": 1.5, "atypical": 0.2, "squamous": 4.5,
    "cervical squamous": 3.5, "epithelial": 1, "bronchial": 12, "columnar": 2.5,
    "macrophage": 13, "neutrophil": 5, "lymphocyte": 2, "leukocyte": 1.5, "benign": 17,
    "red cell": 2, "artefact": 4,
}  # fmt: skip
FIELD_SHARES = {
    "tumour": 10, "high grade": 15, "low grade": 9, "atypical": 5, "epithelial": 20,
    "cervical squamous": 4, "benign": 10, "squamous": 3, "bronchial": 5, "macrophage": 5,
    "neutrophil": 2, "lymphocyte": 1, "artefact": 1, "leukocyte": 12, "unmarked negative": 14,
    "lavage negative": 3, "likely benign": 5, "red cell": 1, "unknown": 8,
}  # fmt: skip
CROP_SHARES = {
    "high grade": 30, "low grade": 16, "cervical squamous": 30, "columnar": 12, "tumour": 5,
    "benign": 2, "macrophage": 2, "bronchial": 2, "neutrophil": 1,
}  # fmt: skip
CROPS = 0.29
"""The share of the real pictures that are single-cell crops."""


class Batch(NamedTuple):
    rgb: Tensor
    labels: Array
    sources: Array


class Patches:
    """Batches of patches with their labels."""

    def __init__(self, examples: Sequence[Example], patch: Patch = PATCH) -> None:
        self.grid = on_device(fovea(patch) * patch.pixel_size)
        self.painter = Painter(examples, [patch.pixel_size * 0.85], VARIETY)
        self.smears = Smears([one for one in examples if one.role in ("field", "crop")])
        self.atlas = Atlas(self.smears.examples, [patch.pixel_size])
        self._sources = np.array([one.source for one in self.smears.examples])
        self.backgrounds = Backgrounds()
        self.softest = 0.55 / patch.pixel_size
        in_field = self.smears.in_field
        chances = (1 - CROPS) * self.smears.weights(FIELD_SHARES, in_field)
        chances += CROPS * self.smears.weights(CROP_SHARES, ~in_field)
        self._cumulative = np.cumsum(chances) / chances.sum()

    def composed(
        self, random: np.random.Generator, first: Array, grouped: bool, dirt: float = 0.6
    ) -> Tensor:
        """The optical density around each of these cut-outs; with `dirt` of 0, on clean glass."""
        cutouts, count = self.painter.cutouts, len(first)
        own = cutouts.placed(random, first[:, None], np.zeros((count, 1, 2)))
        own = cutouts.grouped(random, first) if grouped else own
        places = 3 if grouped else 7
        strays = random.integers(1, places + 1, count) * (random.random(count) < dirt)
        layout: Layout = cutouts.together(own, cutouts.scattered(random, strays, places, 22))
        # The field network does not always put a nucleus where the labels do.
        wander = np.where(random.random(count) < 0.08, 0.3 * cutouts.radius[first].clip(0, 10), 0.4)
        shift = random.normal(size=(count, 1, 2)) * wander[:, None, None]
        layout = layout._replace(position=layout.position + shift)
        density = self.painter.paint(random, layout, self.grid).density
        index, centre, axes = self.smears.backdrops(random, count, dirt * 0.4)
        backdrop = self.atlas.cut(index, centre, axes, self.grid).transpose(0, 1)
        thinned = on_device(random.uniform(0.25, 0.9, (count, 1, 1, 1)))
        chances = np.where(index < 0, dirt, dirt / 4)
        return density + backdrop * thinned + self.backgrounds.density(random, chances, self.grid)

    def real(self, random: np.random.Generator, points: Array, dirt: float = 0.25) -> Tensor:
        smears, count = self.smears, len(points)
        axes = turns(random, (count,), 0.06) * np.exp(random.normal(0, 0.06, (count, 1, 1)))
        centre = smears.position[points] + random.normal(0, 0.5, (count, 2))
        density = self.atlas.cut(smears.picture[points], centre, axes, self.grid).transpose(0, 1)
        return density + self.backgrounds.density(random, dirt * smears.in_field[points], self.grid)

    def batch(self, random: np.random.Generator, size: int) -> Batch:
        cutouts = self.painter.cutouts
        alone, grouped, real = (max(1, round(size * share)) for share in (ALONE, GROUPED, REAL))
        first = cutouts.draw(random, (alone + grouped,), CUTOUT_SHARES)
        labels = cutouts.labels[first]
        # Some patches of dirt show nothing but what lies between cells.
        empty = (labels[:alone] == NAMES.index("artefact")) & (random.random(alone) < 0.25)
        points = np.searchsorted(self._cumulative, random.random(real))
        density = torch.cat(
            [
                self.composed(random, np.where(empty, -1, first[:alone]), grouped=False),
                self.composed(random, first[alone:], grouped=True),
                self.real(random, points),
            ]
        )
        # As if near the image's edge.
        count = len(density)
        normal = on_device(turns(random, (count,))[:, 0])
        edge = np.where(random.random(count) < 0.08, random.uniform(2, 16, count), np.inf)
        inside = (self.grid @ normal.T < on_device(edge)).permute(2, 0, 1)[:, None]
        rgb = photographed(
            restained(density * inside, uniform(count, -0.2, 1.3).clamp(0.1, 1)), self.softest
        )
        return Batch(
            rgb,
            np.append(labels, self.smears.labels[points]),
            np.append(cutouts.sources[first], self._sources[self.smears.picture[points]]),
        )

    def plain_batch(self, random: np.random.Generator, size: int) -> Batch:
        """Lone cut-outs, as their own microscope shows them; some in other hues, or in mucus."""
        cutouts = self.painter.cutouts
        first = cutouts.draw(random, (size,), CUTOUT_SHARES)
        layout = cutouts.placed(random, first[:, None], random.normal(0, 0.4, (size, 1, 2)))
        density = self.painter.paint(random, layout, self.grid).density
        density = density + self.backgrounds.density(random, np.full(size, 0.4), self.grid)
        return Batch(light(density), cutouts.labels[first], cutouts.sources[first])


@functools.cache
def _targets() -> Tensor:
    return on_device(target_table())


def label_loss(logits: Tensor, labels: Array) -> Tensor:
    """Cross-entropy, where a label may leave several types open, or say nothing at all."""
    target = _targets()[on_device(labels).long()]
    # The smoothing keeps the log-odds of sure cells within a range that still ranks them.
    tumour = target[:, TUMOUR] * 0.99 + 0.002
    known = (target.sum(1) > 0).float()
    log_chances = logits.log_softmax(1)
    allowed = target.index_fill(1, on_device(np.array([TUMOUR])).long(), 0)
    benign = (log_chances + (allowed + 1e-6).log()).logsumexp(1)
    each = tumour * log_chances[:, TUMOUR] + (1 - tumour) * benign
    return -mean_where(each + 0.004 * log_chances.mean(1), known)
