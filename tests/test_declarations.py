"""Whatever a file declares about its pixels is acted on."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from declaring import (
    ADOBE,
    PRIMARIES,
    TIFF_COLOURS,
    blurred,
    in_adobe_rgb,
    stored_for,
    taller,
    write_dicom,
    write_ome,
    write_tiff,
    write_zarr,
)
from PIL import Image
from skimage import color

import napari_sputum as sputum
from napari_sputum.analysis import pipeline
from napari_sputum.core import picture
from napari_sputum.core.errors import NotAStain
from napari_sputum.core.geometry import Box
from napari_sputum.io.images import find_images, name_images, open_picture

SIZE = {"resolution": (4e4, 4e4), "resolutionunit": "centimeter"}


@pytest.fixture(scope="module")
def rgb(field):
    return field.rgb[150:342, 200:456].copy()


@pytest.fixture(params=["whole", "lazy"])
def either_way(request, monkeypatch):
    if request.param == "lazy":
        monkeypatch.setattr(picture, "FIELD_PIXELS", 30_000)


def assert_shows(path, rgb, size=0.25, tolerance=1.0):
    opened = open_picture(path)
    pixels = opened.read()
    assert opened.pixel_size == (size and pytest.approx(size, rel=1e-3))
    assert pixels.shape == rgb.shape
    assert np.abs(pixels - rgb.astype(int)).mean() <= tolerance
    window, level = Box(37, 51, 121, 170), opened.pyramid.levels[0]
    assert np.array_equal(opened.read(window), pixels[window.slices])
    assert np.array_equal(opened.pyramid.as_rgb(level[5::7, 3::4]), pixels[5::7, 3::4])
    return opened


def write_at_random(folder, rgb, seed):
    """The address of `rgb`, in a mix of forms."""
    rng = np.random.default_rng(seed)
    stretch = float(rng.choice([1, 1, 1.5, 2]))
    if seed % 2:
        options = {
            "colours": rng.choice(list(TIFF_COLOURS)),
            "orientation": int(rng.integers(1, 9)),
        }
        options |= {
            "planar": rng.random() < 0.5,
            "extra": rng.choice(["thumbnail", "label", ""], 2),
        }
        options |= {"tile": (64, 64)} if rng.random() < 0.5 else {"rowsperstrip": 32}
        write_tiff(folder / "a.tif", rgb, stretch=stretch, **options)
        return folder / "a.tif"
    planes = list(rng.permutation([rgb, blurred(rgb), blurred(rgb, 2)][: rng.integers(1, 4)]))
    scenes = {"macro image": [rgb[::2, ::2]], "first": [rgb[::-1]], "second": planes}
    name, write = [("a.ome.tif", write_ome), ("a.zarr", write_zarr)][seed // 2 % 2]
    order, by = rng.permutation(list(PRIMARIES)).tolist(), str(rng.choice(["Name", "Color"]))
    write(folder / name, scenes, order, stretch, by)
    return folder / f"{name}#2"


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_forms_gives_the_same_pixels(tmp_path, rgb, seed):
    address = write_at_random(tmp_path, rgb, seed)
    assert list(find_images(tmp_path))[-1] == address
    assert_shows(address, rgb, tolerance=1.5)


@pytest.mark.parametrize("seed", [20, 21])
def test_any_mix_of_forms_gives_the_same_cells(tmp_path, field, result, seed):
    found = sputum.analyze(write_at_random(tmp_path, field.rgb, seed))
    assert np.mean(found.cells.tree.query(result.cells.centres)[0] < 2) >= 0.9
    assert len(found.cells) == pytest.approx(len(result.cells), rel=0.1)


@pytest.mark.parametrize("colours", TIFF_COLOURS)
def test_every_colour_space_of_tiff(tmp_path, rgb, colours):
    write_tiff(tmp_path / "a.tif", rgb, colours)
    assert_shows(tmp_path / "a.tif", rgb)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(tmp_path, rgb, orientation):
    write_tiff(tmp_path / "a.tif", rgb, orientation=orientation)
    (exif := Image.Exif()).update({274: orientation, 282: 40_000, 283: 40_000, 296: 3})
    Image.fromarray(stored := stored_for(rgb, orientation)).save(tmp_path / "a.png", exif=exif)
    for name in ("a.tif", "a.png"):
        grid = assert_shows(tmp_path / name, rgb, tolerance=0).grids.imagej
        part, box = grid.pixels(rgb[10:50, 20:90, 1], Box(10, 20, 50, 90))
        assert np.array_equal(part, stored[..., 1][box.slices])


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_ycbcr_that_is_subsampled_without_jpeg(tmp_path, rgb, orientation):
    codes = np.array(Image.fromarray(stored_for(rgb, orientation)).convert("YCbCr"))
    blocks = codes.reshape(len(codes) // 2, 2, -1, 2, 3).swapaxes(1, 2).reshape(-1, 4, 3)
    packed = np.hstack([blocks[..., 0], blocks[..., 1:].mean(axis=1).round().astype("u1")])
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        strips = iter([imagecodecs.deflate_encode(packed)])
        layout = {"shape": codes.shape, "dtype": "u1", "rowsperstrip": 999, "compression": "zlib"}
        tags = [(274, "H", 1, orientation)]
        file.write(strips, **layout, **SIZE, photometric="ycbcr", extratags=tags)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["YCbCrSubSampling"].overwrite((2, 2))
    assert_shows(path, rgb, tolerance=2.5)


def test_ycbcr_in_jpeg_and_in_the_range_of_video(tmp_path, rgb):
    tifffile.imwrite(tmp_path / "a.tif", rgb, compression="jpeg", **SIZE)
    assert_shows(tmp_path / "a.tif", rgb, tolerance=2.5)
    codes = color.rgb2ycbcr(rgb).round().astype("u1")
    tifffile.imwrite(tmp_path / "b.tif", codes, photometric="ycbcr", **SIZE)
    with tifffile.TiffFile(tmp_path / "b.tif", mode="r+") as file:
        limits = 16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1
        file.pages.first.tags["ReferenceBlackWhite"].overwrite(limits)
    assert_shows(tmp_path / "b.tif", rgb)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_plain_file_with_a_profile_and_oblong_pixels(tmp_path, rgb, name):
    options = {"icc_profile": ADOBE, "quality": 98, "subsampling": 0}
    (exif := Image.Exif()).update({282: 40_000, 283: 80_000, 296: 3})
    options |= {"dpi": (101_600, 203_200)} if name == "a.png" else {"exif": exif}
    Image.fromarray(in_adobe_rgb(taller(rgb, 2))).save(tmp_path / name, **options)
    assert_shows(tmp_path / name, rgb, tolerance=1.5)


@pytest.mark.parametrize("planes", [1, 2])
def test_an_aperio_slide_with_a_profile_and_focal_planes(tmp_path, rgb, planes):
    pytest.importorskip("openslide")
    options = {"description": "Aperio Image Library\n256x192|MPP = 0.25", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        for at, plane in enumerate([blurred(rgb), rgb][-planes:]):
            file.write(in_adobe_rgb(plane), tile=(64, 64), iccprofile=ADOBE, **options)
            if not at:
                file.write(rgb[::4, ::4], **options)
        file.write(rgb[:60, :60], description="Aperio\nlabel 60x60", subfiletype=1, metadata=None)
    assert_shows(tmp_path / "a.svs", rgb)


def test_jpeg_2000_and_qptiff(tmp_path, rgb):
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(rgb.astype("u2") * 16))
    with tifffile.TiffWriter(tmp_path / "b.qptiff") as file:
        options = {"software": "PerkinElmer-QPI", "metadata": None}
        file.write(rgb, tile=(64, 64), **options, **SIZE)
        file.write(rgb[::8, ::8], **options)
    assert [path.name for path in find_images(tmp_path)] == ["a.jp2", "b.qptiff"]
    assert_shows(tmp_path / "a.jp2", rgb, None, 0)
    assert_shows(tmp_path / "b.qptiff", rgb, tolerance=0)


PHILIPS = (
    '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport"><Attribute><Array><DataObject '
    'ObjectType="PixelDataRepresentation"><Attribute Name="DICOM_PIXEL_SPACING">"0.00025" '
    '"0.00025"</Attribute></DataObject></Array></Attribute></DataObject>'
)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "microns"}},
        {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "\\u00B5m"}},
        {"description": "Aperio Image Library|AppMag = 40|MPP = 0,25", "metadata": None},
        {"description": PHILIPS, "software": "Philips DP v1.0", "metadata": None, "tile": (64, 64)},
        {"resolution": (4e4, 40_100), "resolutionunit": "centimeter"},
    ],
)
def test_each_dialect_states_its_pixel_size(tmp_path, rgb, options):
    tifffile.imwrite(tmp_path / "a.tif", rgb, **options)
    assert_shows(tmp_path / "a.tif", rgb, tolerance=0)


@pytest.mark.parametrize(
    "options",
    [{"metadata": None}, {}, {"imagej": True, "metadata": {"axes": "ZYX"}}, {"ome": True}],
)
def test_three_grey_planes_are_not_colours(tmp_path, rgb, options):
    planes = np.array([blurred(rgb, sigma)[..., 1] for sigma in (2, 0, 3)])
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="minisblack", **options)
    assert list(find_images(tmp_path)) == [tmp_path / "a.tif"]
    with pytest.raises(NotAStain, match="grey"):
        open_picture(tmp_path / "a.tif")


@pytest.mark.usefixtures("either_way")
def test_each_place_is_taken_from_its_sharpest_plane(tmp_path, rgb):
    left, right = rgb.copy(), rgb.copy()
    left[:, 128:], right[:, :128] = blurred(rgb)[:, 128:], blurred(rgb)[:, :128]
    write_ome(tmp_path / "a.ome.tif", {"scan": [left, blurred(rgb), right]})
    opened = assert_shows(tmp_path / "a.ome.tif", rgb, tolerance=0.6)
    assert np.array_equal(opened.read()[:, :80], rgb[:, :80])
    assert np.array_equal(opened.read()[:, 176:], rgb[:, 176:])
    assert np.array_equal(opened.pyramid.focal_planes[2][0][:], right)


@pytest.mark.parametrize("kind", ["tiff", "zarr", "shards"])
def test_what_was_never_written_is_not_examined(tmp_path, rgb, monkeypatch, kind):
    monkeypatch.setattr(picture, "FIELD_PIXELS", 100_000)
    monkeypatch.setattr(pipeline, "TILE_SIDE", 256)
    canvas = np.zeros((512, 768, 3), np.uint8)
    canvas[:192, :256], canvas[256:320, 512:640] = rgb, np.quantile(rgb, 0.97, axis=(0, 1))
    if kind == "tiff":
        tiles = (canvas[box.slices] for box in Box.of(canvas.shape).tiles(64))
        tiles = (tile if tile.any() else None for tile in tiles)
        layout = {"shape": canvas.shape, "dtype": "u1", "tile": (64, 64), "compression": "zlib"}
        tifffile.imwrite(path := tmp_path / "a.tif", tiles, **layout, **SIZE)
    else:
        shards = (1, 3, 256, 512) if kind == "shards" else None
        write_zarr(path := tmp_path / "a.zarr", {"scan": [canvas]}, shards=shards)
    examined = sputum.analyze(path, settings="paper").areas.examined_mm2
    assert examined == pytest.approx(canvas.any(axis=2).sum() * 0.25**2 / 1e6, rel=0.03)


def test_a_dicom_series_is_one_image(tmp_path, rgb):
    pytest.importorskip("wsidicom")
    wide, small = in_adobe_rgb(rgb), in_adobe_rgb(rgb[::2, ::2])
    write_dicom(tmp_path / "a.dcm", [wide[:64, :64]], "1.1", "LABEL", 30)
    write_dicom(tmp_path / "b.dcm", [small], "1.1", spacing=0.5, side=32)
    write_dicom(tmp_path / "c.dcm", [wide], "1.1", side=32)
    write_dicom(tmp_path / "IM0001", [blurred(wide), wide], "1.2")
    assert [path.name for path in find_images(tmp_path)] == ["c.dcm", "IM0001"]
    assert len(assert_shows(tmp_path / "c.dcm", rgb).pyramid.levels) == 2
    assert len(assert_shows(tmp_path / "IM0001", rgb).pyramid.focal_planes) == 2
    assert list(name_images(tmp_path.glob("*.dcm"))) == ["c.dcm"]
