"""All that the canvas shows of a result, prepared off the UI thread."""

from typing import NamedTuple

import numpy as np

from napari_sputum.arrays import Array, Box
from napari_sputum.pipeline import Stages
from napari_sputum.result import Result
from napari_sputum.review.pictures import nucleus_polygon

MOST_SHAPES = 300
"""More make a Shapes layer slow. They go to the highest scores; Labels outline the rest."""


class Drawing(NamedTuple):
    """The part of a frame that only depends on which cells there are."""

    cells: Array
    nuclei: Array
    rows: Array
    """Of the cells in the window."""
    shape_rows: Array
    polygons: list[Array]


class Frame(NamedTuple):
    result: Result
    window: Box
    drawing: Drawing
    mask: Array | None
    regions: Array | None
    errors: Array | None


def frame_of(result: Result, window: Box, stages: Stages | None, earlier: Frame | None) -> Frame:
    """Without `stages`, the result is of a whole slide, whose intermediate images are gone."""
    if earlier and earlier.result.cells is result.cells and earlier.window == window:
        drawing = earlier.drawing
    else:
        rows = result.cells.touching(window)
        top = rows[np.argsort(-result.arrays["score"][rows], kind="stable")[:MOST_SHAPES]]
        small = np.uint16 if len(result.cells) < 2**16 else np.uint32
        cells, nuclei = (labels.astype(small) for labels in result.labels(window))
        drawing = Drawing(
            cells, nuclei, rows, top, [nucleus_polygon(result.cells.outlines[r]) for r in top]
        )
    if stages is None:
        return Frame(result, window, drawing, None, None, None)
    inside = window.within(stages.field.box)
    mask = stages.detect(result.settings, result.model).mask[inside]
    found = stages.segment(result.settings, result.model)
    regions = None if found.regions is None else found.regions[inside]
    return Frame(result, window, drawing, mask, regions, found.errors)
