"""Several focal planes as one picture, which has each place from the plane where it is sharpest."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_sputum.core.arrays import Array
from napari_sputum.core.geometry import Box
from napari_sputum.core.levels import BoxLevel, Level

BLOCK = 8
"""Pixels on a side of the squares for which a plane is chosen."""
POOLING = 3.0
"""µm: the σ over which sharpness is pooled, so that one plane serves a whole nucleus."""


class Sharpest(BoxLevel):
    """The choice is made on a grid fixed to the image, so every window agrees with the whole."""

    def __init__(self, planes: Sequence[Level], pixel_size: float) -> None:
        """The planes are 8-bit RGB or RGBA."""
        self._planes, self._sigma = planes, max(1.0, POOLING / (pixel_size * BLOCK))
        super().__init__(planes[0].shape)

    def read_box(self, box: Box) -> Array:
        blocks = Box(*(edge // BLOCK for edge in box)).grown(math.ceil(4 * self._sigma) + 3)
        window = Box(*(edge * BLOCK for edge in blocks)).clipped(Box.of(self.shape))
        inside = box.within(window)
        first = self._planes[0][window.slices]
        out, best = first[inside].copy(), self._sharpness(first)
        for plane in self._planes[1:]:
            pixels = plane[window.slices]
            sharpness = self._sharpness(pixels)
            is_sharper = (sharpness > best).repeat(BLOCK, 0).repeat(BLOCK, 1)
            np.copyto(out, pixels[inside], where=is_sharper[inside][..., None])
            best = np.maximum(best, sharpness)
        return out

    def _sharpness(self, pixels: Array) -> Array:
        """For each block, the energy of the Laplacian. Binning first keeps most noise out of it."""
        image = Image.fromarray(pixels)
        energy = ndimage.laplace(np.asarray(image.convert("F").reduce(2))) ** 2
        if pixels.shape[2] == 4:  # the edge of what was scanned is no detail
            energy[ndimage.minimum_filter(pixels[::2, ::2, 3], 5) == 0] = 0
        blocks = np.asarray(Image.fromarray(energy).reduce(BLOCK // 2))
        return np.asarray(ndimage.gaussian_filter(blocks, self._sigma))
