"""The dock's one model. Views call its methods, and follow its signals on the UI thread."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal, SignalInstance

from napari_sputum.analysis.result import Result
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture, ScaleSource
from napari_sputum.gui.state.live import LiveAnalysis
from napari_sputum.gui.state.results import KnownResults
from napari_sputum.gui.state.runner import Post, Request, Runner
from napari_sputum.gui.state.sources import Source, source_at
from napari_sputum.gui.state.tallies import KnownTallies
from napari_sputum.gui.state.workspace import NOTHING_OPEN, Workspace
from napari_sputum.project import kinds
from napari_sputum.project.editor import Action, ProjectEditor, Reach
from napari_sputum.project.journal import PROJECT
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
    project_changed = Signal()
    """After any action, here or elsewhere, and after a look for new images."""
    selected = Signal(bool)
    """Carries whether the canvas should go to the cell."""
    proposed = Signal(object, object)
    """Carries a taught model that waits to be adopted, and the calls that it would change."""
    listed = Signal(str, object)
    """Carries a title and a table of cells for the gallery: `image`, `y`, `x` and `note`."""
    message = Signal(str)
    refused = Signal()
    """An image was not opened, and the last one stays."""

    def __init__(self, post: Post, warm_up: Callable[[], None] = lambda: None) -> None:
        """`warm_up` runs off the UI thread, before each analysis."""
        self._post = post
        self.runners: list[Runner] = []
        self.opener, self.job = self.new_runner(), self.new_runner()
        self.workspace = Workspace(
            lambda text: post(partial(self.message.emit, text)), partial(post, self.take_in)
        )
        self._scanner = self.new_runner()
        self.results = KnownResults(self.workspace)
        self.live = LiveAnalysis(self.workspace, self.results, self.new_runner(), warm_up)
        self.tallies = KnownTallies(self.workspace, self.results, self.new_runner())
        self.selection: Selection | None = None
        self._layer: object = None
        self._classes: object = None
        self._followed: tuple[object, object] = None, None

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

    def is_using(self, model: Model, settings: Settings | None) -> bool:
        return self.model is model and self.settings == settings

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
        runner.failed.connect(self.message)  # given `emit`, psygnal would call it on trial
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

    def open_image(self, name: str, message: str = "") -> None:
        assert self.workspace.project
        self.open_with(partial(Source, self.workspace.project, name), message=message)

    def open_with(
        self, find: Callable[[], Source], pixel_size: float | None = None, message: str = ""
    ) -> None:
        """`find` runs in the background. `message` is shown once the image is open."""

        def load(request: Request) -> tuple[Source, Picture, str]:
            request.deliver(self._enter, source := find())
            return source, source.picture(), f"{message} {source.warning()}".strip()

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
            self._followed, self._classes = self._inputs(), source.project.catalogue.classes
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
        self.message.emit(f"{warning} {self.workspace.problem}".strip())
        self.project_changed.emit()
        if given:
            self.set_pixel_size(given, "user", "project" if source.is_whole_project else "folder")
        elif picture.scale_source == "layer" and picture.path:
            self.set_pixel_size(picture.scale, "layer", "image")
        self.live.rerun()

    def close_image(self, reason: str = "") -> None:
        self._take_up(None, None)
        self.message.emit(reason)

    def _take_up(self, picture: Picture | None, layer: object) -> None:
        self._layer = layer
        self.live.start_afresh(picture)
        self.opened.emit(layer)

    def set_pixel_size(self, size: float, source: ScaleSource, reach: Reach) -> None:
        """Beyond the open image, it holds for those that have no size of their own."""
        picture = self.require_picture()
        self.require_editor().set_pixel_size(picture, size, source, reach)
        # The scale also decides whether this is a field or a slide, so start it afresh.
        self._take_up(picture.scaled(size, source), self._layer)
        self.results.take({})
        self._reconfigured()

    def configure(self, settings: Settings, single_cell: bool | None = None) -> None:
        self.workspace.configure(settings, self.single_cell if single_cell is None else single_cell)
        self._reconfigured()

    def use_model(self, model: Model, way_back: bool = True, is_action: bool = True) -> None:
        self.require_editor().use_model(model, way_back, is_action)
        self._reconfigured()

    def _inputs(self) -> tuple[object, object]:
        """What all results are made with, and what decides which image has which scale."""
        project = self.workspace.project
        catalogue = project and project.journal.revision(kinds.SHARED_SCALE, kinds.SAME_AS)
        return (self.settings, self.model, self.single_cell, self.workspace.classes), catalogue

    def _reconfigured(self) -> None:
        self._followed = self._inputs()
        self.live.rerun()
        self.settings_changed.emit()
        self.project_changed.emit()

    def analyze(self) -> None:
        self.workspace.start_work(self.require_picture())
        self.live.is_on = True
        if not self.job.current:
            self.results.forget_slide_so_far()
        self.message.emit("")
        self.live.rerun()

    def edit(self, notes: Annotations, picture: Picture | None = None) -> None:
        """Store what the user did to an image; by default, the open one."""
        self.edit_together({picture or self.require_picture(): notes})

    def edit_together(self, edits: Mapping[Picture, Annotations]) -> None:
        """Store edits of several images, which one Undo takes back."""
        self.act(lambda editor: editor.annotate_together(edits))

    def act(self, action: Callable[[ProjectEditor], object]) -> None:
        """Do something to the project, and bring all views up to date."""
        editor = self.workspace.require_editor()
        editor.touched()
        action(editor)
        self._follow()

    def undo(self) -> None:
        self._retrace(ProjectEditor.undo, "Undid")

    def redo(self) -> None:
        self._retrace(ProjectEditor.redo, "Redid")

    def _retrace(self, step: Callable[[ProjectEditor], Action], verb: str) -> None:
        """Say what has changed, and show it if it is not on the canvas."""
        editor = self.workspace.require_editor()
        editor.touched()
        message = f"{verb} the {step(editor).title}."
        self.message.emit(message)
        names = self._follow(message)
        if names and not (self.picture and self.picture.name in names):
            self.open_image(names[0], message)

    def take_in(self) -> None:
        """Merge the edits that other windows have made."""
        if (editor := self.workspace.editor) is None:
            return
        before, known = self._inputs()[0], len(editor.project.catalogue.places)
        self.act(ProjectEditor.take_in)
        if self._inputs()[0] != before:
            self.message.emit("Another window has changed the settings, the model or the classes.")
        if self.picture and (editor.project.conflicts() or editor.project.conflicts(self.picture)):
            self.message.emit("Two people changed the same thing. The Project tab has both edits.")
        if len(editor.project.catalogue.places) > known:
            self.look_for_images()

    def look_for_images(self) -> None:
        project = self.workspace.require_editor().project

        def done(_: None) -> None:
            if project is self.workspace.project:
                self._followed = self._followed[0], None
                self._follow()

        self._scanner.submit("", lambda _: project.rescan(), done)

    def _follow(self, message: str = "") -> list[str]:
        """Returns the names of the images whose annotations have changed."""
        editor, picture = self.workspace.require_editor(), self.picture
        catalogue, followed = editor.project.catalogue, self._followed
        touched, self._followed = editor.touched() - {PROJECT}, self._inputs()
        here = editor.project.id_of(picture) if picture else ""
        edited = [catalogue.name_of(image) for image in sorted(touched)]
        if self._classes != catalogue.classes:  # every image shows their names and colours
            self._classes, shown = catalogue.classes, [*self.results.latest.values(), self.result]
            touched |= {editor.project.id_of(result.picture) for result in shown if result}
        names = [catalogue.name_of(image) for image in sorted(touched)]
        for image in touched - {here}:
            self.results.follow(catalogue.name_of(image))
        if is_recatalogued := self._followed[1] != followed[1]:
            self.results.take({})
        is_rescaled = picture and here in touched and editor.project.is_rescaled(picture)
        if picture and (
            is_rescaled or (is_recatalogued and not editor.project.is_current(picture))
        ):
            if catalogue.present.get(name := catalogue.name_of(here)) == here:
                self.open_image(name, message)
            else:
                self.close_image(f"{name} is no longer in the folder.")
        elif here in touched or (picture and is_recatalogued):
            self.live.follow()
        if self._followed[0] != followed[0]:
            self._reconfigured()
        self.annotated.emit(names)
        self.project_changed.emit()
        return [name for name in edited if name in catalogue.present]

    def select(self, selection: Selection | None, go_there: bool = False) -> None:
        self.selection = selection
        if selection and (self.picture is None or selection.image != self.picture.name):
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
        for part in (self, self.live, self.results, self.tallies):
            for attribute in vars(part).values():
                if isinstance(attribute, SignalInstance):
                    attribute.disconnect()
