"""Who is reading, and what needs a person: conflicts, missing images and duplicates."""

from typing import Any

import napari
from qtpy.QtWidgets import QInputDialog, QLabel, QMessageBox

from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import choice, row, say, text
from napari_sputum.project import kinds
from napari_sputum.project.history import Conflict
from napari_sputum.project.reattaching import likely_file


class ProjectPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.reader = text()
        self.change = self.button("Change…", self._change_reader, "Somebody else goes on.")
        self.rename = self.button("Rename…", self._rename_reader, "Correct your name on all edits.")
        self.summary = text()
        self.look = self.button("Refresh", self.session.look_for_images, "Look for images again.")
        self.add(
            row(QLabel("Reader:"), self.reader, self.change, self.rename, wide=1),
            row(self.summary, self.look, wide=0),
        )

        self.problems = text()
        self.gone, self.missing = Panel(napari_viewer), choice({}, "Images whose file is gone.")
        self.reattach = self.button("Reattach…", self._reattach, "Say which file it has become.")
        self.forget = self.button("Forget", self._forget, "Its work is kept, should it return.")
        self.gone.add(row(QLabel("Missing:"), self.missing, self.reattach, self.forget, wide=1))

        self.conflict, self.conflict_title = Panel(napari_viewer), text()
        self.choices = choice({}, "The first is in force until you choose.")
        self.keep = self.button("Keep this", self._settle, "The other stays in the journal.")
        self.conflict.add(self.conflict_title, row(self.choices, self.keep, wide=0))
        self._conflict: Conflict | None = None
        self._missing: list[str] = []
        for label in (self.problems, self.conflict_title):
            label.setStyleSheet("border-left: 3px solid #E69F00; padding-left: 3px")
        self.add(self.gone, self.problems, self.conflict)
        for signal in (self.session.opened, self.session.project_changed):
            signal.connect(self._refresh)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._refresh()

    def _refresh(self) -> None:
        editor, picture = self.session.workspace.editor, self.session.picture
        self.setEnabled(editor is not None)
        if not self.isVisible() or editor is None:
            for part in (self.gone, self.problems, self.conflict):
                part.hide()
            return
        project, catalogue = editor.project, editor.project.catalogue
        self.reader.setText(editor.reader_name)
        self.summary.setText(
            f"{len(catalogue.present):,} image(s) of {len(catalogue.members):,} specimen(s)."
        )
        self.gone.setVisible(bool(catalogue.missing))
        if list(catalogue.missing) != self._missing:
            self._missing = list(catalogue.missing)
            self.missing.clear()
            self.missing.addItems([place.path for place in catalogue.missing.values()])
        cautions = project.cautions(project.id_of(picture)) if picture else []
        say(self.problems, " ".join(dict.fromkeys([*cautions, *project.problems[:5]])))
        self._show_conflicts(
            [*project.conflicts(), *(project.conflicts(picture) if picture else ())]
        )

    def _show_conflicts(self, conflicts: list[Conflict]) -> None:
        self.conflict.setVisible(bool(conflicts))
        shown, self._conflict = self._conflict, conflicts[0] if conflicts else None
        if self._conflict:
            more = f" {len(conflicts) - 1} more follow." if len(conflicts) > 1 else ""
            self.conflict_title.setText(f"{self._conflict.title}: changed twice at once.{more}")
            if self._conflict != shown:
                self.choices.clear()
                self.choices.addItems([str(event) for event, _ in self._conflict.choices])

    def _settle(self) -> None:
        if conflict := self._conflict:
            changes = conflict.choices[self.choices.currentIndex()][1]
            self.session.act(lambda editor: editor.apply(f"choice of {conflict.title}", changes))

    def _change_reader(self) -> None:
        known = sorted(self.session.require_editor().project.journal.values(kinds.READER).values())
        question = "Who is reading? Choose a name, or type a new one:"
        name, accepted = QInputDialog.getItem(self, "Reader", question, ["", *known], 0, True)
        if accepted:
            self.session.act(lambda editor: editor.change_reader(name))

    def _rename_reader(self) -> None:
        now = self.session.require_editor().reader_name
        name, accepted = QInputDialog.getText(self, "Reader", "Your name:", text=now)
        if accepted:
            self.session.act(lambda editor: editor.rename_reader(name))

    def _reattach(self) -> None:
        project = self.session.workspace.require_editor().project
        missing, names = self._missing[self.missing.currentIndex()], project.images
        likely = likely_file(project.catalogue, missing)
        question = f"{self.missing.currentText()} has become this image:"
        name, accepted = QInputDialog.getItem(
            self,
            "Reattach",
            question,
            ["", *names],
            names.index(likely) + 1 if likely else 0,
            False,
        )
        if not (accepted and name):
            return
        was = project.catalogue.specimen_name(project.catalogue.specimen_of(missing))
        if was != (now := project.specimen_of(name)):
            question = f"The work is on {was}, but {name} is in {now}. Is that the same patient?"
            if QMessageBox.question(self, "Reattach", question) != QMessageBox.StandardButton.Yes:
                return
        self.session.act(lambda editor: editor.reattach(missing, name))
        self.session.look_for_images()  # annotations of format 1 may have waited for it
        self.session.open_image(name, f"Reattached {name}, in {project.specimen_of(name)}.")

    def _forget(self) -> None:
        missing = self._missing[self.missing.currentIndex()]
        catalogue = self.session.workspace.require_editor().project.catalogue
        members = catalogue.members[catalogue.specimen_of(missing)]
        # A specimen that is gone altogether goes in one click.
        images = members if all(image in catalogue.missing for image in members) else [missing]
        self.session.act(lambda editor: editor.forget(images))
        self.session.message.emit(f"Forgot {len(images)} missing image(s).")
