"""The inputs and the clock that all benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
