"""Analysing many images, or one slide, with every finished tile kept against an interruption."""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from napari_sputum.analysis.pipeline import finish, measure_tile, tiles
from napari_sputum.batch import workers as backends
from napari_sputum.batch.jobs import Job, Outcome, open_job, outcome_of
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import REFUSALS, Cancelled, explain
from napari_sputum.core.geometry import Box
from napari_sputum.core.parallel import core_count
from napari_sputum.core.picture import Picture
from napari_sputum.core.progress import Progress, no_progress, part
from napari_sputum.io.images import locate
from napari_sputum.models.scale import require_scale
from napari_sputum.project.result_store import ResultStore
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

Watcher = Callable[[Picture, list[Cells]], None]


class _Started(NamedTuple):
    job: Job
    picture: Picture
    annotations: Annotations
    parts: list[Future[Cells]]


def _tiles_after_first(running: Iterable[_Started | Outcome]) -> int:
    """What keeps the workers busy while an image is exported. Each open image costs memory."""
    return sum(len(one.parts) for one in list(running)[1:] if isinstance(one, _Started))


@dataclasses.dataclass(frozen=True)
class Batch:
    settings: Settings
    model: Model
    cache_folder: Path
    pixel_size: float | None = None
    single_cell: bool = False
    workers: int | None = None
    """Processes; by default one for each core. With 0, tiles are measured in this process."""
    scheduler: str | None = None

    @cached_property
    def cache(self) -> ResultStore:
        return ResultStore(self.cache_folder, self.settings, self.model, self.single_cell)

    def run(
        self, jobs: list[Job], progress: Progress = no_progress, so_far: Watcher | None = None
    ) -> Iterator[Outcome]:
        """An outcome for each job, in order. `so_far` sees a slide's tiles as they finish."""
        waiting = deque(jobs)
        running: deque[_Started | Outcome] = deque()
        with contextlib.ExitStack() as stack:
            workers = self._workers(jobs, stack)
            # Here, a second thread decodes and outlines while the first is in a network.
            width = workers.width if workers else 2
            threads = ThreadPoolExecutor(width, "sputum-batch")
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
            for done in range(len(jobs)):
                while waiting and (not running or _tiles_after_first(running) < 2 * width - 1):
                    running.append(self._start(waiting.popleft(), threads, workers))
                first = running.popleft()
                share = part(progress, done / len(jobs), (done + 1) / len(jobs))
                yield self._collect(first, share, so_far) if isinstance(first, _Started) else first

    def _workers(self, jobs: list[Job], stack: contextlib.ExitStack) -> backends.Workers | None:
        if self.scheduler:
            return stack.enter_context(backends.cluster(self.scheduler))
        # Processes take a while to start, and on two cores they gain nothing for their memory.
        files = {locate(job.path).file for job in jobs[:16]}
        size = sum(file.stat().st_size for file in files if file.exists())
        few = len(jobs) < 16 and (size < 1e8 or core_count() <= 2)
        if self.workers == 0 or (self.workers is None and few):
            return None
        return stack.enter_context(
            backends.processes(self.workers or backends.default_worker_count())
        )

    def _start(
        self, job: Job, threads: ThreadPoolExecutor, workers: backends.Workers | None
    ) -> _Started | Outcome:
        try:
            picture, annotations = open_job(job, self.pixel_size)
            picture.check_whole_cell(self.single_cell)
            image = picture.digest, require_scale(picture, self.model.bundle)
        except REFUSALS as error:
            return outcome_of(job, None, explain(error))
        colours, caches = self.model.colours_for(self.settings), [self.cache]
        if job.project and job.project.cache_folder != self.cache_folder:  # it is only read
            method = self.settings, self.model, self.single_cell
            caches.append(ResultStore(job.project.cache_folder, *method))

        def measure(tile: Box) -> Cells:
            for cache in caches:
                if (cells := cache.get(picture, tile)) is not None:
                    return cells
            if workers and picture.path:
                task = backends.Task(
                    picture.path,
                    *image,
                    tile,
                    self.settings,
                    self.model.bundle,
                    colours,
                    self.single_cell,
                )
                cells = workers.run(task)
            else:
                cells = measure_tile(picture, tile, self.settings, self.model, self.single_cell)
            self.cache.put(picture, tile, cells)
            return cells

        return _Started(
            job, picture, annotations, [threads.submit(measure, t) for t in tiles(picture)]
        )

    def _collect(self, started: _Started, progress: Progress, so_far: Watcher | None) -> Outcome:
        job, picture, annotations, pending = started
        measured: list[Cells] = []
        try:
            for tile in pending:
                progress(len(measured) / len(pending))
                while not wait([tile], 0.1).done:
                    progress(len(measured) / len(pending))
                measured.append(tile.result())
                if so_far and len(pending) > 1:
                    so_far(picture, measured)
            cells = Cells.joined(measured)
            result = finish(
                picture, cells, self.settings, self.model, annotations, self.single_cell
            )
            return outcome_of(job, result)
        except Cancelled:
            raise
        except Exception as error:  # whatever it is, it costs only this image
            for tile in pending:
                tile.cancel()
            return outcome_of(job, None, explain(error))
