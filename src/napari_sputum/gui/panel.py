"""What all panels have in common: the viewer's session, and a few ways to lay out controls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import napari
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMainWindow,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_sputum.errors import InputError, explain
from napari_sputum.gui.session import Session
from napari_sputum.gui.viewport import Viewport

_open: dict[int, tuple[Session, Viewport]] = {}


def shared_state(viewer: napari.Viewer) -> tuple[Session, Viewport]:
    """The one session of a viewer."""
    viewer = getattr(
        viewer, "__wrapped__", viewer
    )  # behind napari's proxy, layers have no identity
    if id(viewer) not in _open:
        session = Session()
        _open[id(viewer)] = session, Viewport(viewer, session)
    return _open[id(viewer)]


def end_session(viewer_id: int, *_: object) -> None:
    """Save, stop the background work, and free the project for other windows."""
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
            _put(self.column, item, stretch)

    def guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        """A slot that ignores its signal's arguments, and shows a refusal in the dock."""

        def slot(*_: Any) -> None:
            try:
                action()
            except (InputError, OSError) as error:
                self.session.said.emit(explain(error))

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
            QShortcut(QKeySequence(key), button).activated.connect(button.click)
        return button


class Docked(Panel):
    """A panel that napari docks. The session follows the viewer's layers while one is on view."""

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.viewport.watchers.add(id(self))
        self.viewport.adopt_best_layer()
        if isinstance(window := self.window(), QMainWindow):
            window.destroyed.connect(partial(end_session, id(self.viewer)))

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self.viewport.watchers.discard(id(self))


def _put(layout: QBoxLayout, item: QWidget | QLayout, stretch: int = 0) -> None:
    layout.addWidget(item, stretch) if isinstance(item, QWidget) else layout.addLayout(
        item, stretch
    )


def row(*items: QWidget | QLayout, wide: int | None = None) -> QHBoxLayout:
    """Side by side; the item at position `wide` takes the spare room."""
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for position, item in enumerate(items):
        _put(layout, item, int(position == wide))
    return layout


def text(content: str = "") -> QLabel:
    """A wrapping label in which a file name such as `<b>` stays text."""
    label = QLabel(content)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return label


def say(label: QLabel, content: str) -> None:
    """Set a label that takes no room while it is empty."""
    label.setText(content)
    label.setVisible(bool(content))


def choice(options: dict[str, Any], tip: str = "") -> QComboBox:
    """A drop-down list that stays narrow; each title carries a value."""
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(5)
    box.setMaxVisibleItems(24)
    box.setToolTip(tip)
    for title, value in options.items():
        box.addItem(title, value)
    return box


def retitle(section: QCollapsible, title: str) -> None:
    section.setText(f"{'▾' if section.isExpanded() else '▸'} {title}")


def folded(title: str, content: QWidget) -> QCollapsible:
    section = QCollapsible()
    # superqt paints its arrows before the theme applies, which leaves them black on dark grey.
    section.toggled.connect(lambda _: retitle(section, section.text()[2:]))
    retitle(section, title)
    section.setDuration(0)
    section.toggleButton().setIconSize(QSize(0, 0))
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.content().layout().setContentsMargins(4, 0, 0, 4)
    section.addWidget(content)
    return section


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(content)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
