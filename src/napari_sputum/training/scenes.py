"""Painting a layout: the stain of its cells, and the outlines that are then known exactly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_sputum.core.arrays import Array
from napari_sputum.training.atlas import Atlas, on_device
from napari_sputum.training.layouts import Cutouts, Layout
from napari_sputum.training.material import YES, Example


class Painting(NamedTuple):
    density: Tensor
    """(scene, colour, row, column)."""
    cells: Tensor
    """(scene, place, row, column): how much of each pixel each cut-out covers."""
    nuclei: Tensor
    claims: Tensor
    """Likewise. Each pixel belongs to the place with the highest."""


def _masks(example: Example) -> list[Array]:
    cell = ndimage.gaussian_filter((example.cell == YES).astype(np.float32), 1, mode="constant")
    return [cell, example.nucleus == YES]


class Painter:
    def __init__(
        self, examples: Sequence[Example], pixel_sizes: Sequence[float], variety: float = 1.0
    ) -> None:
        cutouts = [example for example in examples if example.role == "cutout"]
        self.cutouts = Cutouts(cutouts, variety)
        self._atlas = Atlas(cutouts, pixel_sizes, _masks)

    def paint(
        self, random: np.random.Generator, layout: Layout, grid: Tensor, zoom: Array | None = None
    ) -> Painting:
        """With `zoom`, each scene's grid is stretched by its factor."""
        shape, cutout = layout.cutout.shape, layout.cutout
        zoom = np.ones(shape[0]) if zoom is None else zoom
        axes = layout.turn / layout.size[..., None, None]
        centre = self.cutouts.centres[cutout] - (layout.position[..., None, :] @ axes)[..., 0, :]
        axes = axes * zoom[:, None, None, None]
        planes = self._atlas.cut(
            cutout.ravel(), centre.reshape(-1, 2), axes.reshape(-1, 2, 2), grid
        ).view(-1, *shape, *grid.shape[:2])
        cells, nuclei = planes[3], planes[4]

        def each(values: Array) -> Tensor:
            return on_device(values)[..., None, None]

        # A real cell fades out at its edge, where a cut-out just stops.
        fading = (cells - 1).mul_(each(random.uniform(0, 1.3, (shape[0], 1)))).add_(1).clamp_(0)
        stain = planes[:3].mul_(each(np.moveaxis(layout.gain, 2, 0))).mul_(fading)
        y, x = each(np.moveaxis(layout.position, 2, 0) / zoom[:, None])
        distance = torch.hypot(grid[..., 0] - y, grid[..., 1] - x)
        radius = self.cutouts.radius[cutout] * layout.size
        claim = distance.mul_(each(-1.2 * layout.moulded * zoom[:, None]))
        claim.add_(each(-6 * np.log(radius))).add_(nuclei, alpha=25).add_(cells, alpha=90)
        moulded = (stain * claim.softmax(1)).sum(2)
        overlap = random.uniform(0, 1, shape[0]) ** np.where(layout.moulded.any(axis=1), 2, 0.4)
        density = torch.lerp(moulded, stain.sum(2), each(overlap))
        return Painting(density.transpose(0, 1), cells, nuclei, claim)
