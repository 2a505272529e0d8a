"""TIFF in all its dialects: OME, ImageJ, Aperio, Philips, Leica, Hamamatsu and Akoya."""

import contextlib
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from tifffile import TiffFile, TiffPageSeries

from napari_sputum.core import picture
from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, NotAStain
from napari_sputum.core.grids import Orientation
from napari_sputum.core.levels import Level, Plane
from napari_sputum.core.pixels import GREY
from napari_sputum.io.readers import tiff_tags
from napari_sputum.io.readers.axes import Layout, layouts
from napari_sputum.io.readers.decoding import Decoded, check_size
from napari_sputum.io.readers.scene import (
    FocalPlane,
    Pixels,
    ScannedArea,
    Scene,
    best_size,
)
from napari_sputum.io.readers.tiff_pages import look_alike, pictures_among_pages

UNDESCRIBED = {"generic", "uniform", "sis", "svs", "ndpi"}
"""Kinds of series that tifffile makes from the shapes of pages alone."""


class _Part(NamedTuple):
    """Where one focal plane lies."""

    levels: Sequence[TiffPageSeries]
    axes: list[int]
    position: dict[int, int]


class File:
    """Open only while somebody reads it."""

    def __init__(self, path: Path) -> None:
        self.path, self.tiff = path, TiffFile(path)
        self._readers, self._lock = 0, threading.RLock()
        self.tiff.filehandle.set_lock(True)

    def hold(self) -> None:
        with self._lock:
            self._readers += 1
            self.tiff.filehandle.open()

    def release(self) -> None:
        with self._lock:
            self._readers -= 1
            if not self._readers:
                self.tiff.close()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self.hold()
        try:
            yield
        finally:
            self.release()


def describe(file: File) -> list[Scene]:
    """The file must be held until a scene has been opened."""
    return [_scene(file, parts, declared) for parts, declared in _pictures(file.tiff)]


def _pictures(tiff: TiffFile) -> Iterator[tuple[list[_Part], tiff_tags.Declared]]:
    if not tiff.series:
        raise InputError("it holds no picture")
    if tiff.series[0].kind in UNDESCRIBED or _has_only_single_pages(tiff):
        for planes in pictures_among_pages(tiff):
            for layout in _layouts(planes[0][0]):
                parts = [_Part(one, layout.axes, at) for one in planes for at in layout.planes]
                yield parts, tiff_tags.Declared()
        return
    listed = list(zip(tiff.series, tiff_tags.declared_by_series(tiff), strict=True))
    for series, declared in [one for one in listed if not one[0].keyframe.is_reduced] or listed:
        first = next(page for page in series if page is not None)
        # Each file of an OME set describes the whole set. A picture counts where it begins.
        if Path(first.parent.filehandle.path).samefile(tiff.filehandle.path):
            for layout in _layouts(series):
                yield [_Part(series.levels, layout.axes, at) for at in layout.planes], declared


def _has_only_single_pages(tiff: TiffFile) -> bool:
    """tifffile's own descriptions then say no more than the pages do."""
    levels = [level for series in tiff.series for level in series.levels]
    return len(levels) > 1 and all(
        level.kind == "shaped" and level.shape == level.keyframe.shape for level in levels
    )


def _layouts(series: TiffPageSeries) -> Iterator[Layout]:
    names, shape = series.axes, series.shape
    if series.kind == "shaped" and not set("SC") & set(names):
        # A bare array: three or four planes may be colours, as they are for one in memory.
        long = [axis for axis, length in enumerate(shape) if length > 1]
        if len(long) == 3 and shape[long[2]] in (3, 4) and names[long[0]] == "Q":
            names = "".join(
                dict(zip(long, "YXC", strict=True)).get(a, "Q") for a in range(len(shape))
            )
        elif len(long) == 3 and names[long[0]] == "Q":
            names = f"{names[: long[0]]}C{names[long[0] + 1 :]}"
    is_small = series.size <= 4 * 3 * picture.FIELD_PIXELS
    if series.kind == "imagej" and names == "ZYXS" and is_small:
        # ImageJ calls the pictures of every stack slices, also when they are different fields.
        names = names if look_alike(*series.asarray()[:, ::4, ::4]) else "IYXS"
    return layouts(names, shape)


