"""The analysis of the open image, which follows every change."""

from collections.abc import Callable

from psygnal import Signal

from napari_sputum.analysis.pipeline import Stages
from napari_sputum.analysis.result import Result
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.gui.state.frames import Frame, Listeners, LiveRun
from napari_sputum.gui.state.results import KnownResults
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.state.workspace import Workspace
from napari_sputum.stages.detection.stage import Detection
from napari_sputum.stages.segmentation.method import Segmentation

NOWHERE = Box(0, 0, 0, 0)


class LiveAnalysis:
    detected = Signal(Detection, Box)
    """Ahead of the later stages, with the box that it covers."""
    segmented = Signal(Segmentation, Box)
    analysed = Signal()
    """There is a new `frame`."""
    scale_needed = Signal()

    def __init__(
        self,
        workspace: Workspace,
        results: KnownResults,
        runner: Runner,
        warm_up: Callable[[], None],
    ) -> None:
        self._workspace, self._results, self._warm_up = workspace, results, warm_up
        self.runner = runner
        self.is_on = False
        """Whether changes rerun the analysis, as they do once Analyze has been pressed."""
        self.picture: Picture | None = None
        self.window = NOWHERE
        """The part of the picture that is on the canvas: all of a field, a region of a slide."""
        self.frame: Frame | None = None
        self._stages: Stages | None = None

    @property
    def result(self) -> Result | None:
        return self.frame.result if self.frame else None

    def start_afresh(self, picture: Picture | None) -> None:
        self.runner.cancel()
        self._results.forget_slide_so_far()
        self.picture, self.frame, self._stages = picture, None, None
        self.window = picture.box if picture and not picture.is_slide else NOWHERE

    def look_at(self, window: Box) -> None:
        """Move to another region of a slide."""
        self.window, self._stages = window, None
        self.rerun()

    def rerun(self) -> None:
        """Bring the canvas up to date. Stages whose settings are unchanged are not run again."""
        if self.picture is None or not self.is_on:
            return
        if self.picture.pixel_size is None:
            self.scale_needed.emit()
            return
        if self._stages and self._stages.field.single_cell != self._workspace.single_cell:
            self._stages = None
        run = LiveRun(
            self._results.snapshot(),
            self.picture,
            self.window,
            self.frame,
            self._stages,
            self._results.earlier(self.picture),
            self._results.slide_so_far(self.picture),
        )
        listeners = Listeners(self._keep, self.detected.emit, self.segmented.emit, self._present)

        def work(request: Request) -> Frame:
            self._warm_up()
            return run.frame(request, listeners)

        self.runner.submit("Analysing", work, self._present)

    def follow(self) -> None:
        """Lay an edit of the open image over its result, or rerun if it changes the cells."""
        assert self.picture
        notes = self._workspace.annotations(self.picture)
        if self.frame and self.frame.result.has_cells_for(notes):
            self._hold(self.frame._replace(result=self.frame.result.annotated(notes)))
        elif self.frame or not self.runner.current:
            self.rerun()

    def _keep(self, stages: Stages) -> None:
        self._stages = stages

    def _hold(self, frame: Frame) -> None:
        self.frame, name = frame, frame.result.picture.name
        if frame.is_whole:
            self._results.latest[name] = frame.result
        else:
            self._results.latest.pop(name, None)

    def _present(self, frame: Frame) -> None:
        assert self.picture
        result, before = frame.result, self.result
        notes = self._workspace.annotations(self.picture)
        if not result.has_cells_for(notes):  # a verdict that keeps a cell was changed meanwhile
            self.rerun()
            return
        if result.annotations is not notes:
            result = result.annotated(notes)
        self._hold(frame._replace(result=result))
        self.analysed.emit()
        if result is not before:
            self._results.changed.emit()
