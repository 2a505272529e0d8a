"""The analysis that follows the session: the open image's frame, and every image's result."""

from typing import TYPE_CHECKING

from qtpy.QtCore import QObject, Signal

from napari_sputum.analysis.pipeline import Stages
from napari_sputum.analysis.result import Result
from napari_sputum.batch.project_results import ProjectResults
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.gui.state.frames import Frame, Listeners, LiveRun
from napari_sputum.project.editor import Step

if TYPE_CHECKING:
    from napari_sputum.gui.state.session import Session


class LiveAnalysis(QObject):
    detected = Signal(object, object)
    """A `Detection`, ahead of the later stages, and the box that it covers."""
    segmented = Signal(object, object)
    """Likewise, a `Segmentation`."""
    analysed = Signal()
    """There is a new `frame`."""
    results_changed = Signal()
    scale_needed = Signal()

    def __init__(self, session: "Session") -> None:
        super().__init__(session)
        self._session = session
        self.runner = session.new_runner()
        self.is_on = False
        """Whether changes rerun the analysis, as they do once Analyze has been pressed."""
        self.window = Box(0, 0, 0, 0)
        """The part of the picture that is on the canvas: all of a field, a region of a slide."""
        self.frame: Frame | None = None
        self.results: dict[str, Result] = {}
        """Whole images only; a slide's preview is not among them."""
        self.slide_so_far: Cells | None = None
        self._stages: Stages | None = None

    @property
    def result(self) -> Result | None:
        return self.frame.result if self.frame else None

    def result_of(self, image: str) -> Result | None:
        shown = self.result
        return shown if shown and shown.picture.name == image else self.results.get(image)

    def whole_result(self) -> Result | None:
        """For export, which must not pass a slide's preview off as the slide."""
        if self.frame and not self.frame.is_whole:
            raise InputError("Only part of the slide is analysed. Press Analyze slide first.")
        return self.result

    def project_results(self) -> ProjectResults:
        session = self._session
        project, known = session.require_editor().project, dict(self.results)
        return ProjectResults(project, session.settings, session.model, session.single_cell, known)

    def start_afresh(self) -> None:
        """The session has another picture, or none."""
        self.runner.cancel()
        self.frame = self._stages = self.slide_so_far = None
        picture = self._session.picture
        self.window = picture.box if picture and not picture.is_slide else Box(0, 0, 0, 0)

    def look_at(self, window: Box) -> None:
        """Move to another region of a slide."""
        self.window, self._stages = window, None
        self.rerun()

    def rerun(self) -> None:
        """Bring the canvas up to date. Stages whose settings are unchanged are not run again."""
        picture = self._session.picture
        if picture is None or not self.is_on:
            return
        if picture.pixel_size is None:
            self.scale_needed.emit()
            return
        if self._stages and self._stages.field.single_cell != self._session.single_cell:
            self._stages = None
        run = LiveRun(
            self.project_results(),
            picture,
            self.window,
            self.frame,
            self._stages,
            self.slide_so_far,
        )
        listeners = Listeners(self._keep, self.detected.emit, self.segmented.emit, self._present)
        self.runner.submit(
            "Analysing", lambda request: run.frame(request, listeners), self._present
        )

    def _keep(self, stages: Stages) -> None:
        self._stages = stages

    def _present(self, frame: Frame) -> None:
        result, before, notes = frame.result, self.result, self._session.notes
        if result.annotations is not notes:  # a verdict was given meanwhile
            result = result.annotated(notes)
        self.frame = frame._replace(result=result)
        if frame.is_whole:
            self.results[result.picture.name] = result
        else:
            self.results.pop(result.picture.name, None)
        self.analysed.emit()
        if result is not before:
            self.results_changed.emit()

    def take_results(self, results: dict[str, Result]) -> None:
        """Accept results from a background job. Only those that are up to date are kept."""
        if self._session.picture is None:
            return
        project_results, shown = self.project_results(), self.result
        every = self.results | {
            name: one for name, one in results.items() if project_results.has_scored(one)
        }
        if shown and self.frame and self.frame.is_whole and project_results.has_scored(shown):
            every[shown.picture.name] = shown
        current = (
            project_results.updated(one)
            for one in every.values()
            if project_results.has_scored(one)
        )
        self.results = {one.picture.name: one for one in current if one}
        self.results_changed.emit()

    def follow(self, step: Step) -> None:
        """Lay an edit over its image's result, or rerun if it changes the cells."""
        picture, before, after = step
        known, shown = self.results.get(picture.name), self._session.picture
        is_open = bool(shown and shown.digest == picture.digest)
        if not after.same_cells(before):
            self.rerun() if is_open else self.results.pop(picture.name, None)
        elif self.frame and is_open:
            self.frame = self.frame._replace(result=self.frame.result.annotated(after))
            if self.frame.is_whole:
                self.results[self.frame.result.picture.name] = self.frame.result
        elif known and known.picture.digest == picture.digest:
            self.results[picture.name] = known.annotated(after)
