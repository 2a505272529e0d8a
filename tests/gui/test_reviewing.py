import dataclasses

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog, QPushButton

import napari_sputum as sputum
from napari_sputum.analysis import pipeline
from napari_sputum.core import picture
from napari_sputum.gui.file_menu import write_file
from napari_sputum.gui.panels.base import end_session
from napari_sputum.gui.panels.classes import add_class

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def review(user, folder, monkeypatch):
    """Each cell has a thumbnail of its own, whatever the model would group."""
    monkeypatch.setattr(
        "napari_sputum.analysis.result.find_clusters", lambda cells, *_: np.zeros(len(cells), int)
    )
    user.open(folder)
    user.click(user.dock.all)
    return user.dock.review


def listed(review, column):
    return review.cells.columns[column][review.cells.order]


def tile(review, position):
    return review.gallery.visualRect(review.gallery.model().index(position, 0)).center()


def test_the_gallery_ranks_and_filters(user, review, fields):
    assert set(listed(review, "image")) == set(fields)
    assert np.all(np.diff(listed(review, "score")[listed(review, "call") != "debris"]) <= 0)
    assert all(review.gallery.thumbnails.of(review.cells.tile(at), 80) for at in range(8))
    user.choose(review.order, "Most uncertain")
    odds = np.log(listed(review, "score") / (1 - listed(review, "score")))
    threshold = user.session.settings.classification.threshold
    assert np.all(np.diff(np.abs(odds - np.log(threshold / (1 - threshold))))[:10] >= 0)
    user.choose(review.filter, "Called debris")
    assert set(listed(review, "call")) == {"debris"}
    user.choose(review.scope, "This image")
    assert set(listed(review, "image")) == {"a.png"}
    user.choose(review.filter, "Flag: edge")
    assert len(review.cells) == 0


def test_gallery_canvas_table_and_plot_share_one_selection(user, review):
    def selected_everywhere(position):
        user.wait()
        image, y, x = review.cells.selection_at(position)
        assert user.session.picture.name == image
        assert user.layers.get("selected cell").data.tolist() == [[y, x]]
        assert review.cells.current == position
        view = review.pages.currentWidget()
        if view is not review.scatter:
            assert [index.row() for index in view.selectionModel().selectedRows()] == [position]
        assert review.ranges.values["nc_ratio"] == review.cells.value(position, "nc_ratio")
        assert review.curvature.values.max() == pytest.approx(
            review.cells.value(position, "curvature_deg")
        )

    elsewhere = int(np.flatnonzero(listed(review, "image") != "a.png")[0])
    user.qtbot.mouseClick(review.gallery.viewport(), LEFT, pos=tile(review, elsewhere))
    selected_everywhere(elsewhere)
    assert user.viewer.scene.camera.center[-2:] == pytest.approx(
        review.cells.selection_at(elsewhere)[1:]
    )
    user.choose(review.view, "Table")
    review.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
    assert np.all(np.diff(listed(review, "score")) >= 0)
    user.qtbot.mouseClick(
        review.table.viewport(),
        LEFT,
        pos=review.table.visualRect(review.cells.index(2, 0)).center(),
    )
    selected_everywhere(2)
    user.choose(review.view, "Scatter plot")
    largest = int(listed(review, "nucleus_area_um2").argmax())
    user.qtbot.mouseClick(
        review.scatter.plot, LEFT, pos=QPoint(*review.scatter.plot.dots()[largest].tolist())
    )
    selected_everywhere(largest)
    user.viewer.reset_view()
    here = int(np.flatnonzero(listed(review, "image") == user.session.picture.name)[3])
    user.drag(review.cells.selection_at(here)[1:])
    selected_everywhere(here)


