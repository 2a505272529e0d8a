"""Retraining from verdicts, and choosing between models."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QFileDialog, QLabel

from napari_sputum.analysis.examples import Judged, examples_of
from napari_sputum.analysis.pipeline import no_cells
from napari_sputum.core.errors import InputError
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.proposal import ADOPTED
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.widgets.basics import ask_where_to_save, choice, row, text
from napari_sputum.io.models import load_model, save_model
from napari_sputum.models.bundle import Bundle, installed_names
from napari_sputum.stages.model import Model
from napari_sputum.training.gain import Gain
from napari_sputum.training.teaching import teach

MODEL_FILES = "Models (*.npz)"


def retrain(session: Session, bundle: Bundle | None = None) -> None:
    """Teach the project's verdicts to the model in use, or afresh to another bundle.

    A taught model that changes any call is only proposed.
    """
    editor, project_results = session.require_editor(), session.results.snapshot()
    present = project_results.model
    if bundle:
        project_results = project_results._replace(
            settings=project_results.settings.carried_over(present.bundle, bundle),
            model=Model(
                colours=present.colours, seen=present.seen, bundle=bundle, examples=present.examples
            ),
        )
    project = editor.project

    def work(request: Request) -> tuple[Model, Gain]:
        names = [name for name in project.images if project.annotations(name).verdicts]
        if not names:
            raise InputError(
                "There are no verdicts yet. Give some in the Review tab, then retrain."
            )
        results = project_results.recall(names if bundle else project.images, request.progress)
        whole = list(results.values())
        for done, name in enumerate(missing := [name for name in names if name not in results]):
            request.progress(done / len(missing))
            picture = project.picture(name)
            # A slide is not analysed for this: its verdicts carry their cells' outlines.
            cells = (
                no_cells(project_results.settings, project_results.model.bundle)
                if picture.is_slide
                else project_results.measure(picture)
            )
            results[name] = project_results.finish(picture, cells)
            whole += [] if picture.is_slide else [results[name]]
        groups = project.groups()
        judged = (Judged.of(results[name], groups[name]) for name in names)
        return teach(
            project_results.model,
            examples_of(judged, project.state.name, project.state.classes),
            project_results.settings,
            [] if bundle else whole,  # other networks find other cells
            {project.hash_of(name) for name in project.images} if present.examples else (),
        )

    def done(answer: tuple[Model, Gain]) -> None:
        model, gain = answer
        if not bundle and not session.is_using(present, project_results.settings):
            session.message.emit("The settings or the model changed meanwhile. Retrain again.")
        elif gain.changes and len(gain.changes.table):
            session.proposed.emit(model, gain.changes)
            session.message.emit(str(gain))
        else:
            if model is not present:
                session.use_model(model)
            session.message.emit(f"{gain} {ADOPTED}" if gain.adopted else str(gain))

    session.start_job("Retraining", work, done)


class TeachPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.description = text()
        self.bundles = choice({}, "Which networks to use. Verdicts and corrections are kept.")
        self.bundles.activated.connect(self.guarded(self._choose_bundle))
        self.back = self.button(
            "Go back", self._go_back, "Return to the model before the last change."
        )
        self.bundled = self.button(
            "Bundled",
            self._use_bundled,
            "Return to these networks' untaught model. Verdicts are kept.",
        )
        load = self.button(
            "Load…", self._load, "Use a saved model, with the settings it was trained with."
        )
        save = self.button(
            "Save…",
            self._save,
            "For other projects, or for --model. It holds a small picture of each cell taught.",
        )
        self.add(row(QLabel("Networks"), self.bundles, wide=1))
        self.add(self.description, row(self.back, self.bundled, load, save))
        self.session.settings_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.description.setText(self.session.model.description(self.session.settings))
        source = self.session.model.bundle.source
        self.bundles.clear()
        for one in dict.fromkeys([*installed_names(), source]):
            self.bundles.addItem(Path(one).name.capitalize(), one)
        self.bundles.addItem("From a folder…", "")
        self.bundles.setCurrentIndex(self.bundles.findData(source))

    def _choose_bundle(self) -> None:
        source = self.bundles.currentData()
        self._refresh()  # until the change has succeeded
        source = source or QFileDialog.getExistingDirectory(self, "A bundle's folder")
        if source and source != self.session.model.bundle.source:
            self.session.use_model(load_model(source))
            self.session.message.emit("")

    def _go_back(self) -> None:
        self.session.use_model(self.session.require_editor().earlier_model())
        self.session.message.emit("")

    def _use_bundled(self) -> None:
        self.session.use_model(Model(bundle=self.session.model.bundle))
        self.session.message.emit("")

    def _load(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load a model", "", MODEL_FILES)[0]:
            model = load_model(name)
            self.session.use_model(model)
            self.session.configure(model.settings or self.session.settings)

    def _save(self) -> None:
        if file := ask_where_to_save(self, "Save the model", "model.npz", MODEL_FILES):
            save_model(self.session.model, file)
