"""The dock's keys: when they apply, and where they lie on a layout without Latin letters."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from napari.layers import Layer
from qtpy.compat import isalive
from qtpy.QtCore import QEvent, QKeyCombination, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence, QShortcut
from qtpy.QtWidgets import QAbstractItemView, QApplication, QWidget

from napari_sputum.gui.view.layers import IMAGE, OwnLayers

HIDE_OVERLAYS = Qt.Key.Key_H
LATIN = range(0x250)
SPECIAL_KEYS_FROM = Qt.Key.Key_Escape.value
PC_ROWS = {2: "1234567890", 16: "QWERTYUIOP", 30: "ASDFGHJKL", 44: "ZXCVBNM,."}
PC_KEYS = {code: sign for first, row in PC_ROWS.items() for code, sign in enumerate(row, first)}
"""By Windows' scan code. X11's and Wayland's are 8 higher."""
MAC_KEYS = dict(enumerate("ASDFHGZXCV§BQWERYT123465=97-80]OU[IP LJ'K;\\,/NM."))


def latin_key(event: QKeyEvent) -> int:
    """The key as typed; or, for a letter that is not Latin, what a US keyboard has there."""
    key = int(event.key())
    if key in LATIN or key >= SPECIAL_KEYS_FROM:
        return key
    if sys.platform == "darwin":
        sign = MAC_KEYS.get(event.nativeVirtualKey())
    else:
        sign = PC_KEYS.get(event.nativeScanCode() - (0 if sys.platform == "win32" else 8))
    return ord(sign) if sign else key


def _takes_text(widget: QWidget) -> bool:
    """A list of editable items, as of layers, says so too, though it types into an editor."""
    says_so = widget.testAttribute(Qt.WidgetAttribute.WA_InputMethodEnabled)
    return bool(says_so) and not isinstance(widget, QAbstractItemView)


class Keys(QObject):
    def __init__(self, layers: OwnLayers) -> None:
        super().__init__()
        self._layers, self._selection = layers, layers.viewer.layers.selection
        self._shortcuts: weakref.WeakSet[QShortcut] = weakref.WeakSet()
        self._selection.events.active.connect(self._layer_selected)
        # A filter on the whole application would run Python for every event of every widget.
        QApplication.instance().focusChanged.connect(self._focus_moved)
        self._focus_moved(None, QApplication.focusWidget())
        self._layer_selected()

    @property
    def are_naparis(self) -> bool:
        """So they are while the user has a tool in hand on a layer of their own."""
        active: Layer | None = self._selection.active
        return active is not None and not self._layers.owns(active) and active.mode != "pan_zoom"

    def bind(self, key: str, widget: QWidget, action: Callable[[], Any]) -> None:
        """The key works wherever the focus is, for as long as the widget is on view."""
        shortcut = QShortcut(QKeySequence(key), widget)
        shortcut.activated.connect(action)
        self._shortcuts.add(shortcut)
        self._mode_changed()

    def _layer_selected(self, event: Any = None) -> None:
        if (active := self._selection.active) is not None:
            active.events.mode.connect(self._mode_changed)
        self._mode_changed()

    def _mode_changed(self, event: Any = None) -> None:
        are_ours = not self.are_naparis
        for shortcut in filter(isalive, list(self._shortcuts)):
            shortcut.setEnabled(are_ours or shortcut.key().toString().startswith("Ctrl+"))

    def _focus_moved(self, before: QWidget | None, now: QWidget | None) -> None:
        if before is not None and isalive(before):
            before.removeEventFilter(self)
        if widget := now or QApplication.activeWindow():
            widget.installEventFilter(self)
        if now is None:  # the release would go to another program
            self._layers.conceal("key", None)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() not in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease):
            return False
        key = latin_key(event)
        if event.type() == QEvent.Type.KeyRelease:
            if key == HIDE_OVERLAYS and not event.isAutoRepeat():
                self._layers.conceal("key", None)
            return False
        if _takes_text(watched) or QApplication.activePopupWidget() or not self._in_reach():
            return False
        if key == HIDE_OVERLAYS and event.modifiers() == Qt.KeyboardModifier.NoModifier:
            self._layers.conceal("key", lambda role: role != IMAGE)
            return True
        if key == event.key():  # Qt has already tried the shortcuts
            return False
        return self._press(QKeySequence(QKeyCombination(event.modifiers(), Qt.Key(key))))

    def _in_reach(self) -> list[QShortcut]:
        """The shortcuts whose widgets are on view, in the window that has the keyboard."""
        return [
            shortcut
            for shortcut in filter(isalive, list(self._shortcuts))
            if shortcut.parent().isVisible() and shortcut.parent().isActiveWindow()
        ]

    def _press(self, keys: QKeySequence) -> bool:
        for shortcut in self._in_reach():
            if shortcut.isEnabled() and shortcut.key() == keys:
                shortcut.activated.emit()
                return True
        return False
