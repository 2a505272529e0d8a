"""Measurements that sum over a cell's pixels: areas, stain and chromatin texture."""

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import CYTOPLASM, NUCLEUS
from napari_sputum.core.field import GLASS
from napari_sputum.core.parallel import compiled

OPTICAL_DENSITY = np.log10(GLASS / np.arange(256).clip(1))
GRAIN = 1.0
"""µm between the pixels whose difference measures the grain of chromatin."""


@compiled
def bounds(labels: Array, largest: int) -> Array:
    """The box of each label, by number; all zero for a number that does not occur."""
    boxes = np.zeros((largest + 1, 4), np.int64)
    height, width = labels.shape
    for y in range(height):
        x = 0
        while x < width:
            label, start = labels[y, x], x
            while x < width and labels[y, x] == label:
                x += 1
            if label:
                if boxes[label, 2] == 0:
                    boxes[label, 0], boxes[label, 1] = y, start
                boxes[label, 1], boxes[label, 2] = min(boxes[label, 1], start), y + 1
                boxes[label, 3] = max(boxes[label, 3], x)
    return boxes


@compiled
def cut_out(
    cells: Array, nuclei: Array, label: int, top: int, left: int, bottom: int, right: int
) -> Array:
    parts = np.empty((bottom - top, right - left), np.uint8)
    for y in range(top, bottom):
        cell, nucleus, out = cells[y, left:right], nuclei[y, left:right], parts[y - top]
        for x in range(out.size):
            out[x] = NUCLEUS if nucleus[x] == label else CYTOPLASM * (cell[x] == label)
    return parts


@compiled
def stain(
    parts: Array, rgb: Array, grey: Array, top: int, left: int, pixel_size: float
) -> tuple[float, ...]:
    """Nucleus and cell area; mean grey, red, green, blue; OD of nucleus and cytoplasm; texture."""
    height, width = parts.shape
    lag = max(1, round(GRAIN / pixel_size))
    nucleus = cytoplasm = pairs = 0
    luma = red = green = blue = inner = outer = squares = grain = 0.0
    for y in range(height):
        for x in range(width):
            if parts[y, x] == CYTOPLASM:
                cytoplasm += 1
                outer += OPTICAL_DENSITY[grey[top + y, left + x]]
            elif parts[y, x] == NUCLEUS:
                density = OPTICAL_DENSITY[grey[top + y, left + x]]
                nucleus += 1
                inner += density
                squares += density**2
                luma += grey[top + y, left + x]
                red += rgb[top + y, left + x, 0]
                green += rgb[top + y, left + x, 1]
                blue += rgb[top + y, left + x, 2]
                for v, u in ((y + lag, x), (y, x + lag)):
                    if v < height and u < width and parts[v, u] == NUCLEUS:
                        pairs += 1
                        grain += abs(density - OPTICAL_DENSITY[grey[top + v, left + u]])
    return (
        nucleus * pixel_size**2,
        (nucleus + cytoplasm) * pixel_size**2,
        luma / nucleus,
        red / nucleus,
        green / nucleus,
        blue / nucleus,
        inner / nucleus,
        outer / max(cytoplasm, 1),
        np.sqrt(max(squares / nucleus - (inner / nucleus) ** 2, 0)),
        grain / max(pairs, 1),
    )


@compiled
def shared_border(cells: Array, label: int, top: int, left: int, bottom: int, right: int) -> float:
    """The share of a cell's pixel edges that face another cell."""
    window = cells[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
    edges = shared = 0
    for y in range(len(window)):
        row = window[y]
        for first, second in ((row[:-1], row[1:]), (row, window[max(y - 1, 0)])):
            for x in range(first.size):
                edge = (first[x] == label) != (second[x] == label)
                edges += edge
                shared += edge & (first[x] != 0) & (second[x] != 0)
    return shared / max(edges, 1)
