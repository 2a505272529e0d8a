"""A thumbnail with its marks and caption, as the gallery and the case view both show it."""

import html
from collections import Counter
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRect, QRectF, QSize, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPen, qGray
from qtpy.QtWidgets import QStyle

from napari_sputum.analysis.previews import group_window, thumbnail_window
from napari_sputum.analysis.result import Result, listed
from napari_sputum.core.arrays import Indices
from napari_sputum.core.geometry import Box
from napari_sputum.core.vocabulary import MALIGNANT, OTHER, UNSCORED
from napari_sputum.gui.widgets.drawings import LEFT, SELECTED, ink

MARGIN, LINE, STRIPE = 2, 13, 3
CAPTION = 2 * LINE + STRIPE
MOST_MARKS = 300
UNMARKED_FLAGS = {"", "shared cytoplasm", "borderline"}
"""Shared cytoplasm is too common in a smear, and borderline is in the caption."""
SCALE_BAR = 10.0
"""µm."""


def score_text(score: float) -> str:
    """Near 1 a third digit matters, since the threshold may lie there."""
    if np.isnan(score):
        return "–"
    return f"{score:.3f}" if 0.99 < score < 0.9995 else f"{score:.2f}"


def tile_size(side: int) -> QSize:
    return QSize(side + 2 * MARGIN, side + CAPTION + 2 * MARGIN)


class Tile(NamedTuple):
    result: Result
    row: int
    """The cell that is meant; of a group, the one that ranks first."""
    rows: Indices
    """All the cells that it stands for."""

    @classmethod
    def of_cell(cls, result: Result, row: int) -> "Tile":
        return cls(result, row, np.array([row]))

    @classmethod
    def of_group(cls, result: Result, row: int) -> "Tile":
        """The cell's whole group, or the cell if it is in none."""
        if group := result.cluster_ids[row]:
            return cls(result, row, np.flatnonzero(result.cluster_ids == group))
        return cls.of_cell(result, row)

    @property
    def is_group(self) -> bool:
        return len(self.rows) > 1

    def value(self, column: str) -> Any:
        return self.result.arrays[column][self.row]

    @property
    def window(self) -> Box:
        if self.is_group:
            return group_window(self.result, self.row, self.rows)
        return thumbnail_window(self.result.picture, self.value("y"), self.value("x"))

    @property
    def verdicts(self) -> Counter[str]:
        return Counter(filter(None, self.result.verdicts[self.rows].tolist()))

    @property
    def verdict(self) -> str:
        """The one that all its cells have, or ''."""
        return next((name for name, n in self.verdicts.items() if n == len(self.rows)), "")

    @property
    def call_in_words(self) -> str:
        call, cell_type = self.value("call"), self.value("cell_type")
        if call == MALIGNANT:
            return "Malignant?"
        if call == UNSCORED:
            return "Not judged"
        if "borderline" in self.value("flags"):
            return "Borderline"
        return str(call if cell_type == OTHER else cell_type).capitalize()

    @property
    def headline(self) -> str:
        if self.verdict:
            return f"✓ {self.verdict.capitalize()}"
        if reviewed := self.verdicts.total():
            return "✓ Mixed" if reviewed == len(self.rows) else f"✓ {reviewed} of {len(self.rows)}"
        return self.call_in_words

    @property
    def description(self) -> list[str]:
        model = f"Model: {self.value('call')}, {self.value('cell_type')}"
        lines = [
            self.result.picture.name,
            f"Group of {len(self.rows):,} cells" if self.is_group else "",
            f"Verdict: {self.verdict or listed(self.verdicts)}" if self.verdicts else "",
            f"{model}, score {score_text(self.value('score'))}",
            self.value("flags"),
        ]
        return list(filter(None, lines))

    def source(self, by_folder: bool) -> str:
        """Its image, or among several patients' cells, its image's folder."""
        picture = self.result.picture
        path = PurePosixPath(picture.name)
        if by_folder and path.parent.name and not picture.is_slide:
            return str(path.parent)
        return path.name if "#" in path.suffix else path.stem  # a scene keeps its number

    def text_for(self, role: int) -> str | None:
        """For a Qt model's tooltip and screen readers."""
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return ". ".join(self.description)
        return "<p>" + "<br>".join(map(html.escape, self.description))


TEXT_ROLES = Qt.ItemDataRole.ToolTipRole, Qt.ItemDataRole.AccessibleTextRole


