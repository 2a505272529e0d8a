"""The network that outlines the one cell, and its nucleus, in the middle of a crop."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import regionprops
from torch import Tensor, nn

from napari_sputum.arrays import Array, Box
from napari_sputum.field import GLASS
from napari_sputum.networks.crop import SIDE
from napari_sputum.truth import LabelledImage
from training.architectures import UNet
from training.augment import cut, planes_of, restain, turn
from training.loop import export, fit, known_dice, known_entropy


class Example(NamedTuple):
    planes: Tensor
    """Red, green, blue, cell, nucleus."""
    centre: Array
    diameter: float


def _example(rgb: Array, cell: Array, nucleus: Array) -> Example:
    masks = torch.from_numpy(np.stack([cell, nucleus]).astype(np.float32))
    centre = np.array(ndimage.center_of_mass(nucleus > 0))
    return Example(torch.cat([planes_of(rgb), masks]), centre, 2 * np.sqrt(nucleus.sum() / np.pi))


def _examples(images: list[LabelledImage]) -> tuple[list[Example], list[Example]]:
    """Whole cells from single-cell crops, and bare nuclei from fields with masks."""
    cells, nuclei = [], []
    for image in images:
        for truth in image.pixels():
            rgb = image.open().field(truth.box).balanced
            if image.single_cell:
                if (truth.nucleus > 0).any():
                    cells.append(_example(rgb, truth.cell, truth.nucleus.clip(0)))
                continue
            labels = ndimage.label(truth.nucleus > 0)[0]
            for region in regionprops(labels):
                if region.area > 25 and region.solidity > 0.9:
                    box = Box(*region.bbox).grown(int(region.axis_major_length * 2))
                    window = box.clipped(Box.of(labels.shape)).slices
                    nucleus = labels[window] == region.label
                    nuclei.append(_example(rgb[window], np.full(nucleus.shape, -1), nucleus))
    return cells, nuclei


def _whole_view(example: Example, random: np.random.Generator) -> Tensor:
    size = np.array(example.planes.shape[1:])
    centre = (size - 1) / 2 + random.normal(0, 0.015, 2) * size
    if random.random() < 0.8:
        axes = size[:, None] / 2 * turn(random, free=False) * random.uniform(0.94, 1.06, 2)
        axes = axes + random.normal(0, 0.04, (2, 2)) * size[:, None] / 2
        return cut(example.planes, centre, axes, SIDE, smooth=True)
    # Users crop more loosely than the data sets do.
    planes = nn.functional.pad(example.planes, (1, 1, 1, 1))
    axes = size.max() / 2 * turn(random, stretch=0.2) * random.uniform(1.0, 2.2)
    view = cut(planes, centre + 1, axes, SIDE, smooth=True)
    view[:3] = torch.lerp(torch.tensor(GLASS / 255), view[:3] * random.uniform(0.7, 1), view[3:4])
    return view


def _close_view(example: Example, random: np.random.Generator) -> Tensor:
    centre = example.centre + random.normal(0, 0.07, 2) * example.diameter
    axes = turn(random, stretch=0.12) * example.diameter / 2 * np.exp(random.uniform(0.45, 1.3))
    view = cut(example.planes, centre, axes, SIDE, smooth=True)
    view[3] = -1
    return view


class _Probabilities(nn.Sequential):
    def forward(self, rgb: Tensor) -> Tensor:
        return self[0](rgb).sigmoid()


def train(images: list[LabelledImage], path: Path, steps: int, seed: int) -> None:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    cells, nuclei = _examples(images)

    def pick(examples: list[Example]) -> Example:
        return examples[random.integers(len(examples))]

    def batch() -> tuple[Tensor, Tensor]:
        views = [_whole_view(pick(cells or nuclei), random) for _ in range(9)]
        views += [_close_view(pick(cells or nuclei), random) for _ in range(6)]
        views.append(_close_view(pick(nuclei or cells), random))
        for view in views[-3:]:  # crowd the close views with a neighbour's nucleus
            other = pick(cells or nuclei)
            direction = turn(random)[0] * other.diameter * random.uniform(0.8, 1.3)
            axes = turn(random) * other.diameter * 1.3
            neighbour = cut(other.planes, other.centre + direction, axes, SIDE, smooth=True)
            shade = neighbour[4:] * (1 - 0.7 * view[4:])
            view[:3] = torch.lerp(view[:3], torch.minimum(view[:3], neighbour[:3]), shade)
        stack = torch.stack(views)
        return restain(stack[:, :3]), stack[:, 3:]

    def loss(logits: Tensor, target: Tensor) -> Tensor:
        overlap = sum(known_dice(logits[:, k], target[:, k], 1) for k in range(2))
        return known_entropy(logits, target) + overlap

    network = UNet(2)
    fit(network, batch, loss, steps, 3e-3)
    export(_Probabilities(network), path, ["maps"])
