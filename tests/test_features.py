import numpy as np
import pandas as pd
import pytest
from skimage.measure import regionprops

from napari_sputum.core.field import GLASS, Field
from napari_sputum.io.datasets import read_dataset
from napari_sputum.stages.features.stage import FeatureSettings, measure
from napari_sputum.stages.segmentation.method import Segmentation

NO_TWINS = np.zeros((0, 2), int)


def measured(nucleus, cell=None, pixel_size=0.25, colour=(60, 40, 100)):
    cell = nucleus if cell is None else cell | nucleus
    rgb = np.full((*nucleus.shape, 3), GLASS, np.uint8)
    rgb[nucleus] = colour
    labels = Segmentation(cell.astype(np.int32), nucleus.astype(np.int32), NO_TWINS)
    return measure(Field.whole(rgb, pixel_size), labels, FeatureSettings()).table.iloc[0]


def ellipse(a, b, pixel_size=0.25, angle=0.5):
    """Half axes in µm."""
    y, x = (np.indices((round(40 / pixel_size),) * 2) + 0.3) * pixel_size - 20
    return (
        np.hypot(
            (x * np.cos(angle) + y * np.sin(angle)) / a, (y * np.cos(angle) - x * np.sin(angle)) / b
        )
        <= 1
    )


@pytest.mark.parametrize("pixel_size", [0.125, 0.25, 0.5])
def test_a_disc_measures_the_same_at_any_pixel_size(pixel_size):
    cell = measured(ellipse(6, 6, pixel_size), ellipse(12, 12, pixel_size), pixel_size)
    assert cell.nucleus_area_um2 == pytest.approx(36 * np.pi, rel=0.02)
    assert cell.perimeter_um == pytest.approx(12 * np.pi, rel=0.02)
    assert cell.nc_ratio == pytest.approx(1 / 3, rel=0.03)
    assert cell.circularity == pytest.approx(1, abs=0.015)
    assert cell.eigen_ratio == pytest.approx(1, abs=0.01)
    assert cell.curvature_deg == pytest.approx(np.degrees(2 / 6), abs=9)
    assert cell.membrane_irregularity < 0.015


def test_an_ellipse_is_elongated_but_regular():
    mask = ellipse(10, 5)
    cell, (big, small) = measured(mask), regionprops(mask.astype(int))[0].inertia_tensor_eigvals
    assert cell.eigen_ratio == pytest.approx((4 + 1 / 4) / 2, rel=0.02)
    assert cell.eigen_ratio == pytest.approx((big / small + small / big) / 2, rel=0.002)
    assert cell.perimeter_um == pytest.approx(48.44, rel=0.015)
    assert cell.membrane_irregularity < 0.015


def test_a_square_has_corners():
    cell = measured(np.pad(np.ones((60, 60), bool), 20))
    assert 70 < cell.curvature_deg <= 90
    assert cell.circularity == pytest.approx(np.pi / 4, abs=0.05)
    assert cell.membrane_irregularity > 0.08
    assert (cell.y, cell.x, cell.at_edge) == (49.5, 49.5, False)


def test_density_and_optical_density():
    cell = measured(ellipse(6, 6), colour=(49, 49, 49))
    assert cell.density_grey == cell.density_red == cell.density_blue == 49
    assert cell.nucleus_od == pytest.approx(np.log10(5))
    assert cell.integrated_od_um2 == pytest.approx(np.log10(5) * cell.nucleus_area_um2)
    assert cell.chromatin_contrast_od == pytest.approx(0, abs=1e-6)
    assert cell.sharpness == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_any_bare_shape_has_finite_features(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 2 + seed, 2)) < 0.6
    mask[0, 0] = True
    cell = measured(np.pad(mask, (0, 9)))
    assert np.isfinite(cell.astype(float)).all()
    assert cell.nc_ratio == pytest.approx(20)
    assert cell.at_edge


def test_shared_borders_twins_and_gaps_in_numbers():
    cells = np.zeros((30, 50), np.int32)
    cells[5:25, 5:25], cells[5:25, 25:45] = 7, 70_000
    nuclei = np.zeros_like(cells)
    nuclei[12:18, 12:18], nuclei[12:18, 32:38] = 7, 70_000
    field = Field.whole(np.full((30, 50, 3), 200, np.uint8), 0.5)
    table = measure(
        field, Segmentation(cells, nuclei, np.array([[7, 70_000]])), FeatureSettings()
    ).table
    assert table.shared_border.tolist() == [0.25, 0.25]
    assert table.nucleus_count.tolist() == [2, 2]
    assert table.family.nunique() == 1


def test_areas_agree_with_herlevs_published_table(data):
    published = pd.read_csv(data / "herlev" / "published_features.csv").set_index("image")
    errors = []
    for image in read_dataset(data / "herlev", "train")[::4]:
        truth = image.pixels()[0]
        cell, row = measured(truth.nucleus == 1, truth.cell == 1, 0.201), published.loc[image.name]
        ours = (
            np.array([cell.nucleus_area_um2, cell.cell_area_um2 - cell.nucleus_area_um2]) / 0.201**2
        )
        errors.append(np.abs(ours / [row.Kerne_A, row.Cyto_A] - 1))
    assert np.mean(np.array(errors) < [0.01, 0.03], axis=0).min() > 0.95
