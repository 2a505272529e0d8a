"""A picture as the data of an image layer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_sputum.core.levels import Level
from napari_sputum.core.picture import Picture, Pyramid

OURS = "napari-sputum"
"""The key of our entries in a layer's metadata."""
LARGEST_LEVEL = 2048
"""Pixels on a side of a slide's coarsest level. A file without a full pyramid is thinned out."""


def layer_data(picture: Picture) -> tuple[Any, dict[str, Any]]:
    """The pixels and arguments of an image layer for this picture; lazy if it is a slide.

    With focal planes it is a stack: first the picture that is analysed, and then each plane.
    """
    pyramid = picture.pyramid
    about = {"path": picture.path, "has_focal_planes": bool(pyramid.focal_planes)}
    options: dict[str, Any] = {"name": picture.name, "rgb": True, "metadata": {OURS: about}}
    if not picture.is_slide and not pyramid.focal_planes:
        return picture.read(), options
    options |= {"multiscale": picture.is_slide, "contrast_limits": (0, 255)}
    shown: list[Any] = _shown_levels(pyramid, pyramid.levels)
    if pyramid.focal_planes:
        count = len(pyramid.levels)
        planes = [_shown_levels(pyramid, levels[:count]) for levels in pyramid.focal_planes]
        shown = [_Stack(same) for same in zip(shown, *planes, strict=True)]
        options["axis_labels"] = "focus", "y", "x"
    return shown if picture.is_slide else shown[0], options


def _shown_levels(pyramid: Pyramid, levels: Sequence[Level]) -> list["_Level"]:
    shown, stride = [_Level(pyramid, level, 1) for level in levels], 1
    while max(shown[-1].shape) > LARGEST_LEVEL:
        stride *= 4
        shown.append(_Level(pyramid, levels[-1], stride))
    return shown


class _Level:
    """A level of a slide as 8-bit RGB, sliced as napari slices."""

    ndim, dtype = 3, np.dtype(np.uint8)

    def __init__(self, pyramid: Pyramid, level: Level, stride: int) -> None:
        self._pyramid, self._level, self._stride = pyramid, level, stride
        self.shape = (*(side // stride for side in level.shape[:2]), 3)
        self.size = math.prod(self.shape)

    def __getitem__(self, key: Any) -> Any:
        key = (*(key if isinstance(key, tuple) else (key,)), *[slice(None)] * 3)
        rows, columns = (range(self.shape[axis])[key[axis]] for axis in (0, 1))
        if (len(rows), len(columns)) == self.shape[:2]:
            return self  # napari first slices out the plane, and only then what is on view
        return self._read(rows, columns)[..., key[2]]

    def _read(self, rows: range, columns: range) -> Any:
        step = self._stride
        down, across = (
            slice(r.start * step, r.stop * step, r.step * step) for r in (rows, columns)
        )
        return self._pyramid.as_rgb(self._level[down, across])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._read(range(self.shape[0]), range(self.shape[1]))


class _Stack:
    """One level of each focal plane. Only the plane on view is read."""

    ndim, dtype = 4, np.dtype(np.uint8)

    def __init__(self, planes: Sequence[Any]) -> None:
        self._planes = planes
        self.shape = (len(planes), *planes[0].shape)
        self.size = math.prod(self.shape)

    def __getitem__(self, key: Any) -> Any:
        depth, *rest = key if isinstance(key, tuple) else (key,)
        if not isinstance(depth, slice):
            return self._planes[depth][tuple(rest)]
        return _Stack([plane[tuple(rest)] for plane in self._planes[depth]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.stack([np.asarray(plane) for plane in self._planes])
