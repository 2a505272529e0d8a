import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import napari_sputum as sputum
from napari_sputum.core.cells import Cells
from napari_sputum.stages.classification.classifier import Classifier
from napari_sputum.stages.classification.folds import folds
from napari_sputum.stages.classification.stage import ClassificationSettings
from napari_sputum.stages.scoring import classify

DEFAULT, PAPER = sputum.Settings(), sputum.Settings.preset("paper")
PAIR = ("curvature_deg", "circularity")


def rings(count, seed=0):
    """Malignant with a known probability that rises with the distance from the origin."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 2))
    chance = 1 / (1 + np.exp(-6 * (np.hypot(*x.T) - 1.2)))
    return pd.DataFrame(x, columns=PAIR), random.random(count) < chance, chance


def altered(result, **columns):
    return Cells(
        result.cells.table.assign(**columns), result.cells.embedding, result.cells.outlines
    )


def test_the_svm_is_scikit_learns_with_the_papers_kernel():
    table, malignant, _ = rings(200)
    settings = ClassificationSettings(method="svm", features=PAIR)
    theirs = make_pipeline(
        StandardScaler(), SVC(class_weight="balanced", gamma=1 / (2 * 0.6**2))
    ).fit(table, malignant)
    ours = Classifier.uncalibrated(table, malignant, settings).decide(table, settings)
    np.testing.assert_allclose(ours, theirs.decision_function(table), atol=1e-6)


@pytest.mark.parametrize("method", ["svm", "ann"])
def test_scores_are_calibrated(method):
    settings = ClassificationSettings(method=method, features=PAIR)
    table, malignant, _ = rings(900)
    classifier = Classifier.fit(table.assign(weight=1), malignant, np.arange(900) // 30, settings)
    table, _, chance = rings(500, seed=1)
    assert np.abs(classifier.probability(table, settings) - chance).mean() < 0.08


@pytest.mark.parametrize("seed", range(5))
def test_folds_cover_every_row_once_and_keep_groups_whole(seed):
    random = np.random.default_rng(seed)
    groups, labels = random.integers(14, size=200), random.random(200) < 0.2
    held_out = folds(labels, groups, 5)
    assert np.array_equal(np.sum(held_out, axis=0), np.ones(200))
    assert all(not set(groups[out]) & set(groups[~out]) and labels[out].any() for out in held_out)


@pytest.mark.parametrize("seed", range(20))
def test_a_few_rows_with_rare_classes_still_give_folds_that_leave_something_to_fit(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 16)
    labels = random.choice(["benign", "malignant", "mine"], count, p=[0.6, 0.3, 0.1])
    held_out = folds(labels, random.integers(1 + seed % 5, size=count), 5)
    assert np.array_equal(np.sum(held_out, axis=0), np.ones(count))
    assert all(out.any() and not out.all() for out in held_out)


def test_the_default_calls_the_synthetic_cells(field, result):
    rows = [result.row_near(y, x) for y, x in field.truth[["y", "x"]].to_numpy()]
    calls = pd.crosstab(field.truth.label, result.table.call[rows].to_numpy(), normalize="index")
    assert calls.at["malignant", "malignant"] == 1
    assert calls.at["benign", "benign"] >= 0.75
    assert calls.at["debris", "debris"] >= 0.75


@pytest.mark.parametrize("method", ClassificationSettings.methods)
def test_every_classifier_ranks_malignant_cells_above_benign(field, method):
    result = sputum.analyze(field.rgb, 0.25, DEFAULT.changed({"classification.method": method}))
    rows = [result.row_near(y, x) for y, x in field.truth[["y", "x"]].to_numpy()]
    score = result.table.score[rows].groupby(field.truth.label.to_numpy()).median()
    assert 1 >= score["malignant"] > score["benign"] >= 0


@pytest.mark.parametrize("threshold", [0.01, 0.3, 0.99])
def test_the_call_follows_the_threshold(result, threshold):
    calls = classify(
        result.cells, DEFAULT.changed({"classification.threshold": threshold}), result.model
    )
    assert ((calls.call == "malignant") == (calls.score >= threshold)).all()


def test_the_rules_that_fired_are_named(result):
    values = {
        "nc_ratio": 9,
        "perimeter_um": 1,
        "density_grey": 1,
        "curvature_deg": 1,
        "circularity": 1,
    }
    cells = altered(result, **values, eigen_ratio=1, nucleus_count=1, learned_debris=-9)
    for needed, call in ((2, "malignant"), (3, "benign")):
        settings = DEFAULT.changed(
            {"classification.method": "rules", "classification.votes_needed": needed}
        )
        calls = classify(cells, settings, result.model)
        assert (set(calls.rules_fired), set(calls.call)) == ({"high NC ratio; dark"}, {call})


def test_several_nuclei_are_a_call_in_the_paper_and_only_a_flag_by_default(result):
    cells = altered(result, nucleus_count=2, cell_area_um2=500)
    assert set(classify(cells, PAPER, result.model).call) == {"malignant"}
    table = dataclasses.replace(result, cells=cells).table
    assert table.call.equals(result.table.call)
    assert table["flags"].str.contains("several nuclei").all()


def test_what_cannot_be_scored_is_never_benign(result):
    assert set(classify(altered(result, learned_atypia=np.nan), DEFAULT, result.model).call) == {
        "unscored"
    }


def test_edge_blur_and_strangeness_are_flagged(field, result):
    def share(table, name):
        return table["flags"].str.contains(name).mean()

    x = int(field.truth.x[field.truth.label == "malignant"].iloc[0])
    assert (
        share(sputum.analyze(field.rgb[:, :x], 0.25).table, "edge")
        > 0
        == share(result.table, "edge")
    )
    blurred = sputum.analyze(ndimage.gaussian_filter(field.rgb, (5, 5, 0)), 0.25).table
    assert share(blurred, "blurred") > 0.7 > 0.1 > share(result.table, "blurred")
    strange = altered(result, density_green=900.0, learned_debris=-9)
    assert share(dataclasses.replace(result, cells=strange).table, "unfamiliar") == 1


def test_small_dark_nuclei_packed_together_never_pass_quietly():
    rows, columns = np.indices((300, 300))
    rgb = np.full((300, 300, 3), 240.0)
    for radius, colour in ((19, (120, 160, 185)), (14, (40, 30, 90))):
        for y, x in np.ndindex(3, 3):
            rgb[np.hypot(rows - 116 - 34 * y, columns - 116 - 34 * x) < radius] = colour
    table = sputum.analyze(ndimage.gaussian_filter(rgb, (1, 1, 0)).astype(np.uint8), 0.25).table
    assert len(table) == 9
    assert ((table.call == "malignant") | table["flags"].str.contains("small dark cluster")).all()


def test_tuning_that_leaves_the_classifier_behind_is_reported(result):
    assert result.cautions == []
    assert result.model.changed_since_fit(PAPER) == []
    assert (
        result.model.changed_since_fit(DEFAULT.changed({"detection.loss_ratio": 7})) == []
    )  # not in use
    tuned = dataclasses.replace(
        result, settings=DEFAULT.changed({"segmentation.nucleus_threshold": 0.2})
    )
    assert "uncalibrated" in tuned.cautions[0]
    assert "Segmentation › Outline threshold" in tuned.cautions[0]
