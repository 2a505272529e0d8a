"""A specimen's result in words, and its differential count as bars."""

from typing import Any

from qtpy.QtCore import QLineF, QRectF, QSize
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_sputum.analysis.result import listed
from napari_sputum.analysis.specimens import SpecimenResult
from napari_sputum.core.vocabulary import CELL_TYPES, colour_of
from napari_sputum.gui.widgets.basics import text
from napari_sputum.gui.widgets.drawings import LEFT, RIGHT, painter_on

ADEQUACY_COLOURS = {"adequate": "#009E73", "inadequate": "#CC79A7", "incomplete": "#E69F00"}
PRIORITY_HELP = "How urgently a person should look, from 0 to 1. A rank, not a risk."
LINE = 21


def progress_text(result: SpecimenResult) -> str:
    tally = result.tally
    if result.adequacy == "incomplete":
        return f"{tally.images:,}/{tally.images + tally.missing:,} images"
    return f"{tally.suspects_reviewed:,}/{tally.suspects:,} cells" if tally.suspects else "–"


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


class Differential(QWidget):
    """A line for each type that occurs: its count, its share, and a bar with the interval."""

    def __init__(self) -> None:
        super().__init__()
        self.shares: dict[str, tuple[int, float, float, float]] = {}
        self.own_colours: tuple[tuple[str, str], ...] = ()
        self.setToolTip("Each type's share of the judged cells. The line is its 95% interval.")

    def plot(self, shares: dict[str, tuple[int, float, float, float]]) -> None:
        self.shares = {name: values for name, values in shares.items() if values[0] > 0}
        self.setFixedHeight(LINE * len(self.shares))
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(150, LINE * len(self.shares))

    def paintEvent(self, event: Any) -> None:
        painter, width = painter_on(self), self.width()
        for number, (name, (count, share, low, high)) in enumerate(self.shares.items()):
            words = QRectF(0, number * LINE, width, LINE - 7)
            painter.drawText(words, LEFT, name.capitalize())
            painter.drawText(words.adjusted(0, 0, -40, 0), RIGHT, f"{count:,}")
            painter.drawText(words, RIGHT, _percent(share))
            bar = QRectF(0, words.bottom(), width, 5)
            painter.fillRect(bar, QColor(128, 128, 128, 48))
            bar.setWidth(width * share)
            painter.fillRect(bar, QColor(colour_of(CELL_TYPES.get(name) or name, self.own_colours)))
            painter.drawLine(QLineF(width * low, bar.center().y(), width * high, bar.center().y()))
        painter.end()


class Findings(QWidget):
    def __init__(self, in_brief: bool = False) -> None:
        """`in_brief` gives the counts by type as text, and not as bars."""
        super().__init__()
        self._in_brief = in_brief
        self.result: SpecimenResult | None = None
        self.adequacy, self.priority, self.extent = text(), text(), text()
        self.differential = Differential()
        self.priority.setToolTip(PRIORITY_HELP)
        self.extent.setStyleSheet("font-size: 11px")
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0 if in_brief else 6)
        for part in (self.adequacy, self.priority, self.differential, self.extent):
            column.addWidget(part)
        self.differential.setVisible(not in_brief)

    def present(self, result: SpecimenResult | None) -> None:
        """None while it is being counted."""
        self.result = result
        colour = ADEQUACY_COLOURS[result.adequacy if result else "incomplete"]
        style = f"border-left: 4px solid {colour}; padding-left: 3px"
        if style != self.adequacy.styleSheet():
            self.adequacy.setStyleSheet(style)
        self.differential.plot(result.shares if result else {})
        if result is None:
            self.adequacy.setText("Counting…")
            self.priority.clear()
            self.extent.clear()
            return
        tally, (examined, unjudged, _) = result.tally, result.areas
        self.adequacy.setText(f"{result.adequacy.capitalize()}: {result.adequacy_reason}")
        reviewed = f". Reviewed: {tally.suspects_reviewed:,} of {tally.suspects:,} suspicious cells"
        self.priority.setText(f"Priority {result.priority:.2f}{reviewed if tally.suspects else ''}")
        parts = [f"{result.nucleated_cells:,} cells and {tally.clusters:,} group(s)"]
        parts.append(f" in {examined:.3g} mm²")
        if result.judged_cells:
            parts.append(f"; {result.cells_per_mm2:,.0f} per mm²")
        if unjudged:
            parts.append(f". {unjudged:.2g} mm² could not be judged")
        if tally.doubted:
            parts.append(f". The pixel size of {tally.doubted:,} image(s) is in doubt")
        if self._in_brief and (types := listed(result.type_counts)):
            parts.append(f". By type: {types}")
        self.extent.setText("".join(parts) + "." if tally.images else "")
