"""The verdict buttons with their keys, for the built-in classes and the user's own."""

from collections.abc import Callable
from functools import partial

import napari
from qtpy.QtWidgets import QGridLayout

from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT, UNSURE
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import row

VERDICT_KEYS = {BENIGN: "B", MALIGNANT: "M", DEBRIS: "D", UNSURE: "U"}
ARROWS = {"Left": (0, -1), "Right": (0, 1), "Up": (-1, 0), "Down": (1, 0)}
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
        self.add(row(*self.buttons.values()), self._own)
        self.session.settings_changed.connect(self._follow_classes)
        self._follow_classes()

    def _follow_classes(self) -> None:
        wanted = list(self.session.workspace.classes)
        present = [name for name in self.buttons if name not in VERDICT_KEYS]
        if wanted == present:
            return
        for name in present:
            self.buttons.pop(name).setParent(None)
        for index, name in enumerate(wanted):
            key = str(index + 1) if index < 9 else ""
            title = f"{name.capitalize()} ({key})" if key else name.capitalize()
            button = self.button(title, partial(self._judge, name), key=key)
            button.setMinimumWidth(40)
            self._own.addWidget(self.buttons.setdefault(name, button), index // 3, index % 3)
