import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from saving import BLANK, LOSSY, REFUSED, SAVED_AS, claiming, cmyk, opaque, save_all

import napari_sputum as sputum
from napari_sputum.core import picture
from napari_sputum.io import images
from napari_sputum.io.images import name_images, open_picture, read_labels


@pytest.mark.parametrize("name", SAVED_AS)
def test_the_way_a_picture_is_saved_does_not_matter(tmp_path, field, result, name):
    (tmp_path / "in").mkdir()
    SAVED_AS[name](tmp_path / name, field.rgb)
    table = sputum.analyze(tmp_path / name, 0.25).table
    pd.testing.assert_frame_equal(table.drop(columns="image"), result.table.drop(columns="image"))


def test_the_command_line_reads_a_mixed_folder_as_python_does(cli, tmp_path, field, result):
    save_all(folder := tmp_path / "mixed", field.rgb)
    status, _ = cli(
        "analyze", folder, "--out", folder / "out", "--pixel-size", 0.25, "--workers", 0
    )
    listed, cells = (pd.read_csv(folder / "out" / name) for name in ("images.csv", "cells.csv"))
    listed.index, cells.index = (table.image.str.lstrip("'") for table in (listed, cells))
    assert (status, sorted(listed.index)) == (1, sorted([*SAVED_AS, *LOSSY, *BLANK, *REFUSED]))
    for name in SAVED_AS:
        assert cells.score[name].tolist() == pytest.approx(result.table.score.tolist(), abs=1e-6)
    for name in LOSSY:
        rows = [result.row_at(cell.y, cell.x) for cell in cells.loc[name].itertuples()]
        assert set(rows) >= set(range(len(result.cells)))
    assert set(listed.status[list(BLANK)]) == {"no cells"}
    for name, (_, cause) in REFUSED.items():
        assert cause in listed.message[name]


def test_a_large_tiff_keeps_its_inks_and_its_palette(tmp_path, field, monkeypatch):
    monkeypatch.setattr(picture, "FIELD_PIXELS", 100_000)
    cmyk(tmp_path / "inks.tif", field.rgb)
    (indexed := Image.fromarray(field.rgb).quantize(256)).save(tmp_path / "indexed.tif")
    assert np.array_equal(open_picture(tmp_path / "inks.tif").read(), field.rgb)
    assert np.array_equal(open_picture(tmp_path / "indexed.tif").read(), indexed.convert("RGB"))


@pytest.mark.parametrize("name", ["p.png", "p.tif", "p.bmp"])
def test_palettes_are_applied(tmp_path, field, name):
    (image := Image.fromarray(field.rgb).quantize(256)).save(tmp_path / name)
    assert np.array_equal(open_picture(tmp_path / name).read(), image.convert("RGB"))


def test_transparent_pixels_are_background(field, result):
    rgba = opaque(field.rgb)
    rgba[:, 400:] = 0
    table = sputum.analyze(rgba, 0.25).table
    assert table.x.max() < 400
    assert table.call[table.x < 300].tolist() == result.table.call[result.table.x < 300].tolist()


@pytest.mark.parametrize("name", ["turned.jpg", "inks.jpg"])
def test_a_jpeg_is_read_as_it_is_shown(tmp_path, field, name):
    LOSSY[name](tmp_path / "a.jpg", field.rgb)
    assert np.abs(open_picture(tmp_path / "a.jpg").read() - field.rgb.astype(int)).mean() < 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rgb: rgb[..., 1], "grey"),
        (lambda rgb: rgb[..., [1, 1, 1]], "grey"),
        (lambda rgb: (255 - rgb) * np.uint8([0, 1, 1]) // 2, "fluorescence"),
        (lambda rgb: np.stack([rgb] * 5), "stack|5 scenes"),
        (lambda rgb: np.stack([rgb[..., 0]] * 7), "stack"),
    ],
)
def test_what_is_no_stained_smear_is_refused_by_cause(tmp_path, field, change, cause):
    tifffile.imwrite(tmp_path / "odd.tif", pixels := change(field.rgb))
    for image in (pixels, tmp_path / "odd.tif"):
        with pytest.raises(sputum.InputError, match=cause):
            sputum.analyze(image, 0.25)


