"""Bringing label files in as the open image's ground truth."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.classes import add_class, ask_for_call
from napari_sputum.gui.view.layer_data import OURS
from napari_sputum.gui.widgets.meanings import MeaningsDialog
from napari_sputum.io.imports.adoption import Adopted, adopt
from napari_sputum.io.imports.files import IMAGES, JSON, ROIS, open_labels
from napari_sputum.io.imports.meanings import Labels
from napari_sputum.project.classes import RESERVED

QUESTION = (
    "Did a person make or check these labels?\n\n"
    "Yes: they become the open image's ground truth.\nNo: they come in as a draft to check."
)


class Importer(QObject):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._panel, self._session = panel, panel.session
        panel.viewer.layers.events.inserted.connect(self._layer_inserted)

    def choose(self) -> None:
        self._session.require_editor()
        kinds = f"Labels ({' '.join(f'*{suffix}' for suffix in JSON + ROIS + IMAGES)})"
        title = "Import ground truth: one file, or the label images of cells and of nuclei"
        if names := QFileDialog.getOpenFileNames(self._panel, title, "", kinds)[0]:
            self.bring(*map(Path, names))

    def _layer_inserted(self, event: Any) -> None:
        """The File menu's reader marks the layers that it makes."""
        if path := event.value.metadata.get(OURS, {}).get("truth"):
            QTimer.singleShot(0, self._panel.guarded(partial(self.bring, path)))

    def bring(self, *paths: Path) -> None:
        self._session.require_editor()
        picture = self._session.picture
        assert picture
        self._run(partial(open_labels, paths, picture), partial(self._ask, paths[0].name, picture))

    def _run(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self._session.start_job(
            "Importing", lambda _: work(), lambda done: self._panel.guarded(partial(then, done))()
        )

    def _ask(self, file_name: str, picture: Picture, labels: Labels) -> None:
        session, buttons, meanings = self._session, QMessageBox.StandardButton, {}
        if labels.questions:
            dialog = MeaningsDialog(self._panel, file_name, labels.questions)
            is_accepted, meanings = dialog.exec(), dialog.answers()
            dialog.deleteLater()
            if not is_accepted:
                return
        options = buttons.Yes | buttons.No | buttons.Cancel
        answer = QMessageBox.question(self._panel, "Import labels", QUESTION, options)
        if answer == buttons.Cancel:
            return
        if session.picture is not picture:
            raise InputError("Another image was opened during the import. Import the file again.")
        project, before = session.require_editor().project, session.notes
        found = session.result.cells if session.result else None

        def work() -> Adopted:
            return adopt(labels.imported(meanings), before, picture, found, answer == buttons.Yes)

        def store(adopted: Adopted) -> None:
            if project.annotations(picture) is not before:
                raise InputError("The image was edited during the import. Import the file again.")
            self._add_classes({verdict.label for verdict in adopted.annotations.verdicts})
            session.edit(adopted.annotations, picture)
            session.message.emit(adopted.summary)

        self._run(work, store)

    def _add_classes(self, names: set[str]) -> None:
        """All that are new, or none."""
        new = sorted(names - {*RESERVED, *self._session.workspace.classes})
        calls = {name: ask_for_call(self._panel, name) for name in new}
        for name, call in calls.items():
            add_class(self._session, name, call)
