"""`cells.csv` and `specimens.csv`."""

from collections import Counter, defaultdict

import pandas as pd

from napari_sputum.batch import Outcome
from napari_sputum.catalogue import CALLS
from napari_sputum.io.exports.folder import Exporter, OutputFolder
from napari_sputum.io.tables import write_table
from napari_sputum.result import Result
from napari_sputum.review.annotations import Specimen


class Tally:
    """For each specimen: the reviewer's opinion, and counts by verdict or else by call."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._opinions: dict[str, Specimen] = {}

    def add(self, outcome: Outcome, result: Result) -> None:
        self._counts[outcome.specimen].update(result.classes)
        self._opinions[outcome.specimen] = outcome.opinion

    def table(self) -> pd.DataFrame:
        classes = list(dict.fromkeys([*CALLS, *(c for n in self._counts.values() for c in n)]))
        rows = [
            [name, opinion.category, opinion.note, *(self._counts[name][c] for c in classes)]
            for name, opinion in self._opinions.items()
        ]
        return pd.DataFrame(
            rows, columns=["specimen", "reviewer_category", "reviewer_note", *classes]
        )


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