@pytest.mark.parametrize("single_cell", [False, True])
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("kind", ["white", "black", "glass", "thin", "one pixel"])
def test_an_empty_image_has_no_cells(field, kind, preset, single_cell):
    pixels = {
        "white": np.full((90, 90, 3), 255, np.uint8),
        "black": np.zeros((90, 90, 3), np.uint8),
        "glass": np.random.default_rng(0).normal(230, 2, (200, 200, 3)).astype(np.uint8),
        "thin": field.rgb[:, 300:305],
        "one pixel": field.rgb[:1, :1],
    }[kind]
    result = sputum.analyze(pixels, 0.25, preset, single_cell=single_cell)
    assert result.table.empty
    assert result.summary == "No cells found."


@pytest.mark.parametrize("side", [9_200, 60_000])
def test_a_png_header_past_the_limit_is_refused(tmp_path, side):
    claiming(side)(path := tmp_path / "huge.png", None)
    with pytest.raises(sputum.InputError, match=r"huge.png.*limit"):
        open_picture(path)


@pytest.mark.parametrize("options", [{}, {"tile": (16, 16)}])
def test_a_tiff_header_that_claims_too_much_is_refused(tmp_path, options):
    tifffile.imwrite(
        path := tmp_path / "huge.tif", np.zeros((32, 32, 3), np.uint8), metadata=None, **options
    )
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(2_000_000)
    with pytest.raises(sputum.InputError, match=r"huge.tif.*2000000"):
        open_picture(path)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.3}}, 0.3),
        ({"ome": True, "metadata": {"PhysicalSizeX": 300, "PhysicalSizeXUnit": "nm"}}, 0.3),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}, 0.25),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, 0.5),
        *[({"resolution": (dpi, dpi)}, None) for dpi in (1, 72, 96, 300, 1200)],
    ],
)
def test_a_calibration_is_read_and_a_print_resolution_is_not(tmp_path, options, size):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 20, 3), np.uint8), **options)
    assert open_picture(tmp_path / "a.tif").pixel_size == pytest.approx(size)


def test_an_implausible_scale_is_refused_or_reported(field, estimate_is_a_quarter):
    with pytest.raises(sputum.InputError, match=r"outside 0\.05 to 2"):
        sputum.analyze(field.rgb, 250)
    assert "check the pixel size" in " ".join(sputum.analyze(field.rgb, 0.1).cautions)


def test_a_doubled_pixel_size_is_reported_and_the_true_one_is_not(data):
    path = data / "cric" / "images" / "cric-114.jpg"
    assert "check the pixel size" in " ".join(sputum.analyze(path, 0.5).cautions)
    assert sputum.analyze(path, 0.25).cautions == []


def test_a_mask_of_another_shape_is_refused_with_both_shapes(tmp_path):
    Image.new("L", (30, 20)).save(tmp_path / "mask.png")
    with pytest.raises(sputum.InputError, match=r"\(20, 30\).*\(40, 50\)"):
        read_labels(tmp_path / "mask.png", (40, 50))


def test_every_image_gets_a_name_of_its_own(tmp_path):
    for name in (
        "one/a.png",
        "one/a.JPG",
        "one/deep/a.png",
        "two/a.png",
        "one/._a.png",
        "one/Thumbs.db",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    names = name_images([tmp_path / "one", tmp_path / "two", tmp_path / "one" / "a.png"])
    assert set(names) == {"one/a.png", "two/a.png", "a.JPG", "deep/a.png"}


def test_names_differ_in_more_than_case_where_they_can(tmp_path):
    for name in ("one/a.png", "two/A.png"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    assert set(name_images([tmp_path / "one", tmp_path / "two"])) == {"one/a.png", "two/A.png"}


def test_a_zarr_keeps_its_identity_when_a_file_manager_litters_it(tmp_path):
    for folder, litter in (("clean", []), ("littered", [".DS_Store", "._zarr.json", "Thumbs.db"])):
        (tmp_path / folder).mkdir()
        for name in ("zarr.json", *litter):
            (tmp_path / folder / name).write_text(name)
    assert images.content_hash(tmp_path / "clean") == images.content_hash(tmp_path / "littered")
