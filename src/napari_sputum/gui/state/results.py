"""The results of the project's images. Nothing else in the dock decides whether one is stale."""

from psygnal import Signal

from napari_sputum.analysis.pipeline import upstream_key
from napari_sputum.analysis.result import Result
from napari_sputum.batch.project_results import ProjectResults
from napari_sputum.core.cells import Cells
from napari_sputum.core.picture import Picture
from napari_sputum.gui.state.workspace import Workspace
from napari_sputum.project.editor import Step


def needs_rerun(step: Step) -> bool:
    """A verdict or a stroke is only laid over a result; a correction changes its cells."""
    return not step.after.same_cells(step.before)


def _cells_key(picture: Picture, inputs: ProjectResults) -> object:
    """What the model's cells are made from."""
    upstream = upstream_key(inputs.settings, inputs.model)
    return picture.digest, picture.pixel_size, inputs.single_cell, upstream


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

    def current(self) -> list[Result]:
        """Those that the present settings and model made."""
        now = self.snapshot()
        return [result for result in self.latest.values() if now.has_scored(result)]

    def earlier(self, picture: Picture) -> Result | None:
        """The last result of these very pixels, which may only need scoring again."""
        result = self.latest.get(picture.name)
        return result if result and result.picture.digest == picture.digest else None

    def take(self, results: dict[str, Result]) -> None:
        """Add results from a background job, and drop all that are stale, of these or the old."""
        now, kept = self.snapshot(), {}
        for name, result in (*self.latest.items(), *results.items()):
            if name not in kept and now.has_scored(result) and (updated := now.updated(result)):
                kept[name] = updated
        self.latest = kept
        self.changed.emit()

    def follow(self, step: Step) -> None:
        """An edit of an image that is not on the canvas."""
        if needs_rerun(step):
            self.latest.pop(step.picture.name, None)
        elif result := self.earlier(step.picture):
            self.latest[step.picture.name] = result.annotated(step.after)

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
