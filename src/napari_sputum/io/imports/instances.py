"""Label images in which each cell, or each nucleus, has a number of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import ndimage

from napari_sputum.core.arrays import Array, LabelImage, Mask
from napari_sputum.core.cells import CYTOPLASM, Outline
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.io.imports.meanings import (
    NUCLEI,
    PAINT_NUMBERS,
    WHOLE_CELLS,
    WIDEST_CELL,
    WIDEST_NUCLEUS,
    Imported,
    Labels,
    Question,
    disc_area,
)

NEIGHBOURS = np.ones((3, 3), bool)
SUBJECT = "numbered objects"


def divide_among_nuclei(cell: Mask, nuclei: LabelImage, box: Box) -> list[Outline]:
    """An outline for each of a cell's nuclei, with the cytoplasm that is nearest to it."""
    is_nucleus = nuclei > 0
    numbers = np.unique(nuclei[is_nucleus])
    if len(numbers) < 2:
        return [Outline.of((cell | is_nucleus) * CYTOPLASM + is_nucleus, box) for _ in numbers]
    nearest = ndimage.distance_transform_edt(~is_nucleus, None, False, return_indices=True)
    owners = nuclei[tuple(nearest)] * (cell | is_nucleus)
    return [Outline.of((owners == n) * CYTOPLASM + (nuclei == n), box) for n in numbers]


def _numbered(labels: Array) -> LabelImage:
    """From 1 without gaps. In a mask of one value, each connected patch is an object."""
    values = np.unique(labels[labels != 0])
    if len(values) == 1:
        return np.asarray(ndimage.label(labels != 0, NEIGHBOURS)[0])
    numbers = np.zeros(labels.shape, np.int32)
    numbers[labels != 0] = np.searchsorted(values, labels[labels != 0]) + 1
    return numbers


def _objects(labels: LabelImage) -> Iterator[tuple[int, Box]]:
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        yield number, Box(rows.start, columns.start, rows.stop, columns.stop)


def _owner(cells: LabelImage, nucleus: Mask) -> int:
    """The cell that covers most of a nucleus, or else surrounds it; 0 if there is none."""
    under = cells[nucleus]
    if 2 * np.count_nonzero(under) < len(under):  # some programs cut the nucleus out of its cell
        under = cells[ndimage.binary_dilation(nucleus, NEIGHBOURS) & ~nucleus]
    if not under.any() or 2 * np.count_nonzero(under) < len(under):
        return 0
    return int(np.bincount(under[under > 0]).argmax())


def matched(cells: Array, nuclei: Array) -> Imported:
    """Each nucleus gets the cell that it overlaps, however the two images are numbered."""
    cells, nuclei = _numbered(cells), _numbered(nuclei)
    whole, imported = Box.of(cells.shape), Imported(whole_image=True)
    cell_boxes, nucleus_boxes = dict(_objects(cells)), dict(_objects(nuclei))
    owned: dict[int, list[int]] = defaultdict(list)
    outlines = {}
    for number, tight in nucleus_boxes.items():
        box = tight.grown(1).clipped(whole)
        nucleus = nuclei[box.slices] == number
        if owner := _owner(cells[box.slices], nucleus):
            owned[owner].append(number)
            cell_boxes[owner] = cell_boxes[owner].joined(tight)
        else:
            outlines[number] = Outline.of(nucleus * CYTOPLASM + nucleus, box)
    for number, box in cell_boxes.items():
        near = nuclei[box.slices]
        cytoplasm = (cells[box.slices] == number) & (near == 0)
        if own := owned.get(number):
            divided = divide_among_nuclei(cytoplasm, near * np.isin(near, own), box)
            outlines.update(zip(own, divided, strict=True))
        elif cytoplasm.any():
            imported.strokes.append(Outline.of(cytoplasm * PAINT_NUMBERS[WHOLE_CELLS], box))
            imported.without_nucleus += 1
    imported.cells = [outlines[number] for number in sorted(outlines)]
    imported.verdicts = [""] * len(outlines)
    return imported


def lone_instances(labels: Array, picture: Picture, suggested: str | None) -> Labels:
    """For one image of numbered objects, which may be nuclei or cells."""
    labels = _numbered(labels)

    def interpret(meanings: Mapping[str, str]) -> Imported:
        imported, are_nuclei = Imported(), meanings[SUBJECT] == NUCLEI
        largest = disc_area(WIDEST_NUCLEUS if are_nuclei else WIDEST_CELL, picture)
        for number, box in _objects(labels):
            # The box tells of scattered pixels, as in a photograph or a smoothed mask.
            if box.area > 8 * largest or (inside := labels[box.slices] == number).sum() > largest:
                imported.skipped[f"region(s) too large for {meanings[SUBJECT]}"] += 1
            elif are_nuclei:
                imported.cells.append(Outline.of(inside * CYTOPLASM + inside, box))
                imported.verdicts.append("")
            else:
                imported.strokes.append(Outline.of(inside * PAINT_NUMBERS[WHOLE_CELLS], box))
                imported.without_nucleus += 1
        return imported

    amount = f"{labels.max():,} of them"
    return Labels([Question(SUBJECT, amount, [NUCLEI, WHOLE_CELLS], suggested)], interpret)
