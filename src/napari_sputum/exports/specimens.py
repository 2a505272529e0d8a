"""The table of specimens, for `specimens.csv` and the report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd

from napari_sputum.analysis.specimens import SpecimenResult, Tally
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.annotations import Specimen
from napari_sputum.core.cells import Areas
from napari_sputum.core.vocabulary import CALLS, CELL_TYPES
from napari_sputum.stages.specimen_settings import SpecimenSettings


def count_column(cell_type: str) -> str:
    """A user's class has a column of its own, and may bear a type's name."""
    return f"type_{cell_type}"


class SpecimenTable:
    """Gathers a run's outcomes, the failed ones too. Each part has a row for each specimen."""

    def __init__(self) -> None:
        self._tallies: dict[str, Tally] = defaultdict(Tally)
        self._opinions: dict[str, Specimen] = {}
        self._sizes: dict[str, int] = {}
        self._settings = SpecimenSettings()

    def add(self, outcome: Outcome) -> None:
        self._tallies[outcome.specimen] += (
            Tally.of(outcome.result, outcome.own_classes)
            if outcome.result
            else Tally(missing=1, verdicts=Counter(outcome.verdicts))
        )
        self._opinions[outcome.specimen] = outcome.opinion
        self._sizes[outcome.specimen] = outcome.specimen_size
        if outcome.result:
            self._settings = outcome.result.settings.specimen

    def _results(self) -> list[SpecimenResult]:
        results = []
        for name, tally in self._tallies.items():
            left_out = max(self._sizes[name] - tally.images - tally.missing, 0)
            results.append(SpecimenResult(tally + Tally(missing=left_out), self._settings))
        return results

    def _frame(self, rows: Iterable[Mapping[str, object]]) -> pd.DataFrame:
        return pd.DataFrame(list(rows), list(self._tallies))

    def _counts(self, rows: list[dict[str, int]], first: Iterable[str]) -> pd.DataFrame:
        """Empty where no image was analysed, since a 0 would read as a finding."""
        names = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
        table = self._frame(rows).reindex(columns=names).fillna(0).astype("Int64")
        table.loc[[not tally.images for tally in self._tallies.values()]] = pd.NA
        return table

    def classes(self) -> pd.DataFrame:
        opinions = self._frame(
            {"reviewer_category": one.category, "reviewer_note": one.note}
            for one in self._opinions.values()
        )
        counts = self._counts([one.counts for one in self._results()], CALLS)
        return pd.concat([opinions, counts], axis=1)

    def types(self) -> pd.DataFrame:
        return self._counts([one.type_counts for one in self._results()], CELL_TYPES)

    def areas(self) -> pd.DataFrame:
        return self._frame(one.areas._asdict() for one in self._results())[list(Areas._fields)]

    def assessments(self) -> pd.DataFrame:
        return self._frame(
            {
                "priority": one.priority,
                "adequacy": one.adequacy,
                "adequacy_reason": one.adequacy_reason,
                "images_analysed": one.tally.images,
                "images_missing": one.tally.missing,
                "nucleated_cells": one.nucleated_cells,
                "cells_per_mm2": one.cells_per_mm2,
                "cluster_count": one.tally.clusters,
            }
            for one in self._results()
        )

    def differentials(self) -> pd.DataFrame:
        return self._frame(
            {
                f"{prefix}_{name}": value
                for name, (_, *values) in one.shares.items()
                for prefix, value in zip(("share", "low", "high"), values, strict=True)
            }
            for one in self._results()
        )

    def table(self) -> pd.DataFrame:
        types = self.types().rename(columns=count_column)
        rest = pd.concat([types, self.areas(), self.assessments(), self.differentials()], axis=1)
        classes = self.classes().rename(columns={name: f"class_{name}" for name in rest})
        return by_specimen(pd.concat([classes, rest], axis=1))


def by_specimen(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(names="specimen", allow_duplicates=True)
