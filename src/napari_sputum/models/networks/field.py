"""The field network: finds every nucleus of a crowded field, and the cytoplasm around it."""

import dataclasses
import math
from typing import Any

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field, Resampled
from napari_sputum.core.geometry import Box
from napari_sputum.core.parallel import compiled
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle

PIXEL_SIZE = 0.5
STRIDE = 16
TILE_AREA, CONTEXT = 1_600_000, 80
"""In the network's pixels: it runs in strips to bound its memory, each with a rim it discards."""
LARGEST_REACH = 40.0
"""µm."""
POINTER_SLACK, POINTER_ERROR = 3.0, 0.45
"""A pointer may well miss its nucleus by this many µm, and this share of the way there."""


@dataclasses.dataclass(frozen=True)
class Maps:
    """The network's answers by the manifest's names, each from 0 to 255, on the grid of `grid`.

    `centre` peaks in the middle of each nucleus, and `border` marks the edges of cells.
    `down` and `across` make each pixel's `pointer`. The cervical network has two others in their
    place: at a nucleus, `reach` is its cell's radius as a share of `LARGEST_REACH`, and
    `epithelial` says how unlike a leukocyte's it is.
    """

    grid: Resampled
    planes: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.planes[name]


def field_maps(field: Field, bundle: Bundle, progress: Progress = no_progress) -> Maps:
    def predict() -> Maps:
        grid = field.resampled(PIXEL_SIZE, STRIDE)
        whole = Box.of(grid.rgb.shape)
        names = bundle.manifest.field_maps
        maps = np.empty((len(names), *whole.shape), np.uint8)
        height = math.ceil(whole.bottom / math.ceil(whole.area / TILE_AREA) / STRIDE) * STRIDE
        tiles = [
            Box(top, 0, top + height, whole.right).clipped(whole)
            for top in range(0, whole.bottom, height)
        ]
        for done, tile in enumerate(tiles):
            progress(done / len(tiles))
            window = tile.grown(CONTEXT).clipped(whole)
            padding = [(0, -side % STRIDE) for side in window.shape]
            rgb = np.pad(grid.rgb[window.slices], [*padding, (0, 0)], "edge")
            maps[:, *tile.slices] = bundle.run("field", rgb[None])[0][0][:, *tile.within(window)]
        return Maps(grid, dict(zip(names, maps, strict=True)))

    return field.remember(("field network", bundle), predict)


@compiled
def pointer(down: Any, across: Any) -> tuple[Any, Any]:
    """The way from a pixel to the nucleus of its own cell, in the network's pixels."""
    v, u = down / 127.5 - 1, across / 127.5 - 1
    length = np.sqrt(v * v + u * u) * LARGEST_REACH / PIXEL_SIZE  # stored as its square root
    return v * length, u * length


def cell_radius(maps: Maps, nucleus: Array) -> float:
    """µm, for a cell whose nucleus has these field pixels, whether or not it has a peak."""
    at = maps.grid.nearest(nucleus)
    if "reach" in maps.planes:
        return float(maps["reach"][tuple(at.T)].mean() / 255 * LARGEST_REACH)
    pixels = np.nonzero(maps["cell"] > 127)
    way = at.mean(axis=0)[:, None] - pixels
    miss = np.hypot(*(way - pointer(maps["down"][pixels], maps["across"][pixels])))
    own = np.sum(miss < POINTER_SLACK / PIXEL_SIZE + POINTER_ERROR * np.hypot(*way))
    least = 2 * len(nucleus) / maps.grid.step**2
    return float(np.sqrt(max(own, least) / np.pi) * PIXEL_SIZE)


@compiled
def enlarge(levels: Array, rows: Array, columns: Array) -> Array:
    """A map at the field's size, interpolated, from 0 to 65535."""
    out = np.empty((rows.size, columns.size), np.uint16)
    left = columns.astype(np.uint32)
    right = np.minimum(left + 1, levels.shape[1] - 1).astype(np.uint32)
    across = (columns - left).astype(np.float32)
    line = np.empty(levels.shape[1], np.float32)
    for y in range(rows.size):
        top = int(rows[y])
        upper, lower = levels[top], levels[min(top + 1, levels.shape[0] - 1)]
        down = np.float32(rows[y] - top)
        for x in range(line.size):
            line[x] = np.float32(257) * (upper[x] + down * (np.float32(lower[x]) - upper[x]))
        for x in range(columns.size):
            out[y, x] = line[left[x]] + across[x] * (line[right[x]] - line[left[x]])
    return out
