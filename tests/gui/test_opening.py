"""Scenes and focal planes in the window, and what the File menu's reader takes."""

import numpy as np
import pytest
import tifffile
from declaring import blurred, write_ome, write_tiff

from napari_sputum.core import picture
from napari_sputum.gui.file_menu import find_reader


def test_the_reader_declines_grey_and_fluorescent_files(tmp_path, field):
    dark = (255 - field.rgb) * np.uint8([0, 1, 1]) // 2
    write_ome(tmp_path / "dark.ome.tif", {"dark": [dark]})
    tifffile.imwrite(tmp_path / "grey.ome.tif", field.rgb[..., 1])
    write_ome(tmp_path / "two.ome.tif", {"dark": [dark], "stained": [field.rgb]})
    assert find_reader(str(tmp_path / "dark.ome.tif")) is None
    assert find_reader(str(tmp_path / "grey.ome.tif")) is None
    layers = find_reader(path := str(tmp_path / "two.ome.tif"))(path)
    assert [options["name"] for _, options, _ in layers] == ["two.ome.tif#1", "two.ome.tif#2"]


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
