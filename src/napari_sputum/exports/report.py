"""A report in one HTML file, which needs nothing else and fetches nothing."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import imagecodecs
import jinja2
import numpy as np
import pandas as pd

from napari_sputum import __version__
from napari_sputum.analysis.previews import THUMBNAIL_WIDTH, overlay, thumbnail
from napari_sputum.analysis.result import Result
from napari_sputum.analysis.telling import best_first
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import write_text
from napari_sputum.core.vocabulary import COLOURS, FLAGS, NOTICE, colour_of
from napari_sputum.exports.folder import Exporter, OutputFolder
from napari_sputum.exports.specimens import SpecimenTable, by_specimen

TOP_CELLS, TOP_IMAGES = 40, 8
ASSESSMENT_TITLES = {
    "priority": "priority",
    "adequacy": "suggested adequacy",
    "adequacy_reason": "why",
    "nucleated_cells": "cells",
    "cluster_count": "groups",
}
AREA_TITLES = ["examined (mm²)", "not judged (mm²)", "of that, not Pap cytology (mm²)"]


def _jpeg(rgb: Array) -> str:
    return (
        "data:image/jpeg;base64,"
        + base64.b64encode(imagecodecs.jpeg8_encode(rgb, level=88)).decode()
    )


def _highest(entries: list[Any], count: int) -> list[Any]:
    return sorted(entries, key=lambda entry: -entry["score"])[:count]


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    return by_specimen(table.astype(object).where(table.notna(), ""))


class Report:
    """Keeps only the pictures that may end up among the top ones."""

    def __init__(self) -> None:
        self._cells: list[dict[str, Any]] = []
        self._overlays: list[dict[str, Any]] = []
        self._specimens = SpecimenTable()
        self._about: dict[str, Any] = {}
        self._colours = dict(COLOURS)
        self._messages: dict[str, list[str]] = {}

    def add(self, outcome: Outcome, result: Result) -> None:
        self._specimens.add(outcome)
        self._about = {
            "model": result.model.description(result.settings),
            "trained_on": result.model.bundle.manifest.trained_on,
            "settings": result.settings.in_use(),
        }
        self.note(outcome.name, outcome.message)
        self._colours |= dict(result.annotations.colours)
        self._add_cells(result)
        self._add_overlay(outcome, result)

    def add_failed(self, outcome: Outcome) -> None:
        self._specimens.add(outcome)
        self.note(outcome.name, f"Failed: {outcome.message}")

    def _add_cells(self, result: Result) -> None:
        """A cell is kept only once it has its picture, which must come from its own image."""
        score = result.arrays["score"]
        bar = self._cells[-1]["score"] if len(self._cells) == TOP_CELLS else -1
        rows = best_first(score, result.cluster_ids, score > bar)[:TOP_CELLS]
        sizes, cells = np.bincount(result.cluster_ids), []
        for row, cell in zip(rows, result.table.iloc[rows].to_dict("records"), strict=True):
            (y, x), group = result.cells.centres[row], result.cluster_ids[row]
            picture = _jpeg(thumbnail(result.picture, y, x, 160))
            cells.append(cell | {"picture": picture, "group": sizes[group] if group else 0})
        self._cells = _highest([*self._cells, *cells], TOP_CELLS)

    def _add_overlay(self, outcome: Outcome, result: Result) -> None:
        score = np.fmax.reduce(result.arrays["score"], initial=0)
        if len(self._overlays) < TOP_IMAGES or score > self._overlays[-1]["score"]:
            entry = {
                "name": outcome.name,
                "summary": f"{result.summary} {result.area_summary}",
                "score": score,
                "picture": _jpeg(overlay(result)),
                "pixel_size": result.picture.scale,
            }
            self._overlays = _highest([*self._overlays, entry], TOP_IMAGES)

    def note(self, image: str, message: str) -> None:
        if message:
            self._messages.setdefault(message, []).append(image)

    def write(self, path: Path, images: pd.DataFrame | None = None) -> None:
        text = (files(__package__) / "report.html").read_text(encoding="utf-8")
        ranked = self._specimens.assessments().sort_values("priority", ascending=False)
        ranked = ranked[list(ASSESSMENT_TITLES)].round(2).rename(columns=ASSESSMENT_TITLES)
        page = (
            jinja2.Environment(autoescape=True, trim_blocks=True)
            .from_string(text)
            .render(
                **self._about,
                cells=self._cells,
                overlays=self._overlays,
                messages=self._messages,
                assessments=_shown(ranked),
                specimens=_shown(self._specimens.classes()),
                types=_shown(self._specimens.types()),
                areas=_shown(self._specimens.areas().set_axis(AREA_TITLES, axis=1).round(3)),
                images=images,
                colour_of=lambda name: colour_of(name, self._colours.items()),
                colours=self._colours,
                flags=FLAGS,
                width=THUMBNAIL_WIDTH,
                notice=NOTICE,
                version=__version__,
            )
        )
        write_text(path, page)


def write_report(result: Result, path: Path) -> None:
    report, name = Report(), result.picture.name
    report.add(
        Outcome(name, name, result, " ".join(result.cautions)),
        result,
    )
    report.write(path)


class Format(Exporter):
    def __init__(self, folder: OutputFolder) -> None:
        super().__init__(folder)
        self._report = Report()

    def add(self, outcome: Outcome, result: Result) -> None:
        self._report.add(outcome, result)

    def add_failed(self, outcome: Outcome) -> None:
        self._report.add_failed(outcome)

    def close(self, images: pd.DataFrame) -> None:
        shown = ["image", "specimen", "status", "nucleated_cells", "malignant", "unscored"]
        shown += ["reviewed", "top_score"]
        self._report.write(
            self.folder.file("report.html"), images[shown].round(2).astype(object).fillna("")
        )
