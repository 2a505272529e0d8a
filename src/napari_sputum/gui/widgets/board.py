"""Tiles in titled rows that share one selection, and are sized to fill the room they get."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qtpy.QtCore import QAbstractListModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtWidgets import QFrame, QListView, QStyledItemDelegate, QWidget

from napari_sputum.analysis.result import Result
from napari_sputum.gui.state.runner import Runner
from napari_sputum.gui.widgets.basics import text
from napari_sputum.gui.widgets.thumbnails import Thumbnails
from napari_sputum.gui.widgets.tiles import TEXT_ROLES, Tile, paint_tile, tile_size

SIDES = range(176, 63, -2)
"""Of a thumbnail, in pixels."""
ENOUGH = 96
"""More cells are worth more than thumbnails beyond this size."""
TITLE, SCROLL_BAR = 22, 16
ROOT = QModelIndex()
Place = tuple[int, int]
"""A row, and a position in it."""


def fit(counts: Sequence[int], width: int, height: int) -> tuple[int, list[int]]:
    """The side of a thumbnail and the lines for each row. Earlier rows get spare lines first."""

    def lines_for(side: int) -> tuple[list[int], int]:
        size = tile_size(side)
        across = max(width // size.width(), 1)
        wanted, lines = [-(-count // across) for count in counts], [min(n, 1) for n in counts]
        spare = height // size.height() - sum(lines)
        while spare > 0 and lines != wanted:
            for number in range(len(lines)):
                if spare > 0 and lines[number] < wanted[number]:
                    lines[number], spare = lines[number] + 1, spare - 1
        shown = sum(min(count, n * across) for count, n in zip(counts, lines, strict=True))
        return lines, shown if spare >= 0 else -1

    least = min(max(ENOUGH, height // 10), SIDES[0])
    fitting = [side for side in SIDES if lines_for(side)[1] >= 0] or [SIDES[-1]]
    large = [side for side in fitting if side >= least] or fitting[:3]
    side = max(large, key=lambda side: lines_for(side)[1])
    return side, lines_for(side)[0]


class _Tiles(QAbstractListModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.tiles: list[Tile] = []

    def rowCount(self, parent: Any = ROOT) -> int:
        return len(self.tiles)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        return self.tiles[index.row()].text_for(role) if role in TEXT_ROLES else None


class _TilePainter(QStyledItemDelegate):
    def __init__(self, board: "Board") -> None:
        super().__init__(board)
        self._board = board

    def sizeHint(self, option: Any, index: Any) -> QSize:
        return tile_size(self._board.side)

    def paint(self, painter: Any, option: Any, index: Any) -> None:
        tile = index.model().tiles[index.row()]
        image = self._board.thumbnails.of(tile, self._board.pixels)
        paint_tile(painter, option, tile, image)


class Board(QWidget):
    picked = Signal()
    double_clicked = Signal()

    def __init__(self, count: int, loader: Runner) -> None:
        super().__init__()
        self.thumbnails, self.side = Thumbnails(loader), SIDES[-1]
        self.current: Place | None = None
        self.titles = [text() for _ in range(count)]
        self._models = [_Tiles(self) for _ in range(count)]
        self.views = [self._view(number) for number in range(count)]
        for title in self.titles:
            title.setParent(self)
            title.setWordWrap(False)
            title.setStyleSheet("font-weight: bold")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        smallest = tile_size(SIDES[-1])
        self.setMinimumSize(2 * smallest.width() + SCROLL_BAR, count * (TITLE + smallest.height()))
        self.thumbnails.loaded.connect(self._redraw)

    def _view(self, number: int) -> QListView:
        view = QListView(self)
        view.setModel(self._models[number])
        view.setItemDelegate(_TilePainter(self))
        view.setFlow(QListView.Flow.LeftToRight)
        view.setWrapping(True)
        view.setResizeMode(QListView.ResizeMode.Adjust)
        view.setFrameShape(QFrame.Shape.NoFrame)
        view.setStyleSheet("QListView { background: transparent; padding: 0; border: 0 }")
        view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # On release too, since a drag moves Qt's selection, and a verdict goes to ours.
        for signal in (view.pressed, view.clicked):
            signal.connect(lambda index: self._clicked((number, index.row())))
        view.entered.connect(lambda _: self.select(self.current))
        view.doubleClicked.connect(self.double_clicked)
        view.verticalScrollBar().valueChanged.connect(self._request)
        return view

    @property
    def pixels(self) -> int:
        return round(self.side * float(self.devicePixelRatioF()))

    @property
    def across(self) -> int:
        return max((int(self.width()) - SCROLL_BAR) // int(tile_size(self.side).width()), 1)

    @property
    def rows(self) -> list[list[Tile]]:
        return [model.tiles for model in self._models]

    @property
    def tile(self) -> Tile | None:
        return self.rows[self.current[0]][self.current[1]] if self.current else None

    def places(self) -> Iterator[tuple[Place, Tile]]:
        for number, tiles in enumerate(self.rows):
            for position, tile in enumerate(tiles):
                yield (number, position), tile

    def fill(self, rows: Sequence[list[Tile]]) -> None:
        for model, tiles in zip(self._models, rows, strict=True):
            model.beginResetModel()
            model.tiles = tiles
            model.endResetModel()
        self.current = None
        self._arrange()

    def update_verdicts(self, results: Mapping[str, Result]) -> None:
        """In place, so that no cell moves from under the reviewer's eye."""
        for tiles in self.rows:
            tiles[:] = [tile._replace(result=results[tile.result.picture.name]) for tile in tiles]
        self._redraw()

    def select(self, place: Place | None) -> None:
        self.current = place
        for view in self.views:
            view.clearSelection()
        if place:
            view, index = self.views[place[0]], self._models[place[0]].index(place[1])
            view.selectionModel().select(index, view.selectionModel().SelectionFlag.Select)
            view.scrollTo(index)

    def pick(self, place: Place) -> None:
        self.select(place)
        self.picked.emit()

    def _clicked(self, place: Place) -> None:
        self.setFocus()
        self.pick(place)

    def step(self, down: int, right: int) -> None:
        places = [place for place, _ in self.places()]
        if not places:
            return
        if self.current is None:
            self.pick(places[0])
        elif right:
            self.pick(places[min(max(places.index(self.current) + right, 0), len(places) - 1)])
        else:
            number, position = self.current
            others = [n for n, tiles in enumerate(self.rows) if tiles and (n - number) * down > 0]
            if (below := (number, position + down * self.across)) in places:
                self.pick(below)
            elif others:
                self.pick((others[0] if down > 0 else others[-1], 0))

    def resizeEvent(self, event: Any) -> None:
        self._arrange()

    def _arrange(self) -> None:
        room = self.width() - SCROLL_BAR, self.height() - len(self.views) * TITLE
        self.side, lines = fit([len(tiles) for tiles in self.rows], *room)
        size, top = tile_size(self.side), 0
        for title, view, count in zip(self.titles, self.views, lines, strict=True):
            title.setGeometry(0, top, self.width(), TITLE)
            view.setGridSize(size)
            width, height = self.across * size.width() + SCROLL_BAR, count * size.height()
            view.setGeometry(0, top + TITLE, width, height)
            view.setVisible(count > 0)
            view.doItemsLayout()
            top += TITLE + height
        self._request()

    def _request(self) -> None:
        """The tiles on view, and then the next line of each row."""
        shown, soon, line = [], [], tile_size(self.side).height()
        for view, tiles in zip(self.views, self.rows, strict=True):
            first = view.verticalScrollBar().value() * self.across
            last = first + view.height() // line * self.across
            shown += tiles[first:last]
            soon += tiles[last : last + self.across]
        self.thumbnails.request([*shown, *soon], self.pixels)

    def _redraw(self) -> None:
        for view in self.views:
            view.viewport().update()
