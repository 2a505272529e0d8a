"""A grid of thumbnails. It only ever touches the cells on view, so their number does not matter."""

import html
from collections import OrderedDict
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QRect, Qt, Signal
from qtpy.QtGui import QColor, QImage, QKeySequence, QPen, QShortcut
from qtpy.QtWidgets import QAbstractScrollArea, QToolTip

from napari_sputum.analysis.previews import thumbnail
from napari_sputum.core.arrays import Array
from napari_sputum.core.picture import Picture
from napari_sputum.core.vocabulary import OTHER, UNSCORED, colour_of
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.widgets.cell_list import CellList, score_text
from napari_sputum.gui.widgets.drawings import LEFT, RIGHT, ink, painter_on

SIDE, CAPTION, GAP = 80, 16, 4
WIDTH, HEIGHT = SIDE + GAP, SIDE + CAPTION + GAP
KEPT = 2000
ARROWS = {"Left": (0, -1), "Right": (0, 1), "Up": (-1, 0), "Down": (1, 0)}
Key = tuple[object, float | None, int, int]


class Gallery(QAbstractScrollArea):
    picked = Signal(int)

    def __init__(self, cells: CellList, loader: Runner) -> None:
        super().__init__()
        self._cells, self._loader = cells, loader
        self.current: int | None = None
        self.thumbnails: OrderedDict[Key, QImage] = OrderedDict()
        self._requested: set[Key] = set()
        self.setMinimumHeight(HEIGHT + 4)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setSingleStep(HEIGHT // 3)
        for key, step in ARROWS.items():  # wherever the focus is, as for the verdicts
            QShortcut(QKeySequence(key), self).activated.connect(partial(self._move, *step))
        cells.modelReset.connect(self._lay_out)
        cells.dataChanged.connect(self._redraw)

    @property
    def across(self) -> int:
        return max(1, int(self.viewport().width()) // WIDTH)

    def _lay_out(self) -> None:
        height, bar = self.viewport().height(), self.verticalScrollBar()
        bar.setRange(0, max(0, -(-len(self._cells) // self.across) * HEIGHT - height))
        bar.setPageStep(height)
        self._redraw()

    def _redraw(self) -> None:
        self.viewport().update()

    def resizeEvent(self, event: Any) -> None:
        self._lay_out()
        self.highlight(self.current)

    def highlight(self, position: int | None, reveal: bool = True) -> None:
        self.current = position
        if position is not None and reveal:
            top, bar = position // self.across * HEIGHT, self.verticalScrollBar()
            bar.setValue(min(top, max(bar.value(), top + HEIGHT - self.viewport().height())))
        self._redraw()

    def place_of(self, position: int) -> QRect:
        line, column = divmod(position, self.across)
        return QRect(
            2 + column * WIDTH,
            2 + line * HEIGHT - self.verticalScrollBar().value(),
            SIDE,
            SIDE + CAPTION,
        )

    def _position_at(self, point: Any) -> int | None:
        column = point.x() // WIDTH
        position = (point.y() + self.verticalScrollBar().value()) // HEIGHT * self.across + column
        return int(position) if column < self.across and 0 <= position < len(self._cells) else None

    def mousePressEvent(self, event: Any) -> None:
        if (position := self._position_at(event.position().toPoint())) is not None:
            self.picked.emit(position)

    def _move(self, down: int, right: int) -> None:
        if len(self._cells):
            position = 0 if self.current is None else self.current + down * self.across + right
            self.picked.emit(min(max(position, 0), len(self._cells) - 1))

    def viewportEvent(self, event: Any) -> bool:
        if (
            event.type() == QEvent.Type.ToolTip
            and (position := self._position_at(event.pos())) is not None
        ):
            shown = ("image", "call", "cell_type", "flags")
            lines = [str(self._cells.value(position, name)) for name in shown]
            QToolTip.showText(
                event.globalPos(), "<p>" + "<br>".join(map(html.escape, filter(None, lines))), self
            )
            return True
        return bool(super().viewportEvent(event))

    def paintEvent(self, event: Any) -> None:
        painter = painter_on(self.viewport())
        if not len(self._cells):
            painter.drawText(
                self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, "No cells to show."
            )
        first = self.verticalScrollBar().value() // HEIGHT * self.across
        count = (self.viewport().height() // HEIGHT + 2) * self.across
        missing: dict[Key, Picture] = {}
        for position in range(first, min(first + 2 * count, len(self._cells))):  # and the next page
            image, y, x = self._cells.selection_at(position)
            picture = self._cells.results[image].picture
            key = picture.pyramid, picture.pixel_size, round(y), round(x)
            if key not in self.thumbnails:
                missing[key] = picture
            if position < first + count:
                self._paint_cell(painter, position, self.thumbnails.get(key))
        painter.end()
        if not missing.keys() <= self._requested:
            self._requested = set(missing)
            side = round(SIDE * self.devicePixelRatioF())
            self._loader.submit("", lambda request: self._load(missing, side, request))

    def _paint_cell(self, painter: Any, position: int, image: QImage | None) -> None:
        place = self.place_of(position)
        shown = ("score", "call", "cell_type", "verdict", "flags")
        score, call, cell_type, verdict, flags = (self._cells.value(position, n) for n in shown)
        painter.fillRect(place, QColor(colour_of(verdict or call)))
        if image is not None:
            painter.drawImage(QRect(place.x(), place.y(), SIDE, SIDE), image)
        caption = place.adjusted(3, SIDE, -3, 0)
        painter.setPen(QColor("black" if (verdict or call) == UNSCORED else "white"))  # on yellow
        painter.drawText(caption, LEFT, f"✓ {verdict}" if verdict else score_text(score))
        if not verdict:
            # Shared cytoplasm is too common in a smear to be worth a mark on the thumbnail.
            mark = "⚑ " if flags not in ("", "shared cytoplasm") else ""
            name = call if cell_type == OTHER else cell_type
            painter.drawText(caption, RIGHT, f"{mark}{name[:3]}.")
        if position == self.current:
            painter.setPen(QPen(ink(), 3))
            painter.drawRect(place)

    def _load(self, missing: dict[Key, Picture], side: int, request: Request) -> None:
        for key, picture in missing.items():
            request.progress(0)
            request.deliver(self._loaded, key, thumbnail(picture, key[2], key[3], side))

    def _loaded(self, key: Key, rgb: Array) -> None:
        side, pixels = len(rgb), rgb.tobytes()
        self.thumbnails[key] = QImage(
            pixels, side, side, 3 * side, QImage.Format.Format_RGB888
        ).copy()
        self._requested.discard(key)
        if len(self.thumbnails) > KEPT:
            self.thumbnails.popitem(last=False)
        self._redraw()
