"""All that the canvas shows of a result, prepared off the UI thread."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_sputum.arrays import Array, Box
from napari_sputum.cells import Cells
from napari_sputum.errors import InputError
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.view.layers import warm_up
from napari_sputum.picture import Picture
from napari_sputum.pipeline import Stages, part, stages_for
from napari_sputum.result import Result
from napari_sputum.review.pictures import nucleus_polygon
from napari_sputum.review.shelf import Shelf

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
    is_whole: bool = True
    """False for the preview of a slide, or one that is still being analysed."""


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


class LiveRun(NamedTuple):
    """One update of the canvas, with whatever the last one left that may be reused."""

    shelf: Shelf
    picture: Picture
    window: Box
    earlier: Frame | None
    stages: Stages | None
    slide_so_far: Cells | None

    def frame(
        self, request: Request, keep: Callable[..., None], detected: Callable[..., None],
        ahead: Callable[[Frame], None],
    ) -> Frame:  # fmt: skip
        """The callbacks get the stages, the detection and a frame of known cells, once there."""
        shelf, picture, window, earlier = self[:4]
        warm_up()
        picture.check_whole_cell(shelf.single_cell)
        known = shelf.rescored(picture.name)
        known = known if known and known.picture.digest == picture.digest else None
        if picture.is_slide and (screened := self._screened(known)):
            return screened
        if known and earlier is None:
            request.deliver(ahead, earlier := frame_of(known, window, None, None))
        stages = self.stages or stages_for(picture, window, shelf.single_cell)
        request.deliver(keep, stages)
        detection = stages.detect(shelf.settings, shelf.model, part(request.progress, 0, 0.4))
        request.deliver(detected, detection, stages.field.box)
        cells = stages.measure(shelf.settings, shelf.model, part(request.progress, 0.4, 1))
        frame = frame_of(known or shelf.finish(picture, cells), window, stages, earlier)
        is_whole = window == picture.box and not picture.is_slide
        if is_whole and not known and shelf.project.is_claimed:
            shelf.batch.cache.put(picture.digest, picture.scale, window, cells)
        return frame._replace(is_whole=is_whole)

    def _screened(self, known: Result | None) -> Frame | None:
        """The slide's cells, if all of it has been analysed or that is under way."""
        shelf, picture, window, earlier = self[:4]
        if known:
            return frame_of(known, window, None, earlier)
        whole = shelf.batch.cache.whole(picture)
        if (cells := self.slide_so_far if whole is None else whole) is not None:
            frame = frame_of(shelf.finish(picture, cells), window, None, earlier)
            return frame._replace(is_whole=whole is not None)
        if not window.area:
            raise InputError("Zoom in to preview a region, or press Analyze slide.")
        return None
