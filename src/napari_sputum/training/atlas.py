"""Many pictures in one tensor, so that a whole batch is cut from them in a single call."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import GLASS
from napari_sputum.core.parallel import in_parallel
from napari_sputum.training.material import Example, resized

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
HAS_QUICK_BFLOAT16 = DEVICE.type == "cuda" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
"""Without the hardware for it, bfloat16 is ten times slower than float32."""
STRAY_LIGHT = 10
"""Added to levels before the logarithm, so that black has a finite density."""
GUTTER = 2


def on_device(values: Array) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(DEVICE, non_blocking=True)


def density(rgb: Array) -> Array:
    """Optical density; 0 on glass."""
    return np.asarray(-np.log((rgb.astype(np.float32) + STRAY_LIGHT) / (GLASS + STRAY_LIGHT)))


def levels(optical_density: Array) -> Array:
    """The inverse of `density`, as bytes."""
    light = np.exp(-optical_density) * (GLASS + STRAY_LIGHT) - STRAY_LIGHT
    return np.asarray(light.round().clip(0, 255).astype(np.uint8))


def square_grid(side: int, step: float) -> Tensor:
    """Positions (side, side, 2) about the origin, `step` apart."""
    return on_device((np.moveaxis(np.indices((side, side)), 0, 2) - (side - 1) / 2) * step)


def turns(random: np.random.Generator, shape: tuple[int, ...], stretch: float = 0.0) -> Array:
    """Random rotations with mirroring, as (*shape, 2, 2)."""
    aspect = np.exp(random.uniform(-stretch, stretch, shape))
    sides = np.stack([aspect * random.choice([-1, 1], shape), 1 / aspect], -1)
    return np.asarray(rotations(random.uniform(0, 2 * np.pi, shape)) * sides[..., None, :])


def rotations(angle: Array) -> Array:
    """Matrices that turn a row vector (1, 0) to (cos, sin)."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)], -2)


class Atlas:
    """Optical density in three planes, and any further planes from 0 to 1; all 0 outside."""

    def __init__(
        self,
        examples: Sequence[Example],
        pixel_sizes: Sequence[float],
        further_planes: Callable[[Example], list[Array]] = lambda example: [],
    ) -> None:
        """Each example is kept at each of the `pixel_sizes`, which run from fine to coarse."""

        def copies(example: Example) -> list[Array]:
            further = [(plane * 255.0).astype(np.uint8) for plane in further_planes(example)]
            planes = np.dstack([example.rgb, *further])
            return [resized(planes, example.pixel_size / size) for size in pixel_sizes]

        pictures = [copy for some in in_parallel(copies, examples) for copy in some]
        self.pixel_sizes = np.array(pixel_sizes)
        self.shapes = np.array([picture.shape[:2] for picture in pictures])
        self.corners, size = _shelve(self.shapes)
        sheet = np.zeros((*size, pictures[0].shape[2]), np.uint8)
        sheet[..., :3] = GLASS
        for picture, (top, left) in zip(pictures, self.corners, strict=True):
            sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
        self.planes = torch.from_numpy(sheet).to(DEVICE).permute(2, 0, 1).contiguous().float()
        self.planes[:3].add_(STRAY_LIGHT).div_(GLASS + STRAY_LIGHT).log_().neg_()
        self.planes[3:] /= 255

    def cut(
        self,
        index: Array,
        centre: Array,
        axes: Array,
        grid: Tensor,
        beyond: Literal["glass", "mirror"] = "glass",
    ) -> Tensor:
        """Planes (C, N, rows, columns) of the examples `index`, at `centre + grid @ axes` µm.

        An index of -1 gives bare glass. `beyond` says what lies past a picture's edges.
        """
        level = np.zeros(len(index), int)
        if len(self.pixel_sizes) > 1:  # then the grid's positions are 1 µm apart
            step = np.sqrt(np.abs(np.linalg.det(axes)))
            level = (np.searchsorted(self.pixel_sizes, step * 1.15) - 1).clip(0)
        picture, pixel = index * len(self.pixel_sizes) + level, self.pixel_sizes[level, None]
        shape = self.shapes[picture] * (index >= 0)[:, None]
        rows = [centre / pixel, axes[:, 0] / pixel, axes[:, 1] / pixel, shape]
        packed = on_device(np.stack([*rows, self.corners[picture]])[..., ::-1])  # as (x, y)
        start, down, across, size, corner = packed[:, :, None, None]
        at = torch.addcmul(start, down, grid[..., :1]).addcmul_(across, grid[..., 1:])
        if beyond == "mirror":
            at = size - (at.remainder(2 * size + 1e-6) - size).abs()
        inset = -0.5 if beyond == "glass" else 0.5
        at = at.clamp_(min=inset).clamp_(max=torch.where(size > 0, size - inset, -0.5))
        unit = on_device(2 / np.array(self.planes.shape[:0:-1]))
        at = torch.addcmul(corner * unit - 1, at, unit).flatten(0, 1)[None]
        planes = functional.grid_sample(self.planes[None], at, align_corners=False)
        return planes.view(-1, len(index), *grid.shape[:2])


def _shelve(shapes: Array) -> tuple[Array, tuple[int, int]]:
    """Corners for rectangles laid in rows, tallest first; and the size of the sheet."""
    area = (shapes + GUTTER).prod(axis=1).sum()
    width = int(max(math.sqrt(area), shapes[:, 1].max())) + 2 * GUTTER
    corners = np.zeros_like(shapes)
    top, left, tallest = 0, width, 0
    for number in np.argsort(-shapes[:, 0], kind="stable"):
        if left + shapes[number, 1] + GUTTER > width:
            top, left, tallest = top + tallest + GUTTER, GUTTER, shapes[number, 0]
        corners[number] = top, left
        left += shapes[number, 1] + GUTTER
    return corners, (int(top + tallest + GUTTER), width)
