import threading

import dask.array
import numpy as np
import pandas as pd
import pytest
from napari.layers import Image as ImageLayer
from napari.layers import Labels, Shapes
from napari.settings import get_settings
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QComboBox, QInputDialog, QLabel
from saving import BLANK, LOSSY, REFUSED, SAVED_AS, save_all

import napari_sputum as sputum
from napari_sputum.gui.panels.export import ExportDialog
from napari_sputum.gui.view.napari_internals import outline_quickly
from napari_sputum.stages.declarations import choices
from napari_sputum.stages.settings import STAGES

MICRONS = {"scale": (0.25, 0.25), "units": ("um", "um")}


def same_cells(one, other):
    tables = (result.table.drop(columns=["image", "pixel_size_source"]) for result in (one, other))
    pd.testing.assert_frame_equal(*tables)


def test_the_dock_gives_pythons_result_as_layers(user, folder, result):
    same_cells(user.open(folder), result)
    cells, calls = user.layers.get("cells"), user.layers.get("calls")
    assert np.array_equal(cells.data, result.labels()[0])
    assert np.array_equal(user.layers.get("nuclei").data, result.labels()[1])
    assert (type(calls), calls.nshapes) == (Shapes, len(result.cells))
    assert {layer.name for layer in user.viewer.layers if layer.visible} == {
        "a.png",
        "cells",
        "calls",
        "10 µm ring",
    }
    assert user.dock.status.summary.text() == result.summary
    top = result.table.loc[result.table.score.idxmax()]
    assert f"score: {cells.features['score'][top.cell_id]:.3g}" in cells._get_tooltip_text(
        (top.y, top.x), world=True
    )
    assert cells.features["score"][top.cell_id] == pytest.approx(top.score, abs=0.005)


def test_the_dock_reads_a_mixed_folder_as_python_does(user, tmp_path, field, result):
    save_all(tmp_path / "mixed", field.rgb)
    user.session.open_path(tmp_path / "mixed", 0.25)
    user.wait()
    user.click(user.dock.status.analyze)
    assert sorted(user.session.workspace.images) == sorted([*SAVED_AS, *LOSSY, *BLANK, *REFUSED])
    user.session.open_path(tmp_path / "mixed" / "in", 0.25)  # each subfolder has its own size
    user.wait()
    for name in SAVED_AS:
        same_cells(user.choose(user.dock.images, name), result)
        assert np.abs(user.layers.image.data - field.rgb.astype(int)).max() <= 1
    for name in LOSSY:
        found = user.choose(user.dock.images, name)
        assert None not in [found.row_at(*centre) for centre in result.cells.centres]
        assert np.abs(user.layers.image.data - field.rgb.astype(int)).mean() < 4
    for name in BLANK:
        assert user.choose(user.dock.images, name).summary == "No cells found."
    for name, (_, cause) in REFUSED.items():
        assert user.choose(user.dock.images, name) is None
        assert cause in user.message


@pytest.mark.parametrize("thickness", [1, 3])
def test_our_contours_are_naparis(result, thickness):
    ours, theirs = (Labels(result.labels()[0]) for _ in range(2))
    outline_quickly(ours)
    ours.contour = theirs.contour = thickness
    assert np.array_equal(ours._slice.image.view, theirs._slice.image.view)
    assert 0 < np.count_nonzero(ours._slice.image.view) < np.count_nonzero(ours.data) / 2


def test_the_nucleus_mask_is_shown_while_segmentation_is_tuned(user, folder):
    user.open(folder)
    result = user.set("segmentation.nucleus_threshold", 0.8)
    mask = user.layers.get("nucleus mask")
    assert mask.visible
    assert np.array_equal(mask.data, result.labels()[1] > 0)
    result = user.press(".")
    assert mask.visible
    assert np.array_equal(mask.data, result.labels()[1] > 0)
    user.dock.tune.sections["segmentation"].collapse()
    user.press(".")
    assert not mask.visible


