"""Turning pixels, however they were stored, into 8-bit RGB."""

import math

import numpy as np
from PIL import Image

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, NotAStain

GREY = "the image is grey; a colour picture of a Papanicolaou stain is needed"


def colour_axes(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Which axes hold rows, columns and colours. Any other axis must have length 1."""
    axes = list(range(len(shape)))
    while len(axes) > 3 and 1 in (lengths := [shape[axis] for axis in axes]):
        del axes[lengths.index(1)]
    if len(axes) == 3 and shape[axes[2]] in (3, 4):
        return axes[0], axes[1], axes[2]
    if len(axes) == 3 and shape[axes[0]] in (3, 4):
        return axes[1], axes[2], axes[0]
    if len(axes) < 3 or (len(axes) == 3 and min(shape[axes[0]], shape[axes[2]]) <= 2):
        raise NotAStain(GREY)
    raise InputError(f"the image is a stack of several planes (shape {shape}); save one RGB plane")


def full_scale(sample: Array) -> float:
    """The range in use: cameras put 10 to 14 bits in 16, and floats end at 1 or anywhere else."""
    if sample.dtype.kind == "f":
        top = float(np.max(sample, initial=0, where=np.isfinite(sample)))
        return 1.0 if top == 0 or 0.5 <= top <= 1.5 else 2.0 ** math.frexp(top)[1]
    # A caption or a stuck pixel at the type's largest value says nothing of the camera.
    top = float(np.max(sample, initial=0, where=sample != np.iinfo(sample.dtype).max))
    return max(256.0, 2.0 ** math.frexp(top)[1])


def to_bytes(pixels: Array, scale: float) -> Array:
    """Scale to 0..255, given `full_scale`."""
    if pixels.dtype == np.uint8:
        return pixels
    levels = np.nan_to_num(pixels.astype(np.float32), nan=scale, posinf=scale, neginf=0)
    levels = levels * 255 + 0.5 if scale == 1 else levels * (256 / scale)
    return np.clip(levels, 0, 255).astype(np.uint8)


def coarse_copy(pixels: Array) -> Array:
    """A picture's brightness at 12 × 12 places, in one row. Focus and size hardly change it."""
    grey = np.nan_to_num(np.atleast_3d(pixels).mean(axis=2, dtype=np.float32))
    return np.asarray(Image.fromarray(grey).resize((12, 12), Image.Resampling.BILINEAR)).ravel()


def check_stain(overview: Array) -> None:
    """Refuse what is not a bright-field colour picture. A blank one passes, and has no cells."""
    brightest = overview.max(axis=2)
    if np.ptp(brightest) < 32:
        return
    if np.median(brightest) < 30 and np.mean(brightest > 150) < 0.25:
        raise NotAStain(
            "the image is mostly black, like fluorescence; "
            "a bright-field picture of a Papanicolaou stain is needed"
        )
    if (brightest - overview.min(axis=2)).max() <= 2:
        raise NotAStain(GREY)
