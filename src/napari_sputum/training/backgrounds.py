"""What lies between the cells of a sputum smear: mucus, granular debris and blood."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from napari_sputum.core.arrays import Array
from napari_sputum.training.atlas import on_device, rotations

SIDE = 512
NOISES, BLOODS = 12, 6
BLOOD_PIXEL_SIZE = 0.4
# Optical densities of light green, eosin, orange G, haematoxylin and grey dirt.
DYES = np.array([[1, 0.45, 0.3], [0.3, 1, 0.5], [0.15, 0.6, 1], [0.95, 1, 0.55], [0.8, 0.8, 0.8]])
BLOOD_COLOURS = np.array([[0.2, 1, 0.9], [0.15, 0.75, 1], [0.3, 1, 0.55], [1, 0.6, 0.6]])
"""Red cells stain red, orange, pink or, in some laboratories, green."""


def _noise(random: np.random.Generator, slope: float) -> Array:
    """Features about 8 pixels wide, wavy, with finer detail the lower the slope."""
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(SIDE), np.fft.fftfreq(SIDE)))
    spectra = np.fft.fft2(random.normal(size=(3, SIDE, SIDE)))
    noise = np.fft.ifft2(spectra[0] / (frequency + 0.03) ** slope).real
    warp = np.fft.ifft2(spectra[1:] * np.exp(-((frequency / 0.02) ** 2))).real
    where = np.indices(noise.shape) + warp / warp.std() * random.uniform(0, 5)
    noise = ndimage.map_coordinates(noise, where, order=1, mode="grid-wrap")
    return np.asarray((noise - noise.mean()) / noise.std())


def _blood(random: np.random.Generator, count: int) -> Array:
    """The thickness of a film of red cells."""
    film, window = np.zeros((SIDE + 32, SIDE + 32)), np.indices((32, 32)) - 15.5
    pallor, rim = random.uniform(0, 0.8), random.uniform(0, 0.5)
    for top, left in random.integers(0, SIDE, (count, 2)):
        y, x = np.tensordot(rotations(np.array(random.uniform(0, 6.3))), window, 1)
        reach = (
            np.hypot(y * random.uniform(1, 1.4), x) * BLOOD_PIXEL_SIZE / random.uniform(2.4, 3.6)
        )
        disc = 1 - pallor * np.exp(-4 * reach**2) + rim * reach.clip(0, 1) ** 6
        disc = disc * ((1 - reach) * 7).clip(0, 1) * random.uniform(0.6, 1.1)
        under = film[top : top + 32, left : left + 32]
        under += disc * (1 - 0.45 * under.clip(0, 2))
    return film[16:-16, 16:-16]


class Backgrounds:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        noises = [_noise(random, slope) for slope in np.linspace(1.3, 3.5, NOISES)]
        bloods = [_blood(random, count) for count in np.geomspace(60, 1500, BLOODS).astype(int)]
        self._sheet = on_device(np.vstack([*noises, *bloods]))[None, None]

    def _textures(
        self, random: np.random.Generator, which: Array, axes: Array, at: Tensor
    ) -> Tensor:
        """The textures `which` at the positions `at @ axes`, from a random start."""
        start = random.uniform(0, SIDE, (len(which), 2))
        corner = np.column_stack([np.zeros(len(which)), which * SIDE])
        start_, down, across, corner_ = on_device(
            np.stack([start, axes[:, 0], axes[:, 1], corner])
        )[:, :, None, None]
        where = torch.addcmul(start_, down, at[..., :1]).addcmul_(across, at[..., 1:])
        where = (where.remainder(2 * SIDE - 2) - (SIDE - 1)).abs_() + corner_
        where = where * on_device(2 / (np.array(self._sheet.shape[:1:-1]) - 1)) - 1
        values = functional.grid_sample(
            self._sheet, where.flatten(0, 1)[None], "bilinear", "border", True
        )
        return values.view(len(which), 1, *at.shape[:2])

    def density(
        self, random: np.random.Generator, chances: Array, grid: Tensor, zoom: Array | float = 1.0
    ) -> Tensor:
        """Optical density (scene, colour, row, column); each scene is dirty by its chance."""
        count, layers = len(chances), 4
        shape = (count, layers)

        def log_uniform(low: float, high: float) -> Array:
            return np.exp(random.uniform(np.log(low), np.log(high), shape))

        def each(values: Array) -> Tensor:
            return on_device(values)[..., None, None]

        dirty = random.random(count) < chances
        aspect = np.where(random.random(shape) < 0.6, log_uniform(2, 40), 1)
        sides = np.stack([np.ones(shape), 1 / aspect], -1) * log_uniform(0.3, 9)[..., None]
        # Streaks mostly run the way that the smear was spread.
        angle = random.uniform(0, 6.3, (count, 1))
        angle = angle + random.normal(size=shape) * random.choice([0.1, 2], (count, 1))
        axes = (rotations(angle) * sides[..., None, :]).reshape(-1, 2, 2)
        noise = self._textures(random, random.integers(NOISES, size=count * layers), axes, grid)
        noise = noise.view(*shape, *grid.shape[:2])
        # Clouds and streaks, down to sparse grains; and in the last layer, fine threads.
        bias = random.uniform(-2, 1.2, shape)
        amount = (noise + each(bias)).clamp_(min=0).clamp_(max=each(log_uniform(0.7, 12)))
        amount[:, -1] = (-((noise[:, -1] * 5) ** 2)).exp() * amount[:, 0].clamp(max=1.5)
        strength = log_uniform(0.03, 0.24) * (1 + (-bias).clip(0)) * (random.random(shape) < 0.8)
        colour = random.dirichlet([0.5, 0.4, 0.1, 0.25, 0.1], shape) @ DYES
        colour *= (strength * dirty[:, None])[..., None]
        mucus = (amount[:, :, None] * each(colour)).sum(1)

        which = NOISES + random.integers(BLOODS, size=count)
        axes = (
            rotations(random.uniform(0, 6.3, count))
            * np.reshape(zoom, (-1, 1, 1))
            / BLOOD_PIXEL_SIZE
        )
        colour = random.dirichlet([0.5, 0.5, 0.3, 0.15], count) @ BLOOD_COLOURS
        colour *= (random.uniform(0.1, 0.8, count) * dirty * (random.random(count) < 0.25))[:, None]
        return mucus + self._textures(random, which, axes, grid) * each(colour)
