"""Keeps the selection of a Qt view and that of the cell list the same."""

from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QItemSelection, QItemSelectionModel, QObject, QTimer, Signal
from qtpy.QtWidgets import QAbstractItemView

from napari_sputum.gui.widgets.cell_list import CellList


class SelectionLink(QObject):
    picked = Signal()
    """The user has clicked or moved to a cell. One gesture may make several changes first."""

    def __init__(self, view: QAbstractItemView, cells: CellList) -> None:
        super().__init__(view)
        self._view, self._cells = view, cells
        self._is_copying = False
        self._gesture = QTimer(self)
        self._gesture.setSingleShot(True)
        self._gesture.timeout.connect(self.picked)
        view.pressed.connect(self._pressed)
        view.selectionModel().selectionChanged.connect(self._to_list)
        view.installEventFilter(self)
        cells.modelAboutToBeReset.connect(self._clear)
        cells.selection_changed.connect(self._to_view)

    def reveal(self) -> None:
        if self._cells.current is not None and self._view.isVisible():
            self._view.scrollTo(self._view.currentIndex())

    def eventFilter(self, view: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Show:
            self._to_view()
            self.reveal()
        return False

    def _pressed(self) -> None:
        self._gesture.start(0)

    def _clear(self) -> None:
        self._view.selectionModel().reset()  # which emits nothing

    def _to_list(self) -> None:
        if self._is_copying:
            return
        selected = np.zeros(len(self._cells), bool)
        for run in self._view.selectionModel().selection():
            selected[run.top() : run.bottom() + 1] = True
        before, self._is_copying = self._cells.current, True
        self._cells.select(np.flatnonzero(selected), self._view.currentIndex().row())
        self._is_copying = False
        if self._cells.current != before:
            self._gesture.start(0)

    def _to_view(self) -> None:
        view, cells = self._view, self._cells
        if self._is_copying or not view.isVisible():
            return
        model, runs = view.model(), QItemSelection()
        last_column = model.columnCount() - 1
        edges = np.flatnonzero(np.diff(cells.is_selected, prepend=False, append=False))
        for start, end in edges.reshape(-1, 2).tolist():
            runs.select(model.index(start, 0), model.index(end - 1, last_column))
        self._is_copying = True
        if cells.current is not None:
            view.setAutoScroll(False)  # a new result must not scroll the list from under the user
            view.setCurrentIndex(model.index(cells.current, max(view.currentIndex().column(), 0)))
            view.setAutoScroll(True)
        view.clearSelection()  # or Qt would compare every old run with every new one
        view.selectionModel().select(runs, QItemSelectionModel.SelectionFlag.Select)
        self._is_copying = False
