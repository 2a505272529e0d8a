"""Every method, export and experiment, through Python and the command line."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import napari_sputum as sputum
from benchmarks.common import (
    CROP,
    CROWDED,
    DATA,
    FIELD,
    header,
    line,
    seconds,
    watch,
)
from napari_sputum.core.vocabulary import EXPERIMENTS, EXPORTS

INPUTS = {
    "Crop": (CROP, 0.201, True),
    "Field": (FIELD, 0.25, False),
    "Crowded field": (CROWDED, 0.25, False),
}


def command(*arguments: object, **environment: str) -> tuple[float, int]:
    """The time of a run of the command line, and the peak memory of all its processes."""
    run = watch([sys.executable, "-m", "napari_sputum", *arguments], **environment)
    assert run.status == 0, run.errors
    return run.seconds, run.peak


def time_exports(results: list[sputum.Result], names: list[str], out: str, **timing: int) -> None:
    """A line for what is always written, and one with each further format."""
    for formats in [[], *([name] for name in names)]:
        times = [seconds(partial(sputum.export, one, out, formats), **timing) for one in results]
        line(f"Export, with `{formats[0]}`" if formats else "Export, tables and labels", *times)


def run() -> None:
    header("Work", *INPUTS)
    variants = {"default": sputum.Settings(), "paper": sputum.Settings.preset("paper")}
    for method in ("mean_shift", "hopfield", "fuzzy_c_means", "active_contour"):
        variants[method] = sputum.Settings().changed({"segmentation.method": method})
    for name, settings in variants.items():
        times = [
            seconds(lambda i=one, s=settings: sputum.analyze(*i[:2], s, single_cell=i[2]).table, 3)
            for one in INPUTS.values()
        ]
        line(f"Python, `{name}`", *times)
    results = [
        sputum.analyze(path, size, single_cell=single) for path, size, single in INPUTS.values()
    ]
    with tempfile.TemporaryDirectory() as scratch:
        time_exports(results, [name for name in EXPORTS if name != "dataset"], scratch, repeats=3)

        def analyze(path: Path, size: float, single: bool, **environment: str) -> float:
            out = tempfile.mkdtemp(dir=scratch)
            return command(
                "analyze",
                path,
                "--out",
                out,
                "--pixel-size",
                size,
                *["--single-cell"] * single,
                **environment,
            )[0]

        line("Command line, start to finish", *(analyze(*one) for one in INPUTS.values()))
        header("Work", "Time")
        line("`--help`", min(command("--help")[0] for _ in range(3)))
        first = analyze(FIELD, 0.25, False, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=scratch))
        line("The first `analyze` after installing, which compiles", first)
        evaluation = "evaluate", DATA / "herlev", "--only", "screening", "--out", scratch
        line("Command line, `evaluate --only screening`, 139 Herlev cells", command(*evaluation)[0])
        line("Command line, 172 CRIC fields", analyze(FIELD.parent, 0.25, False))
    for name in EXPERIMENTS:
        line(
            f"`evaluate`, `{name}`, 139 Herlev cells",
            seconds(lambda n=name: sputum.evaluate(DATA / "herlev", experiments=[n]), 1, False),
        )
