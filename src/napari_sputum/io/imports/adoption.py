"""Making imported labels a part of an image's annotations."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from napari_sputum.analysis.edits import PLAIN_NUCLEUS_RADIUS
from napari_sputum.core.annotations import DRAFT, PAINTS, Annotations, Verdict
from napari_sputum.core.cells import NUCLEUS, Cells, Outline
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.polygons import mask_of
from napari_sputum.core.vocabulary import DEBRIS
from napari_sputum.io.imports.meanings import Imported, pixel_size_of
from napari_sputum.io.imports.shapes import box_around
from napari_sputum.io.readers.decoding import MAX_PLAIN_PIXELS

SAME_CENTRE = 1.0
"""µm. An imported verdict takes the place of an earlier one that is this near."""


class Adopted(NamedTuple):
    annotations: Annotations
    summary: str
    """What came in and what did not, for the user."""


def adopt(
    imported: Imported, notes: Annotations, picture: Picture, found: Cells | None, checked: bool
) -> Adopted:
    """Make imported labels the image's ground truth; or if not `checked` by a person, a draft.

    `found` are the image's present cells, which points and boxes give their classes to.
    Raises `InputError` if nothing at all can be used.
    """
    skipped = imported.skipped.copy()
    labels = _labels_by_outline(imported, picture, found, skipped)
    notes = _painted(imported, notes, picture.box, checked)
    if checked:
        notes = _with_verdicts(_with_cells(imported, notes), labels, picture)
    else:
        skipped["class(es) that no person checked"] += len(labels)
    counts = {
        "cell(s)": len(imported.cells),
        "verdict(s)": len(labels) if checked else 0,
        "painted area(s)": len(imported.strokes) - imported.without_nucleus,
        "cell(s) without a nucleus (a draft, until you paint it)": imported.without_nucleus,
    }
    left_out = f" Skipped: {_listed(skipped)}." if skipped.total() else ""
    if not any(counts.values()):
        raise InputError(f"There is nothing to import.{left_out}")
    how = "Imported" if checked else "Imported as a draft:"
    only = " The image now has no other cells." if checked and imported.whole_image else ""
    return Adopted(notes, f"{how} {_listed(counts)}.{only}{left_out}")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def _labels_by_outline(
    imported: Imported, picture: Picture, found: Cells | None, skipped: Counter[str]
) -> dict[Outline, str]:
    pairs = zip(imported.cells, imported.verdicts, strict=True)
    labels = {outline: label for outline, label in pairs if label}
    boxes = np.array([outline.box for outline in imported.cells]).reshape(-1, 4)
    for place, label in imported.marks:
        near = box_around(place).grown(1)
        outline = _cell_at(place, [imported.cells[row] for row in near.touched_by(boxes)])
        if not outline and found and not imported.whole_image:
            outline = _cell_at(place, [found.outlines[row] for row in found.touching(near)])
        if not outline and place.geom_type == "Point":
            outline = _disc(place, picture)
        if not outline:
            skipped["class(es) of areas in which the analysis has no nucleus"] += 1
            continue
        skipped["class(es) of a cell that was given another"] += labels.get(outline, label) != label
        labels[outline] = label
    return labels


def _cell_at(place: shapely.Geometry, near: list[Outline]) -> Outline | None:
    """The cell under a point; or, of those with their nucleus in an area, the most central."""
    if place.geom_type == "Point":
        pixel = Box.of((1, 1), int(place.y), int(place.x))
        under = [(outline.over(pixel).item(), outline) for outline in near]
        part, outline = max(under, default=(0, None))  # a nucleus lies on top of any cytoplasm
        return outline if part else None
    centres = {outline: shapely.Point(np.add(outline.centre[::-1], 0.5)) for outline in near}
    inside = [outline for outline, centre in centres.items() if place.covers(centre)]
    return min(inside, key=lambda outline: place.centroid.distance(centres[outline]), default=None)


def _disc(point: shapely.Geometry, picture: Picture) -> Outline:
    """It stands in for a nucleus that the analysis has not found, and is no ground truth."""
    disc = point.buffer(PLAIN_NUCLEUS_RADIUS / pixel_size_of(picture))
    box = box_around(disc).clipped(picture.box)
    return Outline.of(mask_of(disc, box).astype(np.uint8) * NUCLEUS, box)


def _painted(imported: Imported, notes: Annotations, whole: Box, checked: bool) -> Annotations:
    strokes, earlier = list(imported.strokes), notes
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
            pixels, under = stroke.over(shared), new[shared.within(block)]
            hides_nucleus = (pixels == PAINTS["cytoplasm"]) & (under == PAINTS["nucleus"])
            np.copyto(under, pixels, where=(pixels > 0) & ~hides_nucleus)
        if not checked:
            new[(new > 0) & (new <= DRAFT)] += DRAFT
        old = notes.painted(block)
        keep = (new == 0) | ((new > DRAFT) & (old > 0) & (old <= DRAFT))
        notes = notes.repainted(np.where(keep, old, new), block)
    if checked and fill:
        notes = notes.replace(extents=())
    if checked:
        return notes.with_extents(imported.cells)
    drafts = ((cell.parts * (earlier.checked(cell.box) == 0), cell.box) for cell in imported.cells)
    return notes.with_extents([Outline.of(parts, box) for parts, box in drafts if parts.any()])


def _with_cells(imported: Imported, notes: Annotations) -> Annotations:
    if imported.whole_image:
        notes = notes.replace(drawn=(), all_drawn=True)
    return notes.replace(drawn=tuple(dict.fromkeys([*notes.drawn, *imported.cells])))


def _with_verdicts(notes: Annotations, labels: dict[Outline, str], picture: Picture) -> Annotations:
    if not labels:
        return notes
    new = [
        Verdict(y=y, x=x, label=label, outline=outline)
        for outline, label in labels.items()
        for y, x in [outline.centre]
    ]
    tree, reach = KDTree([(one.y, one.x) for one in new]), SAME_CENTRE / pixel_size_of(picture)
    earlier = [one for one in notes.verdicts if tree.query((one.y, one.x))[0] > reach]
    return notes.replace(verdicts=(*earlier, *new))
