"""How a picture, which is upright and has square pixels, lies on other grids of pixels."""

import dataclasses
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from napari_sputum.core.arrays import Array, Points
from napari_sputum.core.geometry import Box

Item = TypeVar("Item")


class Orientation(NamedTuple):
    """What makes stored pixels upright: first the flips, then the transposition."""

    flips: tuple[bool, bool] = (False, False)
    """Whether to reverse the order of the rows, and that of the columns."""
    transposed: bool = False

    @classmethod
    def of_tag(cls, tag: object) -> Self:
        """From TIFF's and EXIF's Orientation. A value that means nothing is upright."""
        return cls((tag in (3, 4, 6, 7), tag in (2, 3, 7, 8)), tag in (5, 6, 7, 8))

    def flipped(self, pixels: Array) -> Array:
        return pixels[tuple(slice(None, None, -1 if flip else 1) for flip in self.flips)]

    def ordered(self, rows: Item, columns: Item) -> tuple[Item, Item]:
        return (columns, rows) if self.transposed else (rows, columns)


@dataclasses.dataclass(frozen=True, eq=False)
class GridMap:
    """From one grid of pixels to another, by flips, transposition, scaling and a shift."""

    matrix: Array
    """3 × 3, for (row, column, 1) of pixel corners."""
    source_shape: tuple[int, int]
    shape: tuple[int, int]

    @classmethod
    def resizing(cls, source_shape: tuple[int, int], shape: tuple[int, int]) -> Self:
        return cls(np.diag([*np.divide(shape, source_shape), 1]), source_shape, shape)

    @classmethod
    def shifting(
        cls, source_shape: tuple[int, int], corner: tuple[int, int], shape: tuple[int, int]
    ) -> Self:
        matrix = np.eye(3)
        matrix[:2, 2] = corner
        return cls(matrix, source_shape, shape)

    @classmethod
    def turning(cls, source_shape: tuple[int, int], orientation: Orientation) -> Self:
        matrix = np.eye(3)
        for axis in np.flatnonzero(orientation.flips):
            matrix[axis, axis], matrix[axis, 2] = -1, source_shape[axis]
        order = [*orientation.ordered(0, 1), 2]
        return cls(matrix[order], source_shape, orientation.ordered(*source_shape))

    def then(self, other: "GridMap") -> "GridMap":
        return GridMap(other.matrix @ self.matrix, self.source_shape, other.shape)

    @cached_property
    def inverse(self) -> "GridMap":
        return GridMap(np.linalg.inv(self.matrix), self.shape, self.source_shape)

    @cached_property
    def is_identity(self) -> bool:
        return bool(np.allclose(self.matrix, np.eye(3), rtol=0, atol=1e-9))

    def corners(self, points: Points) -> Points:
        """Positions in which pixel corners are whole numbers, as in polygons."""
        return np.asarray(points @ self.matrix[:2, :2].T + self.matrix[:2, 2])

    def centres(self, points: Points) -> Points:
        """Positions in which pixel centres are whole numbers, as in tables."""
        return points if self.is_identity else self.corners(points + 0.5) - 0.5

    def pixels(self, labels: Array, box: Box) -> tuple[Array, Box]:
        """An array that covers `box`, and where it then lies. Each pixel takes the nearest."""
        if self.is_identity:
            return labels, box
        ends = np.sort(self.corners(np.reshape(box, (2, 2))), axis=0)
        start = np.minimum(np.ceil(ends[0] - 0.5 - 1e-6), np.floor(ends.mean(axis=0))).astype(int)
        end = np.maximum(np.ceil(ends[1] - 0.5 - 1e-6).astype(int), start + 1)
        if self.matrix[0, 1]:
            labels = labels.T
        for axis in (0, 1):
            source_axis = int(np.flatnonzero(self.matrix[axis, :2])[0])
            scale, shift = self.matrix[axis, [source_axis, 2]]
            at = (np.arange(start[axis], end[axis]) + 0.5 - shift) / scale - box[source_axis]
            labels = labels.take(np.floor(at + 1e-6).astype(int), axis, mode="clip")
        return labels, Box(*start.tolist(), *end.tolist())


class Grids(NamedTuple):
    """From a picture to the grid on which each other program, or file of ours, has its pixels."""

    file: GridMap
    """The file's own pixels, upright: tables, label images and COCO."""
    imagej: GridMap
    """The pixels as they are stored."""
    qupath: GridMap
    """The same, placed in the bounds of all that was scanned."""
    format_1: GridMap
    """What the first release showed, and so what a project of format 1 has its positions in."""

    @classmethod
    def plain(cls, shape: tuple[int, int]) -> Self:
        same = GridMap.resizing(shape, shape)
        return cls(same, same, same, same)
