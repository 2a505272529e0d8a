"""Rectangles of pixels."""

from typing import Any, NamedTuple, Self

import numpy as np

from napari_sputum.core.arrays import Array, Indices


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

    def touched_by(self, boxes: Array) -> Indices:
        """The rows of (N, 4) boxes that reach into this one."""
        return np.flatnonzero(((boxes[:, :2] < self[2:]) & (boxes[:, 2:] > self[:2])).all(axis=1))

    def tiles(self, side: int) -> list["Box"]:
        """The parts of this box on a grid that starts at the image's corner, row by row."""
        return [
            Box.of((side, side), top, left).clipped(self)
            for top in range(self.top // side * side, self.bottom, side)
            for left in range(self.left // side * side, self.right, side)
        ]
