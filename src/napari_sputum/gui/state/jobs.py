"""The dock's long jobs: analysing a slide or a whole project, and exporting."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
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

from napari_sputum.batch import Outcome
from napari_sputum.cells import Cells
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.widgets.basics import choice, row, text
from napari_sputum.io.exports import write_outcomes
from napari_sputum.picture import Picture
from napari_sputum.pipeline import upstream_key

FORMATS = {
    "report": "Report (HTML)",
    "geojson": "QuPath objects (GeoJSON)",
    "imagej": "ImageJ ROI sets",
    "coco": "COCO annotations",
    "png": "Label images as PNG",
    "dataset": "Data set of your own labels, for training",
}


def _has_scale(session: Session) -> bool:
    session.workbook().try_to_claim()
    if session.picture and session.picture.pixel_size is None:
        session.scale_needed.emit()
        session.said.emit("Set the pixel size first.")
        return False
    return True


def _outcomes(session: Session, names: list[str]) -> Callable[[Request], Iterator[Outcome]]:
    """Runs the batch, and hands the session each result and each slide's cells as they come."""
    shelf = session.shelf()
    key = upstream_key(shelf.settings, shelf.model)

    def partly(picture: Picture, cells: Cells) -> None:
        if (
            session.picture
            and session.picture.name == picture.name
            and key == upstream_key(session.settings, session.model)
        ):
            session.slide_so_far = cells
            if not session.analysis.current:
                session.rerun()

    def run(request: Request) -> Iterator[Outcome]:
        last, fresh = 0.0, {}

        def due() -> bool:
            nonlocal last
            now = time.monotonic()
            is_due, last = now - last > 1.5, now if now - last > 1.5 else last
            return is_due

        def so_far(picture: Picture, tiles: list[Cells]) -> None:
            if due():
                request.deliver(partly, picture, Cells.joined(tiles))

        for outcome in shelf.batch.run(shelf.jobs(names), request.progress, so_far):
            if outcome.result:
                fresh[outcome.name] = outcome.result.scored()
            if due() or outcome.name == names[-1]:
                request.deliver(session.take_results, fresh)
                fresh = {}
            yield outcome

    return run


def _failures(failed: list[str]) -> str:
    return f" {len(failed)} failed. The first: {failed[0]}" if failed else ""


def analyze_all(session: Session, names: list[str]) -> None:
    if not _has_scale(session):
        return
    outcomes = _outcomes(session, names)
    session.live = True

    def done(failed: list[str]) -> None:
        session.rerun()
        session.said.emit(
            f"Analysed {len(names) - len(failed)} of {len(names)} image(s).{_failures(failed)}"
        )

    session.start_job(
        "Analysing",
        lambda request: [one.message for one in outcomes(request) if not one.result],
        done,
    )


def export(session: Session, names: list[str], out: Path, formats: list[str]) -> None:
    """Write what `napari-sputum analyze` writes. Images that are not yet analysed are analysed."""
    if not _has_scale(session):
        return
    outcomes = _outcomes(session, names)

    def done(images: pd.DataFrame) -> None:
        failed = images.loc[images["status"] == "failed", "message"].tolist()
        session.said.emit(
            f"Exported {len(images) - len(failed)} image(s) to {out}.{_failures(failed)}"
        )

    session.start_job(
        "Exporting", lambda request: write_outcomes(outcomes(request), out, formats), done
    )


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        project, picture = session.workbook().project, session.picture
        assert picture
        self.setWindowTitle("Export")
        self.setMinimumWidth(460)
        scopes = {"This image": [picture.name], f"All {len(project.images)} images": project.images}
        self.scope = choice(scopes)
        self.scope.setCurrentIndex(int(len(session.results) > 1))
        home = (
            project.folder
            if picture.path and project.store.is_relative_to(project.folder)
            else Path.home()
        )
        self.folder = QLineEdit(str(home / f"results {time.strftime('%Y-%m-%d %H.%M.%S')}"))
        browse = QPushButton("Choose…")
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
