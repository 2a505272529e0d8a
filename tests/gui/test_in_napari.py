"""The dock beside napari's own controls, and under other locales and keyboards."""

import json
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import tifffile
from napari.components._viewer_key_bindings import rotate_layers
from napari.layers._layer_actions import _convert_to_labels, _duplicate_layer
from PIL import Image
from qtpy.QtCore import QEvent, QLocale, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QAbstractSpinBox, QApplication, QDoubleSpinBox, QFileDialog, QInputDialog

from napari_sputum.gui.widgets.numbers import ask_for_number

MICRONS = {"scale": (0.25, 0.25), "units": ("um", "um")}


@pytest.fixture(scope="module")
def rgb(field):
    return field.rgb[:320, :448]


@pytest.fixture
def image(user, rgb):
    """A layer of the user's, analysed, with the Review tab open."""
    layer = user.viewer.add_image(rgb, **MICRONS)
    assert len(user.click(user.dock.status.analyze).cells) > 2
    user.tab("Review")
    return layer


@pytest.mark.parametrize("locale", ["en_US", "de_DE", "ar_EG"])
def test_both_decimal_marks_work_in_every_number_box(request, locale, rgb, monkeypatch):
    before = QLocale()
    request.addfinalizer(lambda: QLocale.setDefault(before))
    QLocale.setDefault(QLocale(locale))
    user = request.getfixturevalue("user")

    def enter(box, text):
        box.selectAll()
        user.qtbot.keyClicks(box, text)
        user.qtbot.keyClick(box, Qt.Key.Key_Enter)
        return box.value()

    user.viewer.add_image(rgb, **MICRONS)
    user.set("classification.method", "rules")
    for key in ("detection.method", "segmentation.method", "features.curvature_step"):
        user.control(key)
    boxes = [box for box in user.dock.findChildren(QAbstractSpinBox) if box.isVisible()]
    assert {isinstance(box, QDoubleSpinBox) for box in boxes} == {True, False}
    for mark, share in ((",", 0.3), (".", 0.6)):
        for box in boxes:
            number = box.minimum() + share * (box.maximum() - box.minimum())
            if isinstance(box, QDoubleSpinBox):
                assert enter(box, f"{number:.2f}".replace(".", mark)) == round(number, 2)
            else:
                assert enter(box, f"{int(number)}{mark}2") == int(number)
        monkeypatch.setattr(
            QInputDialog,
            "exec",
            lambda dialog, mark=mark: enter(dialog.findChild(QDoubleSpinBox), f"12{mark}5"),
        )
        assert ask_for_number(user.dock, "", "", 10, (0.1, 1e5)) == 12.5
    enter(user.control("detection.cell_threshold").native.findChild(QDoubleSpinBox), "0,25")
    assert user.session.settings.detection.cell_threshold == 0.25
    assert user.session.picture.pixel_size == 1.2


def test_outlines_camera_and_pointer_follow_the_layer(user, image, rgb):
    viewer, result, review = user.viewer, user.session.result, user.dock.review

    def all_follow():
        assert user.wait() is result
        for position in (0, 1):
            review.pick(position)
            user.wait()
            _, y, x = review.cells.selection_at(position)
            for role in ("cells", "calls", "selected cell"):
                overlay = user.layers.get(role)
                assert overlay.data_to_world((y, x)) == pytest.approx(image.data_to_world((y, x)))
            assert (user.on_canvas((y, x)) - user.canvas.rect().center()).manhattanLength() <= 3
        viewer.reset_view(reset_camera_angle=False)
        user.wait()
        user.drag(review.cells.selection_at(2)[1:])
        assert review.cells.current == 2
        ring = user.layers.get("10 µm ring")
        assert ring.size[0] * ring.scale[-1] == pytest.approx(10)

    image.rotate, image.translate = 30, (40, -15)
    all_follow()
    image.shear = [0.3]
    all_follow()
    viewer.dims.transpose()
    all_follow()
    rotate_layers(viewer)
    all_follow()
    viewer.add_points([[0, 0]], units=("nm", "nm"))  # the camera now counts in these
    all_follow()
    viewer.layers.pop()
    viewer.dims.ndisplay = 3
    all_follow()
    viewer.scene.camera.angles = 20, 25, 15
    all_follow()
    assert user.set("segmentation.nucleus_threshold", 0.6) is not result
    user.tab("Annotate")
    user.click(user.dock.paint.draft)


def test_the_pixel_size_comes_from_all_of_a_layers_transforms(user, rgb, tmp_path):
    Image.fromarray(rgb).save(tmp_path / "a.png")
    options = {"affine": np.diag([250, 250, 1.0]), "units": ("nm", "nm")}
    (layer,) = user.viewer.open(tmp_path / "a.png", plugin="napari", **options)
    square = user.click(user.dock.status.analyze)
    assert square.picture.pixel_size == 0.25
    layer.scale = 1.2, 1.2
    assert user.wait().picture.pixel_size == 0.3

    halved = rgb.reshape(160, 2, 448, 3).mean(axis=1).astype(np.uint8)
    layer = user.viewer.add_image(halved, scale=(500, 250), units=("nm", "nm"))
    oblong = user.wait()
    assert (oblong.picture.box.shape, oblong.picture.pixel_size) == ((320, 448), 0.25)
    largest = square.table.loc[square.table.nucleus_area_um2.idxmax()]
    found = oblong.table.nucleus_area_um2[oblong.row_at(largest.y, largest.x)]
    assert found == pytest.approx(largest.nucleus_area_um2, rel=0.15)
    far_corner = user.layers.get("cells").data_to_world((319.5, 447.5))
    assert far_corner == pytest.approx(layer.data_to_world((159.5, 447.5)))


