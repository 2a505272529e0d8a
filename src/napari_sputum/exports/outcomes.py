"""The files that `analyze` always writes, and those that `--export` adds."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.runs import Outcome
from napari_sputum.core.cells import Areas
from napari_sputum.core.errors import InputError, check_known
from napari_sputum.core.vocabulary import CALLS, CELL_TYPES, NOTICE
from napari_sputum.exports import coco, dataset, geojson, imagej, labels, png, report, tables
from napari_sputum.exports.folder import Exporter, OutputFolder
from napari_sputum.exports.tables import count_column
from napari_sputum.io.images import content_hash
from napari_sputum.io.models import save_model
from napari_sputum.io.settings_files import Recipe, save_recipe
from napari_sputum.io.tables import write_table

IMAGE_COLUMNS = ["image", "specimen", "status", "message", "pixel_size_um", "pixel_size_source"]
IMAGE_COLUMNS += ["cells", *CALLS, "flagged", "reviewed", "top_score", "calibrated"]
IMAGE_COLUMNS += ["estimated_pixel_size_um", *Areas._fields, "nucleated_cells"]


ALWAYS: list[type[Exporter]] = [tables.Format, labels.Format]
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


def write_outcomes(
    outcomes: Iterable[Outcome],
    out: Path,
    formats: str | Iterable[str] = (),
    pixel_size: float | None = None,
) -> pd.DataFrame:
    """Write each outcome as it comes, and return the table of images."""
    kinds = ALWAYS + [FORMATS[name] for name in check_formats(formats)]
    folder = OutputFolder(out)
    exporters: list[Exporter] = []
    rows = []
    for outcome in outcomes:
        if result := outcome.result:
            if not exporters:
                _write_recipe(result, folder, pixel_size)
                exporters = [kind(folder) for kind in kinds]
            try:
                for exporter in exporters:
                    exporter.add(outcome, result)
            except InputError as error:
                rows.append(_image_row(outcome) | {"status": "failed", "message": str(error)})
                continue
        rows.append(_image_row(outcome))
    own = [name for row in rows for name in row if name not in IMAGE_COLUMNS]
    types = list(dict.fromkeys([*map(count_column, CELL_TYPES), *own]))
    images = pd.DataFrame(rows, columns=[*IMAGE_COLUMNS, *types])
    analysed = images["status"] != "failed"
    images.loc[analysed, types] = images.loc[analysed, types].fillna(0)
    counts = ["cells", *CALLS, "flagged", "reviewed", "nucleated_cells", *types]
    images[counts] = images[counts].astype("Int64")
    for exporter in exporters:
        exporter.close(images)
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
        save_model(model, saved := folder.file("model.npz"))
        hashes["model.npz"] = content_hash(saved)[:16]
    notes = {"model": model.description(result.settings), "hashes": hashes, "notice": NOTICE}
    save_recipe(
        Recipe(result.settings, pixel_size, result.single_cell, saved, model.bundle),
        folder.file("settings.json"),
        notes,
    )
