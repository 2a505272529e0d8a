"""From an image layer that somebody else made to an image of a project."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from napari.layers import Image

from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.levels import Plane
from napari_sputum.core.picture import Picture, Pyramid, is_plausible
from napari_sputum.gui.state.sources import Source, source_at, source_in_memory
from napari_sputum.gui.view.layer_data import OURS
from napari_sputum.io.images import images_at, locate, open_picture
from napari_sputum.io.readers.formats import TIFF, UNREADABLE, is_image
from napari_sputum.project.project import Project


class _PlaneOfStack:
    """One plane of a lazy stack, still lazy."""

    def __init__(self, stack: Any, index: tuple[int, ...]) -> None:
        self._stack, self._index = stack, index
        self.shape, self.dtype = tuple(stack.shape[len(index) :]), stack.dtype

    def __getitem__(self, key: tuple[Any, ...]) -> Any:
        return self._stack[(*self._index, *key)]


def plane_index(layer: Image, position: tuple[float, ...]) -> tuple[int, ...]:
    """Which plane of a stack of colour images is on view."""
    if not layer.rgb or layer.ndim == 2:
        return ()
    if _has_focal_planes(layer):  # the first is the sharpest of the others
        return (0,)
    at = np.round(layer.world_to_data(position))[:-2].astype(int)
    return tuple(at.clip(0, np.array(layer.data.shape[: len(at)]) - 1).tolist())


def layer_pixel_size(layer: Image) -> float | None:
    """In µm, if the layer has units of length."""
    size = layer.scale[-1] * layer.units[-1]
    if not size.check("[length]"):
        return None
    micrometres = abs(float(size.to("micrometer").magnitude))
    return micrometres if is_plausible(micrometres) else None


def _picture_of(layer: Image, index: tuple[int, ...], name: str) -> Picture:
    with reading(name, "layer"):
        levels = list(layer.data) if layer.multiscale else [layer.data]
        return Picture(name, Pyramid([Plane(_PlaneOfStack(level, index)) for level in levels]))


def source_of(layer: Image, index: tuple[int, ...], open_now: Project | None) -> Source:
    """A layer that shows a file stands for that file; any other is kept with the user's data."""
    size = layer_pixel_size(layer)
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
        if same and not is_misread:
            return source_at(on_disk.path, open_now)._replace(layer=layer, pixel_size=size)
        is_other_picture = layer.data.shape[-3:-1] != on_disk.box.shape and _is_as_read(layer)
        is_jpeg = on_disk.path.suffix.lower() in (".jpg", ".jpeg")
        if is_misread or is_other_picture or is_jpeg or not layer.rgb or layer.data.shape[-1] == 4:
            return source_at(on_disk.path, open_now)
    picture = _picture_of(layer, index, re.sub(r'[\\/:*?"<>|]', "-", name))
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