def test_many_cells_get_one_verdict_and_one_undo(user, review, monkeypatch):
    def click(position, modifier=Qt.KeyboardModifier.NoModifier):
        user.qtbot.mouseClick(review.gallery.viewport(), LEFT, modifier, tile(review, position))
        user.wait()

    def judged():
        return np.flatnonzero(listed(review, "verdict") != "").tolist()

    click(1)
    click(5, Qt.KeyboardModifier.ShiftModifier)
    click(3, Qt.KeyboardModifier.ControlModifier)
    click(7, Qt.KeyboardModifier.ControlModifier)
    assert review.about.text().startswith("5 cells selected")
    user.press("d")
    assert (judged(), review.cells.current, review.cells.selected_count) == ([1, 2, 4, 5, 7], 8, 1)
    assert len(set(listed(review, "image")[judged()])) > 1
    user.undo()
    assert judged() == []

    user.press("a", Qt.KeyboardModifier.ControlModifier)
    assert review.cells.selected_count == len(review.cells)
    user.choose(review.filter, "Called benign")
    user.press("u")
    user.choose(review.filter, "All cells")
    assert judged() == np.flatnonzero(listed(review, "call") == "benign").tolist() != []
    user.undo()

    user.choose(review.view, "Scatter plot")
    plot, dots = review.scatter.plot, review.scatter.plot.dots()
    edge = int(np.median(dots[:, 0])) + 3
    corners = [(edge, 1), (edge, plot.height() - 1), (1, plot.height() - 1)]
    user.qtbot.mousePress(plot, LEFT, pos=QPoint(1, 1))
    for corner in corners:
        user.qtbot.mouseMove(plot, QPoint(*corner))
    user.qtbot.mouseRelease(plot, LEFT, pos=QPoint(*corners[-1]))
    caught = np.flatnonzero(review.cells.is_selected).tolist()
    assert {*np.flatnonzero(dots[:, 0] < edge - 1)} <= {*caught}
    assert dots[caught, 0].max() < edge < dots[:, 0].max()
    user.choose(review.view, "Table")
    assert sorted(index.row() for index in review.table.selectionModel().selectedRows()) == caught
    monkeypatch.setattr("napari_sputum.gui.panels.review.MOST_AT_ONCE", len(caught) - 1)
    user.press("b")
    assert (judged(), "at most" in user.message) == ([], True)
    user.viewer.reset_view()
    user.drag(user.session.selection[1:])  # on the canvas, one of them is selected alone
    user.press("b")
    assert len(judged()) == 1


def test_the_gallery_touches_only_the_cells_on_view(user, folder, monkeypatch):
    result, review, touched = user.open(folder), user.dock.review, set()
    user.tab("Review")
    many = result.cells.take(np.arange(5000) % len(result.cells))
    many.table["shared_border"] = 0.0  # copies lie on one another, but are no group
    value = review.cells.value
    monkeypatch.setattr(review.cells, "value", lambda at, name: touched.add(at) or value(at, name))
    review.cells.load([dataclasses.replace(result, cells=many).scored()])
    review.gallery.selectAll()
    review.gallery.scrollToBottom()
    user.wait()
    assert 4999 in touched
    assert len(touched) < 100
    first, below = tile(review, 0), tile(review, review.gallery.across)
    assert (below.x(), below.y() > first.y()) == (first.x(), True)


def test_verdicts_teach_the_model_and_everything_returns_on_reopening(user, review, folder):
    user.click(review.retrain)
    assert "no verdicts yet" in user.message
    add_class(user.session, "Macrophage", "benign")
    user.press(Qt.Key.Key_Right)
    calls = listed(review, "call")[:14]
    user.press("u")
    assert listed(review, "verdict")[0] == "unsure"
    user.undo()
    user.press(Qt.Key.Key_Left)
    for position, call in enumerate(calls):
        user.press({"malignant": "1", "benign": "b", "debris": "d"}[call])
        if position == 1:
            user.click(review.retrain)
            assert "So far: 2." in user.message
            assert user.session.model.adapter is None
    assert review.cells.current == 14
    expected = [call.replace("malignant", "macrophage") for call in calls]
    assert listed(review, "verdict")[:15].tolist() == [*expected, ""]
    before = user.session.result.table
    assert user.press("t").model.adapter is None
    assert "too little to tell" in user.message
    said, proposal = user.message, user.dock.notices.proposal
    assert said == str(sputum.train(folder)[1])
    user.tab("Project")
    user.click(proposal.see)
    assert review.isVisible()
    assert f" {len(review.cells)} of " in said
    here = listed(review, "image") == user.session.picture.name
    changed = listed(review, "cell_id")[here].tolist()
    review.pick(int(np.flatnonzero(here & (listed(review, "verdict") == "macrophage"))[0]))
    picked = user.session.selected_cell()[1] + 1
    assert "malignant → macrophage" in review.about.text()
    after = user.press("y").table
    assert after.cell_id[after["class"] != before.call].tolist() == changed
    assert set(after.call[after.verdict == "macrophage"]) == {"benign"}
    assert not proposal.isVisible()
    user.press("f")
    assert listed(review, "cell_id")[0] == picked
    assert listed(review, "cell_type")[:2].tolist() == ["macrophage"] * 2
    user.tab("Project")
    assert user.click(user.dock.teach.back).table.score.equals(before.score)
    taught = user.click(user.dock.teach.back)
    assert taught.model.adapter
    user.choose(user.dock.specimen.opinion.category, "Atypical")
    user.qtbot.keyClicks(user.dock.specimen.opinion.note, "bad, maybe.")
    user.wait()
    assert "macrophage" in user.dock.specimen.findings.extent.text()

    user.viewer.window.remove_dock_widget(user.dock)
    end_session(id(user.viewer))
    user.viewer.layers.clear()
    user.dock.deleteLater()
    again = type(user)(user.viewer, user.qtbot)
    again.session.open_path(folder)
    restored = again.wait()
    assert restored.table.verdict.tolist() == taught.table.verdict.tolist()
    np.testing.assert_allclose(restored.table.score, taught.table.score, rtol=1e-6)
    again.tab("Project")
    assert (
        again.dock.specimen.opinion.category.currentData(),
        again.dock.specimen.opinion.note.toPlainText(),
    ) == (
        "atypical",
        "bad, maybe.",
    )
    again.tab("Review")
    again.choose(again.dock.review.scope, "Whole project")
    assert np.sum(listed(again.dock.review, "verdict") != "") == 14
    assert "macrophage" in again.dock.review.verdicts.buttons