def _scene(file: File, parts: list[_Part], declared: tiff_tags.Declared) -> Scene:
    series = parts[0].levels[0]
    page, axes = series.keyframe, parts[0].axes

    def open_pixels() -> Pixels:
        has_channel_axis = len(axes) == 3 and series.axes[axes[2]] != "S"
        colours = tiff_tags.colours_of(page, declared.channels, has_channel_axis)
        if len(axes) < 3 and colours.space != "palette":
            raise NotAStain(GREY)
        return Pixels([_focal_plane(file, part) for part in parts], colours)

    return Scene(
        open_pixels,
        str(series.name),
        best_size(declared.pixel_size, tiff_tags.pixel_size_of(file.tiff, page)),
        Orientation.of_tag(page.tags.valueof("Orientation")),
        declared.in_bounds,
        declared.on_slide,
    )


def _focal_plane(file: File, part: _Part) -> FocalPlane:
    series = part.levels[0]
    page = series.keyframe
    whole = page.imagelength, page.imagewidth
    piece = page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth
    is_small, has_small_pieces = (math.prod(one) <= picture.FIELD_PIXELS for one in (whole, piece))
    in_one_piece = is_small or not has_small_pieces or tiff_tags.needs_libtiff(page)
    if in_one_piece:
        check_size(*whole)
    # Philips leaves out the last row of tiles if it is empty.
    spare = page.chunked[1] if file.tiff.is_philips else 0
    if len(page.dataoffsets) + spare < math.prod(page.chunked) and not in_one_piece:
        raise InputError(
            f"its header claims {whole[1]} × {whole[0]} pixels, which the file does not hold"
        )
    scanned = _scanned_area(part, whole, piece)
    if in_one_piece:
        where = page.offset, tuple(part.position.items())
        return FocalPlane([Decoded(file.path, where, partial(_decode, file, part))], scanned)
    levels: list[Level] = [
        Plane(_lazy(level), part.axes, part.position)
        for level in part.levels
        if level.axes == series.axes and level.keyframe.photometric == page.photometric
    ]
    file.hold()
    weakref.finalize(levels[0], file.release)
    return FocalPlane(levels, scanned)


def _lazy(series: TiffPageSeries) -> Any:
    import zarr

    return zarr.open_array(series.aszarr(level=0), mode="r")


def _page_of(part: _Part) -> Any:
    """The first that holds this plane; None if it is missing."""
    series = part.levels[0]
    outer = series.shape[: max(series.ndim - series.keyframe.ndim, 0)]
    at = [part.position.get(axis, 0) for axis in range(len(outer))]
    index = int(np.ravel_multi_index(at, outer)) if outer else 0
    return series[index] if index < len(series) else series.keyframe


def _decode(file: File, part: _Part) -> Array:
    series = part.levels[0]
    with file.held():
        if tiff_tags.needs_libtiff(series.keyframe):
            rgba = imagecodecs.tiff_decode(file.path.read_bytes(), _page_of(part).index, asrgb=True)
            # libtiff mirrors by the orientation, as if no value of it were transposed.
            tag = series.keyframe.tags.valueof("Orientation", 1)
            return Orientation.of_tag((tag - 1) % 4 + 1).flipped(rgba[..., :3])
        stored = _lazy(series) if part.position else series.asarray()
        return Plane(stored, part.axes, part.position)[:]


def _scanned_area(part: _Part, whole: tuple[int, int], tile: tuple[int, int]) -> ScannedArea | None:
    page = _page_of(part)
    if page is None:
        return ScannedArea(np.zeros((1, 1), bool), whole)
    if all(page.databytecounts) and all(page.dataoffsets) and not page.keyframe.is_philips:
        return None
    rows, columns = (math.ceil(side / step) for side, step in zip(whole, tile, strict=True))
    written = np.zeros(rows * columns, bool)
    stored = np.logical_and(page.databytecounts, page.dataoffsets)[: len(written)]
    written[: len(stored)] = stored
    return None if written.all() else ScannedArea(written.reshape(rows, columns), tile)
