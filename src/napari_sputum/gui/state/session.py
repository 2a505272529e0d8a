"""The dock's one model. Views call its methods, and follow its signals on the UI thread."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal, SignalInstance

from napari_sputum.analysis.result import Result
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture, ScaleSource, check_pixel_size
from napari_sputum.gui.state.live import LiveAnalysis
from napari_sputum.gui.state.results import KnownResults
from napari_sputum.gui.state.runner import Post, Request, Runner
from napari_sputum.gui.state.sources import Source, source_at
from napari_sputum.gui.state.workspace import NOTHING_OPEN, Workspace
from napari_sputum.project.editor import ProjectEditor, Step
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings


class Selection(NamedTuple):
    """A cell, by position, so that it outlives renumbering."""

    image: str
    y: float
    x: float


class Session:
    opened = Signal(object)
    """Another image is open. Carries the layer that already shows it, or None."""
    settings_changed = Signal()
    """Also when the model, the pixel size or the project's state has changed."""
    annotated = Signal(list)
    """Carries the names of the images that one action has changed."""
    selected = Signal(bool)
    """Carries whether the canvas should go to the cell."""
    message = Signal(str)
    refused = Signal()
    """An image was not opened, and the last one stays."""

    def __init__(self, post: Post, warm_up: Callable[[], None] = lambda: None) -> None:
        """`warm_up` runs off the UI thread, before each analysis."""
        self._post = post
        self.runners: list[Runner] = []
        self.opener, self.job = self.new_runner(), self.new_runner()
        self.workspace = Workspace(lambda text: post(partial(self.message.emit, text)))
        self.results = KnownResults(self.workspace)
        self.live = LiveAnalysis(self.workspace, self.results, self.new_runner(), warm_up)
        self.selection: Selection | None = None
        self._layer: object = None

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @property
    def single_cell(self) -> bool:
        return self.workspace.single_cell

    @property
    def model(self) -> Model:
        return self.workspace.model

    @property
    def picture(self) -> Picture | None:
        return self.live.picture

    @property
    def result(self) -> Result | None:
        return self.live.result

    @property
    def notes(self) -> Annotations:
        return self.workspace.annotations(self.picture) if self.picture else Annotations()

    @property
    def is_busy(self) -> bool:
        return any(runner.current for runner in self.runners)

    def result_of(self, image: str) -> Result | None:
        shown = self.result
        return shown if shown and shown.picture.name == image else self.results.latest.get(image)

    def require_picture(self) -> Picture:
        if self.picture is None:
            raise InputError(NOTHING_OPEN)
        return self.picture

    def require_editor(self) -> ProjectEditor:
        self.require_picture()
        return self.workspace.require_editor()

    def new_runner(self) -> Runner:
        """A runner of its own, for one kind of background work."""
        self.runners.append(runner := Runner(self._post))
        runner.failed.connect(self.message.emit)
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
        self.workspace.flush()  # so that the project on disk is the one that the job works on
        self.job.submit(title, work, done)

    def open_path(self, path: Path, pixel_size: float | None = None) -> None:
        """Open an image, or a folder as a project."""
        self.open_with(partial(source_at, path, self.workspace.project), pixel_size)

    def open_image(self, name: str) -> None:
        assert self.workspace.project
        self.open_with(partial(Source, self.workspace.project, name))

    def open_with(self, find: Callable[[], Source], pixel_size: float | None = None) -> None:
        """`find` runs in the background."""

        def load(request: Request) -> tuple[Source, Picture, str]:
            request.deliver(self._enter, source := find())
            return source, source.picture(), source.warning()

        self.live.runner.cancel()
        self.opener.submit("Opening", load, lambda loaded: self._show(*loaded, given=pixel_size))

    def _enter(self, source: Source) -> None:
        if source.project is self.workspace.project:
            return
        if self.job.current:
            self._refuse(f"{self.job.current.title} is still running")
        elif not self.workspace.close():
            self._refuse("Some work could not be saved yet")
        else:
            self.live.start_afresh(None)
            self.live.is_on |= self.workspace.enter(source.project)
            self.results.latest, self.selection = {}, None
            self.settings_changed.emit()
            self.results.changed.emit()

    def _refuse(self, why: str) -> None:
        self.opener.cancel()
        self.refused.emit()
        self.message.emit(f"{why}, so this project stays open.")
        self.live.rerun()

    def _show(self, source: Source, picture: Picture, warning: str, *, given: float | None) -> None:
        self._take_up(picture, source.layer)
        self.workspace.remember_open_image(picture)
        self.message.emit(warning or self.workspace.problem)
        if given:
            self.set_pixel_size(given, "user", for_folder=True)
        elif picture.scale_source == "layer" and picture.path and not self.workspace.refusal:
            self.set_pixel_size(picture.scale, "layer", for_folder=False)
        self.live.rerun()

    def close_image(self, reason: str = "") -> None:
        self._take_up(None, None)
        self.message.emit(reason)

    def _take_up(self, picture: Picture | None, layer: object) -> None:
        self._layer = layer
        self.live.start_afresh(picture)
        self.opened.emit(layer)

    def set_pixel_size(self, size: float, source: ScaleSource, for_folder: bool) -> None:
        """`for_folder`: also for the images beside this one that have none of their own."""
        picture = self.require_picture()
        self.workspace.set_pixel_size(picture, check_pixel_size(size), source, for_folder)
        # The scale also decides whether this is a field or a slide, so start it afresh.
        self._take_up(picture.scaled(size, source), self._layer)
        self.results.take({})
        self._reconfigured()

    def configure(self, settings: Settings, single_cell: bool | None = None) -> None:
        self.workspace.configure(settings, self.single_cell if single_cell is None else single_cell)
        self._reconfigured()

    def use_model(self, model: Model, way_back: bool = True) -> None:
        self.require_picture()
        self.workspace.use_model(model, way_back)
        self._reconfigured()

    def _reconfigured(self) -> None:
        self.live.rerun()
        self.settings_changed.emit()

    def analyze(self) -> None:
        self.workspace.start_work(self.require_picture())
        self.live.is_on = True
        if not self.job.current:
            self.results.forget_slide_so_far()
        self.message.emit(self.workspace.refusal)
        self.live.rerun()

    def edit(self, notes: Annotations, picture: Picture | None = None) -> None:
        """Store what the user did to an image; by default, the open one."""
        self.edit_together({picture or self.require_picture(): notes})

    def edit_together(self, edits: Mapping[Picture, Annotations]) -> None:
        """Store edits of several images, which one Undo takes back."""
        if steps := self.workspace.annotate(edits):
            self._follow(steps)

    def undo(self) -> None:
        self._retrace(self.workspace.undo(), "There is nothing to undo.")

    def redo(self) -> None:
        self._retrace(self.workspace.redo(), "There is nothing to redo.")

    def _retrace(self, steps: list[Step], otherwise: str) -> None:
        """Show what has changed, if it is not on the canvas."""
        if not steps:
            raise InputError(otherwise)
        self._follow(steps)
        here = self.picture.name if self.picture else None
        step = next((one for one in steps if one.picture.name == here), steps[0])
        if step.picture.name != here or step.before.pixel_size != step.after.pixel_size:
            self.open_image(step.picture.name)

    def _follow(self, steps: list[Step]) -> None:
        for step in steps:
            self.live.follow(step)
        self.annotated.emit([step.picture.name for step in steps])

    def select(self, selection: Selection | None, go_there: bool = False) -> None:
        self.selection = selection
        if selection and self.picture and selection.image != self.picture.name:
            self.open_image(selection.image)
        elif selection and self.opener.current:  # back again, before the other image has opened
            self.opener.cancel()
            self.live.rerun()
        self.selected.emit(go_there)

    def selected_cell(self) -> tuple[Result, int] | None:
        result = self.result_of(self.selection.image) if self.selection else None
        row = result.row_near(*self.selection[1:]) if result and self.selection else None
        return None if result is None or row is None else (result, row)

    def close(self) -> None:
        """Save, stop all work, and let go of the views, which are about to be destroyed."""
        for runner in self.runners:
            runner.cancel()
        self.workspace.close()
        for part in (self, self.live, self.results):
            for attribute in vars(part).values():
                if isinstance(attribute, SignalInstance):
                    attribute.disconnect()
