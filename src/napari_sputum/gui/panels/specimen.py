"""The open image's specimen: its name and images, its counts, and the reviewer's opinion."""

from collections import Counter
from typing import Any

import napari
from qtpy.QtWidgets import QFormLayout, QInputDialog, QLineEdit, QPlainTextEdit

from napari_sputum.analysis.result import listed
from napari_sputum.core.vocabulary import CATEGORIES
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import choice, row, text


class SpecimenPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._specimen = ""
        """The id of the one on view."""
        self.name = QLineEdit()
        self.name.setToolTip("Type to rename it. All its images, its category and note stay.")
        self.name.editingFinished.connect(self.guarded(self._rename))
        self.category = choice(
            {"Not assigned": ""} | {name.capitalize(): name for name in CATEGORIES},
            "Your category in the WHO system for lung cytopathology. Only you assign it.",
        )
        self.category.activated.connect(self.guarded(self._store_category))
        self.note = QPlainTextEdit()
        self.note.setFixedHeight(54)
        self.note.setTabChangesFocus(True)
        self.note.textChanged.connect(self.guarded(self._store_note))
        self.move_one = self.button(
            "Move image…",
            self._move_one,
            "To another specimen, or a new one. Only the image moves.",
        )
        self.move_all = self.button(
            "Move all images…", self._move_all, "Join this specimen's images to another's."
        )
        self.counts = text()
        form = QFormLayout()
        form.addRow("Name", self.name)
        form.addRow("Your category", self.category)
        form.addRow("Note", self.note)
        self.add(form, row(self.move_one, self.move_all), self.counts)
        session = self.session
        for signal in (session.opened, session.results.changed, session.project_changed):
            signal.connect(self._refresh)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._refresh()

    def _refresh(self) -> None:
        project, picture = self.session.workspace.project, self.session.picture
        self.setEnabled(picture is not None)
        if not self.isVisible() or project is None or picture is None:
            return
        catalogue = project.catalogue
        specimen = catalogue.specimen_of(project.id_of(picture))
        if specimen != self._specimen or not self.name.isModified():
            self.name.setText(catalogue.specimen_name(specimen))
        self._specimen, opinion = specimen, catalogue.opinion(specimen)
        self.category.setCurrentIndex(self.category.findData(opinion.category))
        if self.note.toPlainText() != opinion.note:
            self.note.blockSignals(True)
            self.note.setPlainText(opinion.note)
            self.note.blockSignals(False)
        members = catalogue.members.get(specimen, [])
        results = self.session.results.current(map(catalogue.name_of, members))
        results = [result for result in results if project.id_of(result.picture) in members]
        counts = Counter(name for result in results for name in result.classes)
        types = Counter(name for result in results for name in result.reviewed_types)
        by_type = f" By type: {listed(dict(types.most_common()))}." if types else ""
        self.counts.setText(
            f"{len(results)} of {len(members)} image(s) analysed. By verdict or else by call: "
            f"{listed(dict(counts.most_common())) or 'no cells'}.{by_type}"
        )

    def _rename(self) -> None:
        if self.name.isModified():
            self.name.setModified(False)
            try:
                self.session.act(lambda e: e.rename_specimen(self._specimen, self.name.text()))
            finally:
                self._refresh()

    def _store_category(self) -> None:
        self.session.act(lambda e: e.set_category(self._specimen, self.category.currentData()))

    def _store_note(self) -> None:
        self.session.act(lambda editor: editor.set_note(self._specimen, self.note.toPlainText()))

    def _move_one(self) -> None:
        picture = self.session.require_picture()
        self._move([self.session.require_editor().project.id_of(picture)], picture.name)

    def _move_all(self) -> None:
        images = self.session.require_editor().project.catalogue.members[self._specimen]
        self._move(images, f"these {len(images)} image(s)")

    def _move(self, images: list[str], what: str) -> None:
        names = self.session.require_editor().project.catalogue.specimen_names
        others = sorted(name for specimen, name in names.items() if specimen != self._specimen)
        question = f"Choose the specimen of {what}, or type a new one:"
        name, accepted = QInputDialog.getItem(self, "Move", question, ["", *others], 0, True)
        if accepted:
            self.session.act(lambda editor: editor.move_images(images, name))
            self.session.message.emit(f"Moved {what} to {name.strip()}.")
