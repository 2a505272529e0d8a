"""Polygons and points of any format, turned into cells, painting and marks."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import shapely

from napari_sputum.core.annotations import LARGEST_OUTLINE, PAINTS
from napari_sputum.core.cells import CYTOPLASM, Outline
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.grids import GridMap
from napari_sputum.core.picture import Picture
from napari_sputum.core.polygons import mask_of
from napari_sputum.core.vocabulary import UNSCORED
from napari_sputum.io.imports.instances import divide_among_nuclei
from napari_sputum.io.imports.meanings import (
    NUCLEI,
    PAINT_NUMBERS,
    SKIP,
    WHOLE_CELLS,
    WIDEST_CELL,
    WIDEST_NUCLEUS,
    Imported,
    Labels,
    Mark,
    Question,
    disc_area,
)

SYNONYMS = {"nuclei": "nucleus", "cells": "cell", "cyto": "cytoplasm", "unclassified": ""}
PARTS = ("", "background", "cytoplasm", "nucleus", "cell", UNSCORED)
"""Names that are no verdict."""
MOST_NUCLEI = 2
"""An outline around more is a region, unless it is named as a cell."""
MOST_OUTSIDE = 0.1
"""With a larger share of its objects outside the image, a file belongs to another."""


@dataclasses.dataclass(eq=False)
class Shape:
    geometry: shapely.Geometry
    """In (x, y), with pixel corners at whole numbers."""
    name: str = ""
    """From `class_name`."""
    kind: Literal["object", "drawing", "region", "box", "point"] = "object"
    """An object is one nucleus or cell. A drawing may be that, or a stroke of paint."""
    nuclei: list[shapely.Geometry] = dataclasses.field(default_factory=list)
    group: object = None
    """Equal for a cell and its nucleus, where the file says which belong together."""
    is_models_call: bool = False

    @property
    def verdict(self) -> str:
        return "" if self.is_models_call or self.name in PARTS else self.name


@dataclasses.dataclass
class Shapes:
    """All that a file holds for one image."""

    shapes: list[Shape] = dataclasses.field(default_factory=list)
    skipped: Counter[str] = dataclasses.field(default_factory=Counter)
    is_ours: bool = False
    """Our own exports hold all of an image's cells."""


def class_name(given: object) -> str:
    name = " ".join(str(given or "").lower().split()).strip("_")
    return SYNONYMS.get(name, name)


def is_unchanged_call(name: str, noted: Mapping[str, Any]) -> bool:
    """The model's own call, handed back as we exported it, is nobody's verdict."""
    return name == noted.get("call") and not noted.get("verdict")


def check_image_size(width: object, height: object, grid: GridMap) -> None:
    """Against the size that a file states, if it does."""
    if width and height and (int(str(height)), int(str(width))) != grid.shape:
        raise InputError(
            f"it is for an image of {width} × {height} pixels, "
            f"but this one is {grid.shape[1]} × {grid.shape[0]}"
        )


def box_around(geometry: shapely.Geometry) -> Box:
    left, top, right, bottom = geometry.bounds
    return Box(int(np.floor(top)), int(np.floor(left)), int(np.ceil(bottom)), int(np.ceil(right)))


def labels_of(found: Shapes, grid: GridMap, picture: Picture) -> Labels:
    """`grid` leads from the picture to the pixels that the shapes were drawn on."""
    skipped = found.skipped.copy()
    shapes = _with_nuclei(_on_picture(found.shapes, grid, skipped), picture)
    unclear = defaultdict(list)
    for shape in shapes:
        if _plain_meaning(shape) is None:
            unclear[_subject(shape)].append(shape)
    questions = [
        Question(
            subject,
            f"{len(alike):,} outline(s)",
            [NUCLEI, WHOLE_CELLS, *PAINTS, SKIP],
            _suggestion(alike, picture),
        )
        for subject, alike in unclear.items()
    ]
    return Labels(questions, partial(_interpret, Shapes(shapes, skipped, found.is_ours), picture))