def test_a_dropped_image_covers_no_outlines(user, image, rgb, tmp_path):
    layers = user.viewer.layers
    user.session.configure(user.session.settings.changed({"segmentation.nucleus_threshold": 0.4}))
    dropped = [user.viewer.add_image(rgb[::flip], **MICRONS) for flip in (1, -1)]
    user.wait()
    assert (list(layers)[:3], user.layers.image) == ([image, *dropped], dropped[1])

    gate = threading.Event()
    user.session.start_job("Analysing", lambda _: gate.wait(30), lambda _: None)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    (refused,) = user.viewer.open(tmp_path / "a.png", plugin="napari", **MICRONS)
    user.qtbot.waitUntil(lambda: "still running" in user.message)
    gate.set()
    assert list(layers)[2:4] == [refused, dropped[1]]


def test_a_layer_is_saved_and_converted_as_it_is_seen(user, image, rgb, tmp_path, monkeypatch):
    layers, first = user.viewer.layers, user.session.result

    def save(layer, name, kind):
        def dialog(*_, filter, **__):
            return str(tmp_path / name), next(one for one in filter.split(";;") if kind in one)

        monkeypatch.setattr(QFileDialog, "getSaveFileName", dialog)
        layers.selection.active = layer
        user.viewer.window._qt_viewer._save_layers_dialog(selected=True)

    layers.selection.active = user.layers.get("calls")
    _convert_to_labels(layers)
    filled, nuclei = layers.selection.active.data > 0, first.labels()[1] > 0
    filled = filled[: nuclei.shape[0], : nuclei.shape[1]]
    assert (filled & nuclei).sum() / (filled | nuclei).sum() > 0.8

    layers.selection.active = user.layers.get("cells")
    _duplicate_layer(layers)
    copy = layers.selection.active
    user.viewer.add_image(rgb[::-1], **MICRONS)
    second = user.wait()
    for layer, result in ((copy, first), (user.layers.get("cells"), second)):
        save(layer, "a.csv", "Cells")
        assert pd.read_csv(tmp_path / "a.csv").y.tolist() == pytest.approx(result.table.y, abs=0.1)
    for name, kind in (("x.geojson", "builtins labels"), ("y", "Cells")):
        save(user.layers.get("cells"), name, kind)
        assert json.loads((tmp_path / name).with_suffix(".geojson").read_bytes())["features"]
    copy.data[:9, :9] = 99
    save(copy, "painted.tif", "Cells")
    assert np.array_equal(tifffile.imread(tmp_path / "painted.tif"), copy.data)

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "v1.2"), ""))
    user.dock.tune._save()
    assert (tmp_path / "v1.2.json").exists()


def test_keys_are_naparis_while_the_user_paints_a_layer_of_their_own(user, image):
    review = user.dock.review
    review.pick(0)
    own = user.viewer.add_labels(np.ones((9, 9), np.uint8), **MICRONS)
    own.mode = "paint"
    user.canvas.setFocus()
    for key in "mbd":
        user.qtbot.keyClick(user.canvas, key)
    assert (own.selected_label, own.preserve_labels) == (2, True)
    assert not user.session.notes.verdicts
    review.pick(1)
    user.press("m")
    assert [verdict.label for verdict in user.session.notes.verdicts] == ["malignant"]


@pytest.mark.skipif(sys.platform != "linux", reason="the key codes are X11's")
def test_keys_lie_in_the_same_place_on_any_keyboard(user, image):
    def press(letter, code):
        plain, target = Qt.KeyboardModifier.NoModifier, QApplication.focusWidget()
        event = QKeyEvent(QEvent.Type.KeyPress, ord(letter.upper()), plain, code, 0, 0, letter)
        QApplication.sendEvent(target, event)

    user.dock.review.pick(0)
    press("\N{CYRILLIC SMALL LETTER SOFT SIGN}", 58)
    user.canvas.setFocus()
    press("\N{GREEK SMALL LETTER BETA}", 56)
    user.tab("Tune")
    press("\N{CYRILLIC SMALL LETTER VE}", 40)
    assert [verdict.label for verdict in user.session.notes.verdicts] == ["malignant", "benign"]


def test_nuclei_are_clear_in_review_and_a_held_key_hides_all_overlays(user, image):
    def visible():
        user.wait()
        return {layer.name for layer in user.viewer.layers if layer.visible} - {image.name}

    user.control("segmentation.nucleus_threshold")
    assert "nucleus mask" in visible()
    user.tab("Review")
    user.dock.review.pick(0)
    assert visible() == (outlines := {"cells", "calls", "10 µm ring", "selected cell"})
    user.qtbot.keyPress(QApplication.focusWidget(), "h")
    user.session.configure(user.session.settings.changed({"segmentation.nucleus_threshold": 0.4}))
    assert (visible(), image.visible) == (set(), True)
    user.qtbot.keyRelease(QApplication.focusWidget(), "h")
    assert visible() == outlines
    user.tab("Tune")
    assert visible() == outlines | {"nucleus mask"}
