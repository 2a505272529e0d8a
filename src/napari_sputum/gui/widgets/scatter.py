"""Two features of the listed cells against each other. A click or a lasso selects cells."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QPen, QPolygonF
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget
from skimage.measure import points_in_poly

from napari_sputum.core.arrays import Array, Indices
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, FEATURES, MALIGNANT
from napari_sputum.gui.widgets.basics import choice, row
from napari_sputum.gui.widgets.cell_list import CellList
from napari_sputum.gui.widgets.drawings import LINE, RIGHT, SELECTED, ink, painter_on

MARGIN = 38
LEAST_LASSO = 5
"""Pixels across. A smaller drag is a click."""


def _stamp(pixels: Array, dots: Array, side: int, colour: str) -> None:
    x, y = (dots[:, None] + np.argwhere(np.ones((side, side))) - 1).reshape(-1, 2).T
    pixels[y, x] = QColor(colour).rgba()


class Plot(QWidget):
    """Dots are set straight into an image, which stays quick with 50,000 of them."""

    picked = Signal(object)
    """Carries the positions of the cells to select."""

    def __init__(self, cells: CellList) -> None:
        super().__init__()
        self._cells = cells
        self.features = ["nucleus_area_um2", "nc_ratio"]
        self._lasso: list[tuple[float, float]] = []
        self.setMinimumHeight(80)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setToolTip("Click a cell, or draw around many. Shift or Ctrl adds to the selection.")

    def _axis(self, name: str) -> tuple[Array, Array]:
        """Each cell's place from 0 to 1, and the values at the start, middle and end."""
        values = self._cells.columns[name][self._cells.order].astype(float)
        skewed = name in FEATURES and FEATURES[name].skewed
        values = np.nan_to_num(np.log(values.clip(1e-3)) if skewed else values)
        ticks = np.linspace(values.min(), values.max(), 3)
        return (values - ticks[0]) / max(np.ptp(ticks), 1e-9), np.exp(ticks) if skewed else ticks

    def dots(self) -> Array:
        """Where each listed cell is drawn, as (x, y)."""
        if not len(self._cells) or not all(name in self._cells.columns for name in self.features):
            return np.zeros((0, 2), int)
        across, up = (self._axis(name)[0] for name in self.features)
        size = self.width() - MARGIN - 12, self.height() - LINE - 12
        return np.column_stack([MARGIN + 5 + across * size[0], 5 + (1 - up) * size[1]]).astype(int)

    def mousePressEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._lasso = [(event.position().x(), event.position().y())]

    def mouseMoveEvent(self, event: Any) -> None:
        if self._lasso:
            self._lasso.append((event.position().x(), event.position().y()))
            self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        lasso, self._lasso = np.array(self._lasso), []
        self.update()
        if not len(lasso) or not len(dots := self.dots()):
            return
        caught: Indices
        if np.ptp(lasso, axis=0).max() < LEAST_LASSO:
            caught = np.array([np.hypot(*(dots - lasso[0]).T).argmin()])
        else:
            caught = np.flatnonzero(points_in_poly(dots + 1, lasso))
        keys = Qt.KeyboardModifier
        if event.modifiers() & (keys.ShiftModifier | keys.ControlModifier):
            caught = np.append(caught, np.flatnonzero(self._cells.is_selected))
        self.picked.emit(caught)

    def paintEvent(self, event: Any) -> None:
        if not len(dots := self.dots()):
            return
        columns, order = self._cells.columns, self._cells.order
        classes = np.where(
            columns["verdict"][order] != "", columns["verdict"][order], columns["call"][order]
        )
        pixels = np.zeros((self.height(), self.width()), np.uint32)
        side = 4 if len(dots) < 3000 else 2
        _stamp(pixels, dots[self._cells.is_selected] - 2, side + 4, SELECTED)
        for name in dict.fromkeys([DEBRIS, BENIGN, MALIGNANT, *set(classes)]):
            _stamp(pixels, dots[classes == name], side, self._cells.colour_of(name))
        painter, raw = painter_on(self), pixels.tobytes()
        painter.drawImage(
            0, 0, QImage(raw, self.width(), self.height(), QImage.Format.Format_ARGB32)
        )
        frame = QRectF(MARGIN, 0.5, self.width() - MARGIN - 1, self.height() - LINE - 1)
        painter.drawRect(frame)
        sides = Qt.AlignmentFlag
        for tick, side in zip(
            self._axis(self.features[0])[1],
            (sides.AlignLeft, sides.AlignHCenter, sides.AlignRight),
            strict=True,
        ):
            painter.drawText(
                QRectF(MARGIN, frame.bottom(), frame.width(), LINE), side, f"{tick:.3g}"
            )
        for step, tick in enumerate(self._axis(self.features[1])[1]):
            painter.drawText(
                QRectF(0, (frame.height() - LINE) * (1 - step / 2), MARGIN - 3, LINE),
                RIGHT,
                f"{tick:.2g}" if abs(tick) < 10 else f"{tick:.0f}",
            )
        painter.drawPolygon(QPolygonF([QPointF(*point) for point in self._lasso]))
        if self._cells.current is not None:
            painter.setPen(QPen(ink(), 2))
            painter.drawEllipse(QPointF(*(dots[self._cells.current] + 1.0)), 7, 7)
        painter.end()


class Scatter(QWidget):
    def __init__(self, cells: CellList) -> None:
        super().__init__()
        self.plot = Plot(cells)
        options = {"Score": "score"} | {feature.title: name for name, feature in FEATURES.items()}
        self.axes = [choice(options), choice(options)]
        for box, name in zip(self.axes, self.plot.features, strict=True):
            box.setCurrentIndex(box.findData(name))
            box.currentIndexChanged.connect(self._redraw)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(line := row(QLabel("x"), self.axes[0], QLabel("y"), self.axes[1], wide=1))
        line.setStretch(3, 1)
        layout.addWidget(self.plot, 1)
        cells.modelReset.connect(self._redraw)
        cells.dataChanged.connect(self._redraw)
        cells.selection_changed.connect(self._redraw)
        self.setFocusProxy(self.plot)

    def _redraw(self) -> None:
        self.plot.features = [box.currentData() for box in self.axes]
        self.plot.update()