def _on_picture(shapes: list[Shape], grid: GridMap, skipped: Counter[str]) -> list[Shape]:
    def moved(geometry: shapely.Geometry) -> shapely.Geometry:
        if grid.is_identity:
            return geometry
        return shapely.transform(geometry, lambda xy: grid.inverse.corners(xy[:, ::-1])[:, ::-1])

    def lie_in(shape: tuple[int, int], geometries: list[shapely.Geometry]) -> list[bool]:
        shapely.prepare(image := shapely.box(0, 0, shape[1], shape[0]))
        return list(shapely.intersects(image, geometries))

    drawn = [shape.geometry for shape in shapes]
    outside = len(drawn) - sum(lie_in(grid.shape, drawn))
    if outside > max(MOST_OUTSIDE * len(drawn), 1) or 0 < outside == len(drawn):
        right, bottom = shapely.total_bounds(drawn)[2:]
        raise InputError(
            f"{outside:,} of its {len(drawn):,} objects lie outside this image of "
            f"{grid.shape[1]} × {grid.shape[0]} pixels, and reach to x = {right:g}, y = {bottom:g}"
        )
    placed = [
        dataclasses.replace(one, geometry=moved(one.geometry), nuclei=list(map(moved, one.nuclei)))
        for one in shapes
    ]
    # A slide's other scenes may have objects in the same file.
    inside = lie_in(grid.source_shape, [shape.geometry for shape in placed])
    skipped["outside the image"] += len(placed) - sum(inside)
    return [shape for shape, is_inside in zip(placed, inside, strict=True) if is_inside]


def _with_nuclei(shapes: list[Shape], picture: Picture) -> list[Shape]:
    """Give each outline the nuclei that were drawn apart from it, and leave those out."""
    largest_nucleus, largest_cell = (disc_area(w, picture) for w in (WIDEST_NUCLEUS, WIDEST_CELL))
    plain = [one for one in shapes if one.kind in ("object", "drawing") and not one.nuclei]
    plain.sort(key=lambda one: one.geometry.area)
    hosts = [
        one
        for one in plain
        if one.name not in ("nucleus", "background")
        and (one.group is not None or one.geometry.area <= largest_cell)
    ]
    groups = {host.group: host for host in hosts if host.group is not None}
    # A cytoplasm may be drawn with a hole for its nucleus.
    filled = [
        shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(area))))
        for area in (host.geometry for host in hosts)
    ]
    tree = shapely.STRtree(filled)

    def host_around(inner: Shape) -> Shape | None:
        area, is_named = inner.geometry.area, inner.name == "nucleus"
        if area > largest_nucleus or inner.name in ("cell", "cytoplasm", "background", "debris"):
            return None
        ranked = []
        for row in tree.query(inner.geometry):
            host = hosts[row]
            is_alike = inner.name == host.name or not inner.verdict or not host.verdict
            if is_named or (is_alike and host.geometry.area > 1.1 * area):
                share = round(filled[row].intersection(inner.geometry).area / area, 1)
                if share >= (0.5 if is_named else 0.9):
                    ranked.append((-share, filled[row].centroid.distance(inner.geometry), row))
        return hosts[min(ranked)[2]] if ranked else None

    inside: dict[Shape, list[Shape]] = defaultdict(list)
    taken: set[Shape] = set()
    for inner in plain:
        host = groups.get(inner.group)
        if inner in inside or host is inner:
            continue
        if not (host and inner.name == "nucleus" and host.geometry.intersects(inner.geometry)):
            host = host_around(inner)
        if host and host not in taken:
            inside[host].append(inner)
            taken.add(inner)
    for host, nuclei in inside.items():
        if len(nuclei) > MOST_NUCLEI and host.name not in ("cell", "cytoplasm"):
            host.kind = "region"
            taken.difference_update(nuclei)
        else:
            host.nuclei = [nucleus.geometry for nucleus in nuclei]
            host.name = next((one.verdict for one in nuclei if one.verdict), host.name)
    return [shape for shape in shapes if shape not in taken]


