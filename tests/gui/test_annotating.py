import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMessageBox

import napari_sputum as sputum
from napari_sputum.gui.file_menu import write_file
from napari_sputum.gui.widgets.meanings import MeaningsDialog


def stroke(user, key, at):
    user.press(key)
    return user.drag(at, np.add(at, (0, 8)))


def spots(field):
    """A point of bare glass, of cytoplasm and of a nucleus."""
    from scipy.ndimage import distance_transform_edt as depth

    parts = field.cells == 0, (field.cells > 0) & (field.nuclei == 0), field.nuclei > 0
    return [
        np.unravel_index(depth(np.pad(part, 1))[1:-1, 1:-1].argmax(), part.shape) for part in parts
    ]


def test_strokes_are_scored_stored_and_undone(user, folder, field):
    user.open(folder)
    user.tab("Annotate")
    glass, cytoplasm, nucleus = spots(field)
    for key, at in (("g", glass), ("c", cytoplasm), ("n", nucleus)):
        stroke(user, key, at)
    painted = user.session.notes.painted(user.session.live.window)
    assert [painted[at] for at in (glass, cytoplasm, nucleus)] == [1, 2, 3]
    assert {label.text() for label in user.dock.paint.agreement.figures.values()} == {"1.000"}
    stroke(user, "n", glass)
    user.click(user.dock.paint.agreement.errors)
    assert float(
        user.dock.paint.agreement.figures["nucleus", "sensitivity"].text()
    ) == pytest.approx(0.5, abs=0.1)
    assert user.layers.get("errors").data[glass] == 1
    user.undo()
    assert np.array_equal(user.layers.get("ground truth").data, painted)
    user.viewer.layers.remove(user.layers.get("ground truth"))
    assert user.press(".").picture.name == "b.png"
    user.press(",")
    assert np.array_equal(user.layers.get("ground truth").data, painted)
    user.layers.get("ground truth").undo()  # napari's own history must not reach across images
    user.wait()
    assert np.array_equal(user.session.notes.painted(user.session.live.window), painted)


def test_strokes_on_all_images_retrain_bayes_and_a_missing_class_is_named(user, folder, fields):
    user.open(folder)
    user.tab("Annotate")
    user.click(user.dock.paint.bayes.use)
    stroke(user, "c", spots(fields["a.png"])[0])  # glass, painted as if it were cell
    assert "also paint background" in user.dock.paint.bayes.training.text()
    assert user.session.model.colours is None
    user.press(".")
    stroke(user, "g", spots(fields["b.png"])[1])
    assert "2 image(s)" in user.dock.paint.bayes.training.text()
    assert np.mean(user.session.live.frame.mask == (fields["b.png"].cells == 0)) > 0.9
    good = user.session.model
    user.undo()
    assert user.session.model is good


def test_after_painting_a_click_in_review_selects_and_the_arrows_work(user, folder):
    result = user.open(folder)
    user.tab("Annotate")
    user.press("n")
    user.tab("Review")
    user.drag(result.cells.centres[result.table.score.idxmax()])
    assert not user.session.notes.painting
    assert user.dock.review.cells.current == 0
    user.qtbot.keyClick(user.viewer.window._qt_viewer.canvas.native, Qt.Key.Key_Right)
    assert user.dock.review.cells.current == 1


def test_a_draft_counts_only_once_accepted(user, folder):
    user.open(folder)
    user.tab("Annotate")
    user.click(user.dock.paint.draft)
    assert user.layers.get("ground truth").data.min() > 4
    assert user.dock.paint.agreement.figures["nucleus", "dice"].text() == "–"
    user.click(user.dock.paint.accept)
    assert user.dock.paint.agreement.figures["nucleus", "dice"].text() == "1.000"
    user.press(".")
    user.dock.paint.draft.click()
    user.click(user.dock.paint.accept)  # before the layer has settled
    assert user.session.notes.painted(user.session.live.window).max() <= 4


