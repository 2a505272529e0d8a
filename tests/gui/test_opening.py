"""Scenes and focal planes in the window, and what the File menu's reader takes."""

import numpy as np
import pytest
import tifffile
from declaring import blurred, write_ome, write_tiff
from napari._qt.dialogs.qt_reader_dialog import QtReaderDialog
from napari.settings import get_settings
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent

from napari_sputum.core import picture
from napari_sputum.gui.file_menu import find_reader
from napari_sputum.gui.view.reader_choice import prefer_our_reader


def test_each_file_finds_its_reader_without_a_question(user, tmp_path, field, monkeypatch):
    monkeypatch.setattr(picture, "FIELD_PIXELS", 10_000)
    monkeypatch.setattr(QtReaderDialog, "get_user_choices", lambda _: pytest.fail("asked"))
    rgb, layers = field.rgb[:192, :256], user.viewer.layers
    dark = (255 - rgb) * np.uint8([0, 1, 1]) // 2
    write_ome(tmp_path / "dark.ome.tif", {"dark": [dark]})
    tifffile.imwrite(tmp_path / "grey.ome.tif", rgb[..., 1])
    write_ome(tmp_path / "slide.ome.tif", {"stained": [rgb]})
    write_ome(tmp_path / "two.ome.tif", {"dark": [dark], "stained": [rgb]})
    (tmp_path / "series").mkdir()
    tifffile.imwrite(tmp_path / "series" / "1.tif", rgb[..., 1])
    user.dock.hide()  # or it would try to open them too
    for name in ("dark.ome.tif", "grey.ome.tif", "series"):
        (ours,) = user.viewer.open(tmp_path / name, plugin=None)
        (naparis,) = user.viewer.open(tmp_path / name, plugin="napari")
        assert np.array_equal(ours.data, naparis.data)
    layers.clear()
    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(str(tmp_path / f"{n}.ome.tif")) for n in ("dark", "slide")])
    buttons = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    drop = QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, dropped, *buttons)
    user.viewer.window._qt_viewer.dropEvent(drop)
    assert [layer.multiscale for layer in layers] == [False, True]
    assert not isinstance(layers[1].data[0], np.ndarray)  # it is read as it is looked at
    scenes = find_reader(path := str(tmp_path / "two.ome.tif"))(path)
    assert [options["name"] for _, options, _ in scenes] == ["two.ome.tif#1", "two.ome.tif#2"]

    get_settings().plugins.extension2reader = {"*.tif": "napari"}
    prefer_our_reader()
    assert user.viewer.open(tmp_path / "slide.ome.tif", plugin=None)[0].multiscale is False


def test_a_reviewer_focuses_through_the_planes_and_the_outlines_stay(
    user, tmp_path, field, monkeypatch
):
    rgb = field.rgb[:320, :448]
    write_ome(tmp_path / "a.ome.tif", {"stack": [blurred(rgb), rgb], "flat": [rgb[::-1]]})
    result, dims = user.open(tmp_path / "a.ome.tif"), user.viewer.dims
    assert user.session.workspace.images == ["a.ome.tif#1", "a.ome.tif#2"]
    y, x = result.cells.centres[0]
    for step, shown in enumerate([rgb, blurred(rgb), rgb]):
        if step:
            dims.set_current_step(0, step)
        assert user.wait() is result
        pixel = user.layers.image.get_value((dims.point[0], round(y), round(x)), world=True)
        assert np.array_equal(pixel, shown[round(y), round(x)])
        assert user.layers.get("cells").get_value((step, y, x), world=True) == 1
    user.click(user.dock.next)
    assert (user.session.picture.name, dims.ndim) == ("a.ome.tif#2", 2)

    monkeypatch.setattr(picture, "FIELD_PIXELS", 100_000)
    user.click(user.dock.previous)
    dims.set_current_step(0, 1)
    level, pixel = user.layers.image.get_value((1, round(y), round(x)))  # of a slide
    assert (level, pixel.tolist()) == (0, blurred(rgb)[round(y), round(x)].tolist())


@pytest.mark.parametrize("options", [{"colours": "ycbcr"}, {"extra": ["thumbnail"]}])
def test_a_file_that_napari_misreads_is_read_again(user, tmp_path, field, options):
    write_tiff(tmp_path / "a.tif", rgb := field.rgb[:192, :256], **options)
    user.viewer.open(tmp_path / "a.tif", plugin="napari")
    user.wait()
    assert np.abs(user.layers.image.data - rgb.astype(int)).mean() < 1
    assert user.session.picture.path == tmp_path / "a.tif"
