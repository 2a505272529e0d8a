"""Counted colours of cell and background, from which any Bayes histogram can be built."""

import dataclasses
import hashlib
import io
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.errors import InputError
from napari_sputum.models.bundle import Bundle


def pack(rgb: Array) -> Array:
    """Colours as single numbers, 0xRRGGBB."""
    wide = rgb.astype(np.uint32)
    return np.asarray(wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2])


def unpack(codes: Array) -> Array:
    return (codes[..., None] >> np.array([16, 8, 0], np.uint32)).astype(np.uint8)


@dataclasses.dataclass(frozen=True, eq=False)
class Colours:
    codes: Array
    """Distinct white-balanced colours, packed."""
    counts: Array
    """How often each was seen, as background (row 0) and as cell (row 1)."""

    @classmethod
    def count(cls, rgb: Array, is_cell: Mask) -> "Colours":
        """Count pixels (N, 3) of known class."""
        return cls._tallied(pack(rgb), np.stack([~is_cell, is_cell]))

    @classmethod
    def painted(cls, rgb: Array, truth: Array) -> "Colours":
        """Count an image's pixels whose truth is cell (1) or background (0), and not unknown."""
        known = truth >= 0
        return cls.count(rgb[known], truth[known] == 1)

    @classmethod
    def summed(cls, parts: Iterable["Colours"]) -> "Colours":
        every = [cls(np.zeros(0, np.uint32), np.zeros((2, 0), np.uint32)), *parts]
        return cls._tallied(
            np.hstack([p.codes for p in every]), np.hstack([p.counts for p in every])
        )

    @classmethod
    def pooled(cls, parts: Iterable["Colours"]) -> "Colours":
        """`summed`, for training. Raises `InputError` unless both classes occur."""
        whole = cls.summed(parts)
        totals = zip(("background", "cytoplasm or nucleus"), whole.counts.sum(axis=1), strict=True)
        if missing := [name for name, total in totals if total == 0]:
            raise InputError(f"To train the Bayes detector, also paint {' and '.join(missing)}.")
        return whole

    @classmethod
    def _tallied(cls, codes: Array, counts: Array) -> "Colours":
        distinct, index = np.unique(codes, return_inverse=True)
        sums = [np.bincount(index, row, len(distinct)) for row in counts]
        return cls(distinct, np.array(sums, np.uint32))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.codes.tobytes() + self.counts.tobytes()).hexdigest()[:16]


@cache
def bundled_colours(bundle: Bundle) -> Colours:
    with np.load(io.BytesIO(bundle.read("colours.npz"))) as stored:
        return Colours(np.cumsum(stored["steps"], dtype=np.uint32), stored["counts"])
