"""Tools that correct cells on the canvas."""

from functools import partial
from typing import Any

import napari
from napari.layers import Labels
from qtpy.QtCore import QTimer

from napari_sputum.analysis import edits, painting
from napari_sputum.analysis.result import Result
from napari_sputum.core.cells import CYTOPLASM, NUCLEUS, Outline
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.paint import PAINT_COLOURS
from napari_sputum.gui.view.layers import label_colours
from napari_sputum.gui.view.placement import Point
from napari_sputum.gui.widgets.basics import row, say, text

REPAINTED = "cell being repainted"
ROOM = 25.0
"""µm around a cell into which it can be repainted."""
TOOLS = {
    "Add": ("A", "Click the nucleus of a cell that was missed."),
    "Delete": ("Shift+D", "Click a cell to delete it. A false nucleus goes to the cell around it."),
    "Split": ("S", "Drag a line through a nucleus, or just click it, to make two cells."),
    "Merge": ("J", "Drag to a neighbour. Two nuclei stay two, unless you drag across their seam."),
    "Repaint": ("R", "Click a cell, then paint its nucleus or cytoplasm."),
    "Accept": ("Shift+A", "Click a cell whose outline is right, to make it ground truth."),
}


class CorrectPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._adder = self.session.new_runner()
        self._repainting: tuple[Result, int, Box, Outline | None] | None = None
        self._actions = {name: getattr(self, f"_{name.lower()}") for name in TOOLS}
        self.tools = {
            name: self.button(name, partial(self._choose, name), tip, key)
            for name, (key, tip) in TOOLS.items()
        }
        for button in self.tools.values():
            button.setCheckable(True)
            button.setMinimumWidth(40)
        self.hint = text()
        self.brushes = Panel(napari_viewer)
        brushes = {"Nucleus": NUCLEUS, "Cytoplasm": CYTOPLASM, "Erase": 0}
        self.brushes.add(
            row(
                *(self.button(n, partial(self._brush, v)) for n, v in brushes.items()),
                self.button("Done", self._stop),
            )
        )
        self.add(row(*self.tools.values()), self.hint, self.brushes)
        self.viewport.pointer.tool_changed.connect(self._refresh)
        self.session.opened.connect(self._stop)
        self.session.annotated.connect(self._check_repainted)
        self._refresh()

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        if self.viewport.pointer.tool in self._actions.values():
            self.viewport.pointer.use_tool(None)
        self._stop()

    def _choose(self, name: str) -> None:
        self._stop()
        self.viewport.pointer.use_tool(
            None if self.viewport.pointer.tool == self._actions[name] else self._actions[name]
        )

    def _refresh(self) -> None:
        active = [name for name in TOOLS if self.viewport.pointer.tool == self._actions[name]]
        for name, button in self.tools.items():
            button.setChecked(name in active)
        say(self.hint, f"{TOOLS[active[0]][1]} Click its button again to pan." if active else "")
        self.brushes.setVisible(self._repainting is not None)

    def _result(self) -> Result:
        if self.session.result is None:
            raise InputError("Analyze the image first.")
        self.session.message.emit("")
        return self.session.result

    def _add(self, start: Point, end: Point) -> None:
        result = self._result()
        self._adder.submit(
            "Outlining", lambda _: (result, edits.outline_at(result, start)), self._added
        )

    def _added(self, answer: tuple[Result, Outline]) -> None:
        result, outline = answer
        if self.session.picture is result.picture:
            self.guarded(
                lambda: self.session.edit(edits.replace(result, self.session.notes, [], [outline]))
            )()

    def _delete(self, start: Point, end: Point) -> None:
        self.session.edit(edits.delete(self._result(), self.session.notes, start))

    def _split(self, start: Point, end: Point) -> None:
        self.session.edit(edits.split(self._result(), self.session.notes, start, end))

    def _merge(self, start: Point, end: Point) -> None:
        self.session.edit(edits.merge(self._result(), self.session.notes, start, end))

    def _accept(self, start: Point, end: Point) -> None:
        self.session.edit(painting.accept_cell(self._result(), self.session.notes, start))

    def _repaint(self, start: Point, end: Point) -> None:
        result = self._result()
        if (number := result.row_at(*start)) is None:
            raise InputError("There is no cell here.")
        outline = result.cells.outlines[number]
        box = outline.box.grown(round(ROOM / result.picture.scale)).clipped(result.picture.box)
        self._repainting = result, number, box, None
        self.viewport.pointer.use_tool(None)
        colours = label_colours(PAINT_COLOURS["cytoplasm"], PAINT_COLOURS["nucleus"])
        layer = self.viewport.layers.show(
            REPAINTED, Labels, outline.over(box), box[:2], colormap=colours, opacity=0.5
        )
        layer.brush_size = max(2, round(2 / result.picture.scale))
        layer.events.paint.connect(self._stroke)
        self._brush(NUCLEUS)

    def _brush(self, value: int) -> None:
        if (layer := self.viewport.layers.get(REPAINTED)) is not None:
            layer.selected_label, layer.mode = value, "paint"
            self.viewer.layers.selection.active = layer

    def _stroke(self, event: Any) -> None:
        QTimer.singleShot(0, self.guarded(self._commit))

    def _commit(self) -> None:
        layer = self.viewport.layers.get(REPAINTED)
        if layer is None or self._repainting is None:
            return
        result, number, box, last = self._repainting
        outline = edits.repainted(layer.data, box)
        notes = self.session.notes
        notes = (
            edits.redraw(notes, last, outline)
            if last
            else edits.repaint(result, notes, number, outline)
        )
        self._repainting = result, number, box, outline
        self.session.edit(notes)

    def _check_repainted(self) -> None:
        """After an undo, the layer no longer shows the stored cell."""
        if (
            self._repainting
            and self._repainting[3]
            and self._repainting[3] not in self.session.notes.drawn
        ):
            self._stop()

    def _stop(self) -> None:
        self._repainting = None
        self.viewport.layers.remove(REPAINTED)
        self._refresh()
