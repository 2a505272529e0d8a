"""Cells as a table with an outline to each row: as small for a slide as for a field."""

import dataclasses
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_sputum.core.arrays import Array, Indices, LabelImage, PartsImage, Points
from napari_sputum.core.geometry import Box
from napari_sputum.core.grids import GridMap

CYTOPLASM, NUCLEUS = 1, 2


class Outline(NamedTuple):
    """The pixels of one cell, compressed, in the coordinates of the whole image."""

    box: Box
    packed: bytes

    @classmethod
    def of(cls, parts: PartsImage, box: Box) -> "Outline":
        """From an array over `box` of 0, `CYTOPLASM` and `NUCLEUS`, not all 0."""
        rows, columns = np.flatnonzero(parts.any(axis=1)), np.flatnonzero(parts.any(axis=0))
        tight = parts[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(np.uint8)
        corner = int(box.top + rows[0]), int(box.left + columns[0])
        return cls.tight(tight, Box.of(tight.shape, *corner))

    @classmethod
    def tight(cls, parts: PartsImage, box: Box) -> "Outline":
        """`of`, for bytes that are already cut to their bounding box."""
        return cls(box, zlib.compress(parts.tobytes(), 1))

    @property
    def parts(self) -> PartsImage:
        pixels = zlib.decompressobj().decompress(self.packed, self.box.area + 1)
        return np.frombuffer(pixels, np.uint8).reshape(self.box.shape)

    def over(self, window: Box) -> PartsImage:
        """`parts`, padded or cut to cover another box."""
        out = np.zeros(window.shape, np.uint8)
        shared = self.box.clipped(window)
        out[shared.within(window)] = self.parts[shared.within(self.box)]
        return out

    def mapped(self, grid: GridMap) -> "Outline":
        """On another grid. A nucleus keeps a pixel, however coarse that is."""
        if grid.is_identity:
            return self
        parts, box = grid.pixels(self.parts, self.box)
        if not (parts == NUCLEUS).any():
            centre = grid.centres(np.array(self.centre)).round().astype(int) - box[:2]
            parts[tuple(centre.clip(0, np.array(box.shape) - 1))] = NUCLEUS
        return Outline.of(parts, box)

    @property
    def centre(self) -> tuple[float, float]:
        y, x = np.argwhere(self.parts == NUCLEUS).mean(axis=0) + self.box[:2]
        return float(y), float(x)


def draw(
    outlines: Sequence[Outline], numbers: Indices, window: Box
) -> tuple[LabelImage, LabelImage]:
    """Instance labels of cells and of nuclei. Later outlines cover earlier, but never a nucleus."""
    cells, nuclei = np.zeros(window.shape, np.int32), np.zeros(window.shape, np.int32)
    for outline, number in zip(outlines, numbers.tolist(), strict=True):
        shared = outline.box.clipped(window)
        parts, at = outline.parts[shared.within(outline.box)], shared.within(window)
        free = nuclei[at] == 0
        np.copyto(cells[at], number, where=(parts > 0) & free)
        np.copyto(nuclei[at], number, where=(parts == NUCLEUS) & free)
    return cells, nuclei


class Areas(NamedTuple):
    examined_mm2: float = 0.0
    """All that was looked at, with bare glass and what could not be judged."""
    unjudged_mm2: float = 0.0
    foreign_mm2: float = 0.0
    """The part of the unjudged area that is not Pap cytology."""


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """Measured cells.

    `table` has `y`, `x`, `family` (equal for the nuclei of one cell), `nucleus_count`, `at_edge`,
    `by_person`, `unjudged` (0, or 1 plus a position in `UNJUDGED`), the features, and any
    probabilities of types.
    """

    table: pd.DataFrame
    embedding: Array
    """A row for each cell; no columns if the patch network was not needed."""
    outlines: list[Outline]
    areas: Areas = dataclasses.field(default_factory=Areas)
    """Of the part of the image that was searched for them."""

    def __len__(self) -> int:
        return len(self.outlines)

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        full = [part for part in parts if len(part)] or parts[:1]
        return cls(
            pd.concat([part.table for part in full], ignore_index=True),
            np.vstack([part.embedding for part in full]),
            [outline for part in full for outline in part.outlines],
            Areas(*np.sum([part.areas for part in parts], axis=0).tolist()),
        )

    def take(self, rows: Array) -> "Cells":
        """The cells at these positions, or where this mask is true."""
        rows = np.arange(len(self))[rows]
        table = self.table.iloc[rows].reset_index(drop=True)
        return Cells(table, self.embedding[rows], [self.outlines[row] for row in rows], self.areas)

    def mapped(self, grid: GridMap) -> "Cells":
        """With their positions and outlines on another grid. The measurements stay."""
        if grid.is_identity:
            return self
        y, x = grid.centres(self.centres).T
        outlines = [outline.mapped(grid) for outline in self.outlines]
        return dataclasses.replace(self, table=self.table.assign(y=y, x=x), outlines=outlines)

    @cached_property
    def centres(self) -> Points:
        return np.column_stack([self.table["y"], self.table["x"]])

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.centres)

    @cached_property
    def boxes(self) -> Array:
        return np.array([outline.box for outline in self.outlines], np.int64).reshape(-1, 4)

    @cached_property
    def _longest_side(self) -> int:
        return int(np.max(self.boxes[:, 2:] - self.boxes[:, :2], initial=0))

    def touching(self, window: Box) -> Indices:
        """Positions of the cells whose boxes reach into the window."""
        middle = np.add(window[:2], window[2:]) / 2
        reach = max(window.shape) / 2 + self._longest_side
        near = np.array(self.tree.query_ball_point(middle, reach, np.inf, return_sorted=True), int)
        return near[window.touched_by(self.boxes[near])]

    def labels(self, window: Box) -> tuple[LabelImage, LabelImage]:
        """Instance labels of cells and of nuclei; a cell's number is its position plus 1."""
        rows = self.touching(window)
        return draw([self.outlines[row] for row in rows], rows + 1, window)
