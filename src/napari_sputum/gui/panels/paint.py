"""Painting ground truth."""

from functools import partial
from typing import Any

import napari
from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QGridLayout

from napari_sputum.analysis import edits
from napari_sputum.core.annotations import PAINTS
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.gui.panels.agreement import AgreementPanel
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.bayes import BayesPanel
from napari_sputum.gui.panels.importer import Importer
from napari_sputum.gui.view.layers import label_colours
from napari_sputum.gui.widgets.basics import row, text

TRUTH = "ground truth"
PAINT_COLOURS = {
    "background": "#56B4E9",
    "cytoplasm": "#F0E442",
    "nucleus": "#CC79A7",
    "debris": "#999999",
}
KEYS = {"background": "G", "cytoplasm": "C", "nucleus": "N", "debris": "D"}


def swatch(colour: str) -> QIcon:
    pixmap = QPixmap(10, 10)
    pixmap.fill(QColor(colour))
    return QIcon(pixmap)


class PaintPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._showing: tuple[Any, Picture, Box] | None = None
        self._painting: object = None
        self._soon = QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._commit)

        self.importer = Importer(self)
        self.brushes = {}
        grid = QGridLayout()
        for index, name in enumerate(PAINTS):
            button = self.button(
                f"{name.capitalize()} ({KEYS[name]})", partial(self.paint, name), key=KEYS[name]
            )
            button.setIcon(swatch(PAINT_COLOURS[name]))
            grid.addWidget(button, index // 2, index % 2)
            self.brushes[name] = button
        self.draft = self.button(
            "Start from result",
            self._draft,
            "Fill in the model's result as a pale draft, to correct.",
        )
        self.accept = self.button(
            "Accept draft", self._accept, "You have checked the draft: it becomes ground truth."
        )
        bring = self.button(
            "Import…", self.importer.choose, "Read masks, or labels from QuPath, ImageJ and others."
        )
        self.add(
            text("Pick a class and paint. What is unpainted counts as unknown."),
            grid,
            row(self.draft, self.accept, bring),
        )

        self.agreement, self.bayes = AgreementPanel(napari_viewer), BayesPanel(napari_viewer)
        self.add(self.agreement, self.bayes)
        self.session.opened.connect(self._sync)
        self.session.live.analysed.connect(self._sync)
        self.session.annotated.connect(self._sync)
        self.destroyed.connect(partial(self.viewport.layers.remove, TRUTH))

    def hideEvent(self, event: Any) -> None:
        """Put the brush down, or a click that is meant to select a cell would paint it."""
        super().hideEvent(event)
        if not event.spontaneous() and (layer := self.viewport.layers.get(TRUTH)) is not None:
            layer.mode = "pan_zoom"

    def paint(self, name: str) -> None:
        self.session.require_picture()
        self.viewport.pointer.use_tool(None)
        layer = self._layer()
        layer.visible, layer.selected_label, layer.mode = True, PAINTS[name], "paint"
        self.viewer.layers.selection.active = layer

    def _layer(self) -> Labels:
        """The ground-truth layer, showing the stored painting of the present window."""
        picture, window = self.session.require_picture(), self.session.live.window
        project = self.session.workspace.project
        if not window.area:
            raise InputError("Zoom in on the slide first.")
        layers, notes = self.viewport.layers, self.session.notes
        layer = layers.get(TRUTH)
        if (
            layer is None
            or self._showing != (project, picture, window)
            or self._painting is not notes.painting
        ):
            if self._soon.isActive():
                self._commit()
            self._showing, self._painting = (project, picture, window), notes.painting
            colours = [
                *PAINT_COLOURS.values(),
                *(f"{colour}70" for colour in PAINT_COLOURS.values()),
            ]
            is_new = layer is None
            layer = layers.show(
                TRUTH,
                Labels,
                notes.painted(window),
                window[:2],
                colormap=label_colours(*colours),
                opacity=0.65,
            )
            self._soon.stop()
            if is_new:
                layer.events.paint.connect(self._stroke)
                layer.events.set_data.connect(self._stroke)  # napari's own undo emits nothing else
        return layer

    def _stroke(self, event: Any) -> None:
        self._soon.start(0)

    def _commit(self) -> None:
        self._soon.stop()
        layer = self.viewport.layers.get(TRUTH)
        if layer is None or self._showing is None:
            return
        project, picture, window = self._showing
        if project is not self.session.workspace.project or layer.data.shape != window.shape:
            return
        layer.data[layer.data > 2 * len(PAINTS)] = 0
        before = self.session.workspace.annotations(picture)
        if before.painting is not self._painting:
            return  # the layer is about to be refreshed, and must not undo what changed
        notes = before.repainted(layer.data, window)
        if notes.painting != before.painting:
            self._painting = notes.painting
            self.guarded(partial(self.session.edit, notes, picture))()

    def _sync(self) -> None:
        if self._soon.isActive():
            self._commit()
        session, layers = self.session, self.viewport.layers
        if (
            session.picture
            and session.live.window.area
            and (session.notes.painting or layers.get(TRUTH) is not None)
        ):
            self._layer()
        else:
            self._showing = None
            layers.remove(TRUTH)

    def _draft(self) -> None:
        if (result := self.session.result) is None:
            raise InputError("Analyze the image first.")
        self.session.edit(
            edits.draft_painting(result, self.session.notes, self.session.live.window)
        )
        self.paint("nucleus")
        self.session.message.emit(
            "The pale draft is the model's. It counts as ground truth only once you accept it."
        )

    def _accept(self) -> None:
        self.session.edit(edits.accept_draft(self.session.notes, self.session.live.window))
        self.session.message.emit("")