def test_the_outlines_go_to_the_top_scores_of_the_present_classifier(user, folder, monkeypatch):
    monkeypatch.setattr("napari_sputum.gui.state.frames.MOST_SHAPES", 5)
    outlined = []
    for result in (user.open(folder), user.set("classification.method", "svm")):
        outlined.append(sorted(result.table.score.nlargest(5).index))
    centres = [path.mean(axis=0) for path in user.layers.get("calls").data]
    assert [result.row_at(*centre) for centre in centres] == outlined[1] != outlined[0]


def test_a_caution_or_a_progress_bar_moves_no_control(user, folder):
    user.open(folder)
    slider = user.control("segmentation.nucleus_threshold").native
    user.wait()
    before = slider.mapToGlobal(slider.rect().center())
    user.set("segmentation.nucleus_threshold", 0.8)
    assert "Segmentation › Outline threshold" in user.dock.notices.cautions.text()
    assert slider.mapToGlobal(slider.rect().center()) == before
    gate = threading.Event()
    user.session.start_job("Exporting", lambda _: gate.wait(30), lambda _: None)
    user.qtbot.waitUntil(user.dock.status.bar.isVisible)
    user.qtbot.wait(20)
    during = slider.mapToGlobal(slider.rect().center())
    gate.set()
    assert during == before


def test_export_writes_what_analyze_writes(user, folder, tmp_path, cli, monkeypatch):
    def fill_in(dialog):
        dialog.folder.setText(str(tmp_path / "dock"))
        dialog.scope.setCurrentIndex(1)
        dialog.show()
        user.qtbot.keyClick(dialog.folder, Qt.Key.Key_Return)
        return dialog.result()

    monkeypatch.setattr(ExportDialog, "exec", fill_in)
    user.open(folder)
    user.set("classification.threshold", 0.6)
    user.click(user.dock.export)
    assert "Exported 3 image(s)" in user.message
    cli("analyze", folder, "--out", tmp_path / "cli", "--export", "report")
    for name in ("cells.csv", "images.csv", "settings.json", "report.html"):
        assert (tmp_path / "dock" / name).read_bytes() == (tmp_path / "cli" / name).read_bytes()


def test_controls_update_layers_in_place_and_the_last_request_wins(user, folder, field):
    user.open(folder)
    before = list(user.viewer.layers)
    user.choose(user.dock.tune.preset, "Paper")
    slider = user.control("detection.loss_ratio")
    for value in (3, 15, 0.5, 7):
        slider.value = value
    settings = sputum.Settings.preset("paper").changed({"detection.loss_ratio": 7})
    same_cells(user.wait(), sputum.analyze(field.rgb, 0.25, settings))
    assert list(user.viewer.layers) == before
    assert user.layers.get("cell mask").visible
    assert "uncalibrated" in user.dock.notices.cautions.text()
    assert user.dock.notices.refit.isVisible()
    user.control("segmentation.method")
    user.click(user.dock.tune.stages["segmentation"].regions)
    assert user.layers.get("regions before merging").data.max() > 1
    user.click(user.dock.tune.reset_button)
    assert (user.session.settings, slider.value) == (sputum.Settings.preset("paper"), 2)


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_setting_has_a_control_and_nothing_is_cut_off_on_a_small_laptop(user, folder, theme):
    get_settings().appearance.theme = theme
    user.open(folder)
    user.session.live.is_on = False
    area = user.dock.tabs.currentWidget()
    for stage, declaration in STAGES.items():
        fields = declaration.model_fields
        for method in choices(fields["method"]) if "method" in fields else [None]:
            if method:
                user.set(f"{stage}.method", method)
            for key in user.session.settings.in_use([stage]):
                assert user.control(key).native.isVisible()
                assert user.control(key).tooltip
            assert area.widget().width() <= area.viewport().width()
    assert user.dock.window().height() <= 768
    for title in ("Review", "Annotate", "Project", "Evaluate"):
        user.tab(title)
        area = user.dock.tabs.currentWidget()
        assert area.widget().size() == area.viewport().size()
        for widget in (
            area.findChildren(QAbstractButton)
            + area.findChildren(QComboBox)
            + area.findChildren(QLabel)
        ):
            assert (
                not widget.isVisible()
                or widget.mapTo(area, widget.rect().bottomRight()).x() <= area.width()
            )


