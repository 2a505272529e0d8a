"""The state that all panels of one viewer share, and the live analysis of the open image."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_sputum.arrays import Box
from napari_sputum.cells import Cells
from napari_sputum.classification.model import Model
from napari_sputum.errors import InputError
from napari_sputum.gui.state.frames import Frame, LiveRun
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.state.sources import Source, source_at
from napari_sputum.io.images import open_picture
from napari_sputum.io.projects import Project
from napari_sputum.picture import Picture, ScaleSource, check_pixel_size
from napari_sputum.pipeline import Stages
from napari_sputum.result import Result
from napari_sputum.review.annotations import Annotations
from napari_sputum.review.shelf import Shelf
from napari_sputum.review.workbook import Step, Workbook
from napari_sputum.settings import Settings


class Selection(NamedTuple):
    """A cell, by position, so that it outlives renumbering."""

    image: str
    y: float
    x: float


class Session(QObject):
    opened = Signal(object)
    """Another image is open. Carries the layer that already shows it, or None."""
    settings_changed = Signal()
    """Also when the model, the pixel size or the project's state has changed."""
    detected = Signal(object, object)
    """A `Detection`, ahead of the later stages, and the box that it covers."""
    analysed = Signal()
    results_changed = Signal()
    annotated = Signal(str)
    selected = Signal(bool)
    """Carries whether the canvas should go to the cell."""
    said = Signal(str)
    scale_needed = Signal()
    refused = Signal()
    """An image was not opened, and the last one stays."""

    def __init__(self) -> None:
        super().__init__()
        self.book: Workbook | None = None
        self._bundled = Model()
        self.settings, self.single_cell = Settings(), False
        self.picture: Picture | None = None
        self.window = Box(0, 0, 0, 0)
        """The part of the picture that is on the canvas: all of a field, a region of a slide."""
        self.frame: Frame | None = None
        self.results: dict[str, Result] = {}
        """Whole images only; a slide's preview is not among them."""
        self.selection: Selection | None = None
        self.live = False
        """Whether changes rerun the analysis, as they do once Analyze has been pressed."""
        self.slide_so_far: Cells | None = None
        self._stages: Stages | None = None
        self._layer: Any = None
        self.opener, self.analysis, self.job = Runner(self), Runner(self), Runner(self)
        self.helpers = [self.opener, self.analysis, self.job]
        for runner in self.helpers:
            runner.failed.connect(self.said)

    @property
    def model(self) -> Model:
        return self.book.model if self.book else self._bundled

    @property
    def result(self) -> Result | None:
        return self.frame.result if self.frame else None

    @property
    def notes(self) -> Annotations:
        if self.book is None or self.picture is None:
            return Annotations()
        return self.book.project.annotations(self.picture)

    def workbook(self) -> Workbook:
        if self.book is None or self.picture is None:
            raise InputError("Open an image or a folder first.")
        return self.book

    def shelf(self) -> Shelf:
        return Shelf(
            self.workbook().project, self.settings, self.model, self.single_cell, dict(self.results)
        )

    def result_of(self, image: str) -> Result | None:
        return (
            self.result
            if self.result and self.result.picture.name == image
            else self.results.get(image)
        )

    def helper(self) -> Runner:
        """A runner for a panel's own background work."""
        self.helpers.append(runner := Runner(self))
        runner.failed.connect(self.said)
        return runner

    def start_job(
        self, title: str, work: Callable[[Request], Any], done: Callable[[Any], None]
    ) -> None:
        """Long work, one at a time: a second job must not silently end an export."""
        if self.job.current:
            raise InputError(
                f"{self.job.current.title} is still running. Wait for it, or cancel it."
            )
        self.said.emit("")
        self.job.submit(title, work, done)

    def open_path(self, path: Path, pixel_size: float | None = None) -> None:
        """Open an image, or a folder as a project."""
        now = self.book.project if self.book else None
        self.open_with(lambda: source_at(path, now), pixel_size)

    def open_image(self, name: str) -> None:
        assert self.book
        project = self.book.project
        self.open_with(lambda: Source(project, name))

    def open_with(self, find: Callable[[], Source], pixel_size: float | None = None) -> None:
        """`find` runs in the background."""

        def load(request: Request) -> tuple[Picture, Source, float | None, str]:
            source = find()
            request.deliver(self._enter, source.project)
            picture = source.project.picture(source.name)
            picture.check()
            if picture.pixel_size is None:
                picture = picture.scaled(source.pixel_size, "layer")
            return picture, source, pixel_size, source.project.mismatch(source.name)

        self.analysis.cancel()
        self.opener.submit("Opening", load, self._show)

    def _enter(self, project: Project) -> None:
        if self.book and self.book.project is project:
            return
        if self.job.current or (self.book and not self.book.close()):
            why = (
                f"{self.job.current.title} is still running"
                if self.job.current
                else "Some work could not be saved yet"
            )
            self.opener.cancel()
            self.refused.emit()
            self.said.emit(f"{why}, so this project stays open.")
            self.rerun()
            return
        self._leave_image()
        self.book = Workbook(project, self.said.emit)
        self.results, self.selection = {}, None
        if project.is_new:
            project.state = project.state.but(settings=self.settings, single_cell=self.single_cell)
        self.settings, self.single_cell = project.state.settings, project.state.single_cell
        self.live |= not project.is_new
        self.settings_changed.emit()
        self.results_changed.emit()

    def _leave_image(self) -> None:
        self.analysis.cancel()
        self.picture = self.frame = self._stages = self.slide_so_far = None

    def close_image(self, reason: str = "") -> None:
        self._leave_image()
        self.opened.emit(None)
        self.said.emit(reason)

    def _take_up(self, picture: Picture, layer: Any) -> None:
        self._leave_image()
        self.picture, self._layer = picture, layer
        self.window = Box(0, 0, 0, 0) if picture.is_slide else picture.box
        self.opened.emit(layer)

    def _show(self, loaded: tuple[Picture, Source, float | None, str]) -> None:
        picture, source, pixel_size, warning = loaded
        self._take_up(picture, source.layer)
        book = self.workbook()
        if book.project.is_claimed:
            book.update(current_image=picture.name)
        self.said.emit(warning or book.refusal or book.model_problem)
        if pixel_size or (picture.scale_source == "layer" and picture.path and not book.refusal):
            self.set_pixel_size(
                pixel_size or picture.scale, "user" if pixel_size else "layer", bool(pixel_size)
            )
        self.rerun()

    def set_pixel_size(self, size: float, source: ScaleSource, for_folder: bool) -> None:
        """`for_folder`: also for the images beside this one that have none of their own."""
        book, size = self.workbook(), check_pixel_size(size)
        assert self.picture
        name, own = self.picture.name, self.notes.but(pixel_size=size, scale_source=source)
        if for_folder and self.picture.path:
            shared = {name.rpartition("/")[0]: (size, source)}
            book.update(pixel_sizes=book.project.state.pixel_sizes | shared)
            if open_picture(self.picture.path).pixel_size is None:
                own = own.but(pixel_size=None, scale_source="user")  # it follows the folder's
        if own != self.notes and book.try_to_claim():
            book.annotate(self.picture, own)
        # The scale also decides whether this is a field or a slide, so start it afresh.
        self._take_up(self.picture.scaled(size, source), self._layer)
        self.take_results({})
        self.settings_changed.emit()
        self.rerun()

    def configure(self, settings: Settings, single_cell: bool | None = None) -> None:
        if single_cell is not None and single_cell != self.single_cell:
            self.single_cell, self._stages = single_cell, None
        self.settings, self.slide_so_far = settings, None
        if self.book:
            self.book.update(settings=settings, single_cell=self.single_cell)
        self.rerun()
        self.settings_changed.emit()

    def use_model(self, model: Model, way_back: bool = True) -> None:
        self.workbook().use_model(model, way_back)
        self.configure(self.settings)

    def analyze(self) -> None:
        self.workbook().update(current_image=self.picture and self.picture.name)
        self.live = True
        self.slide_so_far = self.slide_so_far if self.job.current else None
        self.said.emit(self.workbook().refusal)
        self.rerun()

    def look_at(self, window: Box) -> None:
        """Move to another region of a slide."""
        self.window, self._stages = window, None
        self.rerun()

    def rerun(self) -> None:
        """Bring the canvas up to date. Stages whose settings are unchanged are not run again."""
        if self.picture is None or not self.live:
            return
        if self.picture.pixel_size is None:
            self.scale_needed.emit()
            return
        run = LiveRun(
            self.shelf(), self.picture, self.window, self.frame, self._stages, self.slide_so_far
        )
        listeners = self._keep_stages, self.detected.emit, self._present
        self.analysis.submit(
            "Analysing", lambda request: run.frame(request, *listeners), self._present
        )

    def _keep_stages(self, stages: Stages) -> None:
        self._stages = stages

    def _present(self, frame: Frame) -> None:
        result, before = frame.result, self.result
        if result.annotations is not self.notes:  # a verdict was given meanwhile
            result = result.annotated(self.notes)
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
        if self.picture is None:
            return
        shelf, shown = self.shelf(), self.result
        every = self.results | {name: one for name, one in results.items() if shelf.has_scored(one)}
        if shown and self.frame and self.frame.is_whole and shelf.has_scored(shown):
            every[shown.picture.name] = shown
        current = (shelf.updated(one) for one in every.values() if shelf.has_scored(one))
        self.results = {one.picture.name: one for one in current if one}
        self.results_changed.emit()

    def edit(self, notes: Annotations, picture: Picture | None = None) -> None:
        """Store what the user did to an image; by default, the open one."""
        book, picture = self.workbook(), picture or self.picture
        if picture and notes != book.project.annotations(picture):
            self._follow(book.annotate(picture, notes))

    def undo(self) -> None:
        self._retrace(self.workbook().undo(), "There is nothing to undo.")

    def redo(self) -> None:
        self._retrace(self.workbook().redo(), "There is nothing to redo.")

    def _retrace(self, step: Step | None, otherwise: str) -> None:
        if step is None:
            raise InputError(otherwise)
        self._follow(step)
        elsewhere = self.picture and self.picture.name != step.picture.name
        if elsewhere or step.before.pixel_size != step.after.pixel_size:
            self.open_image(step.picture.name)

    def _follow(self, step: Step) -> None:
        picture, before, after = step
        name, known = picture.name, self.results.get(picture.name)
        is_open = bool(self.picture and self.picture.digest == picture.digest)
        if not after.same_cells(before):
            self.rerun() if is_open else self.results.pop(name, None)
        elif self.frame and is_open:
            self.frame = self.frame._replace(result=self.frame.result.annotated(after))
            if self.frame.is_whole:
                self.results[self.frame.result.picture.name] = self.frame.result
        elif known and known.picture.digest == picture.digest:
            self.results[name] = known.annotated(after)
        self.annotated.emit(name)

    def whole_result(self) -> Result | None:
        """For export, which must not pass a slide's preview off as the slide."""
        if self.frame and not self.frame.is_whole:
            raise InputError("Only part of the slide is analysed. Press Analyze slide first.")
        return self.result

    def select(self, selection: Selection | None, go_there: bool = False) -> None:
        self.selection = selection
        if selection and self.picture and selection.image != self.picture.name:
            self.open_image(selection.image)
        elif selection and self.opener.current:  # back again, before the other image has opened
            self.opener.cancel()
            self.rerun()
        self.selected.emit(go_there)

    def selected_cell(self) -> tuple[Result, int] | None:
        result = self.result_of(self.selection.image) if self.selection else None
        row = result.row_near(*self.selection[1:]) if result and self.selection else None
        return None if result is None or row is None else (result, row)

    def close(self) -> None:
        for runner in self.helpers:
            runner.cancel()
        if self.book:
            self.book.close()
