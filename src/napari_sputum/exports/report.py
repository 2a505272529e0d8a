"""A report in one HTML file, which needs nothing else and fetches nothing."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import imagecodecs
import jinja2
import pandas as pd

from napari_sputum import __version__
from napari_sputum.analysis.previews import THUMBNAIL_WIDTH, overlay, thumbnail
from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import write_text
from napari_sputum.core.vocabulary import COLOURS, FLAGS, NOTICE, colour_of
from napari_sputum.exports.folder import Exporter, OutputFolder
from napari_sputum.exports.tables import Tally, by_specimen

TOP_CELLS, TOP_IMAGES = 40, 8
AREA_TITLES = ["examined (mm²)", "not judged (mm²)", "of that, not Pap cytology (mm²)"]


def _jpeg(rgb: Array) -> str:
    return (
        "data:image/jpeg;base64,"
        + base64.b64encode(imagecodecs.jpeg8_encode(rgb, level=88)).decode()
    )


class Report:
    """Keeps only the pictures that may end up among the top ones."""

    def __init__(self) -> None:
        self._cells: list[dict[str, Any]] = []
        self._overlays: list[dict[str, Any]] = []
        self._tally = Tally()
        self._about: dict[str, Any] = {}
        self._messages: dict[str, list[str]] = {}

    def add(self, outcome: Outcome, result: Result) -> None:
        self._tally.add(outcome, result)
        self._about = {
            "model": result.model.description(result.settings),
            "trained_on": result.model.bundle.manifest.trained_on,
            "settings": result.settings.in_use(),
        }
        self.note(outcome.name, outcome.message)
        top = result.table.dropna(subset="score").nlargest(TOP_CELLS, "score").to_dict("records")
        self._cells = sorted([*self._cells, *top], key=lambda cell: -cell["score"])[:TOP_CELLS]
        for cell in self._cells:
            if "picture" not in cell:
                y, x = result.cells.centres[cell["cell_id"] - 1]
                cell["picture"] = _jpeg(thumbnail(result.picture, y, x, 160))
        entry = {
            "name": outcome.name,
            "summary": f"{result.summary} {result.area_summary}",
            "score": top[0]["score"] if top else 0,
        }
        self._overlays = sorted([*self._overlays, entry], key=lambda one: -one["score"])[
            :TOP_IMAGES
        ]
        if any(one is entry for one in self._overlays):
            entry["picture"], entry["pixel_size"] = _jpeg(overlay(result)), result.picture.scale

    def note(self, image: str, message: str) -> None:
        if message:
            self._messages.setdefault(message, []).append(image)

    def write(self, path: Path, images: pd.DataFrame | None = None) -> None:
        text = (files(__package__) / "report.html").read_text(encoding="utf-8")
        page = (
            jinja2.Environment(autoescape=True, trim_blocks=True)
            .from_string(text)
            .render(
                **self._about,
                cells=self._cells,
                overlays=self._overlays,
                messages=self._messages,
                specimens=by_specimen(self._tally.classes()),
                types=by_specimen(self._tally.types()),
                areas=by_specimen(self._tally.areas().set_axis(AREA_TITLES, axis=1).round(3)),
                images=images,
                colour_of=colour_of,
                colours=COLOURS,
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

    def close(self, images: pd.DataFrame) -> None:
        for row in images[images["status"] == "failed"].itertuples():
            self._report.note(str(row.image), f"Failed: {row.message}")
        shown = ["image", "specimen", "status", "nucleated_cells", "malignant", "unscored"]
        shown += ["reviewed", "top_score"]
        self._report.write(
            self.folder.file("report.html"), images[shown].round(2).astype(object).fillna("")
        )