def test_evaluation_and_auto_tune_use_the_painted_truth(user, folder, tmp_path, monkeypatch):
    user.open(folder)
    panel = user.dock.evaluate
    user.tab("Evaluate")
    user.click(panel.run)
    assert "no labelled images" in user.message
    user.tab("Annotate")
    for _ in range(2):
        user.click(user.dock.paint.draft)
        user.click(user.dock.paint.accept)
        user.press(".")
    user.set("detection.cell_threshold", 0.99)
    user.tab("Evaluate")
    user.click(panel.tune)
    assert "Applied" in panel.outcome.text()
    assert user.session.settings.detection.cell_threshold < 0.9
    user.choose(panel.experiment, "Segmentation: all methods")
    user.click(panel.run)
    monkeypatch.setattr(
        QFileDialog, "getExistingDirectory", lambda *arguments: str(tmp_path / "findings")
    )
    user.click(panel.window_of_findings.findChild(QPushButton))
    assert (tmp_path / "findings" / "plots" / "segmentation.png").exists()
    panel.window_of_findings.close()


def test_a_slide_is_previewed_screened_and_reviewed(user, tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "FIELD_PIXELS", 100_000)
    monkeypatch.setattr(pipeline, "TILE_SIDE", 768)
    monkeypatch.setattr("napari_sputum.gui.view.camera.LARGEST_WINDOW", 700)
    tifffile.imwrite(
        path := tmp_path / "slide.ome.tif",
        sputum.synthetic_field(4).rgb,
        tile=(256, 256),
        metadata={"PhysicalSizeX": 0.25},
    )
    whole = sputum.analyze(path)
    preview = user.open(path)
    assert 0 < len(preview.cells) < len(whole.cells)
    assert "Part of the slide" in user.dock.status.summary.text()
    with pytest.raises(sputum.InputError, match="Only part of the slide"):
        write_file(str(tmp_path / "a.csv"), *user.layers.get("cells").as_layer_data_tuple()[:2])
    region = user.viewer.add_shapes([[(100, 50), (500, 400)]], shape_type="rectangle")
    assert user.click(user.dock.status.analyze).cells.centres.max(axis=0).tolist() <= [500, 400]
    user.viewer.layers.remove(region)
    assert user.click(user.dock.slide).table.call.tolist() == whole.table.call.tolist()
    assert user.layers.get("top scores").data.max() == pytest.approx(whole.table.score.max())
    review = user.dock.review
    review.pick(far := int(np.argmax(listed(review, "x")[:7])))
    _, y, x = review.cells.selection_at(far)
    user.qtbot.waitUntil(lambda: bool(user.session.live.window.holds(y, x)))
    user.wait()
    assert user.layers.get("cells").get_value((y, x), world=True) == review.cells.value(
        far, "cell_id"
    )
    overview, camera = user.dock.overview, user.viewer.scene.camera
    user.qtbot.waitUntil(lambda: overview.viewed.share > 0)
    assert overview.viewed.squares[int(y) // overview.viewed.side, int(x) // overview.viewed.side]
    before = camera.center
    user.qtbot.mouseClick(overview, LEFT, pos=QPoint(overview.width() // 4, 1))
    assert camera.center[-1] == pytest.approx(user.session.picture.box.right / 4, abs=10)
    camera.center = before
    user.qtbot.wait(250)
    user.wait()
    user.tab("Annotate")
    user.click(user.dock.correct.tools["Delete"])
    assert len(user.drag((y, x)).cells) == len(whole.cells) - 1
    user.session.workspace.flush()
    assert len(sputum.analyze(path).cells) == len(whole.cells) - 1
