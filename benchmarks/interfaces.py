"""Every method, export and experiment, through Python and the command line."""

import sys
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

import napari_sputum as sputum
from benchmarks.common import (
    CROP,
    CROWDED,
    CSF_FIELDS,
    CSF_PIXEL_SIZE,
    DATA,
    FIELD,
    SLIDE,
    header,
    line,
    seconds,
    watch,
)
from napari_sputum.catalogue import EXPORTS
from napari_sputum.evaluation import EXPERIMENTS
from napari_sputum.io.images import open_picture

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
        for formats in [[], *([name] for name in EXPORTS if name != "dataset")]:
            times = [
                seconds(lambda r=result, f=formats: sputum.export(r, scratch, f), 3)
                for result in results
            ]
            line(f"Export, with `{formats[0]}`" if formats else "Export, tables and labels", *times)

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
        line("Command line, 172 CRIC fields", analyze(FIELD.parent, 0.25, False))
    for name in EXPERIMENTS:
        line(
            f"`evaluate`, `{name}`, 139 Herlev cells",
            seconds(lambda n=name: sputum.evaluate(DATA / "herlev", experiments=[n]), 1, False),
        )


def _repeated(path: Path, times: int) -> None:
    """The slide several times over, one below the other, with one reduced level."""
    slide = open_picture(SLIDE)
    side = slide.box.right // 2048 * 2048
    options = {"tile": (256, 256), "compression": "jpeg", "photometric": "ycbcr", "dtype": np.uint8}
    with tifffile.TiffWriter(path, ome=True, bigtiff=True) as file:
        for wanted in (slide.scale, 2.1):
            level, shrink = slide.level_for(wanted)
            length = round(side / shrink)
            pixels = slide.pyramid.levels[level][:length, :length]
            corners = range(0, length, 256)
            tiles = [
                imagecodecs.jpeg8_encode(
                    pixels[y : y + 256, x : x + 256].copy(), level=90, subsampling="420"
                )
                for y in corners
                for x in corners
            ]
            about = (
                {"subfiletype": 1}
                if level
                else {"subifds": 1, "metadata": {"PhysicalSizeX": slide.scale}}
            )
            file.write(iter(tiles * times), shape=(length * times, length, 3), **options, **about)


def _files_to_files(paths: list[Path], scratch: str) -> float:
    """Seconds a pixel, from reading to the written results, in a process that is warm."""
    duration = seconds(
        lambda: sputum.analyze_files(paths, tempfile.mkdtemp(dir=scratch), CSF_PIXEL_SIZE), 1, False
    )
    return duration / sum(open_picture(path).box.area for path in paths)


def run_slides() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        fields = np.median([_files_to_files(CSF_FIELDS, scratch) for _ in range(6)][1:])
        slide = _files_to_files([SLIDE], scratch)
        header("From file to results", "Time a megapixel", "Over the fields'")
        line("The three CSF fields", fields * 1e6, "")
        line("The CSF slide", slide * 1e6, f"{slide / fields:.2f}×")
        header("Command line", "Megapixels", "Time", "Peak memory")
        _repeated(large := Path(scratch, "large.ome.tif"), 15)
        for name, path in (("The CSF slide", SLIDE), ("Its pixels repeated", large)):
            duration, memory = command("analyze", path, "--out", Path(scratch, path.stem))
            line(
                name,
                f"{open_picture(path).box.area / 1e6:,.0f}",
                duration,
                f"{memory / 1e9:.2f} GB",
            )
