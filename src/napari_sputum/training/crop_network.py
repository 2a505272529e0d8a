"""The network that outlines the one cell, and its nucleus, in the middle of a crop."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_sputum.networks.crop import SIDE
from napari_sputum.training.architectures import UNet, Weights
from napari_sputum.training.atlas import Atlas, on_device, rotations, square_grid, turns
from napari_sputum.training.augment import photographed, restained
from napari_sputum.training.backgrounds import Backgrounds
from napari_sputum.training.layouts import NEIGHBOURS
from napari_sputum.training.loop import Run, fit, known_dice, known_entropy, predict
from napari_sputum.training.material import Example
from napari_sputum.training.onnx_files import export
from napari_sputum.training.scenes import Painter
from napari_sputum.training.smears import Smears, known_masks

STEPS, BATCH = 4000, 128
WHOLE, CLOSE, COMPOSED = 0.47, 0.3, 0.23
"""The shares of a batch: whole crops, close views of their nuclei, and cut-outs among others."""
CELLS = {name: share for name, share in NEIGHBOURS.items() if name not in ("artefact", "red cell")}


class Crops:
    """Each view is optical density (N, 3, H, W), and the planes of `known_masks` (4, N, H, W)."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.grid = square_grid(SIDE, 1)
        self.smears = Smears([one for one in examples if one.role == "crop" and one.points])
        self.atlas = Atlas(self.smears.examples, [0.25, 0.55], known_masks)
        self.painter = Painter(examples, [0.25, 0.55])
        self.backgrounds = Backgrounds()
        drawn = np.array([one.outlined_by_people for one in self.smears.examples])
        chances = np.where(drawn, 5 / max(drawn.sum(), 1), 1 / max((~drawn).sum(), 1))
        self._chances = chances / chances.sum()

    def real(self, random: np.random.Generator, whole: int, close: int) -> tuple[Tensor, Tensor]:
        smears = self.smears
        index = random.choice(len(self._chances), whole + close, p=self._chances)
        extent = smears.extents[index[:whole]]
        quarter_turns = rotations(random.integers(4, size=whole) * np.pi / 2)
        quarter_turns[:, 0] *= random.choice([-1, 1], (whole, 1))
        whole_axes = (quarter_turns + random.normal(0, 0.035, (whole, 2, 2))) * extent[:, None]
        whole_centres = extent * random.normal(0.5, 0.012, (whole, 2))
        diameter = 2 * smears.radius[index[whole:], None]
        width = diameter * np.exp(random.uniform(0.45, 1.3, (close, 1)))
        close_axes = turns(random, (close,), 0.12) * width[..., None]
        close_centres = (
            smears.position[index[whole:]] + random.normal(0, 0.07, (close, 2)) * diameter
        )
        centres, axes = (
            np.vstack([whole_centres, close_centres]),
            np.vstack([whole_axes, close_axes]),
        )
        # At use, a crop's edge is repeated; a mirror would show the nucleus twice.
        density = self.atlas.cut(index, centres, axes / SIDE, self.grid, beyond="edge")[:3]
        masks = self.atlas.cut(index, centres, axes / SIDE, self.grid)[3:]
        masks[1, whole:] = 0
        return density.transpose(0, 1), masks

    def composed(self, random: np.random.Generator, count: int) -> tuple[Tensor, Tensor]:
        cutouts = self.painter.cutouts
        first = cutouts.draw(random, (count,), CELLS)
        group = cutouts.grouped(random, first)
        alone = (random.random((count, 1)) < 0.6) & (np.arange(group.cutout.shape[1]) > 0)
        group = group._replace(cutout=np.where(alone, -1, group.cutout))
        layout = cutouts.together(
            group, cutouts.scattered(random, random.integers(4, size=count), 3, 20)
        )
        is_close = random.random(count) < 0.4
        nucleus = np.maximum(cutouts.nucleus_radius[first], 2) * random.uniform(1.6, 3.6, count)
        cell = cutouts.radius[first] ** 2 / cutouts.width[first] * random.uniform(1.1, 2.2, count)
        half_width = np.where(is_close, nucleus, cell) * layout.size[:, 0]
        shift = random.normal(0, 0.06, (count, 1, 2)) * half_width[:, None, None]
        layout = layout._replace(position=layout.position + shift)
        painting = self.painter.paint(random, layout, self.grid, 2 * half_width / SIDE)
        mucus = self.backgrounds.density(random, np.full(count, 0.4), self.grid * 0.4)
        known = torch.ones_like(painting.cells[:, 0])
        cell_known = known * on_device(~is_close)[:, None, None]
        masks = [painting.cells[:, 0] * cell_known, cell_known, painting.nuclei[:, 0], known]
        return painting.density + mucus, torch.stack(masks)


def train(examples: Sequence[Example], pretrained: Weights, run: Run, path: Path) -> None:
    torch.manual_seed(run.seed)
    crops, network = Crops(examples), UNet(2, pretrained, finest=24)
    whole, close, composed = (
        max(1, round(run.scaled(BATCH) * s)) for s in (WHOLE, CLOSE, COMPOSED)
    )

    def loss(step: int) -> Tensor:
        random = run.random(step)
        (seen, seen_masks), (made, made_masks) = (
            crops.real(random, whole, close),
            crops.composed(random, composed),
        )
        logits = predict(network, photographed(restained(torch.cat([seen, made]), 0.8), 1.2))
        masks = torch.cat([seen_masks, made_masks], 1)
        total = logits.new_zeros(())
        for plane, (marked, known) in enumerate([masks[:2], masks[2:]]):
            target = (marked / known.clamp(min=0.01)).clamp(0, 1)
            total = total + 0.5 * known_entropy(logits[:, plane], target, known)
            total = total + known_dice(logits[:, plane], target, known, 1)
        return total

    fit(network, loss, run, STEPS, 3e-3)
    export(network, path, ["maps"], torch.sigmoid)
