"""The state that all panels of one viewer share, and the live analysis of the open image."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_sputum.arrays import Box
from napari_sputum.cells import Cells
from napari_sputum.classification.model import Model
from napari_sputum.errors import InputError
from napari_sputum.gui.frames import Frame, frame_of
from napari_sputum.gui.runner import Request, Runner
from napari_sputum.gui.sources import project_for
from napari_sputum.io.images import hash_of, open_picture
from napari_sputum.io.projects import Project
from napari_sputum.picture import Picture, ScaleSource, check_pixel_size
from napari_sputum.pipeline import Stages, part, stages_for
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
        return (
            self.book.project.annotations(self.picture.name)
            if self.book and self.picture
            else Annotations()
        )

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

        def find() -> tuple[Project, str]:
            if not path.is_dir() or path.suffix.lower() == ".zarr":
                project = project_for(path, now)
                return project, project.name_of(path)
            folder = path.parent if path.name == "sputum-project" else path
            project = now if now and now.folder == folder.resolve() else Project(folder)
            project.include_subfolders()
            if not project.images:
                raise InputError(f"There are no images in {path}.")
            last = project.state.current_image
            return project, last if last in project.images else project.images[0]

        self.open_with(lambda: (*find(), None, None), pixel_size)

    def open_image(self, name: str) -> None:
        assert self.book
        project = self.book.project
        self.open_with(lambda: (project, name, None, None))

    def open_with(
        self,
        find: Callable[[], tuple[Project, str, Any, float | None]],
        pixel_size: float | None = None,
    ) -> None:
        """`find` runs in the background, and gives project, name, layer and the layer's scale."""

        def load(request: Request) -> tuple[Project, Picture, Any, float | None, str]:
            project, name, layer, layer_size = find()
            request.deliver(self._enter, project)
            picture = project.picture(name)
            picture.check()
            if picture.scale_source == "file":
                picture = picture.scaled(
                    layer_size if picture.pixel_size is None else None, "layer"
                )
            return project, picture, layer, pixel_size, project.mismatch(name)

        self.analysis.cancel()
        self.opener.submit("Opening", load, self._show)

    def _enter(self, project: Project) -> None:
        if self.book and self.book.project is project:
            return
        self._leave_image()
        try:
            if self.book and not self.book.close():
                raise InputError("The open project has work that could not be saved yet.")
            self.book = None
            self.book = Workbook(project, self.said.emit)
        except InputError as error:
            self.opener.cancel()
            self.said.emit(str(error))
            return
        self.job.cancel()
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

    def _show(self, loaded: tuple[Project, Picture, Any, float | None, str]) -> None:
        project, picture, layer, pixel_size, warning = loaded
        self._leave_image()
        self.picture = picture
        self.window = Box(0, 0, 0, 0) if picture.is_slide else picture.box
        book = self.workbook()
        if project.is_claimed:
            book.update(current_image=picture.name)
        self.opened.emit(layer)
        self.said.emit(warning or book.refusal)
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
            book.annotate(name, own)
        self.picture, self.results = self.picture.scaled(size, source), {}
        self._stages = self.slide_so_far = None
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
        self.said.emit(self.workbook().refusal)
        self.rerun()

    def look_at(self, window: Box) -> None:
        """Move to another region of a slide."""
        self.window, self._stages = window, None
        self.rerun()

    def rerun(self) -> None:
        """Bring the canvas up to date. Stages whose settings are unchanged are not run again."""
        picture, window, so_far = self.picture, self.window, self.slide_so_far
        if picture is None or not self.live:
            return
        if picture.pixel_size is None:
            self.scale_needed.emit()
            return
        shelf, shown, known_stages = self.shelf(), self.frame, self._stages

        def work(request: Request) -> tuple[Frame, bool]:
            picture.check_whole_cell(shelf.single_cell)
            earlier = shown
            if picture.is_slide:
                whole = shelf.rescored(picture.name)
                if not whole and (cells := shelf.batch.cache.whole(picture)) is not None:
                    whole = shelf.finish(picture, cells)
                if whole or so_far is not None:
                    result = whole or shelf.finish(picture, so_far)  # type: ignore[arg-type]
                    return frame_of(result, window, None, earlier), bool(whole)
                if not window.area:
                    raise InputError("Zoom in to preview a region, or press Analyze slide.")
            elif earlier is None and (known := shelf.rescored(picture.name)):
                earlier = frame_of(known, window, None, None)  # at once, ahead of the stages
                request.deliver(self._present, (earlier, True))
            stages = known_stages or stages_for(picture, window, shelf.single_cell)
            request.deliver(self._keep_stages, stages)
            detection = stages.detect(shelf.settings, shelf.model, part(request.progress, 0, 0.4))
            request.deliver(self.detected.emit, detection, stages.field.box)
            cells = stages.measure(shelf.settings, shelf.model, part(request.progress, 0.4, 1))
            same = shelf.rescored(picture.name)
            frame = frame_of(same or shelf.finish(picture, cells), window, stages, earlier)
            if not picture.is_slide and not same and shelf.project.is_claimed:
                shelf.batch.cache.put(hash_of(picture), picture.scale, picture.box, cells)
            return frame, not picture.is_slide

        self.analysis.submit("Analysing", work, self._present)

    def _keep_stages(self, stages: Stages) -> None:
        self._stages = stages

    def _present(self, answer: tuple[Frame, bool]) -> None:
        frame, whole = answer
        result, before = frame.result, self.result
        if result.annotations is not self.notes:  # a verdict was given meanwhile
            result = result.annotated(self.notes)
        self.frame = frame._replace(result=result)
        if whole:
            self.results[result.picture.name] = result
        else:
            self.results.pop(result.picture.name, None)
        self.analysed.emit()
        if result is not before:
            self.results_changed.emit()

    def take_results(self, results: dict[str, Result], replacing: bool = False) -> None:
        """Accept results from a background job, if they are for the settings now in force."""
        if self.book is None:
            return
        fresh = {}
        for name, result in results.items():
            notes = self.book.project.annotations(name)
            same = (result.settings, result.model, result.single_cell) == (
                self.settings,
                self.model,
                self.single_cell,
            )
            if same and notes.same_cells(result.annotations):
                fresh[name] = result if notes is result.annotations else result.annotated(notes)
        if self.result and self.result.picture.name in self.results:
            fresh[self.result.picture.name] = self.result
        self.results = fresh if replacing else self.results | fresh
        self.results_changed.emit()

    def edit(self, notes: Annotations, image: str | None = None) -> None:
        """Store what the user did to an image; by default, the open one."""
        book = self.workbook()
        assert self.picture
        image = image or self.picture.name
        before = book.project.annotations(image)
        if notes != before:
            book.annotate(image, notes)
            self._follow(Step(image, before, notes))

    def undo(self) -> None:
        self._retrace(self.workbook().undo(), "There is nothing to undo.")

    def redo(self) -> None:
        self._retrace(self.workbook().redo(), "There is nothing to redo.")

    def _retrace(self, step: Step | None, otherwise: str) -> None:
        if step is None:
            raise InputError(otherwise)
        self._follow(step)
        if self.picture and (
            step.image != self.picture.name or step.before.pixel_size != step.after.pixel_size
        ):
            self.results.pop(step.image, None)
            self.open_image(step.image)

    def _follow(self, step: Step) -> None:
        image, before, after = step
        is_open = bool(self.picture and self.picture.name == image)
        if after.same_cells(before):
            if self.frame and is_open:
                self.frame = self.frame._replace(result=self.frame.result.annotated(after))
            if image in self.results:
                self.results[image] = (
                    self.result if is_open and self.result else self.results[image].annotated(after)
                )
        elif is_open:
            self.rerun()
        self.annotated.emit(image)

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
