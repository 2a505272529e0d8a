"""Lazy readers for images too large to hold: tiled TIFF, OME-Zarr and scanner formats."""

import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.pixels import Plane
from napari_sputum.io.images import MICROMETRES


def open_tiff_levels(path: Path, count: int) -> list[Plane]:
    file = tifffile.TiffFile(path)
    stores = [file.series[0].aszarr(level=level) for level in range(count)]
    planes = [Plane(zarr.open_array(store, mode="r")) for store in stores]
    weakref.finalize(planes[0], file.close)
    return planes


def open_zarr(path: Path) -> tuple[list[Plane], float | None]:
    """OME-Zarr 0.4 to 0.6."""
    group = zarr.open_group(path, mode="r")
    attributes: Any = dict(group.attrs)
    if "bioformats2raw.layout" in attributes.get("ome", attributes):
        return open_zarr(path / "0")
    pyramid = attributes.get("ome", attributes)["multiscales"][0]
    levels: list[Any] = [group[dataset["path"]] for dataset in pyramid["datasets"]]
    axes, steps = _axes_and_steps(pyramid)
    for axis, length in zip(axes, levels[0].shape, strict=True):
        if axis["name"] in ("z", "t") and length > 1:
            raise InputError(f"it is a stack of {length} planes; save one RGB plane")
    x = [axis["name"] for axis in axes].index("x")
    size = MICROMETRES.get(axes[x].get("unit", ""), 0)
    for step in steps:
        size *= step["scale"][x] if step["type"] == "scale" else 1
    return [Plane(level) for level in levels], size


def _axes_and_steps(pyramid: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """A multiscale's axes, and the transformations from its finest level to their units."""
    steps = pyramid["datasets"][0].get("coordinateTransformations", [])
    if "coordinateSystems" not in pyramid:  # before 0.6
        return pyramid["axes"], steps + pyramid.get("coordinateTransformations", [])
    systems = {system["name"]: system["axes"] for system in pyramid["coordinateSystems"]}
    return systems[steps[0]["output"]["name"]], steps[0].get("transformations", steps)


def open_scanner(path: Path) -> tuple[list[Plane], float | None]:
    try:
        import openslide
    except ImportError as error:
        raise InputError(
            "scanner formats need OpenSlide: install napari-sputum with its 'slides' extra"
        ) from error
    slide = openslide.OpenSlide(path)
    size = slide.properties.get(openslide.PROPERTY_NAME_MPP_X)
    levels = [Plane(_ScannerLevel(slide, level)) for level in range(slide.level_count)]
    return levels, float(size) if size else None


class _ScannerLevel:
    """One level of an OpenSlide file, sliced like an RGBA array."""

    dtype = np.uint8

    def __init__(self, slide: Any, level: int) -> None:
        self._slide, self._level = slide, level
        self.shape = (*slide.level_dimensions[level][::-1], 4)

    def __getitem__(self, key: tuple[slice, slice, Any]) -> Array:
        rows, columns = (range(self.shape[axis])[key[axis]] for axis in (0, 1))
        shrink = self._slide.level_downsamples[self._level]
        region = self._slide.read_region(
            (round(columns.start * shrink), round(rows.start * shrink)),
            self._level,
            (max(columns.stop - columns.start, 0), max(rows.stop - rows.start, 0)),
        )
        return np.asarray(region)[:: rows.step, :: columns.step, key[2]]
