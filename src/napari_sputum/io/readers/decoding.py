"""Pixels that are decoded in one piece."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cachetools
import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.levels import Level
from napari_sputum.io.hashes import file_hash

MAX_PLAIN_PIXELS = 80_000_000
"""For whatever is decoded in one piece: all but slides and TIFFs in small tiles or strips."""


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PLAIN_PIXELS:
        raise InputError(
            f"it has {width} × {height} pixels in one piece, and the limit is "
            f"{MAX_PLAIN_PIXELS:,}; save it as a tiled RGB TIFF"
        )


class Decoded(Level):
    """A file's pixels, decoded again when needed, so that a thousand open images cost little."""

    def __init__(self, file: Path, part: object, decode: Callable[[], Array]) -> None:
        """`part` tells these pixels from the file's others."""
        self._arguments = file, file_hash(file), part, decode
        pixels = _decode(*self._arguments)
        super().__init__(pixels.shape, pixels.dtype)

    def read(self, rows: range, columns: range) -> Array:
        window = tuple(slice(part.start, part.stop, part.step) for part in (rows, columns))
        return np.asarray(_decode(*self._arguments)[window])


# Dozens of fields, or any two images: a batch exports one while it analyses the next.
_decoded = cachetools.LRUCache[Any, Array](2**27, lambda pixels: min(pixels.nbytes, 2**26))


@cachetools.cached(_decoded, lambda *arguments: arguments[:3], condition=threading.Condition())
def _decode(file: Path, expected_hash: str, part: object, decode: Callable[[], Array]) -> Array:
    if file_hash(file) != expected_hash:
        raise InputError("the file has changed since it was opened")
    return np.atleast_3d(decode())
