"""The corrections that a person can make. Each gives new annotations, or raises `InputError`."""

import itertools

import numpy as np
from scipy import ndimage

from napari_sputum.analysis.corrections import twin_rows
from napari_sputum.analysis.painting import redrafted, with_true_cell
from napari_sputum.analysis.result import Result
from napari_sputum.core.annotations import Annotations, Point, Verdict, commonest
from napari_sputum.core.arrays import Indices, PartsImage
from napari_sputum.core.cells import CYTOPLASM, NUCLEUS, Outline
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.models.networks.crop import outline_nucleus
from napari_sputum.models.networks.field import cell_radius, enlarge, field_maps

PLAIN_NUCLEUS_RADIUS = 3.5
"""µm, of the disc that is added where the network sees no nucleus at all."""
LIES_WITHIN = 0.3
"""The share of its border from which a cell lies in others. Half a disc has 0.39 on its cut."""


def judge(result: Result, notes: Annotations, rows: list[int], label: str | None) -> Annotations:
    """Give these cells a verdict, or with None take theirs away."""
    cells = result.cells
    fresh = [
        Verdict.model_construct(y=y, x=x, label=label, outline=cells.outlines[row])
        for row in rows
        for y, x in [cells.centres[row].tolist()]
        if label
    ]
    is_replaced = np.isin(result.verdict_rows(notes), rows)
    others = [
        one for one, replaced in zip(notes.verdicts, is_replaced, strict=True) if not replaced
    ]
    return notes.replace(verdicts=(*others, *fresh))


def replace(
    result: Result, notes: Annotations, rows: list[int], outlines: list[Outline]
) -> Annotations:
    """Put a person's outlines in the place of these cells. Their verdict carries over if one."""
    on = result.verdict_rows(notes)
    labels = {verdict.label for verdict, row in zip(notes.verdicts, on, strict=True) if row in rows}
    notes = judge(result, notes, rows, None)
    drawn, removed = list(notes.drawn), list(notes.removed)
    for row in rows:
        if result.cells.table["by_person"].iat[row]:
            shown = result.cells.outlines[row]
            overlaps = [
                np.sum((o.over(shown.box) == NUCLEUS) & (shown.parts == NUCLEUS)) for o in drawn
            ]
            if any(overlaps):
                del drawn[int(np.argmax(overlaps))]
        else:
            removed.append(_centre(result, row))
    carried = [
        Verdict(y=outline.centre[0], x=outline.centre[1], label=label, outline=outline)
        for outline in outlines
        for label in labels
        if len(labels) == 1
    ]
    is_gone = np.isin(twin_rows(result.cells, notes, result.picture.scale), rows).any(axis=1)
    twins = [notes.twins[number] for number in np.flatnonzero(~is_gone).tolist()]
    if len(outlines) == 1:
        others = (row for row in _nuclei_with(result, rows) if row not in rows)
        twins += [(outlines[0].centre, _centre(result, row)) for row in others]
    notes = notes.replace(
        drawn=(*drawn, *outlines),
        removed=tuple(removed),
        twins=tuple(twins),
        verdicts=(*notes.verdicts, *carried),
    )
    return redrafted(notes, [result.cells.outlines[row] for row in rows], outlines)


def _centre(result: Result, row: int) -> Point:
    y, x = result.cells.centres[row].tolist()
    return y, x


def _nuclei_with(result: Result, rows: list[int]) -> list[int]:
    """These rows, and the other nuclei of their cells."""
    family = result.cells.table["family"].to_numpy()
    return [int(row) for row in np.flatnonzero(np.isin(family, family[rows]))]


def _row_at(result: Result, point: Point) -> int:
    row = result.row_at(*point)
    if row is None:
        raise InputError("There is no cell here.")
    return row


def delete(result: Result, notes: Annotations, point: Point) -> Annotations:
    """Remove a cell. If it lay in another, all of it becomes that one's cytoplasm."""
    row = _row_at(result, point)
    if (host := _host_of(result, row)) is None:
        return replace(result, notes, [row], [])
    gone, kept = result.cells.outlines[row], result.cells.outlines[host]
    box = gone.box.joined(kept.box)
    whole = Outline.of(np.maximum(kept.over(box), gone.over(box).clip(0, CYTOPLASM)), box)
    return replace(result, judge(result, notes, [row], None), [row, host], [whole])


def _around(result: Result, row: int) -> Indices:
    """For each pixel just outside a cell, the row of the cell there plus 1, or 0."""
    outline = result.cells.outlines[row]
    mask = outline.over(box := outline.box.grown(1)) > 0
    return np.asarray(result.cells.labels(box)[0][ndimage.binary_dilation(mask) & ~mask])


def _host_of(result: Result, row: int) -> int | None:
    around = _around(result, row)
    if twin := commonest(around[np.isin(around - 1, _nuclei_with(result, [row]))]):
        return twin - 1
    return commonest(around) - 1 if np.mean(around > 0) >= LIES_WITHIN else None


