"""The network that tells scale, focus, and whether a picture is Pap cytology at all.

Its labels come free: each view is enlarged and blurred by a known amount.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_sputum.core.arrays import Array
from napari_sputum.models.networks.survey import ANSWERS, BLOCK
from napari_sputum.training.architectures import SurveyNet, Weights
from napari_sputum.training.atlas import DEVICE, Atlas, on_device, square_grid, turns
from napari_sputum.training.augment import blurred, photographed, restained, uniform
from napari_sputum.training.backgrounds import Backgrounds
from napari_sputum.training.field_network import mixed_layout
from napari_sputum.training.labels import NAMES
from napari_sputum.training.layouts import Layout
from napari_sputum.training.loop import Run, fit, known_entropy, mean_where, predict
from napari_sputum.training.material import Example
from napari_sputum.training.onnx_files import export
from napari_sputum.training.scenes import Painter

SIDE, STEPS, BATCH = 112, 1800, 28
SHARES = {"field": 0.48, "crop": 0.05, "photograph": 0.15, "composed": 0.32}
PIXEL_SIZES = (0.4, 0.8, 1.6)
OCTAVES = 1.7
"""Views are up to this many doublings larger or smaller than they should be."""
MOST_BLUR = 3.2
TUMOUR_SIZES = (0.12, 0.22)
"""The mean and spread of the logarithm of a scene's tumour cells' enlargement."""
ALONE = {"tumour": 10, "high grade": 4, "macrophage": 4, "bronchial": 2, "neutrophil": 1}


class Views(NamedTuple):
    rgb: Tensor
    octaves: Tensor
    knows_scale: Tensor
    blur: Tensor
    stained: Tensor
    foreign: Tensor


class Surveys:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.grid = square_grid(SIDE, 1)
        self.pictures = [one for one in examples if one.role != "cutout"]
        self.atlas = Atlas(self.pictures, PIXEL_SIZES)
        self.painter = Painter(examples, PIXEL_SIZES)
        self.backgrounds = Backgrounds()
        self.roles = np.array([one.role for one in self.pictures])
        self.extents = np.array([one.extent for one in self.pictures])
        # A source with few pictures counts for more than their number.
        _, kind, alike = np.unique(
            [one.role + one.source for one in self.pictures],
            return_inverse=True,
            return_counts=True,
        )
        chances = alike[kind] ** -0.5
        for role in set(self.roles):
            chances[self.roles == role] *= SHARES[role] / chances[self.roles == role].sum()
        self._chances = chances / chances.sum()

    def _layout(self, random: np.random.Generator, reach: Array) -> Layout:
        """Half of the scenes hold one kind of cell alone, as a field of carcinoma may."""
        cutouts, count = self.painter.cutouts, len(reach)
        mixed = mixed_layout(random, cutouts, count, reach)
        first = cutouts.draw(random, (count,), ALONE)
        donors = cutouts.alike(random, first, mixed.cutout.shape[1])
        is_pure = random.random((count, 1)) < 0.5
        pure = cutouts.placed(random, np.where(mixed.cutout < 0, -1, donors), mixed.position)
        pure = pure._replace(moulded=mixed.moulded)
        chosen = (
            np.where(is_pure.reshape(-1, *[1] * (one.ndim - 1)), one, other)
            for one, other in zip(pure, mixed, strict=True)
        )
        layout = Layout(*chosen)
        # Tumours come in every size, so the scale must be read from the normal cells among them.
        tumour_size = np.exp(random.normal(*TUMOUR_SIZES, (count, 1)))
        is_tumour = cutouts.labels[layout.cutout] == NAMES.index("tumour")
        size = layout.size * np.where(is_tumour, tumour_size, 1)
        return cutouts.together(layout._replace(size=size))

    def batch(self, random: np.random.Generator, size: int) -> Views:
        composed = max(1, round(size * SHARES["composed"]))
        real = size - composed
        index = random.choice(len(self.pictures), real, p=self._chances)
        roles = np.append(self.roles[index], ["composed"] * composed)
        octaves = random.uniform(-OCTAVES, OCTAVES, size) * np.where(roles == "crop", 0.15, 1)
        # The data sets' own pixel sizes are estimates, and cells shrink and swell with the method.
        zoom = 2 ** (octaves + random.normal(0, 0.08, size))
        axes = turns(random, (real,), 0.05) * zoom[:real, None, None]
        centre = random.uniform(0.1, 0.9, (real, 2)) * self.extents[index]
        # Mirrored, since a picture's edge would give the scale away.
        seen = self.atlas.cut(index, centre, axes, self.grid, beyond="mirror").transpose(0, 1)
        layout = self._layout(random, zoom[real:] * SIDE / 2)
        made = self.painter.paint(random, layout, self.grid, zoom[real:]).density
        density = torch.cat([seen, made])
        foreign = roles == "photograph"
        chances = np.select([roles == "composed", foreign], [0.55, 0.05], 0.2)
        dirty = density + self.backgrounds.density(random, chances, self.grid, zoom)
        rgb = restained(dirty)
        recolour = on_device(foreign & (random.random(size) < 0.6))[:, None, None, None]
        rgb = torch.lerp(rgb, rgb[:, random.permutation(3).tolist()], recolour)

        sigma = uniform(size, 0.3, MOST_BLUR) * (uniform(size, 0, 1) < 0.4)
        coarse = torch.randn(size, 1, 3, 3, device=DEVICE) + 9 * (uniform(size, 0, 1) < 0.6)
        where = (functional.interpolate(coarse, SIDE, mode="bicubic") * 6).sigmoid()
        rgb = photographed(torch.lerp(rgb, blurred(rgb, sigma, 8), where), 0.55)
        stained = functional.max_pool2d(density.amax(1, keepdim=True), BLOCK)[:, 0] > 0.25
        return Views(
            rgb,
            on_device(octaves)[:, None, None],
            on_device(np.isin(roles, ["field", "composed"]))[:, None, None],
            functional.avg_pool2d(sigma * where, BLOCK)[:, 0],
            stained.float(),
            on_device(foreign)[:, None, None].expand_as(stained),
        )


def _loss(answers: Tensor, views: Views) -> Tensor:
    octaves, sureness, blur, foreign = answers.unbind(1)
    # A Laplace likelihood, so that each block also says how far it can be trusted.
    sureness = sureness.clamp(-2, 2.5)
    scale = (octaves - views.octaves).abs() * sureness.exp() - sureness
    cytology = views.stained * (1 - views.foreign)
    return (
        mean_where(scale, views.knows_scale * (0.2 + views.stained))
        + 2
        * mean_where(
            functional.smooth_l1_loss(blur, views.blur, reduction="none", beta=0.2), cytology
        )
        + 2 * known_entropy(foreign, views.foreign, 0.3 + views.stained)
    )


def train(examples: Sequence[Example], pretrained: Weights, run: Run, path: Path) -> None:
    torch.manual_seed(run.seed)
    surveys, network = Surveys(examples), SurveyNet(len(ANSWERS), pretrained)

    def loss(step: int) -> Tensor:
        views = surveys.batch(run.random(step), run.scaled(BATCH))
        return _loss(predict(network, views.rgb), views)

    fit(network, loss, run, STEPS, 1.5e-3, muon_rate=0.012)
    export(network, path, ["answers"])
