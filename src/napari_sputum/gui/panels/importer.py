"""Bringing label files in as the open image's ground truth."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.classes import RESERVED, add_class, ask_for_call
from napari_sputum.gui.view.layer_data import OURS
from napari_sputum.io.imports import adopt, read_truth_onto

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
        kinds = "Labels (*.geojson *.json *.tif *.tiff *.png)"
        if name := QFileDialog.getOpenFileName(self._panel, "Import ground truth", "", kinds)[0]:
            self.bring(Path(name))

    def _layer_inserted(self, event: Any) -> None:
        """The File menu's reader marks the layers that it makes."""
        if path := event.value.metadata.get(OURS, {}).get("truth"):
            QTimer.singleShot(0, self._panel.guarded(partial(self.bring, path)))

    def bring(self, path: Path) -> None:
        session, answers = self._session, QMessageBox.StandardButton
        project, picture, before = session.require_editor().project, session.picture, session.notes
        assert picture
        options = answers.Yes | answers.No | answers.Cancel
        answer = QMessageBox.question(self._panel, "Import labels", QUESTION, options)
        if answer == answers.Cancel:
            return
        found = np.zeros((0, 2))
        if result := session.result:
            found = result.cells.centres[~result.cells.table["by_person"]]

        def work(_: object) -> Annotations:
            imported = read_truth_onto(path, picture.grids)
            return adopt(imported, before, picture.box, found, answer == answers.Yes)

        def store(notes: Annotations) -> None:
            if project.annotations(picture) is not before:
                raise InputError("The image was edited during the import. Import the file again.")
            labels = {verdict.label for verdict in notes.verdicts}
            for name in sorted(labels - {*RESERVED, *project.state.classes}):
                add_class(session, name, ask_for_call(self._panel, name))
            session.edit(notes, picture)

        session.start_job(
            "Importing", work, lambda notes: self._panel.guarded(partial(store, notes))()
        )
