"""The Cases tab: the worklist, or in its place one specimen's case view."""

import napari
from qtpy.QtCore import Signal

from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.case import CasePanel
from napari_sputum.gui.panels.worklist import WorklistPanel


class CasesPanel(Panel):
    changed = Signal()
    """The case view has come into view, or left it."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.worklist, self.case = WorklistPanel(napari_viewer), CasePanel(napari_viewer)
        self.add(self.worklist, self.case, stretch=1)
        self.case.hide()
        self.worklist.chosen.connect(self.show_case)
        self.case.closed.connect(self.show_worklist)

    def show_case(self, specimen: str) -> None:
        self.worklist.hide()
        self.case.hide()
        self.case.open(specimen)
        self.case.show()
        self.changed.emit()

    def show_worklist(self) -> None:
        self.case.hide()
        self.worklist.show()
        self.worklist.table.setFocus()
        self.changed.emit()
