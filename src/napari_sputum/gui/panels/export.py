"""The Export dialog."""

import time
from pathlib import Path

from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_sputum.gui.state.session import Session
from napari_sputum.gui.widgets.basics import choice, row, text

FORMATS = {
    "report": "Report (HTML)",
    "geojson": "QuPath objects (GeoJSON)",
    "imagej": "ImageJ ROI sets",
    "coco": "COCO annotations",
    "png": "Label images as PNG",
    "dataset": "Data set of your own labels, for training",
}


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        picture, images = session.require_picture(), session.workspace.images
        self.setWindowTitle("Export")
        self.setMinimumWidth(460)
        scopes = {"This image": [picture.name], f"All {len(images)} images": images}
        self.scope = choice(scopes)
        self.scope.setCurrentIndex(int(len(session.results.latest) > 1))
        home = session.workspace.folder_for_exports(picture)
        self.folder = QLineEdit(str(home / f"results {time.strftime('%Y-%m-%d %H.%M.%S')}"))
        browse = QPushButton("Choose…")
        browse.setAutoDefault(False)  # Enter exports
        browse.clicked.connect(self._browse)
        self.formats = {name: QCheckBox(title) for name, title in FORMATS.items()}
        self.formats["report"].setChecked(True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Export", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.addWidget(self.scope)
        layout.addLayout(row(self.folder, browse, wide=0))
        always = text(
            "The tables, TIFF labels and settings are always written, with your corrections. Also:"
        )
        for widget in (always, *self.formats.values(), buttons):
            layout.addWidget(widget)

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Export to"):
            self.folder.setText(folder)

    def request(self) -> tuple[list[str], Path, list[str]]:
        formats = [name for name, box in self.formats.items() if box.isChecked()]
        return self.scope.currentData(), Path(self.folder.text()).expanduser(), formats
