"""Outlines and textures to draw cells with. Lengths are in µm."""

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_sputum.core.arrays import Array

PIXEL_SIZE = 0.25
Colour = tuple[float, float, float]
"""Optical densities in red, green and blue."""


def noise(shape: tuple[int, ...], scale: float, random: np.random.Generator) -> Array:
    """Smooth noise of unit spread. Coarse noise is made small and enlarged, for speed."""
    sigma = scale / PIXEL_SIZE
    step = max(1, sigma / 1.2)
    white = random.standard_normal([int(side / step) + 2 for side in shape], np.float32)
    smooth = ndimage.gaussian_filter(white, sigma / step, mode="wrap", truncate=2.5)
    image = Image.fromarray((smooth - smooth.mean()) / smooth.std())
    if step == 1:
        return np.asarray(image)[1:-1, 1:-1]
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))


def ramp(values: Array, width: float) -> Array:
    """A soft step from 0 to 1, where `values` pass zero."""
    return np.asarray((0.5 + values / width).clip(0, 1))


def bell(values: Array, width: float) -> Array:
    """1 where `values` are zero, fading over `width`."""
    return np.asarray(np.exp(-np.minimum((values / width) ** 2, 20)))


class Sketch:
    """A square of glass with one cell or group on it, on turned axes `along` and `across`.

    An outline is given as a depth: the distance inside it, which is negative outside.
    """

    def __init__(self, reach: float, turn: float, random: np.random.Generator) -> None:
        half = int(reach / PIXEL_SIZE)
        y, x = (np.indices((2 * half, 2 * half), np.float32) - half) * PIXEL_SIZE
        sine, cosine = float(np.sin(turn)), float(np.cos(turn))
        self.along, self.across = x * cosine + y * sine, y * cosine - x * sine
        self.random = random
        self.density = np.zeros((3, *y.shape), np.float32)
        self.cells, self.nuclei = np.zeros((2, *y.shape), np.int32)

    def noise(self, scale: float) -> Array:
        return noise(self.along.shape, scale, self.random)

    def specks(self, scale: float, rarity: float) -> Array:
        """Granules where noise passes `rarity` standard deviations."""
        return np.asarray((self.noise(scale) - rarity).clip(0, 1))

    def oval(
        self, radius: float, stretch: float, roughness: float, along: float = 0, across: float = 0
    ) -> Array:
        """The depth in a wavy ellipse."""
        u, v = (self.along - along) / stretch**0.5, (self.across - across) * stretch**0.5
        angles, orders = np.linspace(-np.pi, np.pi, 120), np.arange(2, 9)[:, None]
        heights = self.random.normal(0, roughness / orders**1.3)
        waves = heights * np.cos(orders * angles + self.random.uniform(0, 6.3, orders.shape))
        outline = np.interp(np.arctan2(v, u), angles, radius * (1 + waves.sum(axis=0)))
        return np.asarray(outline - np.hypot(u, v), np.float32)

    def polygon(self, radius: float, sides: int, along: float) -> Array:
        """The depth in an uneven polygon with rounded corners."""
        turns = (np.arange(sides) + self.random.uniform(-0.22, 0.22, sides)) * 2 * np.pi / sides
        beyond = [
            (self.along - along) * 0.9 * float(np.cos(turn))
            + self.across * 1.1 * float(np.sin(turn))
            - radius * self.random.uniform(0.86, 1.06)
            for turn in turns
        ]
        return np.asarray(-1.6 * np.log(np.exp(np.array(beyond) / 1.6).sum(axis=0)))

    def stain(self, amount: Array, colour: Colour) -> None:
        self.density += np.array(colour, np.float32)[:, None, None] * amount

    def add_cytoplasm(self, depth: Array, thickness: Array, colour: Colour) -> None:
        """Start a new cell."""
        self.cells[(depth > 0) & (self.nuclei == 0)] = self.cells.max() + 1
        amount = ramp(depth, 0.5) * thickness.clip(0)
        self.stain(amount * self.random.uniform(0.88, 1.12), colour)
        # Granules scatter every colour alike, and no cell takes its dyes evenly.
        self.stain(amount * self.noise(0.2), (0.04, 0.04, 0.03))
        self.stain(amount * (self.random.normal() + 0.6 * self.noise(5)), (-0.01, 0.02, 0.01))

    def add_nucleus(self, depth: Array, chromatin: Array, rim: float, colour: Colour) -> None:
        """Give the newest cell its nucleus, which displaces some of the cytoplasm."""
        self.cells[depth > 0] = self.nuclei[depth > 0] = self.cells.max()
        inside = ramp(depth, 0.55)
        self.density *= 1 - 0.5 * inside
        chromatin = chromatin * self.random.uniform(0.92, 1.08) + 0.07 * self.noise(0.17)
        membrane = rim * bell(depth - 0.25, 0.35) * (1 + 0.4 * self.noise(0.6))
        self.stain(inside * (chromatin.clip(0.2) + membrane), colour)
