"""OME-Zarr up to 0.6: images, series from bioformats2raw, plates and wells."""

import math
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_sputum.core.arrays import Mask
from napari_sputum.core.errors import InputError
from napari_sputum.core.levels import Plane
from napari_sputum.io.readers.axes import Layout, layouts
from napari_sputum.io.readers.scene import (
    Channel,
    Colours,
    FocalPlane,
    Pixels,
    PixelSize,
    ScannedArea,
    Scene,
)

AXES_BY_TYPE = {"channel": "C", "time": "T"}
NO_CHUNK = 2**64 - 1
"""In the index of a shard."""


def describe(path: Path) -> list[Scene]:
    if scenes := list(_scenes(zarr.open_group(path, mode="r"), path)):
        return scenes
    raise InputError("it holds no OME-Zarr image")


def _scenes(group: Any, root: Path) -> Iterator[Scene]:
    attributes: Any = dict(group.attrs)
    attributes = attributes.get("ome", attributes)
    if "multiscales" not in attributes:
        for name in _children(group, attributes):
            yield from _scenes(group[name], root)
        return
    # Several that start from one array are only other ways to shrink it.
    pyramids: dict[str, Any] = {}
    for pyramid in attributes["multiscales"]:
        pyramids.setdefault(pyramid["datasets"][0]["path"], pyramid)
    channels = list(map(_channel, attributes.get("omero", {}).get("channels", [])))
    for pyramid in pyramids.values():
        axes, steps = _axes_and_steps(pyramid)
        names = "".join(AXES_BY_TYPE.get(a.get("type", ""), a["name"][0].upper()) for a in axes)
        paths = [dataset["path"] for dataset in pyramid["datasets"]]
        for layout in layouts(names, group[paths[0]].shape):
            y, x = layout.axes[:2]
            scales = [step["scale"] for step in steps if step["type"] == "scale"]
            height, width = (math.prod(scale[axis] for scale in scales) for axis in (y, x))
            unit = axes[x].get("unit", "")
            size = PixelSize.stated(height, width, unit, axes[y].get("unit"))
            pixels = partial(_pixels, group, root, paths, layout, channels)
            yield Scene(pixels, str(pyramid.get("name") or ""), size)


def _channel(omero: dict[str, Any]) -> Channel:
    colour = bytes.fromhex(str(omero.get("color") or "").lstrip("#"))[:3]
    return Channel(omero.get("label") or "", tuple(colour) or None)


def _children(group: Any, attributes: dict[str, Any]) -> list[str]:
    if "plate" in attributes:
        return [well["path"] for well in attributes["plate"]["wells"]]
    if "well" in attributes:
        return [image["path"] for image in attributes["well"]["images"]]
    folder = Path(group.store.root, group.path)
    names = [
        entry.name
        for entry in folder.iterdir()
        if entry.name not in ("OME", "labels")
        and any((entry / marker).exists() for marker in (".zgroup", "zarr.json"))
        and isinstance(group[entry.name], zarr.Group)
    ]
    return sorted(names, key=lambda name: (len(name), name))  # 2 before 10


def _axes_and_steps(pyramid: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """A multiscale's axes, and the transformations from its finest level to their units."""
    steps = pyramid["datasets"][0].get("coordinateTransformations", [])
    if "coordinateSystems" in pyramid:  # from 0.6
        systems = {system["name"]: system["axes"] for system in pyramid["coordinateSystems"]}
        return systems[steps[0]["output"]["name"]], steps[0].get("transformations", steps)
    axes = [{"name": a} if isinstance(a, str) else a for a in pyramid.get("axes", "tczyx")]
    return axes, steps + pyramid.get("coordinateTransformations", [])


def _pixels(
    group: Any, root: Path, paths: list[str], layout: Layout, channels: list[Channel]
) -> Pixels:
    arrays = [group[path] for path in paths]
    chunks, written = arrays[0].chunks, _written_chunks(arrays[0], root / arrays[0].path)
    y, x = layout.axes[:2]
    planes = []
    for position in layout.planes:
        in_chunks = {axis: at // chunks[axis] for axis, at in position.items()}
        tiles = Plane(written, layout.axes, in_chunks)[:].max(axis=2)
        scanned = None if tiles.all() else ScannedArea(tiles, (chunks[y], chunks[x]))
        planes.append(FocalPlane([Plane(one, layout.axes, position) for one in arrays], scanned))
    is_named = any(channel.name or channel.colour for channel in channels)
    is_rgb = planes[0].levels[0].shape[2] in (3, 4) and not is_named
    return Pixels(
        planes, Colours("rgb", "straight") if is_rgb else Colours("channels", None, channels)
    )


def _written_chunks(array: Any, folder: Path) -> Mask:
    """By the names of an array's files, and by the index in each if they are shards."""
    grid = [math.ceil(side / step) for side, step in zip(array.shape, array.chunks, strict=True)]
    written = np.zeros(grid, bool)
    inner = tuple(np.floor_divide(array.shards or array.chunks, array.chunks).tolist())
    for below, _, names in os.walk(folder, followlinks=True):
        prefix = os.path.relpath(below, folder)
        for name in names:
            key = f"{prefix}/{name}".removeprefix("./")
            if not re.fullmatch(r"c?[\d./\\]*\d", key):
                continue
            at = map(int, re.findall(r"\d+", key))
            block = written[tuple(slice(n * k, n * k + k) for n, k in zip(at, inner, strict=True))]
            held = _shard_index(array, Path(below, name), inner) if array.shards else True
            block[...] = np.broadcast_to(held, inner)[tuple(map(slice, block.shape))]
    return written


def _shard_index(array: Any, shard: Path, inner: tuple[int, ...]) -> Mask:
    codec, count = array.metadata.codecs[0], 2 * math.prod(inner)
    length = 8 * count + 4 * (len(codec.index_codecs) - 1)  # with any checksum
    start = 0 if codec.index_location.value == "start" else shard.stat().st_size - length
    offsets = np.fromfile(shard, "<u8", count, offset=start)[::2]
    return np.asarray(offsets.reshape(inner) != NO_CHUNK)