def outline_at(result: Result, point: Point) -> Outline:
    """For a missed cell: the nucleus under the click, and the cytoplasm that is nearest to it."""
    scale = result.picture.scale
    spot = Box.of((1, 1), round(point[0]), round(point[1]))
    if not result.picture.box.holds(*spot[:2]):
        raise InputError("Click inside the image.")
    field = result.picture.field(spot.grown(round(56 / scale)))
    y, x = spot.top - field.box.top, spot.left - field.box.left
    owners, nuclei = result.cells.labels(field.box)
    if nuclei[y, x]:
        raise InputError("This nucleus is already outlined. Use Split to make two of it.")
    rows, columns = np.indices(field.shape, sparse=True)
    distance = np.hypot(rows - y, columns - x) * scale
    box, mask = outline_nucleus(field, y, x, result.model.bundle)
    nucleus = np.zeros(field.shape, bool)
    nucleus[box.slices] = mask
    if not nucleus[y, x]:
        nucleus = distance <= PLAIN_NUCLEUS_RADIUS
    nucleus &= nuclei == 0

    maps = field_maps(field, result.model.bundle)
    at = maps.grid.line_positions()
    reach = cell_radius(maps, np.argwhere(nucleus))
    claim = np.full(field.shape, 1.9)
    for number in np.unique(owners[owners > 0]):
        theirs = owners == number
        offset = np.argwhere(theirs) + field.box[:2] - result.cells.centres[number - 1]
        radius = np.sqrt(result.cells.table["cell_area_um2"].iat[number - 1] / np.pi)
        claim[theirs] = np.hypot(*offset.T) * scale / radius
    mine = (enlarge(maps["cell"], *at) > 32767) & (distance / reach < claim) & (nuclei == 0)
    parts = ndimage.label(mine | nucleus)[0]
    cell = np.isin(parts, parts[nucleus])
    return Outline.of(cell * CYTOPLASM + nucleus, field.box)


def split(result: Result, notes: Annotations, start: Point, end: Point) -> Annotations:
    """Cut a cell along a line through its nucleus; after a mere click, across its long axis."""
    middle = np.add(start, end) / 2
    row = _row_at(result, (middle[0], middle[1]))
    outline = result.cells.outlines[row]
    parts = outline.parts
    down, across = np.subtract(end, start)
    normal = np.array([across, -down])
    if np.hypot(down, across) * result.picture.scale < 2:
        middle = result.cells.centres[row]
        normal = np.linalg.eigh(np.cov(np.nonzero(parts == NUCLEUS), bias=True))[1][:, -1]
    side = (np.moveaxis(np.indices(parts.shape), 0, 2) + outline.box[:2] - middle) @ normal > 0
    halves = [parts * side, parts * ~side]
    if not all((half == NUCLEUS).any() for half in halves):
        raise InputError("Draw the line through the nucleus, so that each half has a part of it.")
    return replace(result, notes, [row], [Outline.of(half, outline.box) for half in halves])


def merge(result: Result, notes: Annotations, start: Point, end: Point) -> Annotations:
    """Make one cell of the two at these points.

    If the points lie in two nuclei that touch, those become one too. Otherwise both stay.
    """
    rows = [_row_at(result, start), _row_at(result, end)]
    if rows[0] == rows[1]:
        raise InputError("Drag from one cell to another to merge them.")
    first, second = (result.cells.outlines[row] for row in rows)
    if not first.box.grown(2).clipped(second.box).area:
        raise InputError("Only cells that touch can be merged.")
    box = first.box.joined(second.box)
    parts = np.maximum(first.over(box), second.over(box))
    nuclei = ndimage.label(parts == NUCLEUS, np.ones((3, 3)))[0]
    one, other = (nuclei[round(y) - box.top, round(x) - box.left] for y, x in (start, end))
    if one and one == other:
        return replace(result, notes, rows, [Outline.of(parts, box)])
    if rows[1] in _nuclei_with(result, rows[:1]):
        raise InputError("These two nuclei are in one cell already.")
    # Every pair, so that the rest stay together if one is deleted.
    family = _nuclei_with(result, rows)
    pairs = itertools.combinations((_centre(result, row) for row in family), 2)
    notes = notes.replace(twins=tuple(dict.fromkeys([*notes.twins, *pairs])))
    return redrafted(notes, [first, second], [Outline.of(parts, box)])


def repainted(parts: PartsImage, box: Box) -> Outline:
    """The outline of a cell that was painted in `CYTOPLASM` and `NUCLEUS`."""
    if not (parts == NUCLEUS).any():
        raise InputError("A cell needs a nucleus. Use Delete to remove the cell.")
    return Outline.of(parts.clip(0, NUCLEUS), box)


def repaint(result: Result, notes: Annotations, row: int, outline: Outline) -> Annotations:
    """Give a cell the outline that a person painted, which is ground truth."""
    return with_true_cell(replace(result, notes, [row], [outline]), outline)


def redraw(notes: Annotations, old: Outline, new: Outline) -> Annotations:
    """Go on repainting a cell. Its verdict stays with it."""
    y, x = new.centre
    verdicts = [v.replace(y=y, x=x, outline=new) if v.outline == old else v for v in notes.verdicts]
    drawn = tuple(new if one == old else one for one in notes.drawn)
    notes = notes.repainted(notes.painted(old.box) * (old.parts == 0), old.box)
    notes = notes.renumbered(notes.cell_numbers(old.box) * (old.parts == 0), old.box)
    return with_true_cell(notes.replace(drawn=drawn, verdicts=tuple(verdicts)), new)
