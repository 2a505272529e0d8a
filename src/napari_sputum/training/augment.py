"""Other laboratories' stains and microscopes, which a network must learn to see through."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_sputum.core.field import GLASS
from napari_sputum.training.atlas import DEVICE, STRAY_LIGHT


def uniform(count: int, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(count, channels, 1, 1, device=DEVICE).uniform_(low, high)


def light(density: Tensor) -> Tensor:
    """Optical density as RGB from 0 to 1."""
    return (((GLASS + STRAY_LIGHT) * torch.exp(-density) - STRAY_LIGHT) / 255).clamp(0, 1)


def blurred(rgb: Tensor, sigma: Tensor, reach: int) -> Tensor:
    """Each picture (N, 3, H, W) through a Gaussian of its own σ, cut off at `reach` pixels."""
    taps = torch.arange(-reach, reach + 1, device=DEVICE)
    kernel = (-((taps / sigma.view(-1, 1).clamp(min=0.05)) ** 2) / 2).softmax(1)
    kernel = kernel.repeat_interleave(3, 0)[:, None, None]
    planes = functional.pad(rgb, (reach,) * 4, mode="replicate").flatten(0, 1)[None]
    for weights in (kernel, kernel.transpose(2, 3)):
        planes = functional.conv2d(planes, weights, groups=len(kernel))
    return planes.view_as(rgb)


def restained(density: Tensor, strength: Tensor | float = 1.0) -> Tensor:
    """RGB from 0 to 1, for optical densities (N, 3, H, W), as another laboratory might see them."""
    count = len(density)
    amount = uniform(count, 0.1, 1.25) * strength
    mixing = torch.randn(count, 3, 3, device=DEVICE) * 0.13 * amount[..., 0]
    density = density + (mixing[..., None, None] * density[:, None]).sum(2)
    grey = density.mean(1, keepdim=True)
    density = torch.lerp(grey, density, (uniform(count, -1.1, 0.55) * amount).exp())
    contrast = (grey.clamp(min=0.05) / 0.7) ** (uniform(count, -0.25, 0.25) * amount)
    density = density * contrast * (uniform(count, -0.6, 0.4) * amount).exp()
    cast = uniform(count, -0.04, 0.04, 3) + uniform(count, -0.06, 0.06)
    # Stray light lifts the darkest nuclei in many scanners.
    haze = (uniform(count, -0.25, 0.25) * amount).relu()
    return light(density + cast * amount) * (1 - haze) + haze * GLASS / 255


def tinted(rgb: Tensor) -> Tensor:
    """With a slightly other stain: a cheap change, for pictures that are seen many times."""
    count = len(rgb)
    strength = (uniform(count, -0.12, 0.12) + uniform(count, -0.06, 0.06, 3)).exp()
    return (rgb.clamp(min=0.004) * (255 / GLASS)).pow(strength).mul(GLASS / 255).clamp(max=1)


def photographed(rgb: Tensor, softest: float) -> Tensor:
    """With a camera's blur of up to `softest` pixels, or its sharpening, and its noise."""
    count = len(rgb)
    soft = blurred(rgb, 0.4 + (softest - 0.4) * uniform(count, 0, 1) ** 2, 3)
    way = uniform(count, 0, 1)
    mix = torch.where(way < 0.4, 1, torch.where(way < 0.7, uniform(count, -1, 0), 0))
    sharp = torch.lerp(rgb, soft, mix)
    # JPEG keeps less of the colour's detail than of the brightness's.
    lost = soft - sharp
    rgb = sharp + (lost - lost.mean(1, keepdim=True)) * (uniform(count, 0, 1) < 0.4)
    noise = torch.randn_like(rgb[:, :1]) * uniform(count, -0.008, 0.016).relu()
    return (rgb + noise + torch.randn_like(rgb) * uniform(count, -0.01, 0.008).relu()).clamp(0, 1)
