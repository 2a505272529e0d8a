import numpy as np
import pytest
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import napari_sputum as sputum
from napari_sputum.core.field import Field
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.detection.stage import DetectionSettings
from napari_sputum.stages.segmentation.active_contour import evolve
from napari_sputum.stages.segmentation.fuzzy_c_means import fuzzy_c_means
from napari_sputum.stages.segmentation.hopfield import hopfield
from napari_sputum.stages.segmentation.mean_shift import enhance, find_modes
from napari_sputum.stages.segmentation.stage import SegmentationSettings, segment

METHODS = list(SegmentationSettings.methods)


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def disc(y, x, radius, shape=(160, 160)):
    rows, columns = np.indices(shape)
    return np.hypot(rows - y, columns - x) <= radius


def segmented(shades, single_cell=True, method="mean_shift", **settings):
    """Paints (mask, grey level) pairs on glass; the first is the cell."""
    grey = np.full(shades[0][0].shape, 240.0)
    for mask, level in shades:
        grey[mask] = level
    grey += np.random.default_rng(0).normal(0, 2, grey.shape)
    field = Field.whole(
        np.dstack([grey * 0.9, grey * 0.85, grey]).astype(np.uint8), 0.25, single_cell
    )
    return segment(
        field, shades[0][0], SegmentationSettings(method=method, **settings), Bundle.default()
    )


def exact_mean_shift(points):
    """Every point climbs the Gaussian density of all of them; bandwidth 1."""
    moving = points.copy()
    for _ in range(120):
        weights = np.exp(-cdist(moving, points, "sqeuclidean").astype(np.float32) / 2)
        moving = weights @ points / weights.sum(axis=1, keepdims=True)
    return fclusterdata(moving, 0.5, "distance")


@pytest.mark.parametrize("spatial", [None, 6.0])
@pytest.mark.parametrize("seed", range(3))
def test_fast_mean_shift_agrees_with_the_exact_one(field, spatial, seed):
    number = field.truth.index[field.truth.label != "debris"][-1 - seed] + 1
    y, x = field.truth.loc[number - 1, ["y", "x"]].astype(int)
    window = np.s_[max(y - 48, 0) : y + 48 : 3, max(x - 48, 0) : x + 48 : 3]
    mask = field.cells[window] == number
    grey = enhance(Field.whole(field.rgb, 0.25).grey[window], mask, "stretch")
    points = np.column_stack([grey[mask] / 16, np.argwhere(mask) / (spatial or np.inf)])
    exact = exact_mean_shift(points)
    assert len(set(exact)) > 1
    assert adjusted_rand_score(exact, find_modes(grey, mask, 16, spatial)[mask]) > 0.85


def test_equalising_flattens_and_stretching_does_not():
    grey, mask = np.array([[100] * 6 + [110, 120, 130, 200]], np.uint8), np.ones((1, 10), bool)
    assert enhance(grey, mask, "equalise")[0, 5:].tolist() == [153, 178, 204, 230, 255]
    assert enhance(grey, mask, "stretch")[0, 5:].tolist() == [0, 26, 51, 76, 255]


CELL, NUCLEUS = disc(80, 80, 70), disc(80, 80, 18)


def test_the_nucleus_is_the_central_or_the_darkest_mode():
    aside = disc(80, 128, 12)
    shades = [(CELL, 190), (NUCLEUS, 120), (aside, 30)]
    assert dice(segmented(shades).nuclei > 0, NUCLEUS) > 0.97
    assert dice(segmented(shades, nucleus_choice="darkest").nuclei > 0, aside) > 0.97


def test_tiny_patches_are_dropped_on_request():
    shades = [(CELL, 190), (disc(80, 50, 16), 90), (disc(80, 80, 3), 20)]
    options = {"nucleus_choice": "darkest", "merge_similar": False}
    assert segmented(shades, **options).nuclei[80, 50]
    assert not segmented(shades, drop_patches=False, **options).nuclei[80, 50]


def test_similar_neighbours_merge_into_the_nucleus_on_request():
    shades = [(CELL, 200), (NUCLEUS, 68), (disc(80, 80, 11), 40)]
    options = {"range_bandwidth": 6, "merge_tolerance": 60, "nucleus_choice": "darkest"}
    assert dice(segmented(shades, **options).nuclei > 0, NUCLEUS) > 0.97
    assert (
        dice(segmented(shades, merge_similar=False, **options).nuclei > 0, disc(80, 80, 11)) > 0.97
    )


@pytest.mark.parametrize("fill", [True, False])
def test_holes_are_filled_on_request(fill):
    shades = [(CELL, 190), (NUCLEUS, 60), (disc(80, 85, 4), 190)]
    assert bool(segmented(shades, fill_holes=fill, nucleus_choice="darkest").nuclei[80, 85]) == fill


