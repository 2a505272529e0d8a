"""Painting ground truth."""

from functools import partial
from typing import Any

import napari
import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QGridLayout

from napari_sputum.analysis import painting
from napari_sputum.core.annotations import DRAFT, PAINTS, Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.gui.panels.agreement import AgreementPanel
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.bayes import BayesPanel
from napari_sputum.gui.panels.importer import Importer
from napari_sputum.gui.view.layers import label_colours
from napari_sputum.gui.view.napari_internals import outline_quickly
from napari_sputum.gui.widgets.basics import row, swatch, text

TRUTH, BORDERS = "ground truth", "painted cells"
WET = 2 * DRAFT
"""Added to a cell's paint until its stroke is stored, so that one over like paint shows too."""
PAINT_COLOURS = {
    "background": "#56B4E9",
    "cytoplasm": "#F0E442",
    "nucleus": "#CC79A7",
    "debris": "#999999",
}
KEYS = {"background": "G", "cytoplasm": "C", "nucleus": "N", "debris": "D"}


class PaintPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._showing: tuple[Any, Picture, Box] | None = None
        self._painting: object = None
        self._borders: object = None
        self._start: Box | None = None
        """What the brush touched as the last stroke began."""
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
            "Draft",
            self._draft,
            "Fill in the model's result as a pale draft, to correct.",
        )
        self.accept = self.button(
            "Accept view", self._accept, "You have checked the draft on view: it is ground truth."
        )
        self.new_cell = self.button(
            "New cell", self._begin_cell, "The next stroke begins a cell, even inside another.", "K"
        )
        self.new_cell.setCheckable(True)
        bring = self.button(
            "Import…", self.importer.choose, "Read masks, or labels from QuPath, ImageJ and others."
        )
        self.add(
            text("A stroke joins the cell that it starts in, or begins one. Unpainted is unknown."),
            grid,
            row(self.new_cell, self.draft, self.accept, bring),
        )

        self.agreement, self.bayes = AgreementPanel(napari_viewer), BayesPanel(napari_viewer)
        self.add(self.agreement, self.bayes)
        self.session.opened.connect(self._sync)
        self.session.live.analysed.connect(self._sync)
        self.session.annotated.connect(self._sync)
        self.destroyed.connect(partial(self.viewport.layers.remove, TRUTH, BORDERS))

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.viewport.layers.conceal("paint", None)

    def hideEvent(self, event: Any) -> None:
        """Put the brush down, or a click that is meant to select a cell would paint it."""
        super().hideEvent(event)
        self.viewport.layers.conceal("paint", BORDERS.__eq__)
        if not event.spontaneous() and (layer := self.viewport.layers.get(TRUTH)) is not None:
            layer.mode = "pan_zoom"

    def paint(self, name: str) -> None:
        self.session.require_picture()
        self.viewport.pointer.use_tool(None)
        layer = self._layer()
        label = PAINTS[name] + (WET if PAINTS[name] in painting.CELL_PAINTS else 0)
        layer.visible, layer.selected_label, layer.mode = True, label, "paint"
        self.viewer.layers.selection.active = layer

    def _begin_cell(self) -> None:
        if self.new_cell.isChecked():
            layer = self.viewport.layers.get(TRUTH)
            is_nucleus = layer is not None and layer.selected_label == WET + PAINTS["nucleus"]
            self.paint("nucleus" if is_nucleus else "cytoplasm")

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
                *PAINT_COLOURS.values(),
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
                layer.mouse_drag_callbacks.insert(0, self._pressed)
        self._show_borders(notes, window)
        return layer

    def _show_borders(self, notes: Annotations, window: Box) -> None:
        layers = self.viewport.layers
        is_new = layers.get(BORDERS) is None
        if (notes.extents or not is_new) and (is_new or self._borders != (notes.extents, window)):
            self._borders = notes.extents, window
            style = {"colormap": label_colours("#00E676"), "opacity": 1}
            layer = layers.show(BORDERS, Labels, notes.cell_numbers(window), window[:2], **style)
            layer.editable = False
            if is_new:
                outline_quickly(layer)

    def _pressed(self, layer: Labels, event: Any) -> None:
        if self._soon.isActive():
            self._commit()
        y, x = self.viewport.layers.to_image(event.position)
        reach = layer.brush_size // 2 + 1 if layer.mode == "paint" else 1
        self._start = Box.of((1, 1), round(y), round(x)).grown(reach)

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
        paint = layer.data
        if (stroke := paint > WET).any():
            wet = paint[stroke] - WET
            paint[stroke] = np.where(np.isin(wet, painting.CELL_PAINTS), wet, 0)
            stroke &= paint > 0
        before = self.session.workspace.annotations(picture)
        if before.painting is not self._painting:
            return  # the layer is about to be refreshed, and must not undo what changed
        start = None if self.new_cell.isChecked() else self._start
        notes = painting.stroked(before, paint, stroke, window, start)
        if stroke.any():
            self.new_cell.setChecked(False)
        if notes != before:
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
            layers.remove(TRUTH, BORDERS)

    def _draft(self) -> None:
        if (result := self.session.result) is None:
            raise InputError("Analyze the image first.")
        self.session.edit(
            painting.draft_painting(result, self.session.notes, self.session.live.window)
        )
        self.paint("nucleus")
        self.session.message.emit(
            "The pale draft is the model's. It counts as ground truth only once you accept it."
        )

    def _accept(self) -> None:
        self.session.require_picture()
        view = self.viewport.camera.visible_region().clipped(self.session.live.window)
        self.session.edit(painting.accept_draft(self.session.notes, view))
        self.session.message.emit("")
