"""The Tune tab: presets, and a panel for each stage."""

from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QInputDialog,
    QLabel,
    QMenu,
    QMessageBox,
    QPushButton,
)

from napari_sputum.core.errors import InputError
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.snapshot import SnapshotPanel
from napari_sputum.gui.view.stages import CELL_MASK, NUCLEUS_MASK, REGIONS
from napari_sputum.gui.widgets.basics import ask_where_to_save, choice, folded, retitle, row, text
from napari_sputum.gui.widgets.controls import Form, title_of
from napari_sputum.gui.widgets.drawings import Curve
from napari_sputum.io.settings_files import Recipe, load_recipe, save_recipe
from napari_sputum.stages.declarations import details
from napari_sputum.stages.model import Model
from napari_sputum.stages.saved_presets import preset_name, read_presets, write_presets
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
            {},
            "Default: the networks. Paper: Bayes, mean shift and SVM, as in Taher et al. (2015).",
        )
        self.preset.activated.connect(self.guarded(self.reset))
        files = QPushButton("File")
        files.setMenu(menu := QMenu(files))
        menu.addAction("Save as preset…", self.guarded(self._save_preset))
        self._deletion = menu.addAction("Delete this preset", self.guarded(self._delete_preset))
        menu.addAction("Load settings…", self.guarded(self._load))
        menu.addAction("Save settings…", self.guarded(self._save))
        self.reset_button = self.button(
            "Reset", self.reset, "Return every setting to the preset's."
        )
        self.single_cell = QCheckBox("Each image is a crop around one cell")
        self.single_cell.clicked.connect(self._set_single_cell)
        self.add(row(QLabel("Preset"), self.preset, self.reset_button, files, wide=1))
        self.snapshot = SnapshotPanel(napari_viewer)
        self.add(self.snapshot)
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
        self._list_presets(self.preset.currentData())
        self.single_cell.setChecked(self.session.single_cell)
        self._name_model()

    def _list_presets(self, chosen: str | None) -> None:
        """The one that the settings equal is selected, or else the chosen one."""
        model = self.session.model
        presets = {name: model.preset(name) for name in PRESETS}
        try:
            for name in read_presets():
                presets[name] = model.preset(name)
        except InputError as error:
            self.session.message.emit(str(error))
        equal = [name for name in presets if presets[name] == self.session.settings]
        if equal and chosen not in equal:
            chosen = equal[0]
        self.preset.clear()
        for name in presets:
            self.preset.addItem(name.capitalize(), name)
        self.preset.setCurrentIndex(max(self.preset.findData(chosen), 0))
        self.reset_button.setEnabled(not equal)
        self._deletion.setEnabled(self.preset.currentData() not in PRESETS)

    def _confirm(self, question: str) -> bool:
        answer = QMessageBox.question(self, "Presets", question)
        return bool(answer == QMessageBox.StandardButton.Yes)

    def _save_preset(self) -> None:
        name, accepted = QInputDialog.getText(self, "Save as preset", "Name, such as thick smears:")
        name = preset_name(name)
        if accepted and (name not in read_presets() or self._confirm(f"Replace {name}?")):
            self.session.settings.save_preset(name, self.session.model.bundle)
            self._list_presets(name)

    def _delete_preset(self) -> None:
        if self._confirm(f"Delete {(name := self.preset.currentData())}?"):
            write_presets({other: one for other, one in read_presets().items() if other != name})
            self._list_presets(None)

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
