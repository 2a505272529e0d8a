"""The open project with its settings and model: the dock's way to `Project` and its editor."""

from collections.abc import Callable, Mapping
from pathlib import Path

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture, ScaleSource
from napari_sputum.io.images import open_picture
from napari_sputum.project.editor import ProjectEditor, Step
from napari_sputum.project.project import Project
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

NOTHING_OPEN = "Open an image or a folder first."


class Workspace:
    """It tells nobody of a change: `Session` does, so views change things through that."""

    def __init__(self, report: Callable[[str], None]) -> None:
        """`report` is told, from any thread, when a save fails."""
        self._report, self._bundled = report, Model()
        self.editor: ProjectEditor | None = None
        self.settings, self.single_cell = self._bundled.preset(), False

    @property
    def project(self) -> Project | None:
        return self.editor.project if self.editor else None

    @property
    def model(self) -> Model:
        return self.editor.model if self.editor else self._bundled

    @property
    def images(self) -> list[str]:
        return self.project.images if self.project else []

    @property
    def classes(self) -> Mapping[str, str]:
        """The user's own, and the call that each counts as."""
        return self.project.state.classes if self.project else {}

    @property
    def refusal(self) -> str:
        """Why this window may only view the project, if so."""
        return self.editor.refusal if self.editor else ""

    @property
    def problem(self) -> str:
        """What to say when an image has been opened, if anything."""
        return self.refusal or (self.editor.model_problem if self.editor else "")

    def annotations(self, picture: Picture) -> Annotations:
        return self.require_editor().project.annotations(picture)

    def folder_for_exports(self, picture: Picture) -> Path:
        project = self.require_editor().project
        is_in_place = picture.path and project.store.is_relative_to(project.folder)
        return project.folder if is_in_place else Path.home()

    def require_editor(self) -> ProjectEditor:
        if self.editor is None:
            raise InputError(NOTHING_OPEN)
        return self.editor

    def require_writable(self) -> None:
        self.require_editor().project.claim()

    def enter(self, project: Project) -> bool:
        """Whether it has been worked on before. A new one takes over the settings in force."""
        earlier = self.model.bundle
        self.editor = ProjectEditor(project, self._report)
        if project.is_new:
            settings = self.settings.carried_over(earlier, self.model.bundle)
            project.state = project.state.replace(settings=settings, single_cell=self.single_cell)
        self.settings, self.single_cell = project.state.settings, project.state.single_cell
        return not project.is_new

    def start_work(self, picture: Picture) -> None:
        """From now on the folder is a project, if it can be written."""
        self.require_editor().update(current_image=picture.name)

    def remember_open_image(self, picture: Picture) -> None:
        """Merely looking at a folder writes nothing into it."""
        if self.require_editor().project.is_claimed:
            self.start_work(picture)

    def configure(self, settings: Settings, single_cell: bool) -> None:
        self.settings, self.single_cell = settings, single_cell
        if self.editor:
            self.editor.update(settings=settings, single_cell=single_cell)

    def use_model(self, model: Model, way_back: bool) -> None:
        editor = self.require_editor()
        editor.use_model(model, way_back)
        self.settings = editor.project.state.settings

    def add_class(self, name: str, counts_as: str) -> None:
        self.require_writable()
        self.require_editor().update(classes={**self.classes, name: counts_as})

    def set_pixel_size(
        self, picture: Picture, size: float, source: ScaleSource, for_folder: bool
    ) -> None:
        editor, before = self.require_editor(), self.annotations(picture)
        own = before.replace(pixel_size=size, scale_source=source)
        if for_folder and picture.path:
            shared = {picture.name.rpartition("/")[0]: (size, source)}
            editor.update(pixel_sizes=editor.project.state.pixel_sizes | shared)
            if open_picture(picture.path).pixel_size is None:
                own = own.replace(pixel_size=None, scale_source="user")  # it follows the folder's
        if own != before and editor.try_to_claim():
            editor.annotate(picture, own)

    def annotate(self, edits: Mapping[Picture, Annotations]) -> list[Step]:
        """One action, however many images it touches."""
        changed = {one: notes for one, notes in edits.items() if notes != self.annotations(one)}
        return self.require_editor().annotate_together(changed) if changed else []

    def undo(self) -> list[Step]:
        return self.require_editor().undo()

    def redo(self) -> list[Step]:
        return self.require_editor().redo()

    def flush(self) -> None:
        if self.editor:
            self.editor.flush()

    def close(self) -> bool:
        """False, and still open, if there is work that could not be saved."""
        return self.editor is None or self.editor.close()
