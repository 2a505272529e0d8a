"""`cells.csv`, `clusters.csv` and `specimens.csv`."""

import pandas as pd

from napari_sputum.analysis.clusters import describe_clusters
from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.exports.folder import Exporter, OutputFolder
from napari_sputum.exports.specimens import SpecimenTable
from napari_sputum.io.tables import write_table


class Format(Exporter):
    def __init__(self, folder: OutputFolder) -> None:
        super().__init__(folder)
        self._tables: list[pd.DataFrame] = []
        self._specimens = SpecimenTable()

    def add(self, outcome: Outcome, result: Result) -> None:
        self._tables.append(result.table)
        self._specimens.add(outcome)

    def add_failed(self, outcome: Outcome) -> None:
        self._specimens.add(outcome)

    def close(self, images: pd.DataFrame) -> None:
        cells = pd.concat([table for table in self._tables if len(table)] or self._tables[:1])
        for name, table in {"cells.csv": cells, "clusters.csv": describe_clusters(cells)}.items():
            write_table(table.round({"x": 2, "y": 2}), self.folder.file(name))
        write_table(self._specimens.table(), self.folder.file("specimens.csv"))