def _plain_meaning(shape: Shape) -> str | None:
    """None if the user should be asked."""
    if shape.name == "background" and shape.kind != "point" and not shape.nuclei:
        return shape.name
    if shape.nuclei or shape.kind in ("point", "box") or shape.name == "cell":
        return WHOLE_CELLS
    if shape.name == "nucleus" and shape.kind == "object":
        return NUCLEI
    return shape.name if shape.name in PAINTS else None


def _subject(shape: Shape) -> str:
    return f"'{shape.name}'" if shape.name else "no class"


def _suggestion(alike: list[Shape], picture: Picture) -> str:
    areas = [one.geometry.area for one in alike if one.kind != "region"]
    # QuPath's classes with a star, and LabelMe's `ignore`, mark what is not to be counted.
    if not areas or alike[0].name.endswith("*") or alike[0].name == "ignore":
        return SKIP
    if np.median(areas) <= disc_area(WIDEST_NUCLEUS, picture):
        return NUCLEI
    are_objects = all(one.kind == "object" for one in alike)
    return WHOLE_CELLS if are_objects else SKIP


def _interpret(found: Shapes, picture: Picture, meanings: Mapping[str, str]) -> Imported:
    imported = Imported(whole_image=found.is_ours, skipped=found.skipped.copy())
    for shape in found.shapes:
        meaning = _plain_meaning(shape) or meanings[_subject(shape)]
        if reason := _add(imported, shape, meaning, picture):
            imported.skipped[reason] += 1
    # A small stroke inside a large one is a part of it, whichever was drawn first.
    imported.strokes.sort(key=lambda stroke: -stroke.box.area)
    return imported


def _add(imported: Imported, shape: Shape, meaning: str, picture: Picture) -> str:
    """Gives the reason if the shape cannot be used, and otherwise ''."""
    if meaning == WHOLE_CELLS and shape.kind in ("point", "box"):
        if not shape.verdict:
            return "point(s) or box(es) without a class"
        imported.marks.append(Mark(shape.geometry, shape.verdict))
        return ""
    if meaning == SKIP:
        return f"outline(s) of {_subject(shape)}"
    area = shape.geometry.area
    if meaning == NUCLEI and (shape.kind == "region" or area > disc_area(WIDEST_NUCLEUS, picture)):
        return "region(s) too large for a nucleus"
    if meaning == WHOLE_CELLS and not shape.nuclei and area > disc_area(WIDEST_CELL, picture):
        return "region(s) too large for a cell"
    box = box_around(shape.geometry)
    for nucleus in shape.nuclei:
        box = box.joined(box_around(nucleus))
    box = box.clipped(picture.box)
    if box.area > LARGEST_OUTLINE:
        return f"region(s) of more than {LARGEST_OUTLINE:,} pixels"
    inside = mask_of(shape.geometry, box)
    if not inside.any():
        return "outline(s) smaller than a pixel"
    if meaning == NUCLEI:
        cells = [Outline.of(inside * CYTOPLASM + inside, box)]
    else:
        nuclei = np.zeros(box.shape, np.int32)
        for number, nucleus in enumerate(shape.nuclei, 1):
            nuclei[mask_of(nucleus, box)] = number
        cells = divide_among_nuclei(inside, nuclei, box)
    imported.cells += cells
    imported.verdicts += [shape.verdict] * len(cells)
    if not cells:
        imported.strokes.append(Outline.of(inside * np.uint8(PAINT_NUMBERS[meaning]), box))
        imported.without_nucleus += meaning == WHOLE_CELLS
        if meaning == WHOLE_CELLS and shape.verdict:
            imported.marks.append(Mark(shape.geometry, shape.verdict))
    return ""
