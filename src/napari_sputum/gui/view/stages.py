"""The layers that show one stage's work, ahead of the later stages, to tune it by."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels

from napari_sputum.core.arrays import Array
from napari_sputum.core.geometry import Box
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.layers import label_colours
from napari_sputum.gui.view.redraw import Redraw
from napari_sputum.stages.detection.method import FULL
from napari_sputum.stages.detection.stage import Detection
from napari_sputum.stages.segmentation.method import Segmentation

PROBABILITY, CELL_MASK = "cell probability", "cell mask"
NUCLEUS_MASK, REGIONS = "nucleus mask", "regions before merging"
STYLES: dict[str, dict[str, Any]] = {
    PROBABILITY: {"colormap": "viridis", "contrast_limits": (0, FULL), "opacity": 0.7},
    CELL_MASK: {"colormap": label_colours("#F0E442"), "opacity": 0.4},
    NUCLEUS_MASK: {"colormap": label_colours("#76FF03"), "opacity": 0.6},
    REGIONS: {"opacity": 0.6},
}
ALWAYS_LISTED = PROBABILITY, CELL_MASK
"""The others get a layer when they are first wanted."""


class StageLayers:
    def __init__(self, session: Session, redraw: Redraw) -> None:
        self._session, self._redraw = session, redraw
        self._wanted: set[str] = set()
        self._latest: dict[str, tuple[Array, Box]] = {}
        session.opened.connect(self._forget)
        session.live.detected.connect(self._detected)
        session.live.segmented.connect(self._segmented)
        session.live.analysed.connect(self._analysed)

    def want(self, role: str, wanted: bool) -> None:
        self._wanted = self._wanted | {role} if wanted else self._wanted - {role}
        if wanted:
            self._redraw.later(role, partial(self._show, role))
        else:
            self._redraw.set_visible(role, False)

    def _detected(self, detection: Detection, box: Box) -> None:
        self._offer(CELL_MASK, detection.mask, box)
        self._offer(PROBABILITY, detection.probability, box)

    def _segmented(self, found: Segmentation, box: Box) -> None:
        self._offer(NUCLEUS_MASK, found.nuclei, box)
        if found.regions is None:
            self._withdraw(REGIONS)
        else:
            self._offer(REGIONS, found.regions, box)

    def _analysed(self) -> None:
        frame = self._session.live.frame
        if frame and frame.mask is None:  # a slide's, or stored cells ahead of their stages
            self._withdraw(*STYLES)

    def _forget(self) -> None:
        self._latest.clear()

    def _withdraw(self, *roles: str) -> None:
        self._redraw.blank(*(role for role in roles if self._latest.pop(role, None)))

    def _offer(self, role: str, pixels: Array, box: Box) -> None:
        if role not in self._latest or self._latest[role][0] is not pixels:
            self._latest[role] = pixels, box
            self._redraw.later(role, partial(self._show, role))

    def _show(self, role: str) -> None:
        wanted = role in self._wanted
        is_listed = role in ALWAYS_LISTED or self._redraw.layers.get(role) is not None
        if role not in self._latest or not (wanted or is_listed):
            return
        pixels, box = self._latest[role]
        if role in (CELL_MASK, NUCLEUS_MASK):
            pixels = pixels.astype(bool, copy=False).view(np.uint8)
        kind = Image if role == PROBABILITY else Labels
        self._redraw.show(role, kind, pixels, box[:2], visible=wanted, **STYLES[role])
        if wanted:
            self._redraw.set_visible(role, True)
