"""The layers that show the open image's cells, their calls and the selection."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Image, Labels, Points, Shapes
from napari.utils.colormaps.standardize_color import transform_color

from napari_sputum.analysis.previews import heat_map
from napari_sputum.core.arrays import Array
from napari_sputum.core.vocabulary import FEATURES, PAPER_FEATURES
from napari_sputum.gui.state.frames import MOST_SHAPES, Frame
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.layers import label_colours
from napari_sputum.gui.view.napari_internals import clear_shapes, outline_quickly
from napari_sputum.gui.view.redraw import Redraw
from napari_sputum.gui.view.saved_layers import attach

CELLS, NUCLEI, OUTLINES, HEAT = "cells", "nuclei", "calls", "top scores"
RING, MARKER = "10 µm ring", "selected cell"
HOVER = ["score", "call", "cell_type", "verdict", "verdict_type", "flags", "nucleus_area_um2"]
HOVER += [*PAPER_FEATURES, "rules_fired"]


class ResultLayers:
    def __init__(self, session: Session, redraw: Redraw) -> None:
        self._session, self._live = session, session.live
        self._redraw, self._layers = redraw, redraw.layers
        self._drawn: dict[str, object] = {}
        """What each of the slow layers was last made from."""
        session.opened.connect(self._forget)
        session.live.analysed.connect(self._analysed)
        session.annotated.connect(self._annotated)
        session.selected.connect(self._mark)

    def _forget(self) -> None:
        self._drawn.clear()
        self._attach(None)

    def _analysed(self) -> None:
        frame, later = self._live.frame, self._redraw.later
        assert frame
        for role, content, step in (
            (CELLS, frame.drawing, self._show_cells),
            (NUCLEI, frame.drawing, self._show_nuclei),
            (OUTLINES, frame.polygons, self._show_outlines),
        ):
            if content is not self._drawn.get(role) or self._layers.get(role) is None:
                self._drawn[role] = content
                later(role, partial(step, frame))
        later("colours", self._recolour)
        later("result", lambda: self._attach(self._live.frame))
        later(HEAT, self._show_heat)
        later(RING, self._show_ring)
        later(MARKER, self._mark)

    def _annotated(self, images: list[str]) -> None:
        if self._live.result and self._live.result.picture.name in images:
            self._attach(self._live.frame)
            self._redraw.later("colours", self._recolour)

    def _show_labels(self, role: str, labels: Array, frame: Frame, **style: Any) -> Any:
        is_new = self._layers.get(role) is None
        labels = labels if labels.size else np.zeros((1, 1), labels.dtype)
        layer = self._redraw.show(role, Labels, labels, frame.window[:2], **style)
        if is_new:
            outline_quickly(layer)
        attach(layer, self._live.frame)
        return layer

    def _attach(self, frame: Frame | None) -> None:
        for layer in map(self._layers.get, (CELLS, NUCLEI, OUTLINES)):
            if layer is not None:
                attach(layer, frame)

    def _show_cells(self, frame: Frame) -> None:
        is_new, colours = self._layers.get(CELLS) is None, label_colours("#303030")
        layer = self._show_labels(CELLS, frame.drawing.cells, frame, colormap=colours, opacity=0.6)
        if is_new:
            viewer = self._layers.viewer
            viewer.tooltip.visible = True
            if (active := viewer.layers.selection.active) is None or active.mode == "pan_zoom":
                viewer.layers.selection.active = layer

    def _show_nuclei(self, frame: Frame) -> None:
        crowded = len(frame.drawing.rows) > 2 * MOST_SHAPES
        self._show_labels(NUCLEI, frame.drawing.nuclei, frame, opacity=1, visible=crowded)

    def _show_outlines(self, frame: Frame) -> None:
        style = {"ndim": 2, "face_color": "transparent", "opacity": 1}
        layer = self._redraw.show(OUTLINES, Shapes, None, **style)
        clear_shapes(layer)
        if frame.polygons:
            width = max(0.8 / frame.result.picture.scale, 1)
            layer.add_polygons(
                list(frame.polygons.values()),
                face_color="transparent",
                edge_width=width,
                edge_color=self._colours(frame),
            )
        layer.editable = False
        attach(layer, self._live.frame)

    def _colours(self, frame: Frame) -> Any:
        names, index = np.unique(frame.result.classes[list(frame.polygons)], return_inverse=True)
        return transform_color([frame.result.colour_of(name) for name in names])[index]

    def _recolour(self) -> None:
        frame = self._live.frame
        if frame is None:
            return
        shapes = self._layers.get(OUTLINES)
        if shapes is not None and shapes.nshapes == len(frame.polygons) > 0:
            colours = self._colours(frame)
            if not np.allclose(shapes.edge_color, colours):
                shapes.edge_color = colours
        self._redraw.later("hover", self._describe)

    def _describe(self) -> None:
        """Hover goes by the `index` column, napari's table by position: so row n is label n."""
        if (result := self._session.result) is None:
            return
        table = result.table[[name for name in HOVER if name in result.table]].round(2)
        score = result.table["score"]
        table["score"] = table["score"].mask(score > 0.99, score.round(3))  # as in the gallery
        table = table.rename(columns={name: feature.title for name, feature in FEATURES.items()})
        table.index = pd.RangeIndex(1, len(table) + 1)
        table = table.replace("", np.nan).reindex(range(len(table) + 1)).reset_index()
        for role in (CELLS, NUCLEI):
            if (layer := self._layers.get(role)) is not None:
                layer.features = table

    def _show_heat(self) -> None:
        frame = self._live.frame
        if frame and frame.result.picture.is_slide and frame.mask is None:
            heat, side = heat_map(frame.result)
            style = {
                "colormap": "I Orange",
                "contrast_limits": (0, 1),
                "blending": "multiplicative",
            }
            self._redraw.show(HEAT, Image, heat, (0, 0), side, **style)
            self._redraw.set_visible(HEAT, not frame.window.area)
        else:
            self._redraw.blank(HEAT)

    def _show_ring(self) -> None:
        if (frame := self._live.frame) and frame.window.area:
            width = 10 / frame.result.picture.scale
            ring = self._layers.get(RING)
            placed = ring is not None and len(ring.data) == 1 and frame.window.holds(*ring.data[0])
            at = ring.data if placed else np.array([frame.window[:2]]) + width
            self._ring(RING, at, width, "black")

    def _mark(self) -> None:
        frame, found = self._live.frame, self._session.selected_cell()
        if frame and found and found[0].picture.name == frame.result.picture.name:
            result, row = found
            width = 2 * np.sqrt(result.table["nucleus_area_um2"].iat[row] / np.pi) + 8
            self._ring(MARKER, result.cells.centres[[row]], width / result.picture.scale, "#00E676")
        else:
            self._redraw.blank(MARKER)

    def _ring(self, role: str, at: Any, width: float, colour: str) -> None:
        style = {
            "face_color": "transparent",
            "border_color": colour,
            "canvas_size_limits": (2, 10_000),
        }
        layer = self._redraw.show(role, Points, at, size=width, border_width=0.04, **style)
        if not np.allclose(layer.size, width):
            layer.size = width
        if layer.selected_data:
            layer.selected_data = set()
        viewer = self._layers.viewer
        if (
            viewer.layers.selection.active is layer
            and role == MARKER
            and self._layers.get(CELLS) is not None
        ):
            viewer.layers.selection.active = self._layers.get(CELLS)
