"""The inputs and the clock that all benchmarks share."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

DATA = Path(os.environ.get("NAPARI_SPUTUM_DATA", "NAPARI_SPUTUM_DATA is not set"))
CSF_PIXEL_SIZE = 0.2528
CSF_FIELDS = [DATA / "csf" / f"field-{number}.jpg" for number in (1, 2, 3)]
SLIDE = DATA / "csf" / "slide.ome.tif"
FIELD = DATA / "cric" / "images" / "cric-114.jpg"
CROWDED = DATA / "cric" / "images" / "cric-085.jpg"
CROP = DATA / "herlev" / "images" / "149143370-149143378-001.png"


def seconds(work: Callable[[], Any], repeats: int = 5, warm_up: bool = True) -> float:
    """The median time."""
    times = []
    for _ in range(repeats + warm_up):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


class Run(NamedTuple):
    seconds: float
    peak: int
    """Bytes of memory, in all its processes."""
    status: int
    errors: str


def watch(words: list[object], cap: int | None = None, **environment: str) -> Run:
    """Run a program to its end. `cap` is the most memory that any of its processes may ask for."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as errors:
        options = {"stdout": subprocess.DEVNULL, "stderr": errors, "env": os.environ | environment}
        process = psutil.Popen(list(map(str, words)), **options)
        if cap:
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))
            time.sleep(0.005 if time.perf_counter() - start < 3 else 0.05)
        errors.seek(0)
        return Run(time.perf_counter() - start, peak, process.returncode, errors.read())


def shown(duration: float) -> str:
    return f"{duration:.3g} s" if duration >= 1 else f"{duration * 1000:.3g} ms"


def header(*names: str) -> None:
    print()
    line(*names)
    line(*["---"] * len(names))


def line(*cells: Any) -> None:
    print(
        "| " + " | ".join(shown(c) if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )
