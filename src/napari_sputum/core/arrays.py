"""Array types, rectangles, and the way loops are compiled and spread over cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Progress = Callable[[float], None]
"""Told the finished share of some work. It may raise `Cancelled`."""

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def no_progress(share: float) -> None:
    """The progress callback of callers who are not watching."""


def compiled(function: Function) -> Function:
    """Compile on first use. Releasing the GIL keeps the window alive and lets threads help."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing(function: Function) -> Function:
    """`compiled`, for loops whose sums may be reordered so that they run on vectors."""
    options = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **options)(function))


def core_count() -> int:
    """Cores that this process may use; batch workers are each given their share."""
    return int(os.environ.get("NAPARI_SPUTUM_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), "sputum-core")


def in_parallel(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Map over threads. Not re-entrant. (numba's own pool aborts under two callers.)"""
    return list(_threads().map(function, items))


def bands(length: int) -> list[slice]:
    """`range(length)` cut into one run for each core."""
    step = max(1, -(-length // core_count()))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


class Box(NamedTuple):
    """A rectangle of pixels; `bottom` and `right` lie just outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, shape: tuple[int, ...], top: int = 0, left: int = 0) -> Self:
        return cls(top, left, top + shape[0], left + shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Where this box lies in an array that covers `outer`."""
        return Box.of(self.shape, self.top - outer.top, self.left - outer.left).slices

    def grown(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def clipped(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def joined(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def holds(self, y: Any, x: Any) -> Any:
        """Whether points, single or in arrays, lie inside."""
        return (self.top <= y) & (y < self.bottom) & (self.left <= x) & (x < self.right)

    def touched_by(self, boxes: Array) -> Array:
        """The rows of (N, 4) boxes that reach into this one."""
        return np.flatnonzero(((boxes[:, :2] < self[2:]) & (boxes[:, 2:] > self[:2])).all(axis=1))

    def tiles(self, side: int) -> list["Box"]:
        """The parts of this box on a grid that starts at the image's corner, row by row."""
        return [
            Box.of((side, side), top, left).clipped(self)
            for top in range(self.top // side * side, self.bottom, side)
            for left in range(self.left // side * side, self.right, side)
        ]
