"""What all panels of one viewer share: the project, its open image, settings and selection."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_sputum.analysis.result import Result
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture, ScaleSource, check_pixel_size
from napari_sputum.gui.state.live import LiveAnalysis
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.state.sources import Source, source_at
from napari_sputum.io.images import open_picture
from napari_sputum.project.editor import ProjectEditor, Step
from napari_sputum.project.project import Project
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings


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
    annotated = Signal(str)
    selected = Signal(bool)
    """Carries whether the canvas should go to the cell."""
    message = Signal(str)
    refused = Signal()
    """An image was not opened, and the last one stays."""

    def __init__(self) -> None:
        super().__init__()
        self.editor: ProjectEditor | None = None
        self._bundled = Model()
        self.settings, self.single_cell = self._bundled.preset(), False
        self.picture: Picture | None = None
        self.selection: Selection | None = None
        self._layer: Any = None
        self.runners: list[Runner] = []
        self.opener, self.job = self.new_runner(), self.new_runner()
        self.live = LiveAnalysis(self)

    @property
    def model(self) -> Model:
        return self.editor.model if self.editor else self._bundled

    @property
    def result(self) -> Result | None:
        return self.live.result

    @property
    def notes(self) -> Annotations:
        if self.editor is None or self.picture is None:
            return Annotations()
        return self.editor.project.annotations(self.picture)

    def require_editor(self) -> ProjectEditor:
        if self.editor is None or self.picture is None:
            raise InputError("Open an image or a folder first.")
        return self.editor

    def new_runner(self) -> Runner:
        """A runner of its own, for one kind of background work."""
        self.runners.append(runner := Runner(self))
        runner.failed.connect(self.message)
        return runner

    def start_job(
        self, title: str, work: Callable[[Request], Any], done: Callable[[Any], None]
    ) -> None:
        """Long work, one at a time: a second job must not silently end an export."""
        if self.job.current:
            raise InputError(
                f"{self.job.current.title} is still running. Wait for it, or cancel it."
            )
        self.message.emit("")
        if self.editor:
            self.editor.flush()  # so that the project on disk is the one that the job works on
        self.job.submit(title, work, done)

    def open_path(self, path: Path, pixel_size: float | None = None) -> None:
        """Open an image, or a folder as a project."""
        now = self.editor.project if self.editor else None
        self.open_with(lambda: source_at(path, now), pixel_size)

    def open_image(self, name: str) -> None:
        assert self.editor
        project = self.editor.project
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

        self.live.runner.cancel()
        self.opener.submit("Opening", load, self._show)

    def _enter(self, project: Project) -> None:
        if self.editor and self.editor.project is project:
            return
        if self.job.current or (self.editor and not self.editor.close()):
            why = (
                f"{self.job.current.title} is still running"
                if self.job.current
                else "Some work could not be saved yet"
            )
            self.opener.cancel()
            self.refused.emit()
            self.message.emit(f"{why}, so this project stays open.")
            self.live.rerun()
            return
        self.picture = None
        self.live.start_afresh()
        earlier = self.model.bundle
        self.editor = ProjectEditor(project, self.message.emit)
        self.live.results, self.selection = {}, None
        if project.is_new:
            settings = self.settings.carried_over(earlier, self.model.bundle)
            project.state = project.state.replace(settings=settings, single_cell=self.single_cell)
        self.settings, self.single_cell = project.state.settings, project.state.single_cell
        self.live.is_on |= not project.is_new
        self.settings_changed.emit()
        self.live.results_changed.emit()

    def close_image(self, reason: str = "") -> None:
        self._take_up(None, None)
        self.message.emit(reason)

    def _take_up(self, picture: Picture | None, layer: Any) -> None:
        self.picture, self._layer = picture, layer
        self.live.start_afresh()
        self.opened.emit(layer)

    def _show(self, loaded: tuple[Picture, Source, float | None, str]) -> None:
        picture, source, pixel_size, warning = loaded
        self._take_up(picture, source.layer)
        editor = self.require_editor()
        if editor.project.is_claimed:
            editor.update(current_image=picture.name)
        self.message.emit(warning or editor.refusal or editor.model_problem)
        if pixel_size or (picture.scale_source == "layer" and picture.path and not editor.refusal):
            self.set_pixel_size(
                pixel_size or picture.scale, "user" if pixel_size else "layer", bool(pixel_size)
            )
        self.live.rerun()

    def set_pixel_size(self, size: float, source: ScaleSource, for_folder: bool) -> None:
        """`for_folder`: also for the images beside this one that have none of their own."""
        editor, size = self.require_editor(), check_pixel_size(size)
        assert self.picture
        name, own = self.picture.name, self.notes.replace(pixel_size=size, scale_source=source)
        if for_folder and self.picture.path:
            shared = {name.rpartition("/")[0]: (size, source)}
            editor.update(pixel_sizes=editor.project.state.pixel_sizes | shared)
            if open_picture(self.picture.path).pixel_size is None:
                own = own.replace(pixel_size=None, scale_source="user")  # it follows the folder's
        if own != self.notes and editor.try_to_claim():
            editor.annotate(self.picture, own)
        # The scale also decides whether this is a field or a slide, so start it afresh.
        self._take_up(self.picture.scaled(size, source), self._layer)
        self.live.take_results({})
        self.settings_changed.emit()
        self.live.rerun()

    def configure(self, settings: Settings, single_cell: bool | None = None) -> None:
        if single_cell is not None:
            self.single_cell = single_cell
        self.settings, self.live.slide_so_far = settings, None
        if self.editor:
            self.editor.update(settings=settings, single_cell=self.single_cell)
        self.live.rerun()
        self.settings_changed.emit()

    def use_model(self, model: Model, way_back: bool = True) -> None:
        self.require_editor().use_model(model, way_back)
        self.configure(self.require_editor().project.state.settings)

    def analyze(self) -> None:
        self.require_editor().update(current_image=self.picture and self.picture.name)
        self.live.is_on = True
        if not self.job.current:
            self.live.slide_so_far = None
        self.message.emit(self.require_editor().refusal)
        self.live.rerun()

    def edit(self, notes: Annotations, picture: Picture | None = None) -> None:
        """Store what the user did to an image; by default, the open one."""
        editor, picture = self.require_editor(), picture or self.picture
        if picture and notes != editor.project.annotations(picture):
            self._follow(editor.annotate(picture, notes))

    def undo(self) -> None:
        self._retrace(self.require_editor().undo(), "There is nothing to undo.")

    def redo(self) -> None:
        self._retrace(self.require_editor().redo(), "There is nothing to redo.")

    def _retrace(self, step: Step | None, otherwise: str) -> None:
        if step is None:
            raise InputError(otherwise)
        self._follow(step)
        elsewhere = self.picture and self.picture.name != step.picture.name
        if elsewhere or step.before.pixel_size != step.after.pixel_size:
            self.open_image(step.picture.name)

    def _follow(self, step: Step) -> None:
        self.live.follow(step)
        self.annotated.emit(step.picture.name)

    def select(self, selection: Selection | None, go_there: bool = False) -> None:
        self.selection = selection
        if selection and self.picture and selection.image != self.picture.name:
            self.open_image(selection.image)
        elif selection and self.opener.current:  # back again, before the other image has opened
            self.opener.cancel()
            self.live.rerun()
        self.selected.emit(go_there)

    def selected_cell(self) -> tuple[Result, int] | None:
        result = self.live.result_of(self.selection.image) if self.selection else None
        row = result.row_near(*self.selection[1:]) if result and self.selection else None
        return None if result is None or row is None else (result, row)

    def close(self) -> None:
        for runner in self.runners:
            runner.cancel()
        if self.editor:
            self.editor.close()
