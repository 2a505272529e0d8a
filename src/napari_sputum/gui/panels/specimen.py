"""The open image's specimen: its name and images, its findings, and the reviewer's opinion."""

from typing import Any

import napari
from qtpy.QtWidgets import QFormLayout, QInputDialog, QLineEdit

from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.opinion import OpinionPanel
from napari_sputum.gui.widgets.basics import row
from napari_sputum.gui.widgets.findings import Findings


class SpecimenPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._specimen = ""
        """The id of the one on view."""
        self.name = QLineEdit()
        self.name.setToolTip("Type to rename it. All its images, its category and note stay.")
        self.name.editingFinished.connect(self.guarded(self._rename))
        self.opinion = OpinionPanel(napari_viewer)
        self.move_one = self.button(
            "Move image…",
            self._move_one,
            "To another specimen, or a new one. Only the image moves.",
        )
        self.move_all = self.button(
            "Move all images…", self._move_all, "Join this specimen's images to another's."
        )
        self.findings = Findings(in_brief=True)
        form = QFormLayout()
        form.addRow("Name", self.name)
        self.add(form, self.opinion, row(self.move_one, self.move_all), self.findings)
        self.session.tallies.changed.connect(self._show_findings)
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
        self._specimen = specimen
        self.opinion.present(specimen)
        self.session.tallies.update([specimen])
        self._show_findings()

    def _show_findings(self) -> None:
        if self.isVisible() and self.isEnabled():
            self.findings.present(self.session.tallies.counted_result(self._specimen))

    def _rename(self) -> None:
        if self.name.isModified():
            self.name.setModified(False)
            try:
                self.session.act(lambda e: e.rename_specimen(self._specimen, self.name.text()))
            finally:
                self._refresh()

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
