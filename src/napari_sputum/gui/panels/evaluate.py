"""The Evaluate tab: the papers' experiments and auto-tuning, on the project or a data set."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QDialog,
    QFileDialog,
    QLabel,
    QPushButton,
    QSplitter,
    QTableWidget,
    QTableWidgetItem,
    QTabWidget,
    QVBoxLayout,
)

from napari_sputum.core.vocabulary import EXPERIMENTS, FEATURES
from napari_sputum.evaluation.autotune import Tuning, autotune
from napari_sputum.evaluation.experiments import run_experiment
from napari_sputum.evaluation.features import PAIR
from napari_sputum.evaluation.findings import Finding, figure_of, save_findings
from napari_sputum.evaluation.study import Study
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.widgets.basics import choice, row, say, text
from napari_sputum.project.labelled import labelled_images, read_labelled, reporting_split

MOST_ROWS = 300


class EvaluatePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.source = choice({"This project's ground truth": None, "A data set folder…": "choose"})
        self.source.activated.connect(self._choose_source)
        self.experiment = choice({title: name for name, title in EXPERIMENTS.items()})
        self.experiment.currentIndexChanged.connect(self._refresh)
        self.pair = [
            choice({f.title: name for name, f in FEATURES.items()}, "For the decision boundary.")
            for _ in PAIR
        ]
        for box, name in zip(self.pair, PAIR, strict=True):
            box.setCurrentIndex(box.findData(name))
        self.run = self.button("Run", self._run, "Run the experiment with the present settings.")
        self.stage = choice({"Detection": "detection", "Segmentation": "segmentation"})
        self.tune = self.button(
            "Auto-tune", self._tune, "Search this stage's settings against the painted truth."
        )
        self.outcome = text()
        self.window_of_findings: QDialog | None = None
        self.add(
            row(QLabel("Measure on"), self.source, wide=1),
            text("Pixel figures need painting; classifier figures need verdicts."),
            row(self.experiment, self.run, wide=0),
            row(*self.pair),
            text(
                "Auto-tune tries a stage's settings on some of the painted images, "
                "checks the best on the others, and applies it unless it does worse there."
            ),
            row(self.stage, self.tune, wide=0),
            self.outcome,
        )
        self.column.addStretch()
        self._refresh()

    def _refresh(self) -> None:
        for box in self.pair:
            box.setVisible(self.experiment.currentData() == "features")

    def _choose_source(self) -> None:
        if self.source.currentData() == "choose":
            if folder := QFileDialog.getExistingDirectory(self, "Choose a data set or project"):
                self.source.insertItem(1, Path(folder).name, folder)
            self.source.setCurrentIndex(int(bool(folder)))

    def _study(self, for_tuning: bool) -> Callable[[Request], Study]:
        settings, model, folder = (
            self.session.settings,
            self.session.model,
            self.source.currentData(),
        )
        if folder:
            read = partial(read_labelled, split="train") if for_tuning else reporting_split
            return lambda request: Study(read(Path(folder)), settings, model, request.progress)
        project_results = self.session.results.snapshot()
        return lambda request: Study(
            labelled_images(project_results.project),
            settings,
            model,
            request.progress,
            project_results.batch.cache.whole,
        )

    def _run(self) -> None:
        study, name = self._study(for_tuning=False), self.experiment.currentData()
        options = (
            {"pair": tuple(box.currentData() for box in self.pair)} if name == "features" else {}
        )

        def work(request: Request) -> list[tuple[Finding, QImage | None]]:
            return [
                (one, _rendered(one)) for one in run_experiment(name, study(request), **options)
            ]

        self.session.start_job("Evaluating", work, self._present)

    def _present(self, findings: list[tuple[Finding, QImage | None]]) -> None:
        self.window_of_findings = dialog = QDialog(self)
        dialog.setWindowTitle("Evaluation")
        tabs, save = QTabWidget(), QPushButton("Save tables and plots…")
        for finding, plot in findings:
            page = QSplitter(Qt.Orientation.Vertical)
            head = text(f"{finding.title}. {finding.note}")
            if plot is not None:
                head.setPixmap(QPixmap.fromImage(plot))
                head.setAlignment(Qt.AlignmentFlag.AlignCenter)
            page.addWidget(head)
            page.addWidget(_table(finding))
            page.setStretchFactor(1, 1)
            tabs.addTab(page, finding.name.replace("_", " ").capitalize())
        save.clicked.connect(
            self.guarded(partial(self._save, [finding for finding, _ in findings]))
        )
        layout = QVBoxLayout(dialog)
        layout.addWidget(tabs)
        layout.addWidget(save)
        dialog.resize(860, 680)
        dialog.show()

    def _save(self, findings: list[Finding]) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Save the tables and plots in"):
            self.session.start_job(
                "Saving",
                lambda _: save_findings(findings, Path(folder)),
                lambda _: self.session.message.emit(f"Saved in {folder}."),
            )

    def _tune(self) -> None:
        study, stage = self._study(for_tuning=True), self.stage.currentData()
        self.session.start_job(
            "Tuning", lambda request: autotune(study(request), stage), self._tuned
        )

    def _tuned(self, tuning: Tuning) -> None:
        say(self.outcome, str(tuning))
        if tuning.seen and self.session.picture:
            self.session.use_model(
                tuning.recorded_in(self.session.model), way_back=False, is_action=False
            )
        self.session.configure(
            self.session.settings.changed(
                {key: tuning.settings.value(key) for key in tuning.changes}
            )
        )


def _rendered(finding: Finding) -> QImage | None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    if finding.draw is None:
        return None
    canvas: Any = FigureCanvasAgg(figure_of(finding, (8, 4.2)))
    pixels, (width, height) = canvas.print_to_buffer()
    return QImage(pixels, width, height, QImage.Format.Format_RGBA8888).copy()


def _table(finding: Finding) -> QTableWidget:
    rows = finding.table.head(MOST_ROWS).round(3)
    rows = rows.replace(dict.fromkeys(("figure", "method", "feature"), "_"), " ", regex=True)
    table = QTableWidget(*rows.shape)
    table.setHorizontalHeaderLabels([str(name).replace("_", " ") for name in rows.columns])
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.verticalHeader().hide()
    for line, values in enumerate(rows.itertuples(index=False)):
        for column, value in enumerate(values):
            table.setItem(line, column, QTableWidgetItem(str(value) if value == value else "–"))
    table.resizeColumnsToContents()
    table.resizeRowsToContents()
    return table
