"""The files that `analyze` always writes, and those that `--export` adds."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Job, Outcome
from napari_sputum.core.cells import Areas
from napari_sputum.core.errors import REFUSALS, InputError, check_known, explain
from napari_sputum.core.vocabulary import CALLS, CELL_TYPES, NOTICE
from napari_sputum.exports import coco, dataset, geojson, imagej, labels, png, report, tables
from napari_sputum.exports.folder import Exporter, OutputFolder
from napari_sputum.exports.specimens import count_column
from napari_sputum.io.images import content_hash, open_picture
from napari_sputum.io.models import save_model
from napari_sputum.io.readers.formats import PLAIN
from napari_sputum.io.settings_files import Recipe, save_recipe
from napari_sputum.io.tables import write_table

IMAGE_COLUMNS = ["image", "specimen", "status", "message", "pixel_size_um", "pixel_size_source"]
IMAGE_COLUMNS += ["cells", *CALLS, "flagged", "reviewed", "top_score", "calibrated"]
IMAGE_COLUMNS += ["estimated_pixel_size_um", *Areas._fields, "nucleated_cells"]


LONGEST_NAME = 255
"""Bytes, of a file's name."""
DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)
"""These end the run, so that the last one's files stay whole."""

ALWAYS: dict[str, type[Exporter]] = {"tables": tables.Format, "labels": labels.Format}
FORMATS: dict[str, type[Exporter]] = {
    "geojson": geojson.Format,
    "imagej": imagej.Format,
    "coco": coco.Format,
    "png": png.Format,
    "dataset": dataset.Format,
    "report": report.Format,
}
"""`vocabulary.EXPORTS` repeats their names, for the help to show without importing them."""


def check_formats(formats: str | Iterable[str]) -> list[str]:
    """The distinct names, from several or from one text such as `report,coco`."""
    given = formats.split(",") if isinstance(formats, str) else formats
    names = list(dict.fromkeys(name.strip().lower() for name in given if name.strip()))
    check_known(names, FORMATS, "export")
    return names


def _kinds(formats: str | Iterable[str]) -> dict[str, type[Exporter]]:
    return ALWAYS | {name: FORMATS[name] for name in check_formats(formats)}


def _check_names(kind: type[Exporter], image: str) -> None:
    longest = max((len(os.fsencode(Path(name).name)) for name in kind.files_of(image)), default=0)
    if longest > LONGEST_NAME:
        raise InputError(
            f"the file's name would have {longest} bytes, and can have {LONGEST_NAME}; "
            "give the image a shorter one."
        )


@contextmanager
def _on_its_own(output: str, failures: dict[str, str]) -> Iterator[None]:
    """What stops one output is noted in `failures`, and stops no other."""
    try:
        yield
    except REFUSALS as error:
        if getattr(error, "errno", None) in DISK_FAULTS:
            raise
        failures[output] = f"No {output} output: {explain(error)}"


def foreseen_failures(jobs: Iterable[Job], formats: str | Iterable[str]) -> list[str]:
    """A message for each output that cannot be written, as far as that is known beforehand."""
    kinds, messages = _kinds(formats), []
    for job in jobs:
        failures: dict[str, str] = {}
        for output, kind in kinds.items():
            with _on_its_own(output, failures):
                _check_names(kind, job.name)
        # An image that is decoded in one piece is small enough, and slow to open.
        if "png" in kinds and job.path.suffix.lower() not in PLAIN:
            try:
                picture = open_picture(job.path, job.name)
            except InputError:  # the image fails as a whole, in its turn
                continue
            with _on_its_own("png", failures):
                png.check_fits(picture)
        messages += [f"{job.name}: {message}" for message in failures.values()]
    return messages


def write_outcomes(
    outcomes: Iterable[Outcome],
    out: Path,
    formats: str | Iterable[str] = (),
    pixel_size: float | None = None,
) -> pd.DataFrame:
    """Write each outcome as it comes, and return the table of images.

    Its `not_written` names the outputs that failed for an image, and its `message` says why.
    """
    kinds, folder = _kinds(formats), OutputFolder(out)
    exporters: dict[str, Exporter] = {}
    rows, failed = [], []
    for outcome in outcomes:
        failures: dict[str, str] = {}
        if result := outcome.result:
            folder.covers(result.picture)
            if not exporters:
                _write_recipe(result, folder, pixel_size)
                exporters = {output: kind(folder) for output, kind in kinds.items()}
            for output, exporter in exporters.items():
                with _on_its_own(output, failures):
                    _check_names(type(exporter), outcome.name)
                    exporter.add(outcome, result)
        else:
            failed.append(outcome)
        message = " ".join([*failures.values(), outcome.message]).strip()
        row = _image_row(outcome._replace(message=message))
        rows.append(row | {"not_written": ",".join(failures)})
    own = [name for row in rows for name in row if name not in [*IMAGE_COLUMNS, "not_written"]]
    types = list(dict.fromkeys([*map(count_column, CELL_TYPES), *own]))
    images = pd.DataFrame(rows, columns=[*IMAGE_COLUMNS, *types, "not_written"])
    analysed = images["status"] != "failed"
    images.loc[analysed, types] = images.loc[analysed, types].fillna(0)
    counts = ["cells", *CALLS, "flagged", "reviewed", "nucleated_cells", *types]
    images[counts] = images[counts].astype("Int64")
    for output, exporter in exporters.items():
        with _on_its_own(output, failures := {}):
            for outcome in failed:
                exporter.add_failed(outcome)
            exporter.close(images)
        if failures:
            mine = images[analysed]
            images.loc[analysed, "not_written"] = (mine.not_written + f",{output}").str.strip(",")
            images.loc[analysed, "message"] = (f"{failures[output]} " + mine.message).str.strip()
    # A run that achieves nothing leaves the last one whole.
    if exporters or not (out / "images.csv").exists():
        write_table(images, folder.file("images.csv"))
        folder.commit()
    return images


def _image_row(outcome: Outcome) -> dict[str, object]:
    row: dict[str, object] = {
        "image": outcome.name,
        "specimen": outcome.specimen,
        "message": outcome.message,
    }
    if not (result := outcome.result):
        return row | {"status": "failed"}
    table = result.table
    return {
        **row,
        **result.counts,
        **{count_column(name): count for name, count in result.type_counts.items()},
        **result.areas._asdict(),
        "nucleated_cells": result.nucleated_count,
        "estimated_pixel_size_um": result.estimated_pixel_size,
        "status": "ok" if len(table) else "no cells",
        "pixel_size_um": result.picture.scale,
        "pixel_size_source": result.picture.scale_source,
        "cells": len(table),
        "flagged": (table["flags"] != "").sum(),
        "reviewed": (table["verdict"] != "").sum(),
        "top_score": table["score"].max(),
        "calibrated": "no" if result.model.changed_since_fit(result.settings) else "yes",
    }


def _write_recipe(result: Result, folder: OutputFolder, pixel_size: float | None) -> None:
    model, hashes, saved = result.model, dict(result.model.bundle.hashes), None
    if model.is_taught:
        save_model(model.without_pictures(), saved := folder.file("model.npz"))
        hashes["model.npz"] = content_hash(saved)[:16]
    notes = {"model": model.description(result.settings), "hashes": hashes, "notice": NOTICE}
    save_recipe(
        Recipe(result.settings, pixel_size, result.single_cell, saved, model.bundle),
        folder.file("settings.json"),
        notes,
    )
