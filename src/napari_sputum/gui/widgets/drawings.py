"""Small plots that Qt paints directly, since they are redrawn at every key press."""

from typing import Any

import numpy as np
from napari.settings import get_settings
from napari.utils.theme import get_theme
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_sputum.core.arrays import Array
from napari_sputum.core.vocabulary import BENIGN, COLOURS, FEATURES, MALIGNANT

LINE = 14
SELECTED = "#00E676"
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def ink() -> QColor:
    """The theme's colour for text."""
    return QColor(*get_theme(get_settings().appearance.theme).text.as_rgb_tuple()[:3])


def painter_on(widget: QWidget) -> QPainter:
    painter = QPainter(widget)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    font = painter.font()
    font.setPixelSize(11)
    painter.setFont(font)
    painter.setPen(ink())
    return painter


class Curve(QWidget):
    """Values from left to right, with an optional dotted level."""

    def __init__(self, title: str, level: float | None = None) -> None:
        super().__init__()
        self._title, self._level = title, level
        self.values = np.zeros(0)
        self.setMinimumSize(90, 64)

    def plot(self, values: Array) -> None:
        self.values = values
        self.update()

    def paintEvent(self, event: Any) -> None:
        if len(self.values) < 2:
            return
        painter = painter_on(self)
        painter.drawText(QRectF(0, 0, self.width(), LINE), LEFT, self._title)
        top = max(self.values.max(), (self._level or 0) * 1.2, 1e-9)
        bottom, height = self.height() - LINE, self.height() - 2 * LINE - 2
        span = (
            f"up to {self.values.max():.0f}°"
            if self._level
            else f"{len(self.values)} steps, ending at {self.values[-1]:.3g}"
        )
        painter.drawText(QRectF(0, bottom, self.width(), LINE), LEFT, span)
        painter.drawLine(0, bottom, self.width(), bottom)
        if self._level:
            painter.setPen(QPen(ink(), 1, Qt.PenStyle.DotLine))
            painter.drawLine(
                QPointF(0, y := bottom - height * self._level / top), QPointF(self.width(), y)
            )
        across = np.linspace(1, self.width() - 1, len(self.values))
        points = zip(across, bottom - height * self.values / top, strict=True)
        painter.setPen(QPen(QColor("#56B4E9"), 1.5))
        painter.drawPolyline(QPolygonF([QPointF(x, y) for x, y in points]))
        painter.end()


class Ranges(QWidget):
    """A cell's features, each as a tick over the ranges of benign and malignant cells."""

    def __init__(self, names: list[str]) -> None:
        super().__init__()
        self.names = names
        self.values: dict[str, float] = {}
        self._ranges = np.zeros((2, 2, len(names)))
        self.setMinimumSize(220, LINE * len(names))
        self.setToolTip(
            "Bars span the middle 80% of the benign (blue) and malignant (orange) cells "
            "that the classifier was fitted on."
        )

    def plot(self, values: dict[str, float], ranges: Array) -> None:
        """`ranges` is (benign or malignant, low or high, feature)."""
        self.values, self._ranges = values, ranges
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = painter_on(self)
        left, width = 154, self.width() - 158
        for line, (name, value) in enumerate(self.values.items()):
            top = line * LINE
            painter.drawText(QRectF(0, top, left, LINE), LEFT, FEATURES[name].title)
            painter.drawText(QRectF(0, top, left - 5, LINE), RIGHT, f"{value:.3g}")
            marks = np.append(self._ranges[..., line], value)
            marks = np.log(marks.clip(1e-3)) if FEATURES[name].skewed else marks
            marks = left + width * (marks - marks.min()) / max(np.ptp(marks), 1e-9)
            for bar, label in enumerate((BENIGN, MALIGNANT)):
                low, high = marks[2 * bar : 2 * bar + 2]
                painter.fillRect(
                    QRectF(low, top + 3 + 4 * bar, max(high - low, 1), 4), QColor(COLOURS[label])
                )
            painter.fillRect(QRectF(marks[-1] - 1, top + 1, 2, LINE - 2), ink())
        painter.end()
