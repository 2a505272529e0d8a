"""Writing results: the files that `analyze` always writes, and those that `--export` adds.

Each format is a module with a class `Format(folder)`, whose `add(outcome)` is called for each
analysed image and whose `close(images)` is called last.
"""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.runs import Outcome
from napari_sputum.core.catalogue import CALLS, CELL_TYPES, EXPORTS, NOTICE
from napari_sputum.core.errors import InputError
from napari_sputum.export.folder import Exporter, OutputFolder
from napari_sputum.export.tables import count_column
from napari_sputum.io.images import content_hash
from napari_sputum.io.models import save_model
from napari_sputum.io.settings_files import Recipe, save_recipe
from napari_sputum.io.tables import write_table
from napari_sputum.models.quality import Areas

IMAGE_COLUMNS = ["image", "specimen", "status", "message", "pixel_size_um", "pixel_size_source"]
IMAGE_COLUMNS += ["cells", *CALLS, "flagged", "reviewed", "top_score", "calibrated"]
IMAGE_COLUMNS += ["estimated_pixel_size_um", *Areas._fields, "nucleated_cells"]


def check_formats(formats: Iterable[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in formats if name.strip()))
    for name in set(names) - set(EXPORTS):
        raise InputError(f"There is no export '{name}'; choose from {', '.join(EXPORTS)}.")
    return names


def write_outcomes(
    outcomes: Iterable[Outcome],
    out: Path,
    formats: Iterable[str] = (),
    pixel_size: float | None = None,
) -> pd.DataFrame:
    """Write each outcome as it comes, and return the table of images."""
    names = ["tables", "labels", *check_formats(formats)]
    folder = OutputFolder(out)
    exporters: list[Exporter] = []
    rows = []
    for outcome in outcomes:
        if result := outcome.result:
            if not exporters:
                _write_recipe(result, folder, pixel_size)
                exporters = [import_module(f"{__name__}.{name}").Format(folder) for name in names]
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
        "calibrated": "no" if result.model.departures(result.settings) else "yes",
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
