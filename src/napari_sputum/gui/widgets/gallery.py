"""A grid of thumbnails. Python only ever touches the cells on view, however many there are."""

import html
from typing import Any

from qtpy.QtCore import QPoint, QRect, QSize, Qt
from qtpy.QtGui import QColor, QPen, QRegion, QStandardItemModel
from qtpy.QtWidgets import QListView, QStyle, QStyledItemDelegate

from napari_sputum.core.vocabulary import OTHER, UNSCORED
from napari_sputum.gui.state.runner import Runner
from napari_sputum.gui.widgets.cell_list import CellList, score_text
from napari_sputum.gui.widgets.drawings import LEFT, RIGHT, SELECTED, painter_on
from napari_sputum.gui.widgets.thumbnails import Thumbnails

SIDE, CAPTION, MARGIN = 80, 16, 2
TILE = QSize(SIDE + 2 * MARGIN, SIDE + CAPTION + 2 * MARGIN)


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
        roles = Qt.ItemDataRole
        if role not in (roles.ToolTipRole, roles.AccessibleTextRole):
            return None
        shown = "image", "call", "cell_type", "flags"
        lines = filter(None, (str(self._cells.value(index.row(), name)) for name in shown))
        if role == roles.AccessibleTextRole:
            return ", ".join(lines)
        return "<p>" + "<br>".join(map(html.escape, lines))


class _TilePainter(QStyledItemDelegate):
    def __init__(self, cells: CellList, thumbnails: Thumbnails) -> None:
        super().__init__(cells)
        self._cells, self._thumbnails = cells, thumbnails

    def sizeHint(self, option: Any, index: Any) -> QSize:
        return TILE

    def paint(self, painter: Any, option: Any, index: Any) -> None:
        position, place = index.row(), option.rect.adjusted(MARGIN, MARGIN, -MARGIN, -MARGIN)
        shown = "score", "call", "cell_type", "verdict", "flags"
        score, call, cell_type, verdict, flags = (self._cells.value(position, n) for n in shown)
        painter.save()
        painter.fillRect(place, QColor(self._cells.colour_of(verdict or call)))
        if (image := self._thumbnails.at(position)) is not None:
            painter.drawImage(QRect(place.x(), place.y(), SIDE, SIDE), image)
        caption, font = place.adjusted(3, SIDE, -3, 0), painter.font()
        font.setPixelSize(11)
        painter.setFont(font)
        painter.setPen(QColor("black" if (verdict or call) == UNSCORED else "white"))  # on yellow
        painter.drawText(caption, LEFT, f"✓ {verdict}" if verdict else score_text(score))
        if not verdict:
            # Shared cytoplasm is too common in a smear to be worth a mark on the thumbnail.
            mark = "⚑ " if flags not in ("", "shared cytoplasm") else ""
            name = call if cell_type == OTHER else cell_type
            painter.drawText(caption, RIGHT, f"{mark}{name[:3]}.")
        if option.state & QStyle.StateFlag.State_Selected:
            pen = QPen(QColor(SELECTED), 2 * MARGIN)
            pen.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
            painter.setPen(pen)
            painter.drawRect(place)
        painter.restore()


class Gallery(QListView):
    def __init__(self, cells: CellList, loader: Runner) -> None:
        super().__init__()
        self._cells, self.thumbnails = cells, Thumbnails(cells, loader)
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
        self.thumbnails.request(soon_on_view, round(SIDE * self.devicePixelRatioF()))
