"""The project's home: a sortable line for each specimen."""

import html
from typing import Any, NamedTuple

import napari
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_sputum.analysis.specimens import SpecimenResult
from napari_sputum.core.vocabulary import CATEGORIES
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import text
from napari_sputum.gui.widgets.findings import ADEQUACY_COLOURS, PRIORITY_HELP, progress_text

COLUMNS = {
    "Specimen": "Click one to open its case view.",
    "Priority": PRIORITY_HELP,
    "Adequacy": "Suggested, from the macrophages. Incomplete while an image has no result.",
    "Progress": "Images analysed; and then the suspicious cells that have a verdict.",
    "Category": "Only a person assigns it.",
}
NAME, PRIORITY, ADEQUACY, PROGRESS, CATEGORY = range(len(COLUMNS))
WIDTHS = {PRIORITY: 64, ADEQUACY: 72, PROGRESS: 76, CATEGORY: 72}
ROOT = QModelIndex()


class Line(NamedTuple):
    specimen: str
    name: str
    result: SpecimenResult
    is_counted: bool
    category: str

    def text(self, column: int) -> str:
        if column in (NAME, CATEGORY):
            return self.name if column == NAME else self.category
        if not self.is_counted:
            return "…"
        if column == PRIORITY:
            return f"{self.result.priority:.2f}"
        return self.result.adequacy if column == ADEQUACY else progress_text(self.result)

    def sort_key(self, column: int) -> Any:
        tally = self.result.tally
        if column == PRIORITY:
            return self.result.priority
        if column == PROGRESS:
            analysed = tally.images / max(tally.images + tally.missing, 1)
            return analysed, tally.suspects_reviewed / tally.suspects if tally.suspects else 1
        if column == CATEGORY:
            return ("", *CATEGORIES).index(self.category)
        return self.text(column).casefold()


class Lines(QAbstractTableModel):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.lines: list[Line] = []
        self._sorting = PRIORITY, Qt.SortOrder.DescendingOrder

    def load(self, lines: list[Line]) -> None:
        column, order = self._sorting
        lines = sorted(lines, key=lambda line: line.sort_key(NAME))
        is_descending = order == Qt.SortOrder.DescendingOrder
        lines.sort(key=lambda line: line.sort_key(column), reverse=is_descending)
        if lines != self.lines:
            self.beginResetModel()
            self.lines = lines
            self.endResetModel()

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = column, order
        self.load(self.lines)

    def rowCount(self, parent: Any = ROOT) -> int:
        return len(self.lines)

    def columnCount(self, parent: Any = ROOT) -> int:
        return len(COLUMNS)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        line, column, roles = self.lines[index.row()], index.column(), Qt.ItemDataRole
        if role == roles.DisplayRole:
            return line.text(column)
        if role == roles.ToolTipRole and line.is_counted:
            return f"<p>{html.escape(line.name)}<br>{html.escape(line.result.adequacy_reason)}"
        if role == roles.ForegroundRole and column == ADEQUACY and line.is_counted:
            return QColor(ADEQUACY_COLOURS[line.result.adequacy])
        if role == roles.BackgroundRole and column == PRIORITY and line.is_counted:
            return QColor(213, 94, 0, round(220 * line.result.priority))
        if role == roles.TextAlignmentRole and column != NAME:
            return Qt.AlignmentFlag.AlignCenter
        return None

    def headerData(
        self, section: int, orientation: Any, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title, tip = list(COLUMNS.items())[section]
        return {Qt.ItemDataRole.DisplayRole: title, Qt.ItemDataRole.ToolTipRole: tip}.get(role)


class WorklistPanel(Panel):
    chosen = Signal(str)
    """Carries a specimen's id."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.lines, self.table, self.summary = Lines(self), QTableView(), text()
        self._last = ""
        table, header = self.table, self.table.horizontalHeader()
        table.setModel(self.lines)
        table.setStyleSheet("* { font-size: 11px } QHeaderView::section { padding: 3px 0 }")
        table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        table.setWordWrap(False)
        table.setShowGrid(False)
        table.setTabKeyNavigation(False)
        table.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(26)
        header.setSortIndicator(PRIORITY, Qt.SortOrder.DescendingOrder)
        header.setHighlightSections(False)
        table.setSortingEnabled(True)
        header.setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for column, width in WIDTHS.items():
            table.setColumnWidth(column, width)
        table.clicked.connect(self._choose)
        table.activated.connect(self._choose)
        self.add(self.summary)
        self.add(table, stretch=1)
        self.lines.modelReset.connect(self._mark_last)
        self.session.tallies.changed.connect(self._refresh)
        for signal in (self.session.results.changed, self.session.project_changed):
            signal.connect(self._update)
        self._refresh()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._update()

    def _choose(self, index: Any) -> None:
        if self.isVisible():  # some desktops send both a click and an activation
            self._last = self.lines.lines[index.row()].specimen
            self.chosen.emit(self._last)

    def _mark_last(self) -> None:
        for number, line in enumerate(self.lines.lines):
            if line.specimen == self._last:
                self.table.setAutoScroll(False)
                self.table.selectRow(number)
                self.table.setAutoScroll(True)

    def _update(self) -> None:
        if self.isVisible() and (project := self.session.workspace.project):
            self.session.tallies.update(project.catalogue.members)
            self._refresh()

    def _refresh(self) -> None:
        project, tallies = self.session.workspace.project, self.session.tallies
        if project is None:
            self.summary.setText("Open a folder that has a subfolder for each patient.")
        if project is None or not self.isVisible():
            return
        catalogue = project.catalogue
        lines = [
            Line(
                specimen,
                catalogue.specimen_name(specimen),
                tallies.result_of(specimen),
                tallies.has_counted(specimen),
                catalogue.opinion(specimen).category,
            )
            for specimen in catalogue.members
        ]
        self.lines.load(lines)
        waiting = sum(not line.category for line in lines)
        summary = f"{len(lines):,} specimen(s), {waiting:,} without a category."
        if tallies.is_counting:
            summary += " Counting…"
        elif incomplete := sum(line.result.adequacy == "incomplete" for line in lines):
            summary += f" {incomplete:,} incomplete."
        self.summary.setText(summary)