def paint_tile(
    painter: QPainter, option: Any, tile: Tile, image: QImage | None, by_folder: bool = False
) -> None:
    place = option.rect.adjusted(MARGIN, MARGIN, -MARGIN, -MARGIN)
    square = QRect(place.x(), place.y(), place.width(), place.width())
    painter.save()
    font = painter.font()
    font.setPixelSize(11)
    painter.setFont(font)
    painter.fillRect(place, QColor(128, 128, 128, 48))
    if image is not None:
        painter.drawImage(square, image)
        _mark_nuclei(painter, square, tile)
    if tile.is_group:
        _badge(painter, square, f"{len(tile.rows):,} cells")
    elif set(tile.value("flags").split("; ")) - UNMARKED_FLAGS:
        _badge(painter, square, "⚑")
    _caption(painter, place.adjusted(0, square.height(), 0, 0), tile, tile.source(by_folder))
    if option.state & QStyle.StateFlag.State_Selected:
        pen = QPen(QColor(SELECTED), 2 * MARGIN)
        pen.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
        painter.setPen(pen)
        painter.drawRect(place)
    painter.restore()


def _mark_nuclei(painter: QPainter, square: QRect, tile: Tile) -> None:
    """The marks stay outside the nuclei, so that membrane and chromatin can be judged."""
    window, cells, scale = tile.window, tile.result.cells, tile.result.picture.scale
    zoom, rows = square.width() / window.shape[1], tile.rows[:MOST_MARKS]
    centres = (cells.centres[rows] + 0.5 - window[:2]) * zoom + (square.y(), square.x())
    radii = np.sqrt(tile.result.arrays["nucleus_area_um2"][rows] / np.pi) / scale * zoom
    painter.save()
    painter.setClipRect(square, Qt.ClipOperation.IntersectClip)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    if tile.is_group:
        rings = list(zip(centres.tolist(), (1.2 * radii + 1.5).tolist(), strict=True))
        for pen in (QPen(QColor(255, 255, 255, 150), 1.8), QPen(QColor(0, 0, 0, 200), 0.7)):
            painter.setPen(pen)
            for (y, x), radius in rings:
                painter.drawEllipse(QPointF(x, y), radius, radius)
        left, foot = square.x() + 5, square.bottom() - 4
        lines = [QLineF(left, foot, left + SCALE_BAR / scale * zoom, foot)]
    else:
        y, x = centres[0].tolist()
        near = min(1.3 * float(radii[0]) + 3, 0.42 * square.width())
        far = near + square.width() / 12
        sides = (0, 1), (1, 0), (0, -1), (-1, 0)
        lines = [QLineF(x + a * near, y + b * near, x + a * far, y + b * far) for a, b in sides]
    for colour, width in (("white", 3.2), ("black", 1.4)):
        painter.setPen(QPen(QColor(colour), width))
        for line in lines:
            painter.drawLine(line)
    painter.restore()


def _badge(painter: QPainter, square: QRect, words: str) -> None:
    badge = QRect(square.x(), square.y(), painter.fontMetrics().horizontalAdvance(words) + 6, LINE)
    painter.fillRect(badge, QColor(0, 0, 0, 170))
    painter.setPen(QColor("white"))
    painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, words)


def _caption(painter: QPainter, caption: QRect, tile: Tile, source: str) -> None:
    """A verdict fills it with colour. The model's call is a stripe as long as the score."""
    colour = QColor(tile.result.colour_of(tile.verdict or tile.value("call")))
    if tile.verdict:
        painter.fillRect(caption, colour)
    else:
        stripe = QRectF(caption.x(), caption.y(), caption.width(), STRIPE)
        painter.fillRect(stripe, QColor(*colour.getRgb()[:3], 90))
        stripe.setWidth(caption.width() * np.nan_to_num(tile.value("score"), nan=1))
        painter.fillRect(stripe, colour)
    on_colour = QColor("black" if qGray(colour.rgb()) > 170 else "white")
    pen, font = on_colour if tile.verdict else ink(), painter.font()
    line = QRect(caption.x() + 2, caption.y() + STRIPE - 1, caption.width() - 3, LINE + 1)
    for words, size, alpha, elide in (
        (tile.headline, 11, 255, Qt.TextElideMode.ElideRight),
        (source, 10, 180, Qt.TextElideMode.ElideMiddle),
    ):
        font.setPixelSize(size)
        pen.setAlpha(alpha)
        painter.setFont(font)
        painter.setPen(pen)
        painter.drawText(line, LEFT, painter.fontMetrics().elidedText(words, elide, line.width()))
        line.translate(0, LINE - 1)
