"""Making ground truth: strokes, drafts, and accepting them. Each gives new annotations."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import ndimage

from napari_sputum.analysis.result import Result
from napari_sputum.core.annotations import DRAFT, PAINTS, Annotations, Point, commonest
from napari_sputum.core.arrays import Array, LabelImage, Mask
from napari_sputum.core.cells import Outline, draw
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.vocabulary import DEBRIS

CELL_PAINTS = PAINTS["cytoplasm"], PAINTS["nucleus"]
OF_A_CELL = np.isin(np.arange(2 * DRAFT + 1), [*CELL_PAINTS, *np.add(CELL_PAINTS, DRAFT)])
"""For each number of a paint or its draft."""


def stroked(
    notes: Annotations, paint: Array, stroke: Mask, window: Box, start: Box | None
) -> Annotations:
    """With this painting, in which `stroke` is fresh cytoplasm or nucleus.

    The stroke goes to the cell that lies in `start`. With none there, or no `start`, it begins one.
    """
    before = notes.painted(window)
    if not (changed := stroke | (paint != before)).any():
        return notes
    box = Outline.of(changed, window).box.grown(1).clipped(window)
    at = box.within(window)
    numbers = notes.cell_numbers(box)
    numbers[changed[at] & ~OF_A_CELL[paint[at]]] = 0
    number = len(notes.extents) + 1
    if start and (on_cell := OF_A_CELL[notes.painted(start)]).any():
        number = commonest(notes.cell_numbers(start)[on_cell])
    numbers[stroke[at]] = number
    notes = notes.repainted(paint[at], box)
    if number and stroke.any():
        touched = numbers[ndimage.binary_dilation(stroke[at]) & (numbers != number)]
        own = _paints_of(notes, number) | set(paint[stroke].tolist())
        # A nucleus and the cytoplasm around it are one cell, wherever their strokes began.
        if len(own) == 1:
            for other in np.unique(touched[touched > 0]).tolist():
                if _paints_of(notes, other) == set(CELL_PAINTS) - own:
                    return _joined(notes, numbers, box, number, other)
    return notes.renumbered(numbers, box)


def _paints_of(notes: Annotations, number: int) -> set[int]:
    if number > len(notes.extents):
        return set()
    extent = notes.extents[number - 1]
    return set(np.unique(notes.painted(extent.box)[extent.parts > 0]).tolist())


def _joined(notes: Annotations, numbers: LabelImage, box: Box, one: int, other: int) -> Annotations:
    whole = box.joined(notes.extents[other - 1].box)
    wider = notes.cell_numbers(whole)
    wider[box.within(whole)] = numbers
    return notes.renumbered(np.where(wider == other, one, wider), whole)


def _drafted(
    notes: Annotations, window: Box, free: Mask, labels: tuple[LabelImage, LabelImage], debris: Mask
) -> Annotations:
    """Fill the `free` pixels. A drafted cell joins the painted one that holds its nucleus."""
    cells, nuclei = labels
    draft = PAINTS["background"] + (cells > 0).astype(np.uint8) + (nuclei > 0)
    draft[debris] = PAINTS[DEBRIS]
    numbers = notes.cell_numbers(window) * ~free
    given = np.arange(cells.max() + 1) + len(notes.extents)
    both = (nuclei > 0) & (numbers > 0)
    drafted, painted = nuclei[both], numbers[both]
    for cell in np.unique(drafted):
        given[cell] = commonest(painted[drafted == cell])
    given[0] = 0
    notes = notes.renumbered(np.where(free, given[cells], numbers), window)
    return notes.repainted(np.where(free, draft + DRAFT, notes.painted(window)), window)


def _with_result(result: Result, notes: Annotations, window: Box, free: Mask) -> Annotations:
    cells, nuclei = result.cells.labels(window)
    rows = result.cells.touching(window)
    families = np.zeros(len(result.cells) + 1, np.int32)
    families[rows + 1] = 1 + np.unique(result.arrays["parent_id"][rows], return_inverse=True)[1]
    debris = np.append(False, result.classes == DEBRIS)[cells]
    return _drafted(notes, window, free, (families[cells], families[nuclei]), debris)


def draft_painting(result: Result, notes: Annotations, window: Box) -> Annotations:
    """Fill what is unpainted with the result, as a draft; but not with cells that are cut."""
    free = notes.checked(window) == 0
    for row in result.cells.touching(window):
        if (outline := result.cells.outlines[row]).box.clipped(window) != outline.box:
            free &= outline.over(window) == 0
    return _with_result(result, notes, window, free)


def redrafted(notes: Annotations, old: Sequence[Outline], new: Sequence[Outline]) -> Annotations:
    """A draft follows a correction. So does a cell that was accepted, which is a draft again."""
    if not notes.painting or not (old or new):
        return notes
    window = reduce(Box.joined, (outline.box for outline in (*old, *new)))
    paint, numbers = notes.painted(window), notes.cell_numbers(window)
    before = draw(old, np.arange(1, len(old) + 1), window)[0] > 0
    labels = draw(new, np.arange(1, len(new) + 1), window)
    free = (paint > DRAFT) & (before | (labels[0] > 0))
    for outline in old:
        mask = outline.over(window) > 0
        if (number := commonest(numbers[mask])) and np.array_equal(mask, numbers == number):
            free |= mask & (paint > 0)
    if not free.any():
        return notes
    free |= (labels[0] > 0) & (paint == 0)
    return _drafted(notes, window, free, labels, np.zeros(window.shape, bool))


def with_true_cell(notes: Annotations, cell: Outline) -> Annotations:
    """A person vouches for this outline."""
    paint = np.where(cell.parts, cell.parts + PAINTS["background"], notes.painted(cell.box))
    return notes.repainted(paint, cell.box).with_extents([cell])


def _accepted(notes: Annotations, window: Box, where: Mask) -> Annotations:
    paint = notes.painted(window)
    if not (draft := where & (paint > DRAFT)).any():
        raise InputError("There is no draft to accept here.")
    return notes.repainted(np.where(draft, paint - DRAFT, paint), window)


def accept_draft(notes: Annotations, view: Box) -> Annotations:
    """A person has checked the draft in this view. Cells that reach out of it stay drafts."""
    is_whole = [True, *(extent.box.clipped(view) == extent.box for extent in notes.extents)]
    return _accepted(notes, view, np.array(is_whole)[notes.cell_numbers(view)])


def accept_cell(result: Result, notes: Annotations, point: Point) -> Annotations:
    """A person has checked the cell at this point: its draft, or else its outline in the result."""
    spot = Box.of((1, 1), round(point[0]), round(point[1]))
    if number := notes.cell_numbers(spot).item():
        extent = notes.extents[number - 1]
        if not (notes.painted(extent.box)[extent.parts > 0] > DRAFT).any():
            raise InputError("This cell is ground truth already.")
        return _accepted(notes, extent.box, extent.parts > 0)
    if (row := result.row_at(*point)) is None:
        raise InputError("There is no cell here.")
    rows = np.flatnonzero(result.arrays["parent_id"] == result.arrays["parent_id"][row])
    window = reduce(Box.joined, (result.cells.outlines[row].box for row in rows))
    free = np.isin(result.cells.labels(window)[0], rows + 1) & (notes.checked(window) == 0)
    if not free.any():
        raise InputError("This cell is ground truth already.")
    return _accepted(_with_result(result, notes, window, free), window, free)