def test_cells_are_corrected_with_the_mouse_and_it_all_can_be_undone(user, folder):
    start = user.open(folder)
    count, centre = len(start.cells), start.cells.centres[start.table.score.idxmax()]
    user.tab("Annotate")
    tools = user.dock.correct.tools
    user.click(tools["Delete"])
    assert user.drag(centre).row_at(*centre) is None
    user.click(tools["Add"])
    assert (user.drag(centre).table.source == "person").sum() == 1
    user.click(tools["Split"])
    assert len(user.drag(centre - (30, 0), centre + np.array((30, 0))).cells) == count + 1
    user.click(tools["Merge"])
    merged = user.drag(centre - (0, 12), centre + np.array((0, 12)))
    assert len(merged.cells) == count
    user.click(tools["Repaint"])
    user.drag(centre)
    areas = [merged.table.nucleus_area_um2[merged.row_at(*centre)]]
    for down in (0, 12):
        repainted = user.drag(centre + np.array((down, 15)), centre + np.array((down, 38)))
        areas.append(repainted.table.nucleus_area_um2[repainted.row_at(*centre)])
    assert areas[0] < areas[1] < areas[2]
    assert len(repainted.cells) == count
    retuned = user.set("segmentation.nucleus_threshold", 0.6)
    assert retuned.table.nucleus_area_um2[retuned.row_at(*centre)] == areas[2]
    user.set("segmentation.nucleus_threshold", 0.5)
    for _ in range(7):  # the two moves of one slider are one
        user.undo()
    assert np.array_equal(user.layers.get("cells").data, start.labels()[0])


@pytest.mark.parametrize("suffix", [".geojson", ".tif"])
def test_the_file_menu_writes_labels_and_reads_them_back_as_truth(
    user, folder, tmp_path, monkeypatch, suffix
):
    result = user.open(folder)
    written = user.layers.get("cells").save(str(tmp_path / f"a{suffix}"), plugin="napari-sputum")
    monkeypatch.setattr(QMessageBox, "question", lambda *arguments: QMessageBox.StandardButton.Yes)
    user.set("segmentation.nucleus_threshold", 0.8)  # so that the model's outlines differ
    (layer,) = user.viewer.open(written[0], plugin="napari-sputum")
    assert np.array_equal(
        layer.data > 0, result.labels()[0][: layer.data.shape[0], : layer.data.shape[1]] > 0
    )
    assert np.array_equal(user.wait().labels(), result.labels())


def test_a_mask_is_imported_as_the_user_explains_it(user, folder, fields, tmp_path, monkeypatch):
    nuclei = fields["a.png"].nuclei > 0
    Image.fromarray(nuclei).save(tmp_path / "mask.png")

    def answer(dialog):
        assert not dialog.confirm.isEnabled()
        dialog.choices["value 1"].setCurrentText("Nucleus")
        return dialog.confirm.isEnabled()

    monkeypatch.setattr(MeaningsDialog, "exec", answer)
    monkeypatch.setattr(QMessageBox, "question", lambda *arguments: QMessageBox.StandardButton.Yes)
    user.open(folder)
    user.dock.paint.importer.bring(tmp_path / "mask.png")
    user.wait()
    assert np.array_equal(user.layers.get("ground truth").data, 1 + 2 * nuclei)
    assert user.message == "Imported 1 painted area(s)."


def test_the_file_menu_writes_every_other_format(user, folder, tmp_path):
    user.open(folder)
    for suffix in (".csv", ".png", ".zip", ".json", ".html", ".sputum"):
        assert user.layers.get("cells").save(
            str(tmp_path / "out" / f"a{suffix}"), plugin="napari-sputum"
        )
    assert len(list((tmp_path / "out").glob("a.*"))) == 7
    assert (tmp_path / "out" / "a" / "dataset" / "dataset.json").exists()
    with pytest.raises(sputum.InputError, match="Select the"):
        write_file(
            str(tmp_path / "mask.geojson"), *user.layers.get("cell mask").as_layer_data_tuple()[:2]
        )


def test_touching_cells_are_painted_apart_and_one_is_accepted(user, folder, field):
    result = user.open(folder)
    user.tab("Annotate")
    at = np.array(spots(field)[0])
    stroke(user, "c", at)
    user.drag(at, np.add(at, (12, 0)))
    assert len(user.session.notes.extents) == 1
    user.press("k")
    user.drag(np.add(at, (12, 0)), np.add(at, (12, 8)))
    borders = user.layers.get("painted cells").data
    assert 0 < borders[tuple(at)] != borders[tuple(np.add(at, (12, 0)))] > 0
    user.undo()
    assert len(user.session.notes.extents) == 1
    user.click(user.dock.correct.tools["Accept"])
    user.drag(centre := result.cells.centres[result.table.score.idxmax()])
    assert user.layers.get("ground truth").data[tuple(centre.round().astype(int))] == 3