@pytest.mark.parametrize("method", METHODS[1:])
def test_two_like_nuclei_are_mitosis_but_a_leukocyte_is_not(method):
    first, second = disc(80, 62, 14), disc(80, 100, 14)
    twins = [(CELL, 190), (first, 80), (second, 80)]
    assert len(segmented(twins, method=method).twins) == 1
    assert len(segmented(twins, method=method, find_mitosis=False).twins) == 0
    assert len(segmented([*twins[:2], (disc(80, 105, 8), 70)], method=method).twins) == 0


def test_touching_cells_are_split_and_are_not_mitosis():
    left, right = (disc(80, x, 60, (160, 270)) for x in (80, 190))
    shades = [(left | right, 190), *((disc(80, x, 15, left.shape), 80) for x in (80, 190))]
    found = segmented(shades, single_cell=False)
    assert len(found.twins) == 0
    assert dice(found.cells == found.cells[80, 80], left) > 0.95
    assert dice(found.cells == found.cells[80, 190], right) > 0.95


def test_the_nuclei_of_one_cell_share_a_parent_and_divide_its_cytoplasm():
    found = segmented([(CELL, 190), (disc(80, 62, 14), 80), (disc(80, 98, 14), 80)], False)
    assert found.twins.tolist() == [[1, 2]]
    assert np.bincount(found.cells.ravel())[1:] / CELL.sum() == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.fixture(scope="module")
def three_colours():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=3000)
    means = np.array([[50, 40, 110], [130, 150, 170], [220, 190, 200]])
    return (means[truth] + random.normal(0, 9, (3000, 3))).round().clip(0, 255).astype(
        np.uint8
    ), truth


@pytest.mark.parametrize("fuzzifier", [1.5, 2, 2.5])
def test_fuzzy_c_means_agrees_with_the_textbook_algorithm(three_colours, fuzzifier):
    pixels = three_colours[0]
    centres = pixels[[np.flatnonzero(three_colours[1] == k)[0] for k in range(3)]] + 0.5
    for _ in range(100):
        squares = cdist(centres, pixels, "sqeuclidean")
        member = squares ** (-1 / (fuzzifier - 1))
        weight = (member / member.sum(axis=0)) ** fuzzifier
        centres = weight @ pixels / weight.sum(axis=1, keepdims=True)
    found = fuzzy_c_means(pixels, 3, fuzzifier)
    np.testing.assert_allclose(found.centres, centres, atol=0.1)
    assert np.array_equal(found.labels, member.argmax(axis=0))
    assert found.errors[-1] == pytest.approx(np.sum(weight * squares), rel=0.001)
    assert np.all(np.diff(found.errors) <= 1e-4 * found.errors[0])


def test_the_hopfield_network_settles_on_the_classes(three_colours):
    pixels, truth = three_colours
    found = hopfield(pixels, 3)
    assert np.mean(found.labels == truth) > 0.99
    assert len(found.errors) < 120
    assert found.errors[-1] == pytest.approx(
        np.sum((pixels - found.centres[found.labels]) ** 2), rel=0.01
    )
    assert np.array_equal(hopfield(pixels, 3).labels, found.labels)


@pytest.mark.parametrize("method", [hopfield, fuzzy_c_means])
def test_clustering_survives_one_colour(method):
    assert set(method(np.full((50, 3), 77, np.uint8), 4).labels) == {0}


def test_close_clusters_merge_into_the_nucleus():
    shades = [(CELL, 200), (NUCLEUS, 80), (disc(80, 80, 11), 50)]
    for distance, expected in ((10, disc(80, 80, 11)), (70, NUCLEUS)):
        found = segmented(shades, method="fuzzy_c_means", merge_distance=distance)
        assert dice(found.nuclei > 0, expected) > 0.95
        assert len(found.errors) > 1


@pytest.mark.parametrize("start", [13, 23])
def test_the_active_contour_finds_an_edge_in_uneven_cytoplasm(start):
    grey = np.where(NUCLEUS, 60, np.linspace(110, 230, 160))
    assert dice(evolve(grey, CELL, disc(80, 80, start), 3, 30), NUCLEUS) > 0.97


@pytest.mark.parametrize("segmentation", METHODS)
@pytest.mark.parametrize("detection", DetectionSettings.methods)
def test_every_pair_of_methods_finds_the_nuclei(field, detection, segmentation):
    settings = sputum.Settings().changed(
        {"detection.method": detection, "segmentation.method": segmentation}
    )
    result = sputum.analyze(field.rgb, 0.25, settings)
    cells, nuclei = result.labels()
    assert dice(nuclei > 0, field.nuclei > 0) > (0.85 if segmentation == "network" else 0.65)
    assert np.array_equal(cells[nuclei > 0], nuclei[nuclei > 0])
    assert np.array_equal(np.unique(nuclei)[1:], result.table.cell_id)
