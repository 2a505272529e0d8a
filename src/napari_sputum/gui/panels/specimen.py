"""The open image's specimen: its counts, and the reviewer's own category and note."""

from collections import Counter
from typing import Any

import napari
from qtpy.QtWidgets import QFormLayout, QLineEdit, QPlainTextEdit

from napari_sputum.analysis.result import listed
from napari_sputum.core.annotations import Specimen
from napari_sputum.core.vocabulary import CATEGORIES
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import choice, text


class SpecimenPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._specimen = ""
        self.name = QLineEdit()
        self.name.setToolTip("By default the image's folder or slide. Counts and folds go by it.")
        self.name.editingFinished.connect(self.guarded(self._rename))
        self.category = choice(
            {"Not assigned": ""} | {name.capitalize(): name for name in CATEGORIES},
            "Your category in the WHO system for lung cytopathology. Only you assign it.",
        )
        self.category.activated.connect(self.guarded(self._store))
        self.note = QPlainTextEdit()
        self.note.setFixedHeight(54)
        self.note.setTabChangesFocus(True)
        self.note.textChanged.connect(self.guarded(self._store))
        self.counts = text()
        form = QFormLayout()
        form.addRow("Specimen", self.name)
        form.addRow("Your category", self.category)
        form.addRow("Note", self.note)
        self.add(form, self.counts)
        for signal in (
            self.session.opened,
            self.session.results.changed,
            self.session.annotated,
        ):
            signal.connect(self._refresh)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._refresh()

    def _refresh(self) -> None:
        editor, picture = self.session.workspace.editor, self.session.picture
        self.setEnabled(picture is not None)
        if not self.isVisible() or editor is None or picture is None:
            return
        self._specimen = editor.project.specimen_of(picture)
        opinion = editor.project.state.specimens.get(self._specimen, Specimen())
        if not self.name.isModified():
            self.name.setText(self._specimen)
        self.category.setCurrentIndex(self.category.findData(opinion.category))
        if self.note.toPlainText() != opinion.note:
            self.note.setPlainText(opinion.note)
        results = [
            result
            for result in self.session.results.current()
            if editor.project.specimen_of(result.picture) == self._specimen
        ]
        counts = Counter(name for result in results for name in result.classes)
        types = Counter(name for result in results for name in result.reviewed_types)
        by_type = f" By type: {listed(dict(types.most_common()))}." if types else ""
        self.counts.setText(
            f"In {len(results)} analysed image(s), by verdict or else by call: "
            f"{listed(dict(counts.most_common())) or 'no cells'}.{by_type}"
        )

    def _rename(self) -> None:
        if self.name.isModified():
            self.name.setModified(False)
            editor, name = self.session.require_editor(), self.name.text().strip()
            opinions = editor.project.state.specimens
            if name and self._specimen in opinions:  # a new name starts with the old one's opinion
                editor.update(specimens={name: opinions[self._specimen]} | opinions)
            self.session.edit(self.session.notes.replace(specimen=name or None))

    def _store(self) -> None:
        editor = self.session.require_editor()
        opinion = Specimen(category=self.category.currentData(), note=self.note.toPlainText())
        specimens = editor.project.state.specimens
        if opinion != specimens.get(self._specimen, Specimen()):
            editor.project.claim()
            editor.update(specimens=specimens | {self._specimen: opinion})
