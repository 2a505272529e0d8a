"""Captions, margins, bars and an eyepiece's surround are not the smear."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import napari_sputum as sputum
from napari_sputum.core.field import white_point
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture


def compressed(rgb):
    Image.fromarray(rgb).save(stream := io.BytesIO(), "JPEG", quality=85)
    return np.array(Image.open(stream))


def written(rgb, ink, paper=None, box=(0, 500, 720, 560)):
    draw = ImageDraw.Draw(image := Image.fromarray(rgb))
    if paper:
        draw.rectangle(box, paper)
    draw.text((box[0] + 12, box[1] + 10), "Fig. 2, Pap 400x", ink, ImageFont.load_default(36))
    return np.array(image)


def bar(rgb, level):
    rgb = rgb.copy()
    rgb[520:530, 500:680] = level
    return rgb


def framed(rgb, level):
    out = np.full_like(rgb, level)
    out[40:500, 90:640] = rgb[40:500, 90:640]
    return out


def eyepiece(rgb, radius, fall=0.0):
    rows, columns = np.indices(rgb.shape[:2])
    distance = np.hypot(rows - 290, columns - 335)[..., None]
    view = np.clip((radius - distance) / 14 + 0.5, 0, 1)
    dark = np.random.default_rng(0).normal(14, 4, rgb.shape).clip(0)
    return (rgb * view * (1 - fall * (distance / radius) ** 2) + (1 - view) * dark).astype(np.uint8)


ADDED = {
    "white strip": lambda rgb: written(rgb, "black", "white"),
    "black strip": lambda rgb: written(rgb, "white", "black"),
    "cream box": lambda rgb: written(rgb, "darkred", (238, 232, 215), (20, 20, 340, 110)),
    "white text": lambda rgb: written(rgb, "white"),
    "black text": lambda rgb: written(rgb, "black"),
    "white bar": lambda rgb: bar(rgb, 255),
    "black bar": lambda rgb: bar(rgb, 0),
    "margins": lambda rgb: written(framed(rgb, 255), "black"),
    "letterbox": lambda rgb: framed(rgb, 0),
    "corners": lambda rgb: eyepiece(rgb, 370),
    "small circle": lambda rgb: eyepiece(rgb, 212),
    "circle and text": lambda rgb: written(eyepiece(rgb, 230), "white"),
}


@pytest.fixture(scope="module")
def dim(field):
    return (field.rgb * 0.6).astype(np.uint8)


def field_of(rgb, box=None):
    return Picture.from_array(rgb, 0.25).field(box)


@pytest.mark.parametrize("save", [np.array, compressed])
@pytest.mark.parametrize("kind", ADDED)
def test_what_is_added_is_glass_to_the_stages(dim, kind, save):
    added = ADDED[kind](dim)
    change = np.abs(added.astype(int) - dim).max(axis=2)
    picture = Picture.from_array(save(added), 0.25)
    seen = picture.field()
    assert seen.white == pytest.approx(white_point(save(dim)), abs=3)
    assert seen.smear[change > 40].mean() < 0.06  # full stops stay
    assert seen.smear[change == 0].mean() > 0.9
    assert (seen.rgb[~seen.smear] == np.round(seen.white)).all()
    assert np.array_equal(picture.read(), save(added))


@pytest.mark.parametrize("kind", ["white strip", "black text", "margins", "small circle"])
def test_the_calls_are_those_of_the_plain_field(dim, kind):
    plain = sputum.analyze(dim, 0.25).table
    table = sputum.analyze(added := ADDED[kind](dim), 0.25).table
    smear = field_of(added).smear
    gaps = np.hypot(*(np.subtract.outer(plain[a].to_numpy(), table[a].to_numpy()) for a in "yx"))
    assert gaps.min(axis=0).max() < 32  # a cell that is cut moves, by less than its radius
    clear = [
        smear[Box(y, x, y, x).grown(35).clipped(Box.of(smear.shape)).slices].all()
        for y, x in plain[["y", "x"]].to_numpy(int)
    ]
    assert sum(clear) >= 2
    assert plain.call[clear].tolist() == table.call.iloc[gaps.argmin(axis=1)[clear]].tolist()


def test_light_that_falls_toward_the_rim_is_evened(dim):
    seen = field_of(eyepiece(dim, 330, fall=0.3))
    error = np.abs(seen.grey.astype(int) - field_of(dim).grey)[seen.smear]
    assert np.quantile(error, 0.95) < 10


@pytest.mark.parametrize("kind", ["white text", "black text", "margins", "corners"])
def test_a_window_is_cleared_as_in_the_whole(dim, kind):
    box = Box(301, 7, 560, 400)
    whole, window = (field_of(ADDED[kind](dim), part) for part in (None, box))
    assert np.array_equal(window.smear, whole.smear[box.slices])
    assert np.abs(window.rgb.astype(int) - whole.rgb[box.slices]).max() <= 1


@pytest.mark.parametrize("kind", ["plain", "dim", "clipped", "cut out", "dark"])
def test_an_ordinary_picture_is_left_alone(field, dim, kind):
    rgb = {
        "plain": field.rgb,
        "dim": dim,
        "clipped": (field.rgb * 1.15).clip(0, 255).astype(np.uint8),
        "cut out": np.where(field.cells[..., None] == 1, dim, np.uint8(255)),
        "dark": (255 * (field.rgb / 255) ** 3).astype(np.uint8),
    }[kind]
    seen = field_of(rgb)
    assert seen.smear is None
    assert seen.white == white_point(rgb)
    assert np.array_equal(seen.rgb, rgb)


def test_a_black_nucleus_beside_black_text_stays(dim):
    rgb = written(dim, "black")
    nucleus = np.hypot(*(np.indices(dim.shape[:2]) - 30)) < 8
    rgb[10:50, 10:50] = white_point(dim)
    rgb[nucleus] = 0
    assert field_of(rgb).smear[nucleus].all()


def test_flat_glass_between_bars_is_smear(field):
    rgb = np.where(field.nuclei[..., None] > 0, field.rgb, np.uint8(255))
    assert field_of(framed(rgb, 0)).smear[50:490, 100:630].all()


@pytest.mark.parametrize("kind", ["white strip", "cream box", "margins", "corners"])
def test_grey_and_fluorescence_are_refused_in_any_frame(field, dim, kind):
    glowing = (255 - field.rgb) * np.uint8([0, 1, 1]) // 3
    for rgb, cause in ((glowing, "fluorescence"), (dim[..., [1, 1, 1]], "grey")):
        with pytest.raises(sputum.InputError, match=cause):
            field_of(ADDED[kind](rgb))


def test_a_round_patch_of_fluorescence_is_no_field_of_view(dim):
    with pytest.raises(sputum.InputError, match="fluorescence"):
        field_of(eyepiece(dim * np.uint8([0, 1, 0]), 212))


def test_transparent_pixels_are_not_smear(field):
    alpha = np.full(field.cells.shape, 255, np.uint8)
    alpha[:, 400:] = 0
    assert np.array_equal(field_of(np.dstack([field.rgb, alpha])).smear, alpha > 0)


def test_a_scan_is_not_read_whole_and_keeps_an_island_in_its_unscanned_part(dim):
    coarse = np.tile(dim[::8, ::8], (8, 8, 1))
    coarse[:, 500:] = 0

    class Finest:
        shape, dtype = (560 * 40, 720 * 40, 3), np.dtype(np.uint8)

        def __getitem__(self, key):
            assert [(part.start, part.stop) for part in key[:2]] == [box[::2], box[1::2]]
            return framed(dim, 0)

    box = Box.of(dim.shape, 4000, 25_000)
    seen = field_of([Finest(), coarse], box)
    assert np.array_equal(seen.smear, framed(dim, 0).any(axis=2))
