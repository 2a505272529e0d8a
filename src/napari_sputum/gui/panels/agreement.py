"""How well the present settings agree with the painted ground truth."""

from typing import NamedTuple

import napari
import numpy as np
from napari.layers import Labels
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.arrays import Array
from napari_sputum.core.truth import UNKNOWN, pixel_truth
from napari_sputum.evaluation.metrics import confusion, rates
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.state.frames import Frame
from napari_sputum.gui.view.layers import label_colours

ERRORS = "errors"
MISSED, EXTRA = 1, 2
PARTS, FIGURES = ("cell", "nucleus"), ("sensitivity", "specificity", "accuracy", "dice")


class Agreement(NamedTuple):
    rates: dict[str, dict[str, float]]
    errors: Array | None = None
    corner: tuple[int, int] = (0, 0)


def agreement(frame: Frame, notes: Annotations, with_errors: bool) -> Agreement:
    if not (truths := pixel_truth(notes, [frame.window])):
        return Agreement({})
    # A corrected cell says nothing about the settings. The detection mask has no corrections.
    is_corrected = np.append(False, frame.result.cells.table["by_person"])[frame.drawing.cells]
    truths[0].nucleus[is_corrected] = UNKNOWN
    if frame.mask is None:
        truths[0].cell[is_corrected] = UNKNOWN
    cells = frame.drawing.cells > 0 if frame.mask is None else frame.mask
    pairs = (truths[0].cell, cells), (truths[0].nucleus, frame.drawing.nuclei > 0)
    figures = {part: rates(confusion(*pair)) for part, pair in zip(PARTS, pairs, strict=True)}
    if not with_errors:
        return Agreement(figures)
    errors = np.zeros(frame.window.shape, np.uint8)
    for truth, found in pairs:
        errors[(truth == 1) & ~found], errors[(truth == 0) & found] = MISSED, EXTRA
    return Agreement(figures, errors, frame.window[:2])


class AgreementPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._scorer = self.session.new_runner()
        self.figures = {(part, figure): QLabel("–") for part in PARTS for figure in FIGURES}
        table = QGridLayout()
        for column, figure in enumerate(FIGURES, 1):
            table.addWidget(QLabel(figure.capitalize()), 0, column)
        for line, part in enumerate(PARTS, 1):
            table.addWidget(QLabel(part.capitalize()), line, 0)
            for column, figure in enumerate(FIGURES, 1):
                table.addWidget(self.figures[part, figure], line, column)
        self.errors = QCheckBox("Show errors: missed in blue, extra in orange")
        self.add(table, self.errors)
        session = self.session
        for signal in (self.errors.toggled, session.opened, session.annotated):
            signal.connect(self._score)
        session.live.analysed.connect(self._score)

    def _score(self) -> None:
        frame, notes, wanted = self.session.live.frame, self.session.notes, self.errors.isChecked()
        if frame and frame.window.area and notes.painting:
            self._scorer.submit("", lambda _: agreement(frame, notes, wanted), self._present)
        else:
            self._scorer.cancel()
            self._present(Agreement({}))

    def _present(self, found: Agreement) -> None:
        for (part, figure), label in self.figures.items():
            value = found.rates.get(part, {}).get(figure, np.nan)
            label.setText("–" if np.isnan(value) else f"{value:.3f}")
        if found.errors is None:
            self.viewport.redraw.blank(ERRORS)
        else:
            style = {"colormap": label_colours("#0072B2", "#D55E00"), "opacity": 0.9}
            self.viewport.redraw.show(ERRORS, Labels, found.errors, found.corner, **style)
