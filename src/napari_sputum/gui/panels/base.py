"""What all panels have in common: the viewer's session, and buttons that act on it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QLayout,
    QMainWindow,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_sputum.core.errors import REFUSALS, explain
from napari_sputum.gui.panels.closing import CloseGuard
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.ui_thread import UiThread
from napari_sputum.gui.view.viewport import Viewport
from napari_sputum.gui.warm_up import warm_up
from napari_sputum.gui.widgets.basics import put

_open: dict[int, tuple[Session, Viewport]] = {}


def shared_state(viewer: napari.Viewer) -> tuple[Session, Viewport]:
    """The one session of a viewer."""
    viewer = getattr(
        viewer, "__wrapped__", viewer
    )  # behind napari's proxy, layers have no identity
    if id(viewer) not in _open:
        session = Session(UiThread().post, warm_up)
        _open[id(viewer)] = session, Viewport(viewer, session)
    return _open[id(viewer)]


def end_session(viewer_id: int, *_: object) -> None:
    """Save, and stop the background work."""
    if state := _open.pop(viewer_id, None):
        state[0].close()


class Panel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.session, self.viewport = shared_state(napari_viewer)
        self.viewer = self.viewport.viewer
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(4)

    def add(self, *items: QWidget | QLayout, stretch: int = 0) -> None:
        for item in items:
            put(self.column, item, stretch)

    def guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        """A slot that ignores its signal's arguments, and shows a refusal in the dock."""

        def slot(*_: Any) -> None:
            try:
                action()
            except REFUSALS as error:
                self.session.message.emit(explain(error))

        return slot

    def button(
        self, text: str, action: Callable[[], Any], tip: str = "", key: str = ""
    ) -> QPushButton:
        """The key works wherever the focus is, for as long as this panel is on view."""
        button = QPushButton(text.replace("&", "&&"))
        button.setToolTip(f"{tip} Key: {key}".strip() if key else tip)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        button.clicked.connect(self.guarded(action))
        if key:
            self.viewport.keys.bind(key, button, button.click)
        return button


class Docked(Panel):
    """A panel that napari docks. The session follows the viewer's layers while one is on view."""

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.viewport.images.watchers.add(id(self))
        self.viewport.images.adopt_best_layer()
        if isinstance(window := self.window(), QMainWindow):
            if not window.findChild(CloseGuard):
                CloseGuard(window, self.session)
            window.destroyed.connect(partial(end_session, id(self.viewer)))

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self.viewport.images.watchers.discard(id(self))
