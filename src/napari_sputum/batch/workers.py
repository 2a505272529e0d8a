"""Where the tiles of a batch are measured: here, in worker processes, or on a Dask cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from napari_sputum.analysis.pipeline import measure_tile
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.parallel import core_count
from napari_sputum.core.picture import Picture
from napari_sputum.io.images import content_hash, open_picture
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

MEMORY_FOR_A_WORKER = 1_000_000_000


class Task(NamedTuple):
    path: Path
    content_hash: str
    pixel_size: float
    tile: Box
    settings: Settings
    bundle: Bundle
    colours: Colours | None
    single_cell: bool


@lru_cache(1)
def _picture(path: Path, expected_hash: str) -> Picture:
    picture = open_picture(path)
    if content_hash(path) != expected_hash:
        raise InputError(f"{path} changed during the run, or the worker sees another file there.")
    return picture


def run_task(task: Task) -> Cells:
    picture = _picture(task.path, task.content_hash).scaled(task.pixel_size)
    model = Model(colours=task.colours, bundle=task.bundle)
    return measure_tile(picture, task.tile, task.settings, model, task.single_cell)


class Workers(NamedTuple):
    run: Callable[[Task], Cells]
    """Blocks until the task is done. May be called from `width` threads at once."""
    width: int


def default_worker_count() -> int:
    import psutil

    return max(1, min(core_count(), int(psutil.virtual_memory().available // MEMORY_FOR_A_WORKER)))


@contextlib.contextmanager
def processes(count: int) -> Iterator[Workers]:
    """Each thread has a process of its own, so a death is traced to its task and harms no other."""
    import loky

    mine, started, closing = threading.local(), [], threading.Event()
    threads = str(max(1, core_count() // count))
    environment = {"NAPARI_SPUTUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}

    def run(task: Task) -> Cells:
        for _ in range(2):
            if closing.is_set():
                break
            if getattr(mine, "process", None) is None:
                # The timeout ends a worker whose parent was killed.
                mine.process = loky.ProcessPoolExecutor(1, timeout=20, env=environment)
                started.append(mine.process)
            try:
                cells: Cells = mine.process.submit(run_task, task).result()
            except loky.BrokenProcessPool:
                mine.process = None
            else:
                return cells
        raise InputError(
            "the worker process died on it twice; the image may be damaged or too large"
        )

    try:
        yield Workers(run, count)
    finally:
        closing.set()
        for process in started:
            process.shutdown(kill_workers=True)


@contextlib.contextmanager
def cluster(address: str) -> Iterator[Workers]:
    """The workers need napari-sputum, and must see the images under the same paths."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs napari-sputum's 'cluster' extra.") from error
    try:
        client: Any = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        width = 2 * max(sum(client.nthreads().values()), 1)
        yield Workers(lambda task: client.submit(run_task, task, pure=False).result(), width)
