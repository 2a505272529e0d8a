"""Updates the computed layers a few at a time, so that the window answers in between."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import QObject, QTimer

from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.layers import OwnLayers

TURN = 0.015
"""Seconds. The canvas is painted after each turn, so one step to a turn would be slow."""


class Redraw(QObject):
    def __init__(self, session: Session, layers: OwnLayers) -> None:
        super().__init__()
        self.layers = layers
        self._steps: dict[str, Callable[[], None]] = {}
        self._roles: set[str] = set()
        self._blanked: set[str] = set()
        """Layers that were visible until their content went out of date."""
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._take_turn)
        session.opened.connect(self._clear)

    @property
    def busy(self) -> bool:
        return bool(self._steps)

    def later(self, name: str, step: Callable[[], None]) -> None:
        """Takes the place of a waiting step of the same name."""
        self._steps[name] = step
        self._timer.start(0)

    def show(self, role: str, *arguments: Any, **style: Any) -> Any:
        """`OwnLayers.show`, for content that belongs to the open image."""
        self._roles.add(role)
        layer = self.layers.show(role, *arguments, **style)
        if isinstance(layer, Labels) and layer.editable:
            layer.editable = False  # a rerun would wipe whatever was painted here
        if role in self._blanked:
            self.set_visible(role, True)
        return layer

    def set_visible(self, role: str, visible: bool) -> None:
        self._blanked.discard(role)
        self.layers.set_visible(role, visible)

    def blank(self, *roles: str) -> None:
        """Empty these layers. Removing one, and adding it again, would take 200 ms."""
        for role in roles:
            layer = self.layers.get(role)
            if isinstance(layer, Image | Labels):
                if self.layers.is_visible(role):
                    self._blanked.add(role)
                    self.layers.set_visible(role, False)
                if layer.data.size > 1:
                    self.layers.show(role, type(layer), np.zeros((1, 1), layer.data.dtype))
            elif layer is not None and len(layer.data):
                layer.data = []

    def _clear(self) -> None:
        """Until their new content is ready, the last image's results must not lie on this one."""
        self._steps.clear()
        self.blank(*self._roles)

    def _take_turn(self) -> None:
        until = time.monotonic() + TURN
        while self._steps and time.monotonic() < until:
            self._steps.pop(next(iter(self._steps)))()
        if not self._steps:
            self._timer.stop()
