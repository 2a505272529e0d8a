"""Keeping the window open while there is work that could not be saved."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_sputum.core.errors import explain
from napari_sputum.gui.state.session import Session
from napari_sputum.project.saving import Saver


class CloseGuard(QObject):
    def __init__(self, window: QWidget, session: Session) -> None:
        super().__init__(window)
        self._session = session
        window.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() != QEvent.Type.Close:
            return False
        editor = self._session.workspace.editor
        if editor is None or editor.flush() or self._save_elsewhere(watched, editor.saver):
            return False
        event.ignore()
        return True

    def _save_elsewhere(self, window: QWidget, saver: Saver) -> bool:
        buttons = QMessageBox.StandardButton
        question = (
            f"{saver.failure}\n\nSave the work in another place? "
            "It returns to the project when you next open that on this computer."
        )
        answer = QMessageBox.warning(window, "Not saved", question, buttons.Save | buttons.Cancel)
        if answer != buttons.Save:
            return False
        if not (folder := QFileDialog.getExistingDirectory(window, "Save the work in")):
            return False
        try:
            saver.rescue(Path(folder))
        except OSError as error:
            self._session.message.emit(f"That did not work either: {explain(error)}.")
            return False
        return True
