"""Bundles, types, unjudged areas and the estimated pixel size, in the dock."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from qtpy.QtWidgets import QDoubleSpinBox, QFileDialog

from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.settings import Settings

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def listed(user, column):
    cells = user.dock.review.cells
    return cells.columns[column][cells.order]


def test_one_click_takes_the_estimate_and_it_is_cautioned(estimate_is_a_quarter, user, folder):
    assert user.open(folder, pixel_size=None) is None
    assert "0.25 µm" in user.dock.scale.estimate.text()
    result = user.click(user.dock.scale.estimate)
    assert (result.picture.scale, set(result.table.pixel_size_source)) == (0.25, {"estimated"})
    assert "estimated from the cells, not measured" in user.dock.notices.cautions.text()


def test_types_and_unjudged_areas_are_shown_and_doubt_ranks_high(blurred_left, user, folder):
    user.open(folder)
    assert "0.013 mm² could not be judged" in user.dock.status.details.text()
    assert "cell_type" in user.layers.get("cells").features
    user.set("classification.threshold", 0.999)
    assert user.session.settings.classification.threshold == 0.999
    readout = user.control("classification.threshold").native.findChild(QDoubleSpinBox)
    assert readout.value() == 0.999
    user.set("classification.borderline_from", 0.001)
    user.tab("Review")
    calls, flags = listed(user, "call"), listed(user, "flags")
    first = (calls == "malignant") | ["borderline" in text for text in flags]
    rank = np.select([first, calls == "unscored", calls == "benign"], [0, 1, 2], 3)
    assert {0, 1} <= set(rank)
    assert rank.tolist() == sorted(rank)

    user.choose(user.dock.review.filter, "Type: other")
    assert set(listed(user, "cell_type")) == {"other"}
    user.dock.review.pick(int(np.argmax(listed(user, "call") == "unscored")))
    assert user.dock.review.about.text().startswith("– unscored · other")
    row = user.session.selected_cell()[1]
    user.press("m")
    user.choose(user.dock.review.filter, "Type: tumour")
    assert row + 1 in listed(user, "cell_id")


def test_choosing_networks_brings_their_defaults(other_bundle, user, folder, monkeypatch):
    user.open(folder)
    user.set("segmentation.cytoplasm_reach", 1.5)
    user.tab("Project")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(other_bundle.folder))
    box = user.dock.teach.bundles
    box.setCurrentIndex(box.findText("From a folder…"))
    box.activated.emit(box.currentIndex())
    assert (user.wait().model.bundle, box.currentText()) == (other_bundle, "Other")
    cervical = Settings.for_bundle(Bundle.named("cervical"))
    settings = user.choose(box, "Cervical").settings
    assert settings.changes_from(cervical) == {"segmentation.cytoplasm_reach": 1.5}


@pytest.mark.usefixtures("new_default")
def test_a_cervical_models_verdicts_are_taught_to_the_default(user, tmp_path):
    project = shutil.copytree(FORMAT_1 / "project", tmp_path / "project")
    assert user.open(project).model.bundle.name == "cervical"
    moved = user.click(user.dock.notices.move_on)
    assert (moved.model.bundle.name, moved.model.taught_on[:11]) == ("other", "12 verdicts")
    chosen = moved.settings.classification
    assert (chosen.threshold, chosen.votes_needed) == (0.4, 5)
    assert not user.dock.notices.move_on.isVisible()
    user.tab("Project")
    assert user.click(user.dock.teach.back).model.bundle.name == "cervical"
