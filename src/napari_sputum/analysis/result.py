"""The outcome for one image: scored cells, with the user's corrections laid over them."""

import dataclasses
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from napari_sputum.analysis.clusters import describe_clusters, find_clusters
from napari_sputum.analysis.corrections import cells_at, lost_cells, verdict_rows
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.arrays import Array, Indices, LabelImage
from napari_sputum.core.cells import Areas, Cells, Outline
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import GUESSED, Picture
from napari_sputum.core.vocabulary import (
    ARTEFACT,
    CALLS,
    CELL_TYPES,
    DEBRIS,
    FEATURES,
    UNSURE,
    colour_of,
)
from napari_sputum.models.scale import doubt_about, estimated_size
from napari_sputum.stages.classification.flags import flag
from napari_sputum.stages.classification.type_matrix import types_for
from napari_sputum.stages.model import Model
from napari_sputum.stages.scoring import classify, score_cells
from napari_sputum.stages.settings import Settings

MUCH_UNJUDGED = 0.25
"""The share of the examined area from which it is worth a caution."""


def counts_by_type(types: Array) -> dict[str, int]:
    """Of every type, and then of the user's own classes that occur."""
    found = Counter(types.tolist())
    return {name: found[name] for name in (*CELL_TYPES, *sorted(found))}


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """The cells of one image, scored. `analyze` makes it.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each nucleus, as in `cells.csv`. `labels()` gives their outlines.
    counts, type_counts : dict
        The number of cells with each call, and of each type.
    type_probabilities : pandas.DataFrame
        A row for each cell and a column for each type.
    clusters : pandas.DataFrame
        A row for each cohesive group of cells, as in `clusters.csv`.
    areas : Areas
        The mm² that were examined, and that could not be judged.
    summary : str
        The counts, as a sentence.
    cautions : list of str
        Reasons to distrust the result as a whole.
    settings : Settings
        Those that it was made with.
    model : Model
        The one that it was made with.

    Examples
    --------
    >>> result = sputum.analyze("field.png", pixel_size=0.25)
    >>> print(result.summary, result.cautions)
    >>> result.table.query("call == 'malignant'")
    """

    picture: Picture
    cells: Cells
    settings: Settings
    model: Model
    annotations: Annotations = dataclasses.field(default_factory=Annotations)
    single_cell: bool = False
    restored: frozenset[Outline] = dataclasses.field(default=frozenset(), repr=False)
    """The cells that are here only because they have a verdict."""
    _memo: dict[str, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)
    """What no verdict changes, and `annotated` therefore hands on."""

    @property
    def _scored(self) -> dict[str, Array]:
        if "columns" not in self._memo:
            self._memo["columns"] = self._score()
        columns: dict[str, Array] = self._memo["columns"]
        return columns

    def _score(self) -> dict[str, Array]:
        measured = self.cells.table
        calls = classify(self.cells, self.settings, self.model, self.single_cell)
        reference = self.model.reference_for(self.settings)
        borderline = self.settings.classification.borderline_score
        _, first, family = np.unique(measured["family"], return_index=True, return_inverse=True)
        columns = {
            "image": np.full(len(measured), self.picture.name, object),
            "cell_id": np.arange(1, len(measured) + 1),
            "x": measured["x"],
            "y": measured["y"],
            "score": calls["score"],
            "call": calls["call"],
            "flags": flag(self.cells, calls, reference, borderline, self.picture.scale),
            "parent_id": first[family] + 1,
            "verdict": np.zeros(0),  # keeps its place among the columns
            "source": np.where(measured["by_person"], "person", "model"),
        }
        scale = {"pixel_size_source": np.full(len(measured), self.picture.scale_source, object)}
        types = {"cell_type": calls["cell_type"]}  # last, so that no older column has moved
        features = {name: measured[name] for name in FEATURES if name in measured}
        extra = {name: calls[name] for name in calls if name not in columns | types}
        return {
            name: np.asarray(values)
            for name, values in (columns | features | extra | scale | types).items()
        }

    @cached_property
    def verdicts(self) -> Array:
        """Each cell's verdict, or ''."""
        verdicts = np.full(len(self.cells) + 1, "", object)
        verdicts[self.verdict_rows(self.annotations)] = [v.label for v in self.annotations.verdicts]
        return verdicts[:-1]

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """The columns of `table` but `cluster_id`, with `x` and `y` as `cells` has them."""
        verdict_types = np.where(self.verdicts != "", self.reviewed_types, "")
        return self._scored | {"verdict": self.verdicts, "verdict_type": verdict_types}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each nucleus, as in `cells.csv`."""
        y, x = self.picture.grids.file.centres(self.cells.centres).T
        groups = pd.arrays.IntegerArray(self.cluster_ids, self.cluster_ids == 0)
        return pd.DataFrame(self.arrays | {"x": x, "y": y, "cluster_id": groups})

    @property
    def cluster_ids(self) -> Indices:
        """Each cell's group as the model sees it, or 0. No verdict changes it."""
        if "clusters" not in self._memo:
            doubtful = self._scored["score"] >= self.settings.classification.borderline_score
            self._memo["clusters"] = find_clusters(
                self.cells, self._scored["call"], doubtful, self.picture.scale
            )
        ids: Indices = self._memo["clusters"]
        return ids

    @property
    def clusters(self) -> pd.DataFrame:
        """A row for each cohesive group of cells, as in `clusters.csv`."""
        return describe_clusters(self.table)

    @cached_property
    def cells_on_file(self) -> Cells:
        """`cells` on the file's own grid, which is the picture's unless its pixels are oblong."""
        return self.cells.mapped(self.picture.grids.file)

    def scored(self) -> "Result":
        """Do the scoring now, on this thread, and not when a column is first wanted."""
        _ = self.arrays, self.estimated_pixel_size
        return self

    def has_cells_for(self, annotations: Annotations) -> bool:
        """Whether a fresh run with these annotations would give these very cells."""
        if not annotations.same_cells(self.annotations):
            return False
        if annotations.verdicts is self.annotations.verdicts:
            return True
        if self.restored and not self.restored <= {v.outline for v in annotations.verdicts}:
            return False
        return self.restored.issuperset(lost_cells(self.cells, annotations, self.picture.scale))

    def annotated(self, annotations: Annotations) -> "Result":
        """With other verdicts on the same cells, without scoring them again."""
        result = dataclasses.replace(self, annotations=annotations)
        result._memo.update(self._memo, columns=self._scored, pixel_size=self.estimated_pixel_size)
        return result

    def shares_scores_with(self, other: "Result") -> bool:
        return self._scored is other._scored

    @cached_property
    def classes(self) -> Array:
        """Each cell's verdict if it has one, else the model's call."""
        return np.where(self.verdicts != "", self.verdicts, self._scored["call"])

    @property
    def named_calls(self) -> Array:
        """The model's calls, with a class of the user's own in place of what it counts as."""
        return self._scored.get("class", self._scored["call"])

    @cached_property
    def named_classes(self) -> Array:
        """`classes`, from `named_calls`."""
        return np.where(self.verdicts != "", self.verdicts, self.named_calls)

    @cached_property
    def reviewed_types(self) -> Array:
        """Each cell's type, made to agree with its verdict if it has one."""
        types = self._scored["cell_type"].astype(object)
        if len(rows := np.flatnonzero(self.classes != self._scored["call"])):
            verdicts = self.verdicts[rows]
            is_own = ~np.isin(verdicts, [*CALLS, UNSURE])
            implied = types_for(self.cells.table.iloc[rows], verdicts)
            types[rows] = np.where(is_own, verdicts, implied)
        return types

    def labels(self, window: Box | None = None) -> tuple[LabelImage, LabelImage]:
        """Draw the cells as label images, numbered by `cell_id`.

        Parameters
        ----------
        window
            The part to draw. By default the whole image, which for a slide may not fit in memory.

        Returns
        -------
        cells, nuclei : LabelImage
            0 is the background. A cell includes its nucleus.

        Examples
        --------
        >>> cells, nuclei = result.labels()
        """
        return self.cells_on_file.labels(window or Box.of(self.picture.grids.file.shape))

    def colour_of(self, name: str) -> str:
        """Of a call, or of a class of the user's own."""
        return colour_of(name, self.annotations.colours)

    def verdict_rows(self, annotations: Annotations) -> Indices:
        return verdict_rows(self.cells, annotations, self.picture.scale)

    def row_at(self, y: float, x: float) -> int | None:
        number = int(self.cells.labels(Box.of((1, 1), round(y), round(x)))[0][0, 0])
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
    def type_counts(self) -> dict[str, int]:
        """Of the model's cell types."""
        return counts_by_type(self._scored["cell_type"])

    @property
    def nucleated_count(self) -> int:
        """Of all objects but the artefacts."""
        return int(np.sum(self._scored["cell_type"] != ARTEFACT))

    @property
    def type_probabilities(self) -> pd.DataFrame:
        """A row for each cell and a column for each type. A row sums to 1, unless unscored."""
        return score_cells(self.cells, self.settings, self.model, self.single_cell).types

    @property
    def areas(self) -> Areas:
        """`examined_mm2`; of that `unjudged_mm2`; and of that `foreign_mm2`, not Pap cytology."""
        return self.cells.areas

    @property
    def estimated_pixel_size(self) -> float | None:
        """µm, as the cells suggest it. None for a single cell, or if there are too few."""
        if not self.single_cell and "pixel_size" not in self._memo:
            self._memo["pixel_size"] = estimated_size(self.picture, self.model.bundle)
        return self._memo.get("pixel_size")

    @property
    def cautions(self) -> list[str]:
        """Reasons to distrust this result as a whole."""
        notes, picture = [], self.picture
        if picture.scale_source in GUESSED:
            how = GUESSED[picture.scale_source]
            notes.append(f"The pixel size of {picture.scale:g} µm is {how}, not measured.")
        if doubt := doubt_about(picture.scale, self.estimated_pixel_size):
            notes.append(doubt)
        if unjudged := self._caution_about_areas():
            notes.append(unjudged)
        if changed := self.model.changed_since_fit(self.settings):
            more = f" and {len(changed) - 2} more" if len(changed) > 2 else ""
            notes.append(
                f"Scores are uncalibrated after changes to {', '.join(changed[:2])}{more}."
            )
        return notes

    def _caution_about_areas(self) -> str:
        examined, unjudged, foreign = self.areas
        if not unjudged or unjudged < MUCH_UNJUDGED * examined:
            return ""
        if foreign > unjudged / 2:
            return f"{foreign / examined:.0%} of the image does not look like Pap-stained cytology."
        return f"{unjudged / examined:.0%} of the image is too blurred or too thick to be judged."

    @property
    def summary(self) -> str:
        """The counts by call, with artefacts apart."""
        counts, cells = self.counts, self.nucleated_count
        artefacts = len(self.cells) - cells
        counts[DEBRIS] -= artefacts
        text = f"{cells:,} cells: {listed(counts)}." if cells else "No cells found."
        return f"{text} {artefacts:,} artefact(s)." if artefacts else text

    @property
    def area_summary(self) -> str:
        examined, unjudged, _ = self.areas
        rest = f", of which {unjudged:.2g} mm² could not be judged" if unjudged else ""
        return f"{examined:.3g} mm² examined{rest}."
