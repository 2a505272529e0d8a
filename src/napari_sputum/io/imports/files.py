"""Choosing the reader for a label file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_sputum.core.arrays import LabelImage
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.polygons import mask_of
from napari_sputum.io.imports.coco import read_coco
from napari_sputum.io.imports.geojson import parsed_geometry, read_geojson
from napari_sputum.io.imports.imagej import read_rois
from napari_sputum.io.imports.label_images import read_label_images
from napari_sputum.io.imports.labelme import read_labelme
from napari_sputum.io.imports.meanings import Labels
from napari_sputum.io.imports.shapes import box_around, labels_of
from napari_sputum.io.readers.decoding import MAX_PLAIN_PIXELS

MAX_BYTES = 500_000_000
JSON, ROIS, IMAGES = (".geojson", ".json"), (".zip", ".roi"), (".tif", ".tiff", ".png", ".bmp")


def open_labels(paths: Sequence[Path], picture: Picture) -> Labels:
    """Read a picture's labels from one file, or from two label images.

    Each format is taken to lie on the grid that we export it on.
    """
    suffixes = {path.suffix.lower() for path in paths}
    if suffixes <= set(IMAGES):
        return read_label_images(paths, picture)
    if len(paths) > 1:
        raise InputError("Import one file at a time, or two label images: cells and nuclei.")
    (path,), grids = paths, picture.grids
    with reading(path, "label file"):
        if not suffixes <= {*JSON, *ROIS}:
            raise InputError(f"its name must end in one of {' '.join(JSON + ROIS + IMAGES)}")
        if suffixes <= set(ROIS):
            return labels_of(read_rois(path, MAX_BYTES), grids.imagej, picture)
        content = _read_json(path)
        keys = set(content) if isinstance(content, dict) else {"features"}
        if {"images", "annotations"} <= keys:
            return labels_of(read_coco(content, picture), grids.file, picture)
        if "shapes" in keys:
            return labels_of(read_labelme(content, grids.file), grids.file, picture)
        if not keys & {"features", "geometry", "root"}:
            raise InputError("it is neither GeoJSON nor a file of COCO or LabelMe")
        return labels_of(read_geojson(content), grids.qupath, picture)


def drawn_geojson(path: Path) -> LabelImage:
    """A number for each outline, to look at when there is no picture to fit them to."""
    with reading(path, "label file"):
        shapes = [shape.geometry for shape in read_geojson(_read_json(path)).shapes]
        if not shapes:
            raise InputError("it holds no outlines or points")
        whole = Box(0, 0, *box_around(shapely.GeometryCollection(shapes))[2:])
        if whole.area > MAX_PLAIN_PIXELS:
            raise InputError("it covers a slide. Use Import in the dock's Annotate tab")
        labels = np.zeros(whole.shape, np.int32)
        for number, shape in sorted(enumerate(shapes, 1), key=lambda item: -item[1].area):
            if (box := box_around(shape).clipped(whole)).area:
                labels[box.slices][mask_of(shape, box)] = number
        return labels


def _read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES:,} bytes")
    return json.loads(path.read_bytes(), object_hook=parsed_geometry)
