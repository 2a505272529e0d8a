"""Thumbnails, overlays and heat maps, for the gallery and the report."""

import numpy as np
from PIL import Image, ImageDraw

from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array, Indices, Points, RGBImage
from napari_sputum.core.boundaries import longest_loop
from napari_sputum.core.cells import NUCLEUS, Outline
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.vocabulary import DEBRIS

THUMBNAIL_WIDTH = 40.0
"""µm. Every thumbnail shows the same width, so that sizes can be compared at a glance."""
WIDEST_GROUP = 320.0
"""µm. Of a larger group, a thumbnail shows the part around one cell."""
HEAT_SQUARE = 50.0
"""µm."""


def _square(y: float, x: float, half: float) -> Box:
    return Box.of((1, 1), round(y), round(x)).grown(round(half))


def thumbnail_window(picture: Picture, y: float, x: float) -> Box:
    return _square(y, x, THUMBNAIL_WIDTH / 2 / picture.scale)


def group_window(result: Result, row: int, rows: Indices) -> Box:
    """A square around the nuclei of `rows`; if they spread too far, around that of `row`."""
    centres, scale = result.cells.centres[rows], result.picture.scale
    low, high = centres.min(axis=0), centres.max(axis=0)
    width = max((high - low).max() * scale + THUMBNAIL_WIDTH / 2, THUMBNAIL_WIDTH)
    y, x = (low + high) / 2 if width <= WIDEST_GROUP else result.cells.centres[row]
    return _square(y, x, min(width, WIDEST_GROUP) / 2 / scale)


def cutout(picture: Picture, window: Box, side: int) -> RGBImage:
    """A square window at this size, white where it leaves the picture."""
    inside = window.clipped(picture.box)
    rgb = np.full((*window.shape, 3), 255, np.uint8)
    rgb[inside.within(window)] = picture.read(inside)
    return np.array(Image.fromarray(rgb).resize((side, side), Image.Resampling.BILINEAR))


def thumbnail(picture: Picture, y: float, x: float, side: int) -> RGBImage:
    return cutout(picture, thumbnail_window(picture, y, x), side)


def nucleus_polygon(outline: Outline, points: int = 24) -> Points:
    """About this many (row, column) points along the nucleus, with pixel centres at integers."""
    loop = longest_loop(outline.parts == NUCLEUS)
    return np.asarray(loop[:: max(1, len(loop) // points)] + outline.box[:2] - 0.5)


def overlay(result: Result, longest_side: int = 1100) -> RGBImage:
    """The whole image with each nucleus outlined in the colour of its class."""
    image = Image.fromarray(result.picture.overview(longest_side))
    image.thumbnail((longest_side, longest_side))
    zoom, pen = image.width / result.picture.box.right, ImageDraw.Draw(image)
    for row in np.argsort(result.table["score"].to_numpy()):
        name = result.classes[row]
        if zoom / result.picture.scale < 0.7:  # a nucleus would be only a few pixels wide
            y, x = result.cells.centres[row] * zoom
            pen.circle((x, y), 1.5, result.colour_of(name))
        else:
            ring = [(x, y) for y, x in nucleus_polygon(result.cells.outlines[row]) * zoom]
            pen.line([*ring, ring[0]], result.colour_of(name), 1 if name == DEBRIS else 2)
    return np.array(image)


def heat_map(result: Result) -> tuple[Array, float]:
    """The top score in each square of the image, and a square's side in pixels."""
    side = max(HEAT_SQUARE / result.picture.scale, max(result.picture.box.shape) / 1000)
    heat = np.zeros([int(length // side) + 1 for length in result.picture.box.shape], np.float32)
    np.fmax.at(
        heat, tuple((result.cells.centres // side).astype(int).T), result.table["score"].to_numpy()
    )
    return heat, side
