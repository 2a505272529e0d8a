"""Small Qt widgets and layouts that the panels share."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QScrollArea,
    QSizePolicy,
    QWidget,
)
from superqt import QCollapsible

from napari_sputum.core.atomic import set_aside


class _WheelGuard(QObject):
    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False


def ignore_wheel(control: QWidget) -> None:
    """Scrolling the dock must not change whichever control passes under the pointer."""
    control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    control.installEventFilter(_WheelGuard(control))


def put(layout: QBoxLayout, item: QWidget | QLayout, stretch: int = 0) -> None:
    layout.addWidget(item, stretch) if isinstance(item, QWidget) else layout.addLayout(
        item, stretch
    )


def row(*items: QWidget | QLayout, wide: int | None = None) -> QHBoxLayout:
    """Side by side; the item at position `wide` takes the spare room."""
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for position, item in enumerate(items):
        put(layout, item, int(position == wide))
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


def swatch(colour: str) -> QIcon:
    pixmap = QPixmap(10, 10)
    pixmap.fill(QColor(colour))
    return QIcon(pixmap)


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
    ignore_wheel(box)
    for title, value in options.items():
        box.addItem(title, value)
    return box


def ask_where_to_save(parent: QWidget, title: str, suggestion: str, kinds: str) -> Path | None:
    """The file gets the suggestion's extension if it lacks it, or Load would not list it."""
    name = QFileDialog.getSaveFileName(parent, title, suggestion, kinds)[0]
    suffix = Path(suggestion).suffix
    if not name or name.lower().endswith(suffix):
        return Path(name) if name else None
    set_aside(file := Path(name + suffix))  # the dialog asked only about the name that was typed
    return file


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
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or a click on a button would take the arrow keys
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
