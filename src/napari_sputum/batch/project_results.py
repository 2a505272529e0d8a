"""The results of a project's images, as far as they are known for the settings in force."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from napari_sputum.analysis.pipeline import finish, measure_picture
from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Job, project_jobs
from napari_sputum.batch.runs import Batch
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.core.progress import Progress
from napari_sputum.project.project import Project
from napari_sputum.project.result_store import method_key
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings


class ProjectResults(NamedTuple):
    """A snapshot, so that a background job is not disturbed by what the user does meanwhile."""

    project: Project
    settings: Settings
    model: Model
    single_cell: bool
    known: dict[str, Result]

    @property
    def batch(self) -> Batch:
        return Batch(self.settings, self.model, self.project.cache_folder, None, self.single_cell)

    def jobs(self, names: list[str]) -> list[Job]:
        return project_jobs(self.project, names)

    def finish(self, picture: Picture, cells: Cells) -> Result:
        annotations = self.project.annotations(picture)
        result = finish(picture, cells, self.settings, self.model, annotations, self.single_cell)
        return result.scored()

    def updated(self, old: Result | None) -> Result | None:
        """An earlier result under these settings and annotations, if its cells would not change."""
        if old is None or not self.project.is_current(old.picture):
            return None
        notes = self.project.annotations(old.picture)
        then, now = (method_key(one.settings, one.model, one.single_cell) for one in (old, self))
        if then != now or not old.has_cells_for(notes):
            return None
        if self.has_scored(old):
            return old if notes is old.annotations else old.annotated(notes)
        return dataclasses.replace(
            old, settings=self.settings, model=self.model, annotations=notes
        ).scored()

    def has_scored(self, result: Result) -> bool:
        is_alike = (result.settings, result.single_cell) == (self.settings, self.single_cell)
        return is_alike and result.model is self.model

    def rescored(self, name: str) -> Result | None:
        return self.updated(self.known.get(name))

    def recall(self, names: list[str], progress: Progress) -> dict[str, Result]:
        """The results that can be had from memory or the cache, without analysing anything."""
        return dict(self.recall_each(names, progress))

    def recall_each(self, names: list[str], progress: Progress) -> Iterator[tuple[str, Result]]:
        """`recall`, one at a time."""
        cache = self.batch.cache
        for done, name in enumerate(names):
            progress(done / len(names))
            try:
                if result := self.rescored(name):
                    yield name, result
                elif cache.may_hold(self.project.hash_of(name)):
                    picture = self.project.picture(name)
                    if (cells := cache.whole(picture)) is not None:
                        yield name, self.finish(picture, cells)
            except InputError:  # it is reported when that image is opened or analysed
                continue

    def measure(self, picture: Picture) -> Cells:
        return measure_picture(picture, self.settings, self.model, self.single_cell)
