"""The Tune tab: presets, and a panel for each stage."""

from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtWidgets import QCheckBox, QFileDialog, QLabel, QMenu, QPushButton

from napari_sputum.core.errors import InputError
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.view.stages import CELL_MASK, NUCLEUS_MASK, REGIONS
from napari_sputum.gui.widgets.basics import ask_where_to_save, choice, folded, retitle, row, text
from napari_sputum.gui.widgets.controls import Form, title_of
from napari_sputum.gui.widgets.drawings import Curve
from napari_sputum.io.settings_files import Recipe, load_recipe, save_recipe
from napari_sputum.stages.declarations import details
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import PRESETS, STAGES

SETTINGS_FILES = "Settings (*.json)"
HELPFUL_LAYER = {"detection": CELL_MASK, "segmentation": NUCLEUS_MASK}


class StagePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer, stage: str) -> None:
        super().__init__(napari_viewer)
        self.stage = stage
        fields = STAGES[stage].model_fields
        self.main, self.more = (
            Form(
                [f"{stage}.{n}" for n, info in fields.items() if details(info).main == main],
                self._change,
            )
            for main in (True, False)
        )
        self.add(text(STAGES[stage].__doc__ or ""), self.main)
        self.regions = QCheckBox("Show the regions before merging")
        self.regions.toggled.connect(partial(self.viewport.stages.want, REGIONS))
        self.convergence = Curve("Error by iteration")
        if stage == "segmentation":
            self.add(self.regions, self.convergence)
        self.advanced = folded("More settings", self.more)
        self.advanced.toggled.connect(self.refresh)
        if not all(details(info).main for info in fields.values()):
            self.add(self.advanced)
        self.session.settings_changed.connect(self.refresh)
        self.session.live.analysed.connect(self.refresh)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.refresh()

    def _change(self, key: str, value: Any) -> None:
        try:
            self.session.configure(self.session.settings.changed({key: value}))
        except InputError as error:
            self.session.message.emit(str(error))
            self.refresh()

    def refresh(self) -> None:
        if not self.isVisible():
            return
        settings, frame = self.session.settings, self.session.live.frame
        self.main.present(settings)
        if self.advanced.isExpanded():
            self.more.present(settings)
        if self.stage == "segmentation":
            self.regions.setVisible(settings.segmentation.method != "network")
            errors = frame.errors if frame else None
            self.convergence.setVisible(errors is not None)
            self.convergence.plot(np.zeros(0) if errors is None else errors)


class TunePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.preset = choice(
            {name.capitalize(): name for name in PRESETS},
            "Default: the networks. Paper: Bayes, mean shift and SVM, as in Taher et al. (2015).",
        )
        self.preset.activated.connect(self.reset)
        files = QPushButton("File")
        files.setMenu(menu := QMenu(files))
        menu.addAction("Load settings…", self.guarded(self._load))
        menu.addAction("Save settings…", self.guarded(self._save))
        self.reset_button = self.button(
            "Reset", self.reset, "Return every setting to the preset's."
        )
        self.single_cell = QCheckBox("Each image is a crop around one cell")
        self.single_cell.clicked.connect(self._set_single_cell)
        self.add(row(QLabel("Preset"), self.preset, self.reset_button, files, wide=1))
        self.stages = {stage: StagePanel(napari_viewer, stage) for stage in STAGES}
        self.sections = {stage: folded("", panel) for stage, panel in self.stages.items()}
        for stage, section in self.sections.items():
            section.content().setVisible(False)  # so that its controls are built only when wanted
            section.toggled.connect(section.content().setVisible)
            if stage in HELPFUL_LAYER:
                section.toggled.connect(partial(self.viewport.stages.want, HELPFUL_LAYER[stage]))
            self.add(section)
        self.model = text()
        self.add(self.single_cell, self.model)
        self.column.addStretch()
        self.session.settings_changed.connect(self._refresh)
        self.session.live.analysed.connect(self._name_model)
        self._refresh()

    def reset(self) -> None:
        self.session.configure(self.session.model.preset(self.preset.currentData()))

    def _set_single_cell(self, checked: bool) -> None:
        self.session.configure(self.session.settings, checked)

    def _refresh(self) -> None:
        settings = self.session.settings
        for number, (stage, section) in enumerate(self.sections.items(), 1):
            method = getattr(getattr(settings, stage), "method", None)
            chosen = f": {title_of(method)}" if method else ""
            retitle(section, f"{number}. {stage.capitalize()}{chosen}")
        presets = [self.session.model.preset(name) for name in PRESETS]
        if settings in presets:
            self.preset.setCurrentIndex(presets.index(settings))
        self.reset_button.setEnabled(settings not in presets)
        self.single_cell.setChecked(self.session.single_cell)
        self._name_model()

    def _name_model(self) -> None:
        self.model.setText(self.session.model.description(self.session.settings))

    def _load(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Load settings", "", SETTINGS_FILES)[0]:
            recipe = load_recipe(Path(name), otherwise=self.session.model.bundle)
            if recipe.bundle and recipe.bundle != self.session.model.bundle:
                self.session.use_model(Model(bundle=recipe.bundle))
            self.session.configure(recipe.settings, recipe.single_cell)

    def _save(self) -> None:
        if file := ask_where_to_save(self, "Save settings", "settings.json", SETTINGS_FILES):
            session = self.session
            recipe = Recipe(session.settings, None, session.single_cell, None, session.model.bundle)
            save_recipe(recipe, file)
