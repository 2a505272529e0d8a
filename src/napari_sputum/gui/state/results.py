"""The results of the project's images. Nothing else in the dock decides whether one is stale."""

from collections.abc import Iterable

from psygnal import Signal

from napari_sputum.analysis.result import Result
from napari_sputum.batch.project_results import ProjectResults
from napari_sputum.core.cells import Cells
from napari_sputum.core.picture import Picture
from napari_sputum.gui.state.workspace import Workspace
from napari_sputum.project.result_store import method_key


def _cells_key(picture: Picture, inputs: ProjectResults) -> object:
    """What the model's cells are made from."""
    method = method_key(inputs.settings, inputs.model, inputs.single_cell)
    return picture.digest, picture.pixel_size, method


class KnownResults:
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.latest: dict[str, Result] = {}
        """Of whole images. After a change of settings each stays until its successor is ready."""
        self._slide_so_far: tuple[object, Cells] | None = None

    def snapshot(self) -> ProjectResults:
        """All that a background job needs to make results, as it is now."""
        now = self._workspace
        project = now.require_editor().project
        return ProjectResults(project, now.settings, now.model, now.single_cell, dict(self.latest))

    def current(self, names: Iterable[str] | None = None) -> list[Result]:
        """Those that the present settings and model made; by default, of all images."""
        now, found = self.snapshot(), map(self.latest.get, self.latest if names is None else names)
        return [result for result in found if result and now.has_scored(result)]

    def earlier(self, picture: Picture) -> Result | None:
        """The last result of this very image, which may only need scoring again."""
        result = self.latest.get(picture.name)
        return result if result and result.picture.image_id == picture.image_id else None

    def take(self, results: dict[str, Result]) -> None:
        """Add results from a background job, and drop all that are stale, of these or the old."""
        now, kept = self.snapshot(), {}
        for name, result in (*self.latest.items(), *results.items()):
            if name not in kept and now.has_scored(result) and (updated := now.updated(result)):
                kept[name] = updated
        self.latest = kept
        self.changed.emit()

    def follow(self, name: str) -> None:
        """After an edit of an image that is not on the canvas."""
        if result := self.latest.get(name):
            notes = self._workspace.annotations(result.picture)
            if result.has_cells_for(notes):
                self.latest[name] = result.annotated(notes)
            else:
                del self.latest[name]
                self.changed.emit()

    def take_slide_so_far(self, picture: Picture, cells: Cells, made_from: ProjectResults) -> None:
        self._slide_so_far = _cells_key(picture, made_from), cells

    def slide_so_far(self, picture: Picture) -> Cells | None:
        """The cells that a job has found in this slide, unless it works on other settings."""
        if self._slide_so_far is None:
            return None
        key, cells = self._slide_so_far
        return cells if key == _cells_key(picture, self.snapshot()) else None

    def forget_slide_so_far(self) -> None:
        self._slide_so_far = None
