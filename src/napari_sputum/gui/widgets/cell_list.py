"""The cells under review, filtered and ordered: one list behind gallery, table and plot."""

from typing import Any

import numpy as np
import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from scipy.special import logit

from napari_sputum.analysis.corrections import cells_at
from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array, Indices, Mask
from napari_sputum.core.vocabulary import DEBRIS, FEATURES, colour_of
from napari_sputum.gui.state.session import Selection
from napari_sputum.gui.widgets.tiles import Tile, score_text

ORDERS = {"Most suspicious": "suspicious", "Most uncertain": "uncertain"}
LEADING = ["score", "call", "cell_type", "verdict", "flags", "image", "cell_id"]
GIVEN = "given"
"""The filter for the cells of `CellList.given`, which come in its order."""
ROOT = QModelIndex()


class CellList(QAbstractTableModel):
    selection_changed = Signal()

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.results: dict[str, Result] = {}
        self.columns: dict[str, Array] = {}
        self.order = np.zeros(0, int)
        """The rows of `columns` that are shown, in the order shown."""
        self.current: int | None = None
        """The position of the selected cell that the canvas and the details show."""
        self._selected = np.zeros(0, bool)
        """For each row of `columns`, so that it outlasts another order."""
        self._starts: dict[str, int] = {}
        self._shown: list[str] = []
        self._sorting: tuple[str, bool] = "suspicious", True
        self._filter = ""
        self.given = pd.DataFrame(columns=["image", "y", "x", "note"])
        self._places = np.zeros(0, int)
        """For each row of `columns`, its position in `given`, or -1."""
        self.spans_folders = False
        self.folds_groups = True
        """Whether the listed cells of a group take one place, from the next `arrange` on."""
        self._opened: set[tuple[str, int]] = set()
        """The groups that do not, by image and `cluster_id`."""
        self._groups = np.zeros(0, int)
        """For each row of `columns`, a number that only its group has, or 0."""
        self._folded = np.zeros(0, int)
        """For each row of `columns`, the row that stands for it and others, or -1."""
        self._members, self._leaders = self._folded, self._folded
        """The rows that are folded, sorted by the row that stands for them; and that row."""

    def __len__(self) -> int:
        return len(self.order)

    def colour_of(self, name: str) -> str:
        result = next(iter(self.results.values()), None)
        return result.colour_of(name) if result else colour_of(name)

    def load(self, results: list[Result]) -> None:
        self._selected = np.concatenate([np.zeros(0, bool), *map(self._selected_in, results)])
        earlier, self.results = self.results, {result.picture.name: result for result in results}
        self._opened = {
            (name, group)
            for name, group in self._opened
            if name in self.results and self.results[name].cells is earlier[name].cells
        }
        self.spans_folders = len({name.rpartition("/")[0] for name in self.results}) > 1
        sizes = [len(result.cells) for result in results]
        self._starts = dict(zip(self.results, np.cumsum([0, *sizes]).tolist(), strict=False))
        parts = [result.arrays for result in results if len(result.cells)]
        names = [
            name for name in (parts[0] if parts else ()) if all(name in part for part in parts)
        ]
        self.columns = {name: np.concatenate([part[name] for part in parts]) for name in names}
        groups = [
            np.where(result.cluster_ids > 0, result.cluster_ids + self._starts[name], 0)
            for name, result in self.results.items()
        ]
        self._groups = np.concatenate([np.zeros(0, int), *groups])
        self._shown = [
            name for name in (*LEADING, "class", "rules_fired", *FEATURES) if name in names
        ]
        self.arrange()

    def _selected_in(self, result: Result) -> Mask:
        """Cells stay selected for as long as they stay the same."""
        listed, count = self.results.get(result.picture.name), len(result.cells)
        if listed is None or listed.cells is not result.cells:
            return np.zeros(count, bool)
        start = self._starts[result.picture.name]
        return self._selected[start : start + count]

    def update_verdicts(self, result: Result) -> None:
        """In place, so that no cell moves from under the reviewer's eye."""
        name = result.picture.name
        if name in self.results and self.results[name].cells is result.cells and len(result.cells):
            self.results[name], start = result, self._starts[name]
            for column in ("verdict", "verdict_type"):
                self.columns[column][start : start + len(result.cells)] = result.arrays[column]
            self.dataChanged.emit(self.index(0, 0), self.index(len(self) - 1, len(self._shown) - 1))

    def arrange(
        self, order: str | None = None, only: str | None = None, descending: bool = True
    ) -> None:
        """`order` is one of `ORDERS` or a column; `only` is like `call:benign` or `flag:edge`."""
        self._sorting = (order, descending) if order else self._sorting
        self._filter = self._filter if only is None else only
        self.beginResetModel()
        self.order, self.current = np.zeros(0, int), None
        self._folded = np.full(len(self._groups), -1)
        if self.columns:
            self._find_given()
            rows = np.flatnonzero(matching := self._matching())
            self._selected &= matching  # a verdict must never go to a cell that is not shown
            rank = pd.factorize(self._sort_key()[rows], sort=True)[0]
            self.order = rows[np.argsort(-rank if self._sorting[1] else rank, kind="stable")]
            if self.folds_groups and self._filter != GIVEN:
                self._fold()
        members = np.flatnonzero(self._folded >= 0)
        self._members = members[np.argsort(self._folded[members], kind="stable")]
        self._leaders = self._folded[self._members]
        self.endResetModel()

    def _fold(self) -> None:
        """A group takes the place of its first cell. If it is open, its other cells follow that."""
        order, places = self.order, np.arange(len(self.order))
        grouped = np.flatnonzero(self._groups[order])
        groups = self._groups[order[grouped]]
        _, first, group, sizes = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        places[grouped] = grouped[first][group]
        opened = [self._starts[name] + one for name, one in self._opened]
        folded = grouped[(sizes[group] > 1) & ~np.isin(groups, opened)]
        self._folded[order[folded]] = order[places[folded]]
        order = order[np.argsort(places, kind="stable")]
        is_hidden = (self._folded[order] >= 0) & (self._folded[order] != order)
        self._selected[order[is_hidden]] = False
        self.order = order[~is_hidden]

    def is_folded(self, image: str, row: int) -> bool:
        result = self.results.get(image)
        is_listed = result is not None and row < len(result.cells)
        return is_listed and bool(self._folded[self._starts[image] + row] >= 0)

    def toggle_group(self, image: str, row: int) -> int | None:
        """Open this cell's group to its cells, or close it. Returns the cell's new position."""
        self._opened ^= {(image, int(self.results[image].cluster_ids[row]))}
        self.arrange()
        leader = self._folded[self._starts[image] + row]
        return self.position_of(image, row if leader < 0 else leader - self._starts[image])

    def tile(self, position: int) -> Tile:
        image, leader = self.value(position, "image"), self.order[position]
        result, start = self.results[image], self._starts[image]
        if self._folded[leader] < 0:
            return Tile.of_cell(result, leader - start)
        first, last = np.searchsorted(self._leaders, [leader, leader + 1])
        return Tile(result, leader - start, self._members[first:last] - start)

    def _find_given(self) -> None:
        self._places = np.full(len(self.columns["score"]), -1)
        if self._filter != GIVEN:
            return
        for image, cells in self.given.reset_index(drop=True).groupby("image"):
            if result := self.results.get(image):
                rows = cells_at(result.cells, cells[["y", "x"]].to_numpy(), result.picture.scale)
                self._places[self._starts[image] + rows[rows >= 0]] = cells.index[rows >= 0]

    def note(self, image: str, row: int) -> str:
        """What `given` says of a cell that it lists."""
        listed = self.results.get(image)
        if self._filter != GIVEN or listed is None or row >= len(listed.cells):
            return ""
        place = self._places[self._starts[image] + row]
        return str(self.given["note"].iat[place]) if place >= 0 else ""

    def _matching(self) -> Array:
        if self._filter == GIVEN:
            return self._places >= 0
        kind, _, wanted = self._filter.partition(":")
        if kind == "flag":
            return self._flagged(wanted)
        if kind == "type":
            reviewed, model = self.columns["verdict_type"], self.columns["cell_type"]
            return np.asarray(np.where(reviewed != "", reviewed, model) == wanted)
        if kind == "reviewed":
            return np.asarray((self.columns["verdict"] != "") == (wanted == "yes"))
        return (
            np.asarray(self.columns[kind] == wanted)
            if kind
            else np.ones(len(self.columns["score"]), bool)
        )

    def _flagged(self, flag: str) -> Array:
        codes, texts = pd.factorize(self.columns["flags"])
        return np.asarray(np.array([flag in text.split("; ") for text in texts], bool)[codes])

    def _sort_key(self) -> Array:
        order, score = self._sorting[0], self.columns["score"]
        if order in self.columns:
            return self.columns[order]
        if self._filter == GIVEN:
            return -self._places
        chosen = next(iter(self.results.values())).settings.classification
        if order == "uncertain":
            odds = logit(np.nan_to_num(score, nan=1).clip(1e-6, 1 - 1e-6))
            return np.asarray(-np.abs(odds - logit(chosen.threshold)))
        # What could not be scored comes after the doubtful cells, and ahead of the plain ones.
        score = np.nan_to_num(score, nan=min(chosen.borderline_score, chosen.threshold) - 1e-9)
        is_plain_debris = (self.columns["call"] == DEBRIS) & ~self._flagged("borderline")
        return np.asarray(np.where(is_plain_debris, score - 1, score))

    def value(self, position: int, column: str) -> Any:
        return self.columns[column][self.order[position]]

    def selection_at(self, position: int) -> Selection:
        return Selection(*(self.value(position, column) for column in ("image", "y", "x")))

    def position_of(self, image: str, row: int) -> int | None:
        if image not in self._starts:
            return None
        found = np.flatnonzero(self.order == self._starts[image] + row)
        return int(found[0]) if len(found) else None

    @property
    def is_selected(self) -> Mask:
        """For each position."""
        return self._selected[self.order]

    @property
    def selected_count(self) -> int:
        return int(np.count_nonzero(self._selected))

    @property
    def _reached(self) -> Mask:
        reached = self._selected.copy()
        reached[self._members] = self._selected[self._leaders]
        return reached

    @property
    def reached_count(self) -> int:
        """The cells that a verdict would go to: a selected group counts with all its own."""
        return int(np.count_nonzero(self._reached))

    def select(self, positions: Indices | list[int], current: int | None = None) -> None:
        """Unless `current` is among them, the first becomes that."""
        self._selected[:] = False
        self._selected[self.order[positions]] = True
        if current is None or current not in positions:
            current = positions[0] if len(positions) else None
        self.current = None if current is None else int(current)
        self.selection_changed.emit()

    def selected_rows(self) -> list[tuple[Result, list[int]]]:
        """Each result that has selected cells or groups, and the rows of all those cells."""
        reached = self._reached
        return [
            (result, rows)
            for result, start in zip(self.results.values(), self._starts.values(), strict=True)
            if (rows := np.flatnonzero(reached[start : start + len(result.cells)]).tolist())
        ]

    def rowCount(self, parent: Any = ROOT) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = ROOT) -> int:
        return len(self._shown)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.value(index.row(), self._shown[index.column()])
        if self._shown[index.column()] == "score":
            return score_text(value)
        return f"{value:.2f}" if isinstance(value, float) else str(value)

    def headerData(
        self, section: int, orientation: Any, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole or orientation != Qt.Orientation.Horizontal:
            return None
        name = self._shown[section]
        return FEATURES[name].title if name in FEATURES else name.replace("_", " ").capitalize()

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self._shown):
            self.arrange(self._shown[column], descending=order == Qt.SortOrder.DescendingOrder)
