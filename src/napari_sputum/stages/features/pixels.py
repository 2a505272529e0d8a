"""Measurements that sum over a cell's pixels: areas, stain and chromatin texture."""

from typing import NamedTuple

import numpy as np

from napari_sputum.core.arrays import Array, GreyImage, LabelImage, PartsImage, RGBImage
from napari_sputum.core.cells import CYTOPLASM, NUCLEUS
from napari_sputum.core.field import GLASS
from napari_sputum.core.parallel import compiled

OPTICAL_DENSITY = np.log10(GLASS / np.arange(256).clip(1))
GRAIN = 1.0
"""µm between the pixels whose difference measures the grain of chromatin."""


@compiled
def bounds(labels: LabelImage, largest: int) -> Array:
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
    cells: LabelImage, nuclei: LabelImage, label: int, top: int, left: int, bottom: int, right: int
) -> PartsImage:
    parts = np.empty((bottom - top, right - left), np.uint8)
    for y in range(top, bottom):
        cell, nucleus, out = cells[y, left:right], nuclei[y, left:right], parts[y - top]
        for x in range(out.size):
            out[x] = NUCLEUS if nucleus[x] == label else CYTOPLASM * (cell[x] == label)
    return parts


class Stain(NamedTuple):
    """The `MEASURED` features that sum over a cell's pixels."""

    nucleus_area_um2: float
    cell_area_um2: float
    density_grey: float
    density_red: float
    density_green: float
    density_blue: float
    nucleus_od: float
    cytoplasm_od: float
    chromatin_contrast_od: float
    chromatin_grain_od: float


@compiled
def stain(
    parts: PartsImage, rgb: RGBImage, grey: GreyImage, top: int, left: int, pixel_size: float
) -> Stain:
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
    return Stain(
        nucleus_area_um2=nucleus * pixel_size**2,
        cell_area_um2=(nucleus + cytoplasm) * pixel_size**2,
        density_grey=luma / nucleus,
        density_red=red / nucleus,
        density_green=green / nucleus,
        density_blue=blue / nucleus,
        nucleus_od=inner / nucleus,
        cytoplasm_od=outer / max(cytoplasm, 1),
        chromatin_contrast_od=np.sqrt(max(squares / nucleus - (inner / nucleus) ** 2, 0)),
        chromatin_grain_od=grain / max(pairs, 1),
    )


@compiled
def shared_border(
    cells: LabelImage, label: int, top: int, left: int, bottom: int, right: int
) -> float:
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
