"""`cells.csv` and `specimens.csv`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.annotations import Specimen
from napari_sputum.core.cells import Areas
from napari_sputum.core.vocabulary import CALLS, CELL_TYPES
from napari_sputum.exports.folder import Exporter, OutputFolder
from napari_sputum.io.tables import write_table


def count_column(cell_type: str) -> str:
    """A user's class has a column of its own, and may bear a type's name."""
    return f"type_{cell_type}"


class Tally:
    """For each specimen: the reviewer's opinion, areas, and counts by verdict or else by call."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._types: dict[str, Counter[str]] = defaultdict(Counter)
        self._areas: dict[str, list[Areas]] = defaultdict(list)
        self._opinions: dict[str, Specimen] = {}

    def add(self, outcome: Outcome, result: Result) -> None:
        self._counts[outcome.specimen].update(result.classes)
        self._types[outcome.specimen].update(result.reviewed_types)
        self._areas[outcome.specimen].append(result.areas)
        self._opinions[outcome.specimen] = outcome.opinion

    def classes(self) -> pd.DataFrame:
        rows = [[opinion.category, opinion.note] for opinion in self._opinions.values()]
        opinions = pd.DataFrame(rows, list(self._opinions), ["reviewer_category", "reviewer_note"])
        return pd.concat([opinions, _counted(self._counts, CALLS)], axis=1)

    def types(self) -> pd.DataFrame:
        return _counted(self._types, CELL_TYPES)

    def areas(self) -> pd.DataFrame:
        rows = [np.sum(areas, axis=0) for areas in self._areas.values()]
        return pd.DataFrame(rows, list(self._areas), list(Areas._fields))

    def table(self) -> pd.DataFrame:
        parts = [self.classes(), self.types().rename(columns=count_column), self.areas()]
        return by_specimen(pd.concat(parts, axis=1))


def by_specimen(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(names="specimen", allow_duplicates=True)


def _counted(counts: dict[str, Counter[str]], first: Iterable[str]) -> pd.DataFrame:
    names = list(dict.fromkeys([*first, *(name for own in counts.values() for name in own)]))
    return pd.DataFrame([[own[n] for n in names] for own in counts.values()], list(counts), names)


class Format(Exporter):
    def __init__(self, folder: OutputFolder) -> None:
        super().__init__(folder)
        self._tables: list[pd.DataFrame] = []
        self._tally = Tally()

    def add(self, outcome: Outcome, result: Result) -> None:
        self._tables.append(result.table)
        self._tally.add(outcome, result)

    def close(self, images: pd.DataFrame) -> None:
        full = [table for table in self._tables if len(table)] or self._tables[:1]
        write_table(pd.concat(full).round({"x": 2, "y": 2}), self.folder.file("cells.csv"))
        write_table(self._tally.table(), self.folder.file("specimens.csv"))