def test_a_stage_on_its_own_shares_the_docks_state(user, folder):
    user.open(folder)
    alone = user.viewer.window.add_plugin_dock_widget("napari-sputum", "Classification")[1]
    user.wait()
    alone.panel.main.controls["classification.threshold"].value = 0.77
    assert user.wait().settings.classification.threshold == 0.77
    user.set("classification.threshold", 0.11)
    assert alone.panel.main.controls["classification.threshold"].value == 0.11


def test_the_pixel_size_is_asked_once_and_an_assumed_one_is_marked(user, folder, monkeypatch):
    assert user.open(folder, pixel_size=None) is None
    assert user.dock.scale.question.isVisible()
    assert user.click(user.dock.scale.guesses["40×"]).picture.scale_source == "assumed"
    assert user.press(".").picture.name == "b.png"
    assert "assumed" in user.dock.notices.cautions.text()
    assert not user.dock.scale.question.isVisible()
    monkeypatch.setattr(QInputDialog, "exec", lambda dialog: dialog.setDoubleValue(150) or True)
    user.dock.scale._measure()
    picture = user.drag((100, 100), (100, 600)).picture
    assert (picture.pixel_size, picture.scale_source) == (pytest.approx(0.3, rel=0.01), "user")
    assert user.layers.get("10 µm ring").size[0] == pytest.approx(10 / picture.pixel_size)
    user.dock.scale._set(0.4, "user")
    assert user.press(",").picture.pixel_size == picture.pixel_size
    user.dock.scale._set(0.26, "user")
    user.click(user.dock.scale.share)
    assert [user.press(".").picture.pixel_size for _ in range(3)] == [0.4, 0.26, 0.26]


def test_no_result_lands_on_the_wrong_image(user, folder, fields):
    user.open(folder)
    user.control("segmentation.nucleus_threshold").value = 0.4
    for _ in range(2):
        user.dock.next.click()
        user.qtbot.wait(15)
    result = user.wait()
    same_cells(result, sputum.analyze(fields["c.png"].rgb, 0.25, user.session.settings))
    assert np.array_equal(user.layers.image.data, fields["c.png"].rgb)
    assert np.array_equal(user.layers.get("cells").data, result.labels()[0])


def test_layers_may_be_renamed_moved_or_deleted_and_the_dock_closed_during_a_run(user, folder):
    user.open(folder)
    cells, layers = user.layers.get("cells"), user.viewer.layers
    cells.name = "mine"
    decoy = user.viewer.add_labels(np.zeros((9, 9), np.uint8), name="cells")
    layers.move(layers.index(cells), 0)
    user.control("segmentation.nucleus_threshold").value = 0.3
    layers.remove(user.layers.get("calls"))
    result = user.wait()
    assert np.array_equal(cells.data, result.labels()[0])
    assert (decoy.data.shape, user.layers.get("calls").nshapes) == ((9, 9), len(result.cells))
    user.control("segmentation.nucleus_threshold").value = 0.6
    layers.clear()
    assert user.wait() is None
    user.open(folder)
    user.control("segmentation.nucleus_threshold").value = 0.7
    user.viewer.window.remove_dock_widget(user.dock)
    assert user.wait().settings.segmentation.nucleus_threshold == 0.7


def test_a_run_can_be_cancelled(user, folder):
    before = user.open(folder)
    user.control("segmentation.method").value = "active_contour"
    user.dock.status.cancel.click()
    assert user.wait() is before
    assert user.click(user.dock.status.analyze).settings.segmentation.method == "active_contour"


