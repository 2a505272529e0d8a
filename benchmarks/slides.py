"""Whole slides: their cost beside fields, their exports, and their memory."""

import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

import napari_sputum as sputum
from benchmarks.common import CSF_FIELDS, CSF_PIXEL_SIZE, SLIDE, header, line, seconds
from benchmarks.interfaces import command, time_exports
from napari_sputum.io.images import open_picture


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


def run() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        fields = np.median([_files_to_files(CSF_FIELDS, scratch) for _ in range(6)][1:])
        slide = _files_to_files([SLIDE], scratch)
        header("From file to results", "Time a megapixel", "Over the fields'")
        line("The three CSF fields", fields * 1e6, "")
        line("The CSF slide", slide * 1e6, f"{slide / fields:.2f}×")
        header("Python, on the CSF slide", "Time")
        results = {}
        for preset in ("default", "paper"):
            start = time.perf_counter()
            results[preset] = sputum.analyze(SLIDE, None, preset).scored()
            line(f"`{preset}`", time.perf_counter() - start)
        formats = ["geojson", "imagej", "coco", "report"]
        time_exports([results["default"]], formats, scratch, repeats=1, warm_up=False)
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
