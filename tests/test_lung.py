"""What the default model must call right: on the synthetic smear, and on real images."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.datasets import load_sample_images

import napari_sputum as sputum
from napari_sputum.core.geometry import Box
from napari_sputum.io.images import open_picture
from napari_sputum.models.bundle import Bundle


@pytest.fixture(scope="module")
def smear():
    return sputum.synthetic_field()


@pytest.fixture(scope="module")
def called(smear):
    return sputum.analyze(smear.rgb, 0.25)


def owners(smear, result):
    """For each row of the result, the number of the true cell that it lies in."""
    return smear.cells[tuple(result.cells.centres.round().astype(int).T)]


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def test_the_bundle_is_small():
    folder = Bundle.named("lung").folder
    assert sum(path.stat().st_size for path in folder.iterdir()) < 25e6


def test_the_sample_is_found_once_and_called_and_typed_correctly(smear, called):
    assert sorted(owners(smear, called)) == list(range(1, len(smear.truth) + 1))
    truth = smear.truth.iloc[owners(smear, called) - 1]
    assert list(called.table.call) == list(truth.label)
    assert list(called.table.cell_type) == list(truth.cell_type)
    assert called.cautions == []


def test_cells_in_mucus_and_on_blood_keep_their_own_borders(smear, called):
    film = Image.new("RGB", smear.rgb.shape[1::-1], "white")
    for y, x in np.random.default_rng(0).uniform(0, smear.rgb.shape[:2], (700, 2)):
        ImageDraw.Draw(film).circle((x, y), 13, (245, 185, 175))
    on_blood = sputum.analyze((smear.rgb * (np.array(film) / 255)).astype(np.uint8), 0.25)
    for result, least in ((called, 0.9), (on_blood, 0.85)):
        cells, found = result.labels()[0], owners(smear, result)
        overlaps = [dice(cells == row, smear.cells == n) for row, n in enumerate(found, 1) if n]
        assert np.mean(overlaps) > least
        assert result.nucleated_count == pytest.approx(len(smear.truth), abs=3)


def test_a_nucleus_of_twenty_micrometres_stays_whole(smear):
    rows = np.flatnonzero(smear.truth.cell_type == "tumour")
    for row in rows:
        mask = smear.nuclei == row + 1
        zoom = 22 / (2 * np.sqrt(mask.sum() / np.pi) * 0.25)
        window = Box(*smear.truth.loc[row, ["y", "x", "y", "x"]].astype(int)).grown(110)
        window = window.clipped(Box.of(mask.shape)).slices
        result = sputum.analyze(smear.rgb[window], 0.25 * zoom)
        inside = mask[window][tuple(result.cells.centres.round().astype(int).T)]
        assert inside.sum() == 1
    assert len(rows) >= 3


def test_ink_and_dust_are_never_cells():
    page, random = Image.new("RGB", (800, 800), (240, 240, 240)), np.random.default_rng(0)
    for y, x in np.ndindex(6, 6):
        ink = [(10, 10, 10), (20, 20, 90), (60, 45, 35)][(y + x) % 3]
        reach = random.uniform(8, 40) * random.uniform(0.8, 1.2, 9)
        turn = np.linspace(0, 2 * np.pi, 9, endpoint=False)
        corners = np.column_stack([np.cos(turn), np.sin(turn)]) * reach[:, None] + (
            x * 130,
            y * 130,
        )
        ImageDraw.Draw(page).polygon((corners + 75).ravel().tolist(), ink)
    result = sputum.analyze(ndimage.gaussian_filter(np.array(page), 1, axes=(0, 1)), 0.25)
    assert result.counts["malignant"] == result.counts["benign"] == 0


@pytest.mark.parametrize("pixel_size", [0.25, 0.9])
@pytest.mark.parametrize("number", [0, 1])
def test_a_holiday_photograph_is_not_judged(number, pixel_size):
    result = sputum.analyze(load_sample_images().images[number], pixel_size)
    assert result.counts["unscored"] == len(result.cells)
    assert "does not look like Pap" in " ".join(result.cautions)


def test_a_blurred_field_is_unscored_and_a_sharp_half_is_still_called(smear, called):
    blurred = ndimage.gaussian_filter(smear.rgb, 2 / 0.25, axes=(0, 1))
    result = sputum.analyze(blurred, 0.25)
    assert result.counts["unscored"] == len(result.cells) > 10
    assert result.areas.unjudged_mm2 == pytest.approx(result.areas.examined_mm2)

    half = sputum.analyze(np.hstack([blurred[:, :640], smear.rgb[:, 640:]]), 0.25)
    assert set(half.table.call[half.table.x < 560]) == {"unscored"}
    right = [one.table.call[one.table.x > 740].value_counts().to_dict() for one in (half, called)]
    assert right[0] == right[1]
    assert half.areas.unjudged_mm2 / half.areas.examined_mm2 == pytest.approx(0.5, abs=0.15)


def test_an_opaque_clump_is_too_thick(smear):
    rgb = smear.rgb.copy()
    y, x = np.indices(rgb.shape[:2], sparse=True)
    inside = np.hypot(y - 480, x - 640) < 220
    rgb[inside] = (rgb[inside] * [0.08, 0.07, 0.12]).astype(np.uint8)
    result = sputum.analyze(rgb, 0.25)
    core = np.hypot(result.table.y - 480, result.table.x - 640) < 120
    assert set(result.table.call[core]) <= {"unscored"}
    assert 0.03 < result.areas.unjudged_mm2 / result.areas.examined_mm2 < 0.25


@pytest.mark.parametrize("pixel_size", [0.125, 0.25, 0.5, 0.9])
def test_the_pixel_size_is_told_from_the_cells(smear, pixel_size):
    size = [round(side * 0.25 / pixel_size) for side in smear.rgb.shape[1::-1]]
    rgb = np.array(Image.fromarray(smear.rgb).resize(size))
    assert sputum.estimate_pixel_size(rgb) == pytest.approx(pixel_size, rel=0.25)
    for factor in (0.5, 2):
        assert "check the pixel size" in sputum.analyze(rgb, pixel_size * factor).cautions[0]


def test_bare_glass_suggests_no_pixel_size():
    glass = np.random.default_rng(0).normal((238, 240, 244), 2, (600, 800, 3)).astype(np.uint8)
    assert sputum.estimate_pixel_size(glass) is None


def test_negative_lavage_has_almost_no_malignant_call(data):
    paths = sorted((data / "lung-fields" / "images").glob("N*.png"))
    table = pd.concat(sputum.analyze(path, 0.25).table for path in paths)
    assert len(table) > 150
    assert (table.call == "malignant").mean() < 0.03


def test_the_carcinoma_of_another_laboratory_is_called(data):
    result = sputum.analyze(data / "csf" / "field-3.jpg", 0.2528)
    assert result.counts["malignant"] > 0.6 * result.nucleated_count > 100


def test_keratinised_abnormal_cells_are_called(data):
    table = pd.read_csv(data / "sipakmed-cells" / "labels.csv")
    names = table.image[(table["class"] == "dyskeratotic") & (table.split == "test")]
    folder = data / "sipakmed-cells" / "images"
    calls = [sputum.analyze(folder / name, 0.16, single_cell=True).counts for name in names]
    assert np.mean([counts["malignant"] for counts in calls]) > 0.7


def test_red_cells_are_not_counted_among_the_nucleated(data):
    window = Box.of((2048, 2048), 8600, 11800)  # in the half that training leaves alone
    rgb = open_picture(data / "csf" / "sparse.ome.tif").read(window)
    red = ndimage.binary_opening(rgb[..., 0] > 1.25 * rgb[..., 1], iterations=4)
    result = sputum.analyze(rgb, 0.2528)
    counted = result.cells.centres[result.table.cell_type != "artefact"].round().astype(int)
    assert (red_cells := ndimage.label(red)[1]) > 40
    assert red[tuple(counted.T)].sum() < 0.05 * red_cells
