"""Input at each stated size limit, and just past it, under a memory cap. Linux only."""

import json
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

import napari_sputum as sputum
from benchmarks.common import CSF_FIELDS, CSF_PIXEL_SIZE, header, line, watch
from napari_sputum.analysis import edits
from napari_sputum.core import archives
from napari_sputum.core.picture import FIELD_PIXELS, MAX_SLIDE_PIXELS
from napari_sputum.exports.geojson import write_geojson
from napari_sputum.io import tables
from napari_sputum.io.images import open_picture
from napari_sputum.io.imports import files
from napari_sputum.io.readers.decoding import MAX_PLAIN_PIXELS
from napari_sputum.project import journal_files
from napari_sputum.project import project as projects
from napari_sputum.project.editor import ProjectEditor

CAP = 4_000_000_000
TILE = 1024
Case = tuple[str, list[object]]


def _smear(pixels: float) -> np.ndarray:
    """A square of a real field, repeated."""
    side = math.isqrt(int(pixels))
    field = open_picture(CSF_FIELDS[0]).read()
    return np.pad(field, [*((0, side - length) for length in field.shape[:2]), (0, 0)], "wrap")


def _deep(rgb: np.ndarray) -> np.ndarray:
    return np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]) * np.uint16(257)


def _analyze(path: Path) -> list[object]:
    options = ["--out", tempfile.mkdtemp(dir=path.parent), "--pixel-size", CSF_PIXEL_SIZE]
    return ["-m", "napari_sputum", "analyze", path, *options, "--export", "report"]


def _sparse_slide(path: Path, pixels: float) -> None:
    """Glass, with a patch of cells in one tile of a thousand."""
    count, field = math.isqrt(int(pixels)) // (16 * TILE) * 16, open_picture(CSF_FIELDS[0])
    count += 16 * (pixels > MAX_SLIDE_PIXELS)
    glass = np.full((TILE, TILE, 3), field.check(), np.uint8)
    has_cells = np.random.default_rng(0).random((count, count)) < 0.001
    with tifffile.TiffWriter(path, ome=True, bigtiff=True) as file:
        for level, shrink in enumerate((1, 8, 64)):
            side = TILE // shrink
            parts = (part[:TILE:shrink, :TILE:shrink].copy() for part in (glass, field.read()))
            packed = [imagecodecs.jpeg8_encode(part, subsampling="420") for part in parts]
            file.write(
                (packed[kind] for kind in has_cells.ravel().tolist()),
                shape=(count * side, count * side, 3),
                dtype=np.uint8,
                tile=(side, side),
                compression="jpeg",
                photometric="ycbcr",
                **{"subfiletype": 1} if level else {"subifds": 2},
            )


def _images(folder: Path, share: float) -> Iterator[Case]:
    rgb = _smear(MAX_PLAIN_PIXELS * share)
    (path := folder / "a.png").write_bytes(imagecodecs.png_encode(_deep(rgb), level=1))
    yield "PNG, 16-bit RGBA", _analyze(path)
    tifffile.imwrite(path := folder / "a.tif", rgb, compression="zlib", rowsperstrip=len(rgb))
    yield "TIFF in one strip", _analyze(path)
    (path := folder / "several").mkdir()
    for number in range(5):
        Image.fromarray(rgb).save(path / f"{number}.jpg", quality=90 - number)
    yield "Five JPEGs in a batch", _analyze(path)
    _sparse_slide(path := folder / "a.ome.tif", MAX_SLIDE_PIXELS * share)
    yield "A slide, nearly all glass", _analyze(path)
    if share < 1:
        tifffile.imwrite(path := folder / "b.tif", _smear(FIELD_PIXELS) / 255, photometric="rgb")
        yield "The largest untiled field, in floats", _analyze(path)


def _filled(path: Path, size: float, head: str, item: str, tail: str) -> None:
    with path.open("w") as file:
        file.write(head + item)
        file.writelines([f",{item}"] * (int(size - len(head + tail)) // (len(item) + 1) - 1))
        file.write(tail)


def _python(module: str, call: str, path: Path) -> list[object]:
    return ["-c", f"from napari_sputum.io.{module} import *\npath = Path({str(path)!r})\n{call}"]


def _documents(folder: Path, share: float) -> Iterator[Case]:
    row = "field-00001.png,1234.5,678.9,benign,patient 12\n"
    rows = row * int(tables.MAX_TABLE_BYTES * share / len(row))
    (path := folder / "points.csv").write_text(f"image,x,y,label,group\n{rows}")
    yield "A label table", _python("tables", "read_table(path)", path)

    shutil.copyfile(CSF_FIELDS[0], image := folder / "field.jpg")
    result = sputum.analyze(image, CSF_PIXEL_SIZE)
    write_geojson(result, path := folder / "a.geojson")
    cells = path.read_text().partition("[")[2].rpartition("]")[0]
    _filled(path, files.MAX_BYTES * share, "[", cells, "]")
    call = (
        "from napari_sputum.io.images import open_picture\n"
        f"open_labels([path], open_picture(path.with_name({image.name!r}))).imported()"
    )
    yield "GeoJSON of cells", _python("imports.files", call, path)

    editor = ProjectEditor(projects.Project(folder), print)
    notes = edits.judge(result, result.annotations, list(range(len(result.cells))), "benign")
    editor.annotate(editor.project.picture("field.jpg"), notes)
    editor.close()
    path = next(editor.project.store.glob("journal/*"))
    entry = json.loads(path.read_bytes().splitlines()[-1])
    changes = entry.pop("changes")
    copies = int(journal_files.MAX_LINE_BYTES * share / len(json.dumps(changes)))
    entry["changes"] = [
        [kind, f"{key}/{copy}", *rest] for copy in range(copies) for kind, key, *rest in changes
    ]
    path.with_stem("large").write_text(json.dumps(entry, separators=(",", ":")) + "\n")
    yield (
        "One edit's verdicts",
        _python("projects", "Project(path).annotations('field.jpg')", folder),
    )

    sputum.save_model(sputum.Model(), path := folder / "model.npz")
    about, _ = archives.read_archive(path)
    bulk = np.zeros(int(archives.MAX_ARCHIVE_BYTES * share / 4), np.float32)
    archives.write_archive(path, about, {"bulk": bulk}, precious=True)
    yield "A model", _python("models", "load_model(path)", path)


def _tried(cases: Callable[[Path, float], Iterator[Case]], share: float) -> dict[str, list[object]]:
    outcomes: dict[str, list[object]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in cases(Path(scratch), share):
            run = watch([sys.executable, *words], cap=CAP)
            refused = any(
                phrase in run.errors for phrase in ("limit is", "larger than", "more than")
            )
            fault = f"FAILED: {run.errors.strip()[-200:]}"
            outcomes[name] = (
                [run.seconds, fault if run.status else f"{run.peak / 1e9:.1f} GB"]
                if share < 1
                else [run.seconds if refused else fault]
            )
    return outcomes


def run() -> None:
    header(f"Under a cap of {CAP / 1e9:g} GB", "At the limit", "Peak memory", "Past it, refused in")
    for cases in (_documents, _images):
        within, past = (_tried(cases, share) for share in (0.999, 1.01))
        for name in within:
            line(name, *within[name], *past.get(name, [""]))
