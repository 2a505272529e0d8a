"""Random changes of stain, focus and geometry that a network must learn to see through."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_sputum.arrays import Array
from napari_sputum.field import GLASS


def _uniform(count: int, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(count, channels, 1, 1).uniform_(low, high)


def restain(rgb: Tensor, strength: float = 1.0) -> Tensor:
    """Another laboratory's version of a batch (N, 3, H, W) in 0..1."""
    count = len(rgb)
    amount = _uniform(count, 0.2, 1.2) * strength
    density = -torch.log((rgb + 0.04) / (GLASS / 255 + 0.04))
    mixing = torch.eye(3) + torch.randn(count, 3, 3) * 0.13 * amount[..., 0]
    density = torch.bmm(mixing, density.flatten(2)).view_as(rgb)
    grey = density.mean(1, keepdim=True)
    density = grey + (density - grey) * (_uniform(count, -0.9, 0.5) * amount).exp()
    density = density * (_uniform(count, -0.55, 0.45) * amount).exp()
    density = density + _uniform(count, -0.06, 0.08, 3) * amount
    rgb = ((GLASS / 255 + 0.04) * torch.exp(-density) - 0.04).clamp(0, 1)
    # Stray light lifts the darkest nuclei in many scanners.
    rgb = torch.lerp(rgb, torch.ones(1) * 0.96, (_uniform(count, -0.25, 0.25) * amount).relu())
    padded = functional.pad(rgb, (1, 1, 1, 1), mode="replicate")
    soft = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    soft = (soft[..., :-2, :] + soft[..., 1:-1, :] + soft[..., 2:, :]) / 9
    rgb = torch.lerp(rgb, soft, (_uniform(count, -0.6, 1.2) * amount).clamp(max=1))
    return (rgb + torch.randn(count, 1, *rgb.shape[2:]) * _uniform(count, 0, 0.015)).clamp(0, 1)


def turn(random: np.random.Generator, free: bool = True, stretch: float = 0.0) -> Array:
    """A random rotation with mirroring; by right angles only, unless `free`."""
    angle = random.uniform(0, 2 * np.pi) if free else random.integers(4) * np.pi / 2
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    aspect = np.exp(random.uniform(-stretch, stretch))
    return rotation * [aspect * random.choice([-1, 1]), 1 / aspect]


def cut(planes: Tensor, centre: Array, half_axes: Array, side: int, smooth: bool) -> Tensor:
    """A square from (C, H, W) planes, repeating their edge.

    `half_axes` maps the square's (row, column) range of -1..1 to pixels about `centre`.
    """
    size = np.array(planes.shape[1:])
    affine = np.column_stack([half_axes, centre + 0.5 - size / 2]) / (size[:, None] / 2)
    steps = (torch.arange(side) + 0.5) * 2 / side - 1
    matrix = torch.tensor(affine[::-1].copy(), dtype=torch.float32)
    grid = steps[:, None, None] * matrix[:, 0] + steps[None, :, None] * matrix[:, 1] + matrix[:, 2]
    mode = "bilinear" if smooth else "nearest"
    return functional.grid_sample(planes[None], grid[None], mode, "border", align_corners=False)[0]


def planes_of(rgb: Array) -> Tensor:
    """8-bit colours-last pixels as colours-first floats in 0..1."""
    return torch.from_numpy(np.ascontiguousarray(np.moveaxis(rgb, -1, -3))) / 255
