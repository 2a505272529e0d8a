"""Turning pixels, however they were stored, into 8-bit RGB."""

from typing import Any

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError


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
        raise InputError(
            f"the image is grey (shape {shape}); a colour picture of a Papanicolaou stain is needed"
        )
    raise InputError(f"the image is a stack of several planes (shape {shape}); save one RGB plane")


def full_scale(sample: Array) -> float:
    """The number of levels in use: cameras put 10, 12 or 14 bits in 16, and floats end at 1."""
    top = float(np.nanmax(sample, initial=0))
    if sample.dtype.kind == "f" and top <= 1.5:
        return 1.0
    return next((2.0**bits for bits in (8, 10, 12, 14, 16) if top < 2**bits), top + 1)


def to_bytes(pixels: Array, scale: float) -> Array:
    """Scale to 0..255, given `full_scale`."""
    if pixels.dtype == np.uint8:
        return pixels
    levels = np.nan_to_num(pixels.astype(np.float32), nan=scale)
    levels = levels * 255 + 0.5 if scale == 1 else levels * (256 / scale)
    return np.clip(levels, 0, 255).astype(np.uint8)


def check_stain(overview: Array) -> None:
    """Refuse what is not a bright-field colour picture. A blank one passes, and has no cells."""
    brightest = overview.max(axis=2)
    if np.ptp(brightest) < 32:
        return
    if np.median(brightest) < 30 and np.mean(brightest > 150) < 0.25:
        raise InputError(
            "the image is mostly black, like fluorescence; "
            "a bright-field picture of a Papanicolaou stain is needed"
        )
    if (brightest - overview.min(axis=2)).max() <= 2:
        raise InputError("the image is grey; a colour picture of a Papanicolaou stain is needed")


class Plane:
    """One resolution of an image, read lazily as rows × columns × colours."""

    ndim = 3

    def __init__(self, stored: Any, axes: tuple[int, int, int] | None = None) -> None:
        self._stored = stored
        self._axes = axes or colour_axes(tuple(stored.shape))
        self.shape: tuple[int, ...] = tuple(int(stored.shape[axis]) for axis in self._axes)
        self.dtype = np.dtype(stored.dtype)
        self.size = self.shape[0] * self.shape[1] * self.shape[2]

    def __getitem__(self, key: Any) -> Array:
        wanted = key if isinstance(key, tuple) else (key,)
        index: list[int | slice] = [0] * len(self._stored.shape)
        for axis, part in zip(self._axes, (*wanted, *[slice(None)] * 3), strict=False):
            index[axis] = part
        kept = [axis for axis in self._axes if isinstance(index[axis], slice)]
        return np.asarray(self._stored[tuple(index)]).transpose(np.argsort(np.argsort(kept)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
