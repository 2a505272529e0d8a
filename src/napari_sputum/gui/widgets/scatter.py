"""Two features of the listed cells against each other. A click selects the nearest."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QPen
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget

from napari_sputum.core.arrays import Array
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, FEATURES, MALIGNANT, colour_of
from napari_sputum.gui.widgets.basics import choice, row
from napari_sputum.gui.widgets.cell_list import CellList
from napari_sputum.gui.widgets.drawings import LINE, RIGHT, ink, painter_on

MARGIN = 38


class Plot(QWidget):
    """Dots are set straight into an image, which stays quick with 50,000 of them."""

    picked = Signal(int)

    def __init__(self, cells: CellList) -> None:
        super().__init__()
        self._cells = cells
        self.features = ["nucleus_area_um2", "nc_ratio"]
        self.current: int | None = None
        self.setMinimumHeight(80)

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
        if len(dots := self.dots()):
            self.picked.emit(
                int(np.hypot(*(dots - (event.position().x(), event.position().y())).T).argmin())
            )

    def paintEvent(self, event: Any) -> None:
        if not len(dots := self.dots()):
            return
        columns, order = self._cells.columns, self._cells.order
        classes = np.where(
            columns["verdict"][order] != "", columns["verdict"][order], columns["call"][order]
        )
        pixels = np.zeros((self.height(), self.width()), np.uint32)
        spread = np.argwhere(np.ones((4, 4) if len(dots) < 3000 else (2, 2))) - 1
        for name in dict.fromkeys([DEBRIS, BENIGN, MALIGNANT, *set(classes)]):
            x, y = (dots[classes == name, None] + spread).reshape(-1, 2).T
            pixels[y, x] = QColor(colour_of(name)).rgba()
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
        if self.current is not None and self.current < len(dots):
            painter.setPen(QPen(ink(), 2))
            painter.drawEllipse(QPointF(*(dots[self.current] + 1.0)), 6, 6)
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

    def _redraw(self) -> None:
        self.plot.features = [box.currentData() for box in self.axes]
        self.plot.update()
