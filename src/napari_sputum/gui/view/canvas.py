"""Shows the session's results as layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from napari.layers import Image, Labels, Points, Shapes
from napari.utils.colormaps.standardize_color import transform_color
from qtpy.QtCore import QObject, QTimer

from napari_sputum.arrays import Box
from napari_sputum.catalogue import FEATURES, PAPER_FEATURES, colour_of
from napari_sputum.detection import FULL, Detection
from napari_sputum.gui.state.frames import MOST_SHAPES, Drawing, Frame
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.state.sources import OURS
from napari_sputum.gui.view.layers import OwnLayers, label_colours
from napari_sputum.review.pictures import heat_map

PROBABILITY, MASK, REGIONS, HEAT = (
    "cell probability",
    "cell mask",
    "regions before merging",
    "top scores",
)
CELLS, NUCLEI, OUTLINES, RING, MARKER = "cells", "nuclei", "calls", "10 µm ring", "selected cell"
COMPUTED = (PROBABILITY, MASK, REGIONS, HEAT, CELLS, NUCLEI, OUTLINES, RING, MARKER)
HOVER = ["score", "call", "verdict", "flags", "nucleus_area_um2", *PAPER_FEATURES, "rules_fired"]


class Canvas(QObject):
    def __init__(self, session: Session, layers: OwnLayers) -> None:
        super().__init__(session)
        self._session, self._layers = session, layers
        self._drawn: Drawing | None = None
        self._wanted = dict.fromkeys((MASK, NUCLEI, REGIONS), False)
        self._hidden: set[str] = set()
        self._detection: tuple[Detection, Box] | None = None
        # One layer at a time, so that the window answers in between.
        self._steps: dict[str, Callable[[], None]] = {}
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._step)
        session.opened.connect(self._clear)
        session.detected.connect(self._detected)
        session.analysed.connect(self._analysed)
        session.annotated.connect(self._annotated)
        session.selected.connect(self._mark)

    @property
    def busy(self) -> bool:
        return bool(self._steps)

    def want(self, role: str, wanted: bool) -> None:
        """Show or hide one of the layers that only help while their stage is being tuned."""
        self._wanted[role] = wanted
        self._layers.set_visible(role, wanted and self._session.frame is not None)
        if role == REGIONS:
            self._later(role, self._show_regions)

    def _later(self, role: str, step: Callable[[], None]) -> None:
        self._steps[role] = step
        self._timer.start(0)

    def _step(self) -> None:
        if self._steps:
            self._steps.pop(next(iter(self._steps)))()
        if not self._steps:
            self._timer.stop()

    def _clear(self) -> None:
        """Until their new content is ready, the last image's results must not lie on this one."""
        self._steps.clear()
        self._drawn = self._detection = None
        self._hide(*COMPUTED)

    def _hide(self, *roles: str) -> None:
        for role in roles:
            layer = self._layers.get(role)
            if isinstance(layer, Image | Labels):
                if layer.visible:
                    self._hidden.add(role)
                    layer.visible = False
                self._layers.show(role, type(layer), np.zeros((1, 1), layer.data.dtype))
            elif layer is not None and len(layer.data):
                layer.data = []

    def _show(self, role: str, *arguments: Any, **style: Any) -> Any:
        layer = self._layers.show(role, *arguments, **style)
        if isinstance(layer, Labels) and layer.editable:
            layer.editable = False  # a rerun would wipe whatever was painted here
        if role in self._hidden:
            self._hidden.discard(role)
            layer.visible = True
        return layer

    def _detected(self, detection: Detection, box: Box) -> None:
        if self._detection and self._detection[0] is detection:
            return
        self._detection = detection, box
        style = {
            "colormap": "viridis",
            "contrast_limits": (0, FULL),
            "opacity": 0.7,
            "visible": False,
        }
        self._later(
            PROBABILITY,
            partial(self._show, PROBABILITY, Image, detection.probability, box[:2], **style),
        )
        style = {
            "colormap": label_colours("#F0E442"),
            "opacity": 0.4,
            "visible": self._wanted[MASK],
        }
        self._later(
            MASK, partial(self._show, MASK, Labels, detection.mask.view(np.uint8), box[:2], **style)
        )

    def _analysed(self) -> None:
        frame = self._session.frame
        assert frame
        if frame.mask is None and self._detection:
            self._detection = None
            self._hide(PROBABILITY, MASK)
        if frame.drawing is not self._drawn or any(
            self._layers.get(r) is None for r in (CELLS, NUCLEI, OUTLINES)
        ):
            self._drawn = frame.drawing
            for role, step in (
                (CELLS, self._show_cells),
                (NUCLEI, self._show_nuclei),
                (OUTLINES, self._show_outlines),
            ):
                self._later(role, partial(step, frame))
            self._later(REGIONS, self._show_regions)
        self._later("colours", self._recolour)
        self._later(HEAT, self._show_heat)
        self._later(RING, self._show_ring)
        self._later(MARKER, self._mark)

    def _annotated(self, image: str) -> None:
        if self._session.frame and self._session.frame.result.picture.name == image:
            self._later("colours", self._recolour)

    def _show_cells(self, frame: Frame) -> None:
        is_new = self._layers.get(CELLS) is None
        colours = label_colours("#303030")
        labels = frame.drawing.cells if frame.window.area else np.zeros((1, 1), np.uint16)
        layer = self._show(CELLS, Labels, labels, frame.window[:2], colormap=colours, opacity=0.6)
        layer.metadata[OURS]["result"] = lambda: self._session.whole_result()
        if is_new:
            layer.contour = 1
            self._layers.viewer.tooltip.visible = True
            self._layers.viewer.layers.selection.active = layer

    def _show_nuclei(self, frame: Frame) -> None:
        labels = frame.drawing.nuclei if frame.window.area else np.zeros((1, 1), np.uint16)
        visible = self._wanted[NUCLEI] or len(frame.drawing.rows) > 2 * MOST_SHAPES
        layer = self._show(NUCLEI, Labels, labels, frame.window[:2], opacity=0.5, visible=visible)
        layer.metadata[OURS]["result"] = lambda: self._session.whole_result()

    def _show_outlines(self, frame: Frame) -> None:
        layer = self._show(OUTLINES, Shapes, None, ndim=2, face_color="transparent", opacity=1)
        layer.metadata[OURS]["result"] = lambda: self._session.whole_result()
        layer.data = []
        if frame.drawing.polygons:
            closed = [np.vstack([polygon, polygon[:1]]) for polygon in frame.drawing.polygons]
            width = max(0.8 / frame.result.picture.scale, 1)
            layer.add_paths(closed, edge_width=width, edge_color=self._colours(frame))
        layer.editable = False

    def _colours(self, frame: Frame) -> Any:
        names, index = np.unique(
            frame.result.classes[frame.drawing.shape_rows], return_inverse=True
        )
        return transform_color([colour_of(name) for name in names])[index]

    def _recolour(self) -> None:
        frame = self._session.frame
        if frame is None:
            return
        shapes = self._layers.get(OUTLINES)
        if shapes is not None and shapes.nshapes == len(frame.drawing.shape_rows) > 0:
            colours = self._colours(frame)
            if not np.allclose(shapes.edge_color, colours):
                shapes.edge_color = colours
        self._later("hover", self._describe)

    def _describe(self) -> None:
        """Hover goes by the `index` column, napari's table by position: so row n is label n."""
        if (result := self._session.result) is None:
            return
        table = result.table[[name for name in HOVER if name in result.table]].round(2)
        table = table.rename(columns={name: feature.title for name, feature in FEATURES.items()})
        table.index = pd.RangeIndex(1, len(table) + 1)
        table = table.replace("", np.nan).reindex(range(len(table) + 1)).reset_index()
        for role in (CELLS, NUCLEI):
            if (layer := self._layers.get(role)) is not None:
                layer.features = table

    def _show_regions(self) -> None:
        frame = self._session.frame
        if frame and frame.regions is not None and self._wanted[REGIONS]:
            self._show(REGIONS, Labels, frame.regions, frame.window[:2], opacity=0.6)
        else:
            self._layers.remove(REGIONS)

    def _show_heat(self) -> None:
        frame = self._session.frame
        if frame and frame.result.picture.is_slide and frame.mask is None:
            heat, side = heat_map(frame.result)
            style = {
                "colormap": "I Orange",
                "contrast_limits": (0, 1),
                "blending": "multiplicative",
            }
            self._show(HEAT, Image, heat, (0, 0), side, **style).visible = not frame.window.area
        else:
            self._layers.remove(HEAT)

    def _show_ring(self) -> None:
        if (frame := self._session.frame) and frame.window.area:
            width = 10 / frame.result.picture.scale
            ring = self._layers.get(RING)
            placed = ring is not None and len(ring.data) == 1 and frame.window.holds(*ring.data[0])
            at = ring.data if placed else np.array([frame.window[:2]]) + width
            self._ring(RING, at, width, "black")

    def _mark(self) -> None:
        frame, found = self._session.frame, self._session.selected_cell()
        if frame and found and found[0].picture.name == frame.result.picture.name:
            result, row = found
            width = 2 * np.sqrt(result.table["nucleus_area_um2"].iat[row] / np.pi) + 8
            self._ring(MARKER, result.cells.centres[[row]], width / result.picture.scale, "#00E676")
        elif (layer := self._layers.get(MARKER)) is not None:
            layer.data = []

    def _ring(self, role: str, at: Any, width: float, colour: str, **style: Any) -> None:
        style |= {
            "face_color": "transparent",
            "border_color": colour,
            "canvas_size_limits": (2, 10_000),
        }
        layer = self._show(role, Points, at, size=width, border_width=0.04, **style)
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
