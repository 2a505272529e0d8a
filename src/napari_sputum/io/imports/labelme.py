"""LabelMe's JSON, which is for one image."""

import base64
import io
import math
from typing import Any

import numpy as np
import shapely
from PIL import Image

from napari_sputum.core.geometry import Box
from napari_sputum.core.grids import GridMap
from napari_sputum.core.polygons import polygon_of, polygon_within
from napari_sputum.io.imports.shapes import Shape, Shapes, check_image_size, class_name


def read_labelme(content: dict[str, Any], grid: GridMap) -> Shapes:
    check_image_size(content.get("imageWidth"), content.get("imageHeight"), grid)
    found = Shapes()
    for drawn in content["shapes"]:
        name, kind = class_name(drawn.get("label")), drawn.get("shape_type") or "polygon"
        points = np.array(drawn["points"], float).reshape(-1, 2)
        if kind in ("point", "points"):
            found.shapes += [Shape(point, name, "point") for point in shapely.points(points)]
        elif kind == "rectangle":
            found.shapes.append(Shape(shapely.box(*points.min(0), *points.max(0)), name, "box"))
        elif area := _area(kind, points, drawn.get("mask")):
            found.shapes.append(Shape(area, name, group=drawn.get("group_id")))
        else:
            found.skipped["line(s) or empty object(s)"] += 1
    return found


def _area(kind: str, points: Any, encoded_mask: str | None) -> shapely.Geometry | None:
    if kind == "polygon":
        return polygon_within([points])
    if kind == "circle":  # its centre, and a point on it
        return shapely.Point(points[0]).buffer(math.dist(*points))
    if kind == "mask" and encoded_mask:  # a PNG, and the corners of its box
        with Image.open(io.BytesIO(base64.b64decode(encoded_mask))) as image:
            mask = np.array(image.convert("L")) > 0
        left, top = points.min(axis=0).astype(int).tolist()
        return polygon_of(mask, Box.of(mask.shape, top, left)) if mask.any() else None
    return None
