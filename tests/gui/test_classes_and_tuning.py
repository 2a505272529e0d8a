import numpy as np
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog

from napari_sputum.gui.panels.classes import ClassesDialog, add_class
from napari_sputum.gui.panels.verdicts import VerdictPanel


def test_a_class_is_renamed_and_recoloured_in_all_views(user, folder, monkeypatch):
    user.open(folder)
    user.tab("Review")
    for number in range(11):
        add_class(user.session, f"kind {number}", "benign")
    review = user.dock.review
    user.wait()
    review.pick(0)
    user.press("1")
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("Goblet", True))
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#ff00ff"))
    dialog = ClassesDialog(review, user.session)
    dialog.buttons["Rename…"].click()
    dialog.buttons["Colour…"].click()
    assert "goblet" in user.wait().verdicts
    assert (review.cells.value(0, "verdict"), review.cells.colour_of("goblet")) == (
        "goblet",
        "#ff00ff",
    )
    assert np.all(user.layers.get("calls").edge_color == (1, 0, 1, 1), axis=1).sum() == 1
    user.undo()
    user.undo()
    assert review.cells.value(0, "verdict") == "kind 0"
    review.pick(0)
    review.findChild(VerdictPanel).more.actions()[-1].trigger()
    assert review.cells.value(0, "verdict") == "kind 10"


def test_one_key_flips_to_the_snapshot_and_a_preset_is_saved(user, folder, monkeypatch):
    before, tune = user.open(folder), user.dock.tune
    user.click(tune.snapshot.keep)
    after = user.set("classification.threshold", 0.01)
    old, new = before.counts["malignant"], after.counts["malignant"]
    assert f"malignant {old} → {new}" in tune.snapshot.summary.text()
    assert user.press("x").settings == before.settings
    assert f"malignant {new} → {old}" in tune.snapshot.summary.text()
    assert tune.snapshot._stored_sides() == [before.settings, after.settings]
    assert user.press("x").settings == after.settings
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("Lenient", True))
    tune._save_preset()
    assert user.choose(tune.preset, "Default").settings == before.settings
    assert user.choose(tune.preset, "Lenient").settings == after.settings
    user.click(tune.snapshot.see)
    assert len(user.dock.review.cells) == new - old
