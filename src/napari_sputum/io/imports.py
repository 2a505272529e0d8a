"""Label images and GeoJSON, read back as ground truth."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from napari_sputum.core.annotations import DRAFT, LARGEST_OUTLINE, PAINTS, Annotations, Verdict
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import CYTOPLASM, NUCLEUS, Outline
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.geometry import Box
from napari_sputum.core.grids import Grids
from napari_sputum.core.polygons import mask_of
from napari_sputum.core.vocabulary import DEBRIS, UNSCORED
from napari_sputum.io.images import read_labels
from napari_sputum.io.readers.decoding import MAX_PLAIN_PIXELS

MAX_GEOJSON_BYTES = 500_000_000
PAIRED = re.compile(r"\.(cells|nuclei|classes)(?=\.\w+$)", re.IGNORECASE)


class Imported(NamedTuple):
    cells: list[Outline]
    verdicts: list[str]
    """For each cell, a person's class or ''."""
    strokes: list[Outline]
    """Regions of `PAINTS` that are not cells."""
    whole_image: bool
    """Whether all that lies outside the cells is background."""


def read_truth_onto(path: Path, grids: Grids) -> Imported:
    """`read_truth`, moved onto a picture from the grid that the file's kind is exported on."""
    grid = grids.qupath if path.suffix.lower() in (".geojson", ".json") else grids.file
    imported = read_truth(path, grid.shape)
    if grid.is_identity:
        return imported
    # A slide's other scenes may have objects in the same file.
    whole = Box.of(grid.source_shape)
    cells = [outline.mapped(grid.inverse) for outline in imported.cells]
    kept = [row for row, outline in enumerate(cells) if whole.holds(*outline.centre)]
    return imported._replace(
        cells=[cells[row] for row in kept],
        verdicts=[imported.verdicts[row] for row in kept],
        strokes=[
            Outline.tight(*grid.inverse.pixels(one.parts, one.box)) for one in imported.strokes
        ],
    )


def read_truth(path: Path, shape: tuple[int, int] | None) -> Imported:
    """Read GeoJSON, or label images; for `X.cells.tif`, also the `X.nuclei.tif` beside it."""
    if path.suffix.lower() in (".geojson", ".json"):
        with reading(path, "GeoJSON file"):
            return _from_geojson(path, shape)
    assert shape is not None
    if PAIRED.search(path.name):
        cells, nuclei = (
            read_labels(path.with_name(PAIRED.sub(kind, path.name)), shape)
            for kind in (".cells", ".nuclei")
        )
    else:
        mask = read_labels(path, shape)
        if mask.max() > NUCLEUS:
            raise InputError(
                f"{path.name} holds values up to {mask.max()}. A lone mask must hold 0 (other), "
                "1 (cytoplasm) and 2 (nucleus); "
                "name instance labels NAME.cells.tif and NAME.nuclei.tif."
            )
        paint = Outline.tight((mask + PAINTS["background"]).astype(np.uint8), Box.of(shape))
        return Imported([], [], [paint], False)
    outlines = _from_instances(cells, nuclei)
    return Imported(outlines, [""] * len(outlines), [], True)


def _from_instances(cells: Array, nuclei: Array) -> list[Outline]:
    both = np.where(nuclei > 0, nuclei, cells)
    numbers = np.union1d([0], both)  # numbers may have gaps of any size
    dense = np.searchsorted(numbers, both)
    outlines = []
    for number, at in enumerate(ndimage.find_objects(dense), 1):
        mine = dense[at] == number
        if (nucleus := mine & (nuclei[at] > 0)).any():
            outlines.append(
                Outline.of(mine * CYTOPLASM + nucleus, Box.of(mine.shape, at[0].start, at[1].start))
            )
    return outlines


def _geometry(fields: dict[str, Any]) -> Any:
    """Made while the file is parsed: as nested lists, coordinates take ten times the memory."""
    if fields.get("type") == "GeometryCollection":
        return shapely.GeometryCollection(fields["geometries"])
    return shapely.geometry.shape(fields) if {"type", "coordinates"} <= fields.keys() else fields


