"""The outcome for one image: scored cells, with the user's corrections laid over them."""

import dataclasses
from collections import Counter
from functools import cached_property

import numpy as np
import pandas as pd

from napari_sputum.arrays import Array, Box
from napari_sputum.catalogue import CALLS, FEATURES, MALIGNANT
from napari_sputum.cells import Cells
from napari_sputum.classification import classify
from napari_sputum.classification.flags import flag
from napari_sputum.classification.model import Model
from napari_sputum.picture import Picture
from napari_sputum.review.annotations import Annotations
from napari_sputum.review.corrections import cells_at, verdict_rows
from napari_sputum.settings import ClassificationSettings, Settings

PLAUSIBLE_DIAMETER = (4.3, 20.0)
"""µm, for the median nucleus of a field."""
PLAUSIBLE_MALIGNANT_SHARE = 0.4
"""Of a field's cells, under the default classification. Twice the true scale gives about half."""


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    picture: Picture
    cells: Cells
    settings: Settings
    model: Model
    annotations: Annotations = dataclasses.field(default_factory=Annotations)
    single_cell: bool = False

    @cached_property
    def _scored(self) -> dict[str, Array]:
        measured = self.cells.table
        calls = classify(self.cells, self.settings, self.model, self.single_cell)
        reference, threshold = (
            self.model.reference_for(self.settings),
            self.settings.classification.threshold,
        )
        _, first, family = np.unique(measured["family"], return_index=True, return_inverse=True)
        columns = {
            "image": np.full(len(measured), self.picture.name, object),
            "cell_id": np.arange(1, len(measured) + 1),
            "x": measured["x"],
            "y": measured["y"],
            "score": calls["score"],
            "call": calls["call"],
            "flags": flag(self.cells, calls, reference, threshold, self.picture.scale),
            "parent_id": first[family] + 1,
            "verdict": np.zeros(0),  # keeps its place among the columns
            "source": np.where(measured["by_person"], "person", "model"),
        }
        scale = {"pixel_size_source": np.full(len(measured), self.picture.scale_source, object)}
        features = {name: measured[name] for name in FEATURES if name in measured}
        extra = {name: calls[name] for name in calls.columns[2:]}
        return {
            name: np.asarray(values)
            for name, values in (columns | features | extra | scale).items()
        }

    @cached_property
    def verdicts(self) -> Array:
        """Each cell's verdict, or ''."""
        verdicts = np.full(len(self.cells) + 1, "", object)
        verdicts[self.verdict_rows(self.annotations)] = [v.label for v in self.annotations.verdicts]
        return verdicts[:-1]

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """The columns of `table`."""
        return self._scored | {"verdict": self.verdicts}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each nucleus, as in `cells.csv`."""
        return pd.DataFrame(self.arrays)

    def scored(self) -> "Result":
        """Do the scoring now, on this thread, and not when a column is first wanted."""
        _ = self.arrays
        return self

    def annotated(self, annotations: Annotations) -> "Result":
        """With other verdicts on the same cells, without scoring them again."""
        result = dataclasses.replace(self, annotations=annotations)
        result.__dict__["_scored"] = self._scored
        return result

    def scores_as(self, other: "Result") -> bool:
        return self._scored is other._scored

    @cached_property
    def classes(self) -> Array:
        """Each cell's verdict if it has one, else the model's call."""
        return np.where(self.verdicts != "", self.verdicts, self._scored["call"])

    def labels(self, window: Box | None = None) -> tuple[Array, Array]:
        """Instance labels of the cells and of the nuclei, numbered by `cell_id`."""
        return self.cells.labels(window or self.picture.box)

    def verdict_rows(self, annotations: Annotations) -> Array:
        return verdict_rows(self.cells, annotations, self.picture.scale)

    def row_at(self, y: float, x: float) -> int | None:
        number = int(self.labels(Box.of((1, 1), round(y), round(x)))[0][0, 0])
        return number - 1 if number else None

    def row_near(self, y: float, x: float) -> int | None:
        """The cell whose nucleus is at this point, give or take a change of settings."""
        row = int(cells_at(self.cells, np.array([[y, x]]), self.picture.scale)[0])
        return row if row >= 0 else None

    @property
    def counts(self) -> dict[str, int]:
        """Of the model's calls."""
        found = Counter(self._scored["call"].tolist())
        return {call: found[call] for call in CALLS}

    @property
    def cautions(self) -> list[str]:
        """Reasons to distrust this result as a whole."""
        notes, changed = [], self.model.departures(self.settings)
        if self.picture.scale_source == "assumed":
            notes.append(f"The pixel size of {self.picture.scale:g} µm is assumed, not measured.")
        if sign := self._sign_of_a_wrong_scale(is_calibrated=not changed):
            notes.append(f"{sign}: check the pixel size.")
        if changed:
            more = f" and {len(changed) - 2} more" if len(changed) > 2 else ""
            notes.append(
                f"Scores are uncalibrated after changes to {', '.join(changed[:2])}{more}."
            )
        return notes

    def _sign_of_a_wrong_scale(self, is_calibrated: bool) -> str:
        areas = self._scored["nucleus_area_um2"]
        if len(areas) < 5:
            return ""
        diameter = 2 * np.sqrt(np.median(areas) / np.pi)
        if not PLAUSIBLE_DIAMETER[0] <= diameter <= PLAUSIBLE_DIAMETER[1]:
            return f"The median nucleus is {diameter:.1f} µm wide"
        share = np.mean(self._scored["call"] == MALIGNANT)
        is_default = self.settings.classification == ClassificationSettings()
        is_telling = is_default and is_calibrated and len(areas) >= 20
        if is_telling and self.picture.scale_source != "file" and share > PLAUSIBLE_MALIGNANT_SHARE:
            return f"{share:.0%} of the cells are called malignant, which is unusual"
        return ""

    @property
    def summary(self) -> str:
        if not len(self.cells):
            return "No cells found."
        counts = ", ".join(f"{count:,} {call}" for call, count in self.counts.items() if count)
        return f"{len(self.cells):,} cells: {counts}."
