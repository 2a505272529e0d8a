"""Each specimen's result, from tallies that are brought up to date in the background."""

import time
from collections.abc import Iterable, Iterator

from psygnal import Signal

from napari_sputum.analysis.result import Result
from napari_sputum.analysis.specimens import SpecimenResult, Tally
from napari_sputum.batch.project_results import ProjectResults
from napari_sputum.core.errors import InputError
from napari_sputum.gui.state.results import KnownResults
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.state.workspace import Workspace
from napari_sputum.project.tally_store import TallyStore, image_key

SECONDS_BETWEEN_UPDATES = 0.5
MISSING = Tally.of(None)


def _tallies(
    now: ProjectResults, store: TallyStore, images: list[str], request: Request
) -> Iterator[tuple[str, Tally]]:
    """First what is stored or in memory. The rest are missing until their cells have been read."""
    project, classes, waiting = now.project, now.project.state.classes, {}

    def missing(image: str) -> Tally:
        return Tally(missing=1, verdicts=project.verdict_counts(image))

    def counted(image: str, key: str, result: Result | None) -> Tally:
        if result is None or project.id_of(result.picture) != image:
            return missing(image)
        store.put(image, key, tally := Tally.of(result, classes))
        return tally

    for image in images:
        request.progress(0)
        key, name = image_key(project, image), project.catalogue.name_of(image)
        try:
            tally = store.get(image, key) or counted(image, key, now.rescored(name))
        except InputError:
            tally = missing(image)
        if tally.missing and key:
            waiting[name] = image, key
        yield image, tally
    for name, result in now.recall_each(list(waiting), request.progress):
        yield waiting[name][0], counted(*waiting[name], result)


class KnownTallies:
    changed = Signal()

    def __init__(self, workspace: Workspace, results: KnownResults, runner: Runner) -> None:
        self._workspace, self._results, self._runner = workspace, results, runner
        self._tallies: dict[str, Tally] = {}
        self._sums: dict[str, tuple[list[Tally], Tally]] = {}
        """For each specimen, the tallies that were last added up, and their sum."""
        self._store: TallyStore | None = None

    @property
    def is_counting(self) -> bool:
        return self._runner.current is not None

    def _members(self, specimen: str) -> list[str]:
        return self._workspace.require_editor().project.catalogue.members.get(specimen, [])

    def has_counted(self, specimen: str) -> bool:
        return all(image in self._tallies for image in self._members(specimen))

    def result_of(self, specimen: str) -> SpecimenResult:
        """As of the last `update`. An image that has not been counted yet is missing."""
        tallies = [self._tallies.get(image, MISSING) for image in self._members(specimen)]
        if specimen not in self._sums or self._sums[specimen][0] != tallies:
            self._sums[specimen] = tallies, sum(tallies, Tally())
        return SpecimenResult(self._sums[specimen][1], self._workspace.settings.specimen)

    def counted_result(self, specimen: str) -> SpecimenResult | None:
        return self.result_of(specimen) if self.has_counted(specimen) else None

    def update(self, specimens: Iterable[str]) -> None:
        """Takes the place of the last request. It analyses nothing, and keeps no cells."""
        now = self._results.snapshot()
        store = TallyStore(now.project, now.settings, now.model, now.single_cell)
        if self._store and (self._store.project, self._store.path) == (store.project, store.path):
            store = self._store
        else:
            self._store, self._tallies, self._sums = store, {}, {}
        images = [image for specimen in specimens for image in self._members(specimen)]

        def work(request: Request) -> dict[str, Tally]:
            fresh, due = {}, time.monotonic() + SECONDS_BETWEEN_UPDATES
            try:
                for image, tally in _tallies(now, store, images, request):
                    fresh[image] = tally
                    if time.monotonic() > due:
                        request.deliver(self._take, fresh)
                        fresh, due = {}, time.monotonic() + SECONDS_BETWEEN_UPDATES
            finally:
                store.save()
            return fresh

        self._runner.submit("", work, self._take)

    def _take(self, tallies: dict[str, Tally]) -> None:
        self._tallies |= tallies
        self.changed.emit()