def _from_geojson(path: Path, shape: tuple[int, int] | None) -> Imported:
    if path.stat().st_size > MAX_GEOJSON_BYTES:
        raise InputError(f"it is larger than {MAX_GEOJSON_BYTES:,} bytes")
    content = json.loads(path.read_bytes(), object_hook=_geometry)
    if isinstance(content, shapely.Geometry):
        content = {"geometry": content}
    features = content if isinstance(content, list) else content.get("features", [content])
    imported = Imported([], [], [], False)
    kinds = {(feature.get("properties") or {}).get("objectType") for feature in features}
    has_cells = bool(kinds & {"cell", "detection"})
    for number, feature in enumerate(features, 1):
        polygon = feature["geometry"]
        if not polygon or not polygon.area:
            continue
        left, top, right, bottom = polygon.bounds
        if shape and (right > shape[1] + 1 or bottom > shape[0] + 1):
            raise InputError(
                f"object {number} reaches to x = {right:g}, y = {bottom:g}, "
                f"but the image is {shape[1]} × {shape[0]} pixels"
            )
        box = Box(max(int(top), 0), max(int(left), 0), int(np.ceil(bottom)), int(np.ceil(right)))
        box = box.clipped(Box.of(shape)) if shape else box
        properties = feature.get("properties") or {}
        name = str((properties.get("classification") or {}).get("name", "")).lower()
        if properties.get("objectType") == "annotation" and has_cells and name not in PAINTS:
            continue  # the region that QuPath searched for cells
        if box.area > LARGEST_OUTLINE:
            raise InputError(f"object {number} covers more than {LARGEST_OUTLINE:,} pixels")
        inside = mask_of(polygon, box)
        inner = feature.get("nucleusGeometry")
        if not inner and name in PAINTS:
            imported.strokes.append(Outline.tight(inside.astype(np.uint8) * PAINTS[name], box))
            continue
        nucleus = mask_of(inner, box) if inner else inside
        if nucleus.any():
            ours = properties.get("metadata") or {}
            # The model's own call, handed back unchanged, is nobody's verdict.
            unreviewed = name == UNSCORED or (name == ours.get("call") and not ours.get("verdict"))
            imported.cells.append(Outline.of((inside | nucleus) * CYTOPLASM + nucleus, box))
            imported.verdicts.append("" if unreviewed else name)
    if not imported.cells and not imported.strokes:
        raise InputError("it holds no polygons")
    ours = all("call" in ((f.get("properties") or {}).get("metadata") or {}) for f in features)
    return imported._replace(whole_image=ours)


def adopt(
    imported: Imported, notes: Annotations, whole: Box, found: Array, checked: bool
) -> Annotations:
    """Make imported labels the image's ground truth; or if not `checked` by a person, a draft.

    `found` are the centres of the model's present cells, which a whole image's labels replace.
    """
    strokes = list(imported.strokes)
    for outline, verdict in zip(imported.cells, imported.verdicts, strict=True):
        paints = (DEBRIS, DEBRIS) if verdict == DEBRIS else ("cytoplasm", "nucleus")
        numbers = np.array([0, *(PAINTS[paint] for paint in paints)], np.uint8)
        strokes.append(Outline.tight(numbers[outline.parts], outline.box))
    boxes = np.array([stroke.box for stroke in strokes]).reshape(-1, 4)
    fill = imported.whole_image and whole.area <= MAX_PLAIN_PIXELS
    for block in whole.tiles(2048):
        near = [strokes[row] for row in block.touched_by(boxes)]
        if not near and not fill:
            continue
        new = np.full(block.shape, PAINTS["background"] * fill, np.uint8)
        for stroke in near:
            shared = stroke.box.clipped(block)
            pixels = stroke.over(shared)
            np.copyto(new[shared.within(block)], pixels, where=pixels > 0)
        old = notes.painted(block)
        keep = (new == 0) | ((not checked) & (old > 0) & (old <= DRAFT))
        notes = notes.repainted(np.where(keep, old, new + DRAFT * (not checked)), block)
    if not checked:
        return notes
    verdicts = [
        Verdict(y=outline.centre[0], x=outline.centre[1], label=label, outline=outline)
        for outline, label in zip(imported.cells, imported.verdicts, strict=True)
        if label
    ]
    if imported.whole_image:
        notes = notes.replace(drawn=(), removed=(*notes.removed, *map(tuple, found.tolist())))
    judged = {(round(v.y), round(v.x)) for v in verdicts}
    earlier = [v for v in notes.verdicts if (round(v.y), round(v.x)) not in judged]
    drawn = tuple(dict.fromkeys([*notes.drawn, *imported.cells]))
    return notes.replace(drawn=drawn, verdicts=(*earlier, *verdicts))
