"""From an image layer that somebody else made to an image of a project."""

import re
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import tifffile
from napari.layers import Image

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.levels import Plane
from napari_sputum.core.picture import Picture, Pyramid, is_plausible
from napari_sputum.gui.state.sources import Source, source_at, source_in_memory
from napari_sputum.gui.view.layer_data import OURS
from napari_sputum.gui.view.placement import pixel_sides, plane_axes, plane_matrix
from napari_sputum.io.images import images_at, locate, open_picture
from napari_sputum.io.readers.assembly import assemble, is_oblong
from napari_sputum.io.readers.formats import TIFF, UNREADABLE, is_image
from napari_sputum.io.readers.scene import Colours, FocalPlane, Pixels, PixelSize, Scene
from napari_sputum.project.project import Project


class _PlaneOfStack:
    """One plane of a lazy stack, still lazy."""

    def __init__(self, stack: Any, index: tuple[int, ...]) -> None:
        self._stack, self._index = stack, index
        self.shape, self.dtype = tuple(stack.shape[len(index) :]), stack.dtype

    def __getitem__(self, key: tuple[Any, ...]) -> Any:
        return self._stack[(*self._index, *key)]


def plane_index(layer: Image, position: Array) -> tuple[int, ...]:
    """Which plane of a stack of colour images is on view."""
    if not layer.rgb or layer.ndim == 2:
        return ()
    if _has_focal_planes(layer):  # the first is the sharpest of the others
        return (0,)
    at = np.round(layer.world_to_data(position))[:-2].astype(int)
    return tuple(at.clip(0, np.array(layer.data.shape[: len(at)]) - 1).tolist())


class Calibration(NamedTuple):
    """What a layer's transforms say of its pixels. Moving or turning it changes neither figure."""

    pixel_size: float | None
    """The width in µm, if the layer has units of length."""
    stretch: float
    """The height over the width."""

    @classmethod
    def of(cls, layer: Image) -> Self:
        units = [1.0 * unit for unit in layer.units[plane_axes(layer)]]
        is_length = all(unit.check("[length]") for unit in units)
        factors = [unit.m_as("micrometer") if is_length else 1.0 for unit in units]
        height, width = pixel_sides(np.diag([*factors, 1]) @ plane_matrix(layer))
        size = round(width, 9)
        return cls(size if is_length and is_plausible(size) else None, round(height / width, 6))


def _picture_of(layer: Image, index: tuple[int, ...], name: str, stretch: float = 1) -> Picture:
    with reading(name, "layer"):
        arrays = list(layer.data) if layer.multiscale else [layer.data]
        levels = [Plane(_PlaneOfStack(array, index)) for array in arrays]
        if not is_oblong(stretch):
            return Picture(name, Pyramid(levels))
        pixels = Pixels([FocalPlane(levels)], Colours(alpha="straight"))
        return Picture(name, assemble(Scene(lambda: pixels, pixel_size=PixelSize(stretch, 1)))[0])


def source_of(
    layer: Image, index: tuple[int, ...], calibration: Calibration, open_now: Project | None
) -> Source:
    """A layer that shows a file stands for that file; any other is kept with the user's data."""
    size, stretch = calibration
    is_stack = np.prod(layer.data.shape[: len(index)]) > 1 and not _has_focal_planes(layer)
    name = layer.name + "".join(f" [{at}]" for at in index if is_stack)
    on_disk = _file_behind(layer, bool(is_stack))
    if on_disk and on_disk.path:
        try:
            same = not is_stack and _same_pixels(_picture_of(layer, index, name), on_disk)
        except InputError:
            same = False
        # napari's own reader gives the stored samples, whatever the file says that they mean.
        is_misread = on_disk.pyramid.is_converted and not layer.metadata.get(OURS)
        is_files = same and not is_misread
        if is_files and not is_oblong(stretch):
            return source_at(on_disk.path, open_now)._replace(layer=layer, pixel_size=size)
        is_other_picture = layer.data.shape[-3:-1] != on_disk.box.shape and _is_as_read(layer)
        is_jpeg = on_disk.path.suffix.lower() in (".jpg", ".jpeg")
        may_differ = is_jpeg or not layer.rgb or layer.data.shape[-1] == 4
        if not is_files and (is_misread or is_other_picture or may_differ):
            return source_at(on_disk.path, open_now)
    picture = _picture_of(layer, index, re.sub(r'[\\/:*?"<>|]', "-", name), stretch)
    source = source_in_memory(picture.scaled(size, "layer"), open_now)
    return source._replace(layer=layer, pixel_size=size)


def _has_focal_planes(layer: Image) -> bool:
    return bool(layer.metadata.get(OURS, {}).get("has_focal_planes"))


def _is_as_read(layer: Image) -> bool:
    """Whether it still has the shape of a TIFF's first series, which may be a thumbnail."""
    if not layer.source.path or Path(layer.source.path).suffix.lower() not in TIFF:
        return False
    with tifffile.TiffFile(layer.source.path) as tiff:
        return bool(tiff.series[0].shape == layer.data.shape)


def _file_behind(layer: Image, is_stack: bool) -> Picture | None:
    """The image that a layer was read from. A plain stack is analysed at the plane on view."""
    stated = layer.metadata.get(OURS, {}).get("path") or layer.source.path
    if not stated or not is_image(file := locate(Path(stated)).file) or not file.exists():
        return None
    if file.suffix.lower() in UNREADABLE:  # another plugin has read it
        return None
    try:
        picture = open_picture(images_at(Path(stated))[0])
    except InputError:
        if is_stack:
            return None
        raise
    return picture if not is_stack or picture.pyramid.is_converted else None


def _same_pixels(one: Picture, other: Picture) -> bool:
    if one.box != other.box:
        return False
    return one.is_slide or np.array_equal(one.read(), other.read())
