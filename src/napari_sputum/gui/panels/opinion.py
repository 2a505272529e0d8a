"""A specimen's category and note, which only a person assigns."""

import napari
from qtpy.QtWidgets import QFormLayout, QPlainTextEdit

from napari_sputum.core.vocabulary import CATEGORIES
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import choice


class OpinionPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._specimen = ""
        self.category = choice(
            {"Not assigned": ""} | {name.capitalize(): name for name in CATEGORIES},
            "Your category in the WHO system for lung cytopathology. Only you assign it.",
        )
        self.category.activated.connect(self.guarded(self._store_category))
        self.note = QPlainTextEdit()
        self.note.setPlaceholderText("Your note")
        self.note.setFixedHeight(54)
        self.note.setStyleSheet("QPlainTextEdit { border: 1px solid grey; border-radius: 2px }")
        self.note.setTabChangesFocus(True)
        self.note.textChanged.connect(self.guarded(self._store_note))
        self.category.setMinimumWidth(130)
        form = QFormLayout()
        form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
        form.addRow("Your category", self.category)
        self.add(form, self.note)

    def present(self, specimen: str) -> None:
        opinion = self.session.workspace.require_editor().project.catalogue.opinion(specimen)
        self.category.setCurrentIndex(self.category.findData(opinion.category))
        # Setting the text also empties the box's own undo, which may hold another patient's note.
        if specimen != self._specimen or self.note.toPlainText() != opinion.note:
            self.note.blockSignals(True)
            self.note.setPlainText(opinion.note)
            self.note.blockSignals(False)
        self._specimen = specimen

    def _store_category(self) -> None:
        self.session.act(lambda e: e.set_category(self._specimen, self.category.currentData()))

    def _store_note(self) -> None:
        self.session.act(lambda editor: editor.set_note(self._specimen, self.note.toPlainText()))
