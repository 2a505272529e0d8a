import struct
import zlib

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import napari_sputum as sputum
from napari_sputum.io.images import name_images, open_picture, read_labels


def planar(rgb):
    return np.moveaxis(rgb, 2, 0)


def opaque(rgb):
    return np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])


def tiff(change=lambda rgb: rgb, **options):
    return lambda path, rgb: tifffile.imwrite(path, change(rgb), **{"photometric": "rgb"} | options)


def png(change):
    return lambda path, rgb: path.write_bytes(imagecodecs.png_encode(change(rgb)))


def pillow(path, rgb):
    Image.fromarray(rgb).save(path)


SAVED_AS = {
    "plain.png": pillow,
    "plain.bmp": pillow,
    "UPPER é 細胞.PNG": pillow,
    "alpha.png": png(opaque),
    "16.png": png(lambda rgb: rgb.astype(np.uint16) * 257),
    "12.png": png(lambda rgb: rgb.astype(np.uint16) * 16),
    "planar.tif": tiff(planar, planarconfig="separate"),
    "tiled.tif": tiff(tile=(64, 64)),
    "lzw.TIFF": tiff(compression="lzw"),
    "alpha.tif": tiff(opaque),
    "16.tif": tiff(lambda rgb: rgb.astype(np.uint16) * 257),
    "12.tif": tiff(lambda rgb: (rgb * (4095 / 255)).round().astype(np.uint16)),
    "float.tif": tiff(lambda rgb: (rgb / 255).astype(np.float32)),
    "channels.tif": tiff(planar, photometric="minisblack"),
    "leading.tif": tiff(lambda rgb: rgb[None]),
    "imagej.tif": tiff(planar, photometric="minisblack", imagej=True, metadata={"axes": "CYX"}),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_the_way_a_picture_is_saved_does_not_matter(tmp_path, field, result, name):
    SAVED_AS[name](tmp_path / name, field.rgb)
    table = sputum.analyze(tmp_path / name, 0.25).table
    pd.testing.assert_frame_equal(table.drop(columns="image"), result.table.drop(columns="image"))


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


@pytest.mark.parametrize("kind", ["rotated", "cmyk"])
def test_a_jpeg_is_read_as_it_is_shown(tmp_path, field, kind):
    image, exif = Image.fromarray(field.rgb), Image.Exif()
    exif[0x0112] = 6 if kind == "rotated" else 1
    stored = image.rotate(90, expand=True) if kind == "rotated" else image.convert("CMYK")
    stored.save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert np.abs(open_picture(tmp_path / "a.jpg").read() - field.rgb.astype(int)).mean() < 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rgb: rgb[..., 1], "grey"),
        (lambda rgb: rgb[..., [1, 1, 1]], "grey"),
        (lambda rgb: (255 - rgb) * np.uint8([0, 1, 1]) // 2, "fluorescence"),
        (lambda rgb: np.stack([rgb] * 5), "stack"),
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
    Image.new("RGB", (4, 4)).save(path := tmp_path / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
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


def test_an_implausible_scale_is_refused_or_reported(field):
    with pytest.raises(sputum.InputError, match=r"outside 0\.05 to 2"):
        sputum.analyze(field.rgb, 250)
    assert "check the pixel size" in " ".join(sputum.analyze(field.rgb, 0.1).cautions)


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
