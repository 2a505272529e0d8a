import numpy as np
import pytest
from scipy import ndimage
from skimage import color

from napari_sputum import InputError, Settings
from napari_sputum.core.field import GLASS, Field
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.detection import bayes
from napari_sputum.stages.detection.colours import Colours, pack
from napari_sputum.stages.detection.method import FULL
from napari_sputum.stages.detection.specks import flip_small_parts
from napari_sputum.stages.detection.stage import DetectionSettings, detect

RAW = {"smallest_object": 0, "largest_hole": 0}


def balanced_field(rgb):
    whole = Field.whole(np.array(rgb, np.uint8), 0.25)
    return Field(whole.rgb, 0.25, (GLASS,) * 3, whole.box, whole.shape)


@pytest.mark.parametrize(
    ("space", "reference"),
    [
        ("hsv", lambda rgb: color.rgb2hsv(rgb) * [256, 255, 255]),
        ("ycbcr", lambda rgb: color.rgb2ypbpr(rgb) * 255 + [0, 128, 128]),
        ("lab", lambda rgb: color.rgb2lab(rgb) * [2.55, 1, 1] + [0, 128, 128]),
    ],
)
def test_colour_spaces_agree_with_scikit_image(space, reference):
    rgb = np.random.default_rng(0).integers(0, 256, (300, 3), np.uint8)
    ours = [bayes.convert(int(code), bayes.SPACES.index(space)) for code in pack(rgb)]
    np.testing.assert_allclose(ours, reference(rgb), atol=0.05)


@pytest.mark.parametrize("space", bayes.SPACES)
@pytest.mark.parametrize(
    ("loss_ratio", "is_cell"), [(2, True), (2.9, True), (3.1, False), (7, False)]
)
def test_a_pixel_is_cell_when_its_odds_exceed_lambda(space, loss_ratio, is_cell):
    pink, white = [200, 90, 120], [240, 240, 240]
    rgb = np.array([pink] * 400 + [white] * 600, np.uint8)
    colours = Colours.count(rgb, np.arange(1000) < 300)  # pink is cell 300 times, and not 100 times
    settings = DetectionSettings(method="bayes", colour_space=space, loss_ratio=loss_ratio, **RAW)
    found = detect(balanced_field([[pink, white]]), settings, Bundle.default(), colours)
    assert found.mask.tolist() == [[is_cell, False]]
    assert found.probability[0, 0] / FULL == pytest.approx(0.75, abs=0.001)


@pytest.mark.parametrize("bins", [16, 32, 64, 128, 256])
def test_a_few_painted_pixels_cover_the_whole_field(field, bins):
    # Colour alone cannot tell pale cytoplasm from mucus, so that is washed off.
    whole = Field.whole(np.where(field.cells[..., None] > 0, field.rgb, np.uint8(242)), 0.25)
    painted = np.random.default_rng(0).choice(field.cells.size, 2000)
    colours = Colours.count(
        whole.balanced.reshape(-1, 3)[painted], field.cells.ravel()[painted] > 0
    )
    mask = detect(
        whole, DetectionSettings(method="bayes", bins=bins), Bundle.default(), colours
    ).mask
    assert np.mean(mask == (field.cells > 0)) > 0.97


@pytest.mark.parametrize("method", ["bayes", "network"])
def test_a_tinted_background_is_taken_out(field, method):
    lilac = (field.rgb * [0.8, 0.7, 0.9]).astype(np.uint8)
    tinted, plain = (
        detect(Field.whole(rgb, 0.25), DetectionSettings(method=method), Bundle.default()).mask
        for rgb in (lilac, field.rgb)
    )
    assert np.mean(tinted == plain) > 0.98
    assert np.mean(tinted == (field.cells > 0)) > 0.94


def test_training_names_the_class_that_is_missing():
    with pytest.raises(InputError, match="also paint background"):
        Colours.pooled([Colours.count(np.zeros((5, 3), np.uint8), np.ones(5, bool))])


@pytest.mark.parametrize("dye", ["blue", "red", "both"])
@pytest.mark.parametrize("theta", [-35, -25, -15])
@pytest.mark.parametrize("rules", [True, False])
def test_dye_rules_follow_their_formulas(dye, theta, rules):
    rgb = np.random.default_rng(1).integers(0, 256, (60, 60, 3))
    red, green, blue = np.moveaxis(rgb, 2, 0)
    expected = (green < blue + theta) & (dye != "red")
    expected |= (
        (green < red + theta) & (dye != "blue") & ((green <= blue) & (blue <= red) | (not rules))
    )
    expected |= (2 * green + 40 < red + blue) & rules
    settings = DetectionSettings(
        method="threshold",
        dye=dye,
        theta=theta,
        debris_rule=rules,
        nucleus_rule=rules,
        nucleus_theta=40,
        **RAW,
    )
    assert np.array_equal(detect(balanced_field(rgb), settings, Bundle.default()).mask, expected)


@pytest.mark.parametrize("seed", range(6))
def test_specks_are_dropped_as_scipy_would(seed):
    random = np.random.default_rng(seed)
    mask, value = random.random(random.integers(1, 70, 2)) < 0.55, bool(seed % 2)
    labels = ndimage.label(mask == value)[0]
    expected = mask ^ ((np.bincount(labels.ravel())[labels] < 9) & (labels > 0))
    flip_small_parts(mask, value, 9)
    assert np.array_equal(mask, expected)


def test_the_paper_preset_has_the_papers_values():
    paper = Settings.preset("paper")
    assert (paper.detection.method, paper.detection.bins, paper.detection.loss_ratio) == (
        "bayes",
        64,
        2,
    )
    assert (paper.segmentation.contrast, paper.classification.sigma) == ("equalise", 0.6)
    assert set(paper.classification.features) == {"nc_ratio", "curvature_deg", "circularity"}
