"""From an image layer that somebody else made to an image of a project."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image

from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.picture import Picture, Pyramid, is_plausible
from napari_sputum.core.pixels import Plane
from napari_sputum.io.images import PROJECT_FOLDER, SUFFIXES, open_picture
from napari_sputum.project.project import Project, data_home

OURS = "napari-sputum"
"""The key of our entries in a layer's metadata."""


class Source(NamedTuple):
    project: Project
    name: str
    layer: Image | None = None
    """The user's layer that already shows these pixels; with none, the image gets its own."""
    pixel_size: float | None = None
    """The layer's."""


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


def _project_at(folder: Path, open_now: Project | None) -> Project:
    """The project that holds this folder, or else a new one of the images in it."""
    folder = folder.resolve()
    if open_now and not open_now.is_outdated:
        inside = open_now.state.subfolders and folder.is_relative_to(open_now.folder)
        if inside or folder == open_now.folder:
            return open_now
    project = Project.holding(folder) or Project(folder)
    if project.is_new:
        project.state = project.state.replace(subfolders=False)
    return project


def source_at(path: Path, open_now: Project | None) -> Source:
    """An image file; or of a folder, the image that was open last, or else the first."""
    if not path.is_dir() or path.suffix.lower() == ".zarr":
        project = _project_at(path.parent, open_now)
        if project.name_of(path) not in project.images:
            project.rescan()
        return Source(project, project.name_of(path))
    folder = (path.parent if path.name == PROJECT_FOLDER else path).resolve()
    project = _project_at(folder, open_now)
    project.rescan(subfolders=True)
    names = [name for name in project.images if (project.folder / name).is_relative_to(folder)]
    if not names:
        raise InputError(f"There are no images in {path}.")
    last = project.state.current_image
    return Source(project, last if last in names else names[0])


def source_of(layer: Image, index: tuple[int, ...], open_now: Project | None) -> Source:
    """A layer that shows a file stands for that file; any other is kept with the user's data."""
    size = layer_pixel_size(layer)
    stated = layer.metadata.get(OURS, {}).get("path") or layer.source.path
    path = Path(stated) if stated else None
    name = layer.name + "".join(
        f" [{at}]" for at in index if np.prod(layer.data.shape[: len(index)]) > 1
    )
    if path and path.suffix.lower() in SUFFIXES and path.exists() and name == layer.name:
        on_disk = open_picture(path)
        try:
            same = _same_pixels(_picture_of(layer, index, name), on_disk)
        except InputError:
            same = False
        # napari's own reader ignores a JPEG's rotation, CMYK inks and a TIFF's palette.
        if (
            same
            or not layer.rgb
            or layer.data.shape[-1] == 4
            or path.suffix.lower() in (".jpg", ".jpeg")
        ):
            source = source_at(path, open_now)
            return source._replace(layer=layer, pixel_size=size) if same else source
    picture = _picture_of(layer, index, re.sub(r'[\\/:*?"<>|]', "-", name))
    folder = data_home() / "layers"
    folder.mkdir(parents=True, exist_ok=True)
    reusable = open_now and open_now.folder == folder.resolve() and not open_now.is_outdated
    project = open_now if open_now and reusable else Project(folder)
    _ = picture.digest  # here, and not later on the UI thread
    project.attached[picture.name] = picture.scaled(size, "layer")
    return Source(project, picture.name, layer, size)


def _same_pixels(one: Picture, other: Picture) -> bool:
    if one.box != other.box:
        return False
    return one.is_slide or np.array_equal(one.read(), other.read())


def layer_data(picture: Picture) -> tuple[Any, dict[str, Any]]:
    """The pixels and arguments of an image layer for this picture; lazy if it is a slide."""
    options = {"name": picture.name, "rgb": True, "metadata": {OURS: {"path": picture.path}}}
    if not picture.is_slide:
        return picture.read(), options
    levels = picture.pyramid.levels
    shown: list[Any] = [_Level(picture.pyramid, index, 1) for index in range(len(levels))]
    stride = 1
    while max(shown[-1].shape) > 2048:  # a file without a full pyramid is thinned out
        stride *= 4
        shown.append(_Level(picture.pyramid, len(levels) - 1, stride))
    return shown, options | {"multiscale": True, "contrast_limits": (0, 255)}


class _Level:
    """A level of a slide as 8-bit RGB, sliced as napari slices."""

    ndim, dtype = 3, np.dtype(np.uint8)

    def __init__(self, pyramid: Pyramid, level: int, stride: int) -> None:
        self._pyramid, self._level, self._stride = pyramid, level, stride
        self.shape = (*(side // stride for side in pyramid.levels[level].shape[:2]), 3)
        self.size = int(np.prod(self.shape))

    def __getitem__(self, key: Any) -> Any:
        key = (*(key if isinstance(key, tuple) else (key,)), slice(None), slice(None))
        rows, columns = (range(self.shape[axis])[key[axis]] for axis in (0, 1))
        if (len(rows), len(columns)) == self.shape[:2]:
            return self  # napari first slices out the plane, and only then what is on view
        return self._read(rows, columns)[..., key[2]]

    def _read(self, rows: range, columns: range) -> Any:
        step = self._stride
        window = tuple(slice(r.start * step, r.stop * step, r.step * step) for r in (rows, columns))
        return self._pyramid.as_rgb(self._pyramid.levels[self._level][window])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._read(range(self.shape[0]), range(self.shape[1]))
