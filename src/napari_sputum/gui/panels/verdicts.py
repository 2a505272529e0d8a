"""The verdict buttons with their keys, for the built-in classes and the user's own."""

from collections.abc import Callable
from functools import partial

import napari
from qtpy.QtWidgets import QGridLayout, QMenu, QPushButton

from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT, UNSURE
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import row

VERDICT_KEYS = {BENIGN: "B", MALIGNANT: "M", DEBRIS: "D", UNSURE: "U"}
ARROWS = {"Left": (0, -1), "Right": (0, 1), "Up": (-1, 0), "Down": (1, 0)}
DIGITS = 9
"""So many of the user's classes have a key and a button. The rest are in a menu."""
GROUP_HELP = "Show a group's cells one by one, or as one again. A double click does the same."


class VerdictPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer, judge: Callable[[str | None], None]) -> None:
        super().__init__(napari_viewer)
        self._judge = judge
        self.buttons = {
            name: self.button(f"{name.capitalize()} ({key})", partial(judge, name), key=key)
            for name, key in VERDICT_KEYS.items()
        }
        self.clear = self.button("Clear", partial(judge, None), "Take the verdict away.", "0")
        """Its owner lays it out."""
        self._own = QGridLayout()
        self._classes: list[str] = []
        self.more, self._more_button = QMenu(self), QPushButton("More classes")
        self._more_button.setMenu(self.more)
        self._more_button.hide()
        self.add(row(*self.buttons.values()), self._own, self._more_button)
        self.session.settings_changed.connect(self._follow_classes)
        self._follow_classes()

    def _follow_classes(self) -> None:
        if (wanted := list(self.session.workspace.classes)) == self._classes:
            return
        for name in self._classes[:DIGITS]:
            self.buttons.pop(name).setParent(None)
        self._classes = wanted
        for index, name in enumerate(wanted[:DIGITS]):
            key = str(index + 1)
            button = self.button(
                f"{name.capitalize()} ({key})", partial(self._judge, name), key=key
            )
            button.setMinimumWidth(40)
            self._own.addWidget(self.buttons.setdefault(name, button), index // 3, index % 3)
        self.more.clear()
        for name in wanted[DIGITS:]:
            title = name.capitalize().replace("&", "&&")
            self.more.addAction(title, self.guarded(partial(self._judge, name)))
        self._more_button.setVisible(len(wanted) > DIGITS)