def test_results_line_up_with_any_kind_of_layer(user, field, result, fields):
    stack = np.stack([fields["b.png"].rgb, field.rgb])
    for data, options in [
        (field.rgb, MICRONS | {"translate": (30, -70)}),
        (field.rgb, {"scale": (250, 250), "units": ("nm", "nm"), "rotate": 30}),
        ([field.rgb, field.rgb[::2, ::2]], MICRONS | {"multiscale": True}),
        (dask.array.from_array(field.rgb.astype(np.uint16) * 16), MICRONS | {"rgb": True}),
        (
            np.moveaxis(field.rgb, 2, 0),
            {"scale": (1, 0.25, 0.25), "units": ("um",) * 3, "rgb": False},
        ),
        (stack, {"scale": (1, 0.25, 0.25), "units": ("um",) * 3}),
    ]:
        user.viewer.layers.clear()
        image = user.viewer.add_image(data, **options)
        user.click(user.dock.status.analyze)
        if data is stack:
            user.viewer.dims.set_current_step(0, 1)
        same_cells(user.wait(), result)
        at = (0,) * (image.ndim - 2) + (123, 456)
        assert user.layers.get("cells").data_to_world(at[-2:]) == pytest.approx(
            image.data_to_world(at)[-2:]
        )


def test_a_file_that_napari_shows_sideways_is_shown_and_analysed_upright(user, field, tmp_path):
    LOSSY["turned.jpg"](tmp_path / "turned.jpg", field.rgb)
    user.viewer.open(tmp_path / "turned.jpg", plugin="napari")
    user.wait()
    user.click(user.dock.scale.guesses["40×"])
    user.click(user.dock.status.analyze)
    shown = [
        layer.data.shape[:2]
        for layer in user.viewer.layers
        if layer.visible and isinstance(layer, ImageLayer | Labels)
    ]
    assert shown == [field.cells.shape] * 2


def test_an_unusable_image_is_refused_and_leaves_no_stale_result(user, folder, field):
    (folder / "b.png").write_bytes(b"")
    user.open(folder)
    assert user.press(".") is None
    assert "b.png" in user.message
    assert user.press(".").picture.name == "c.png"
    user.viewer.add_image(field.rgb[..., 0])
    assert user.wait() is None
    assert "grey" in user.message


def test_the_sample_opens_from_the_file_menu(user):
    user.viewer.open_sample("napari-sputum", "synthetic")
    result = user.click(user.dock.status.analyze)
    assert (result.picture.name, result.picture.scale_source) == ("Synthetic field", "layer")
    assert result.counts["malignant"] == 5


def test_a_replaced_or_added_file_is_analysed_afresh(user, folder, fields):
    user.open(folder)
    (folder / "b.png").replace(folder / "a.png")
    same_cells(user.open(folder / "a.png"), sputum.analyze(fields["b.png"].rgb, 0.25))
    (folder / "c.png").rename(folder / "new.png")
    user.open(folder / "new.png")
    assert user.session.workspace.images == ["a.png", "new.png"]
    assert user.dock.images.currentText() == "new.png"


def test_a_corrected_pixel_size_turns_a_slide_back_into_a_field(user, folder, result):
    user.session.open_path(folder, 2.0)
    user.wait()
    assert user.dock.slide.isVisible()
    user.click(user.dock.status.analyze)
    user.dock.scale._set(0.25, "user")
    same_cells(user.wait(), result)
    assert not user.dock.slide.isVisible()


def test_another_project_cannot_end_a_running_job(user, folder, field):
    user.open(folder)
    gate = threading.Event()
    user.session.start_job("Exporting", lambda _: gate.wait(30), lambda _: None)
    user.viewer.add_image(field.rgb)
    user.qtbot.waitUntil(lambda: "Exporting is still running" in user.message)
    gate.set()
    assert user.wait().picture.name == "a.png"
