"""The open project with its settings and model: the dock's way to `Project` and its editor."""

from collections.abc import Callable, Mapping
from pathlib import Path

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.project.editor import ProjectEditor
from napari_sputum.project.project import Project
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

NOTHING_OPEN = "Open an image or a folder first."


class Workspace:
    """It tells nobody of a change: `Session` does, so views change things through that."""

    def __init__(self, report: Callable[[str], None], arrived: Callable[[], None]) -> None:
        """From any thread, `report` is told when a save fails, and `arrived` of others' edits."""
        self._report, self._arrived, self._bundled = report, arrived, Model()
        self.editor: ProjectEditor | None = None
        self._settings, self._single_cell = self._bundled.preset(), False

    @property
    def settings(self) -> Settings:
        return self.project.state.settings if self.project else self._settings

    @property
    def single_cell(self) -> bool:
        return self.project.state.single_cell if self.project else self._single_cell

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
    def problem(self) -> str:
        """What to say when an image has been opened, if anything."""
        editor = self.require_editor()
        return " ".join([editor.model_problem, *editor.project.problems[:2]]).strip()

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

    def enter(self, project: Project) -> bool:
        """Whether it has been worked on before. A new one takes over the settings in force."""
        settings, single_cell, earlier = self.settings, self.single_cell, self.model.bundle
        self.editor = ProjectEditor(project, self._report, self._arrived)
        if project.is_new:
            self.editor.start_from(settings.carried_over(earlier, self.model.bundle), single_cell)
        return not project.is_new

    def start_work(self, picture: Picture) -> None:
        """From now on the folder is a project."""
        self.require_editor().keep()
        self.remember_open_image(picture)

    def remember_open_image(self, picture: Picture) -> None:
        self.require_editor().project.local.write("image", picture.name)

    def configure(self, settings: Settings, single_cell: bool) -> None:
        if self.editor:
            self.editor.configure(settings, single_cell)
        else:
            self._settings, self._single_cell = settings, single_cell

    def flush(self) -> None:
        if self.editor:
            self.editor.flush()

    def close(self) -> bool:
        """False, and still open, if there is work that could not be saved."""
        return self.editor is None or self.editor.close()
