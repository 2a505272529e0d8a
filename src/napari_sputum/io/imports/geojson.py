"""GeoJSON, as QuPath has written it since version 0.2."""

from collections.abc import Iterator
from typing import Any

import shapely

from napari_sputum.core.polygons import area_of
from napari_sputum.io.imports.shapes import Shape, Shapes, class_name, is_unchanged_call

OBJECTS = ("cell", "detection", "PathCellObject", "PathDetectionObject")
ROOTS = ("root", "PathRootObject")
LAYOUT = {
    **dict.fromkeys(("tmaCore", "tma_core", "TMACoreObject"), "TMA core(s)"),
    **dict.fromkeys(("tile", "PathTileObject"), "tile(s)"),
}


def parsed_geometry(fields: dict[str, Any]) -> Any:
    """A JSON object hook: as nested lists, coordinates take ten times the memory."""
    if fields.get("type") == "GeometryCollection":
        return shapely.GeometryCollection(fields["geometries"])
    if not {"type", "coordinates"} <= fields.keys():
        return fields
    try:
        return shapely.geometry.shape(fields)
    except ValueError:  # a polygon of one or two corners, as a stray click leaves
        return shapely.Polygon()


def _features(content: Any) -> Iterator[dict[str, Any]]:
    """Also those below others in QuPath's hierarchy."""
    if isinstance(content, shapely.Geometry):
        yield {"geometry": content}
    elif isinstance(content, list):
        for item in content:
            yield from _features(item)
    elif "features" in content or "root" in content:
        yield from _features(content.get("features", content.get("root")))
    else:
        yield content
        properties = content.get("properties") or {}
        yield from _features(properties.get("childObjects") or properties.get("children") or [])


def _class_of(properties: dict[str, Any]) -> str:
    given = properties.get("classification")
    if isinstance(given, dict):
        given = given.get("names") or given.get("name")
    return class_name(": ".join(given) if isinstance(given, list) else given)


def _points(geometry: shapely.Geometry) -> list[shapely.Geometry]:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if part.geom_type == "Point" and not part.is_empty]


def read_geojson(content: Any) -> Shapes:
    """`content` was parsed with `parsed_geometry`."""
    found = Shapes()
    for feature in _features(content):
        properties = feature.get("properties") or {}
        stated = (properties.get(key) for key in ("objectType", "object_type", "type"))
        kind = next(filter(None, stated), feature.get("id"))
        if kind in ROOTS:
            continue
        if kind in LAYOUT:
            found.skipped[LAYOUT[kind]] += 1
            continue
        geometry = feature.get("geometry") or shapely.Polygon()
        name, noted = _class_of(properties), properties.get("metadata") or {}
        found.is_ours |= "call" in noted
        area, nucleus = area_of(geometry), area_of(feature.get("nucleusGeometry"))
        if area and (nucleus or kind in OBJECTS):
            nuclei, is_call = [nucleus] if nucleus else [], is_unchanged_call(name, noted)
            found.shapes.append(Shape(area, name, "object", nuclei, is_models_call=is_call))
            continue
        shapes = [Shape(point, name, "point") for point in _points(geometry)]
        shapes += [Shape(part, name, "drawing") for part in shapely.get_parts(area) if part]
        found.shapes += shapes
        if not shapes:
            found.skipped["line(s) or empty object(s)"] += 1
    _find_regions(found.shapes)
    return found


def _find_regions(shapes: list[Shape]) -> None:
    """An annotation around detections is where QuPath searched for them."""
    objects = shapely.STRtree([shape.geometry for shape in shapes if shape.kind == "object"])
    for shape in shapes:
        if shape.kind == "drawing" and len(objects.query(shape.geometry, "covers")):
            shape.kind = "region"
