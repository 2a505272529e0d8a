"""All that the canvas shows of a result, prepared off the UI thread."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_sputum.analysis.pipeline import Stages, stages_for
from napari_sputum.analysis.previews import nucleus_polygon
from napari_sputum.analysis.result import Result
from napari_sputum.batch.project_results import ProjectResults
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.progress import part
from napari_sputum.gui.state.runner import Request
from napari_sputum.stages.detection.stage import Detection
from napari_sputum.stages.segmentation.method import Segmentation

MOST_SHAPES = 300
"""More make a Shapes layer slow. They go to the highest scores; Labels outline the rest."""


class Drawing(NamedTuple):
    """The part of a frame that only depends on which cells are in the window."""

    cells: Array
    nuclei: Array
    rows: Array


class Frame(NamedTuple):
    result: Result
    window: Box
    drawing: Drawing
    polygons: dict[int, Array]
    """The nuclei with the highest scores, by row."""
    mask: Array | None = None
    errors: Array | None = None
    is_whole: bool = True
    """False for the preview of a slide, or one that is still being analysed."""


def _drawing(result: Result, window: Box, earlier: Frame | None) -> Drawing:
    """The earlier one if it would look the same, which spares the canvas a redraw."""
    rows = result.cells.touching(window)
    if earlier and earlier.window == window and np.array_equal(earlier.drawing.rows, rows):
        then, now = earlier.result.cells.outlines, result.cells.outlines
        if then is now or all(then[row] == now[row] for row in rows):
            return earlier.drawing
    small = np.uint16 if len(result.cells) < 2**16 else np.uint32
    cells, nuclei = (labels.astype(small) for labels in result.cells.labels(window))
    return Drawing(cells, nuclei, rows)


def _polygons(result: Result, drawing: Drawing, earlier: Frame | None) -> dict[int, Array]:
    by_score = np.argsort(-result.arrays["score"][drawing.rows], kind="stable")
    top = np.sort(drawing.rows[by_score[:MOST_SHAPES]]).tolist()
    known = earlier.polygons if earlier and earlier.drawing is drawing else {}
    if list(known) == top:
        return known
    outlines = result.cells.outlines
    return {row: known[row] if row in known else nucleus_polygon(outlines[row]) for row in top}


def frame_of(result: Result, window: Box, stages: Stages | None, earlier: Frame | None) -> Frame:
    """Without `stages`, the result is of a whole slide, whose intermediate images are gone."""
    drawing = _drawing(result, window, earlier)
    frame = Frame(result, window, drawing, _polygons(result, drawing, earlier))
    if stages is None:
        return frame
    mask = stages.detect(result.settings, result.model).mask[window.within(stages.field.box)]
    return frame._replace(mask=mask, errors=stages.segment(result.settings, result.model).errors)


class Listeners(NamedTuple):
    """Each is called on the UI thread as soon as its part is ready, ahead of the frame."""

    stages: Callable[[Stages], None]
    detection: Callable[[Detection, Box], None]
    segmentation: Callable[[Segmentation, Box], None]
    known_cells: Callable[[Frame], None]


class LiveRun(NamedTuple):
    """One update of the canvas, with whatever the last one left that may be reused."""

    project_results: ProjectResults
    picture: Picture
    window: Box
    earlier: Frame | None
    stages: Stages | None
    earlier_result: Result | None
    slide_so_far: Cells | None

    def frame(self, request: Request, listeners: Listeners) -> Frame:
        project_results, picture, window, earlier = self[:4]
        picture.check_whole_cell(project_results.single_cell)
        known = project_results.updated(self.earlier_result)
        if picture.is_slide and (screened := self._screened(known)):
            return screened
        if known and (earlier is None or earlier.mask is None):  # the stages will take a while
            earlier = frame_of(known, window, None, earlier)
            request.deliver(listeners.known_cells, earlier)
        stages = self.stages or stages_for(picture, window, project_results.single_cell)
        request.deliver(listeners.stages, stages)
        detection = stages.detect(
            project_results.settings, project_results.model, part(request.progress, 0, 0.4)
        )
        request.deliver(listeners.detection, detection, stages.field.box)
        found = stages.segment(
            project_results.settings, project_results.model, part(request.progress, 0.4, 0.6)
        )
        request.deliver(listeners.segmentation, found, stages.field.box)
        cells = stages.measure(
            project_results.settings, project_results.model, part(request.progress, 0, 1)
        )
        frame = frame_of(known or project_results.finish(picture, cells), window, stages, earlier)
        is_whole = window == picture.box and not picture.is_slide
        if is_whole and not known and project_results.project.is_kept:
            project_results.batch.cache.put(picture, window, cells)
        return frame._replace(is_whole=is_whole)

    def _screened(self, known: Result | None) -> Frame | None:
        """The slide's cells, if all of it has been analysed or that is under way."""
        project_results, picture, window, earlier = self[:4]
        if known:
            return frame_of(known, window, None, earlier)
        whole = project_results.batch.cache.whole(picture)
        if (cells := self.slide_so_far if whole is None else whole) is not None:
            frame = frame_of(project_results.finish(picture, cells), window, None, earlier)
            return frame._replace(is_whole=whole is not None)
        if not window.area:
            raise InputError("Zoom in to preview a region, or press Analyze slide.")
        return None
