"""A grid of thumbnails. Python only ever touches the cells on view, however many there are."""

from typing import Any

from qtpy.QtCore import QPoint, QSize, Qt
from qtpy.QtGui import QRegion, QStandardItemModel
from qtpy.QtWidgets import QListView, QStyledItemDelegate

from napari_sputum.gui.state.runner import Runner
from napari_sputum.gui.widgets.cell_list import CellList
from napari_sputum.gui.widgets.drawings import painter_on
from napari_sputum.gui.widgets.thumbnails import Thumbnails
from napari_sputum.gui.widgets.tiles import MARGIN, TEXT_ROLES, paint_tile, tile_size

SIDE = 80
TILE = tile_size(SIDE)


def _pixels(view: QListView) -> int:
    return round(SIDE * float(view.devicePixelRatioF()))


class _Tiles(QStandardItemModel):
    """A row for each listed cell, and no items.

    To lay itself out, the view asks for the number of rows once for every row. This base class
    answers that without calling Python.
    """

    def __init__(self, cells: CellList) -> None:
        super().__init__(0, 1, cells)
        self._cells = cells
        cells.modelReset.connect(self._match)

    def _match(self) -> None:
        self.setRowCount(len(self._cells))

    def flags(self, index: Any) -> Any:
        return Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        return self._cells.tile(index.row()).text_for(role) if role in TEXT_ROLES else None


class _TilePainter(QStyledItemDelegate):
    def __init__(self, cells: CellList, thumbnails: Thumbnails) -> None:
        super().__init__(cells)
        self._cells, self._thumbnails = cells, thumbnails

    def sizeHint(self, option: Any, index: Any) -> QSize:
        return TILE

    def paint(self, painter: Any, option: Any, index: Any) -> None:
        tile, side = self._cells.tile(index.row()), _pixels(option.widget)
        paint_tile(
            painter, option, tile, self._thumbnails.of(tile, side), self._cells.spans_folders
        )


class Gallery(QListView):
    def __init__(self, cells: CellList, loader: Runner) -> None:
        super().__init__()
        self._cells, self.thumbnails = cells, Thumbnails(loader)
        self.setModel(_Tiles(cells))
        self.setItemDelegate(_TilePainter(cells, self.thumbnails))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setGridSize(TILE)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().setSingleStep(TILE.height() // 3)
        self.setMinimumHeight(TILE.height() + 4)
        for signal in (cells.modelReset, cells.dataChanged, self.thumbnails.loaded):
            signal.connect(self._redraw)

    @property
    def across(self) -> int:
        return max(1, (int(self.viewport().width()) - 1) // TILE.width())

    def _redraw(self) -> None:
        self.viewport().update()

    def visualRegionForSelection(self, selection: Any) -> QRegion:
        """Qt would work out the place of every selected cell."""
        return QRegion(self.viewport().rect())

    def keyboardSearch(self, search: str) -> None:
        """Tiles have no text, and Qt would look through them all."""

    def paintEvent(self, event: Any) -> None:
        super().paintEvent(event)
        if not len(self._cells):
            painter = painter_on(self.viewport())
            centred = Qt.AlignmentFlag.AlignCenter
            painter.drawText(self.viewport().rect(), centred, "No cells to show.")
            painter.end()
        first = max(self.indexAt(QPoint(MARGIN, 0)).row(), 0)
        page = (self.viewport().height() // TILE.height() + 2) * self.across
        soon_on_view = range(first, min(first + 2 * page, len(self._cells)))
        self.thumbnails.request(map(self._cells.tile, soon_on_view), _pixels(self))
