import dataclasses
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.cells import NUCLEUS, Outline
from napari_sputum.core.field import Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.truth import LabelledImage, with_calls
from napari_sputum.evaluation import screening
from napari_sputum.evaluation.classifiers import cross_validate
from napari_sputum.evaluation.detection import level_counts, sweep
from napari_sputum.evaluation.metrics import (
    auc,
    auc_interval,
    confusion,
    difference_interval,
    interval,
    rate_interval,
    rates,
    share_interval,
)
from napari_sputum.evaluation.study import Study
from napari_sputum.io.images import content_hash
from napari_sputum.io.settings_files import load_recipe
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.classifier import Classifier
from napari_sputum.stages.classification.stage import ClassificationSettings
from napari_sputum.stages.detection.stage import DetectionSettings, detect


@pytest.mark.parametrize("seed", range(4))
def test_auc_agrees_with_scikit_learn_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    truth, score, weight = random.random(80) < 0.3, random.integers(6, size=80), random.random(80)
    assert auc(truth, score, weight) == pytest.approx(
        roc_auc_score(truth, score, sample_weight=weight)
    )


def test_rates_ignore_what_is_unknown():
    counts = confusion(np.array([1, 1, 1, 0, 0, -1]), np.array([1, 1, 0, 1, 0, 1], bool))
    assert rates(counts) == pytest.approx(
        {"sensitivity": 2 / 3, "specificity": 0.5, "accuracy": 0.6, "dice": 2 / 3}
    )


def test_intervals_widen_when_rows_come_in_groups():
    values = np.repeat([0.0, 1.0], 200)
    widths = [
        np.ptp(interval(lambda w: w @ values / w.sum(), np.arange(400) // size)[1:])
        for size in (1, 25)
    ]
    assert widths == pytest.approx([2 * 1.96 * 0.5 / np.sqrt(n) for n in (400, 16)], rel=0.15)


@pytest.mark.parametrize("method", ["bayes", "threshold", "network"])
def test_the_one_pass_roc_equals_separate_detections(field, method):
    whole, settings = (
        Field.whole(field.rgb, 0.25),
        DetectionSettings(method=method, smallest_object=0, largest_hole=0),
    )
    truth = (field.cells > 0).astype(np.int8)
    truth[:100] = -1
    curve = sweep(
        level_counts(detect(whole, settings, Bundle.default()).probability, truth), settings
    )
    for row in curve[::20].itertuples():
        mask = detect(
            whole, settings.model_copy(update={row.setting: row.value}), Bundle.default()
        ).mask
        assert rates(confusion(truth, mask))["dice"] == pytest.approx(row.dice)


def test_cross_validation_never_fits_on_the_specimen_that_it_scores(monkeypatch):
    random = np.random.default_rng(0)
    groups = np.arange(200) // 10
    malignant = groups % 2 == 0
    # The feature only tells which specimen a cell is from; a leak would score perfectly.
    table = pd.DataFrame({"circularity": groups + random.normal(0, 0.01, 200)})
    settings = ClassificationSettings(method="svm", features=("circularity",), sigma=0.1, cost=30)
    assert (
        auc(malignant, Classifier.uncalibrated(table, malignant, settings).decide(table, settings))
        == 1
    )
    assert auc(malignant, cross_validate(table, malignant, groups, settings, lambda: None)[0]) < 0.6


def test_evaluate_runs_every_experiment(cli, dataset, tmp_path):
    quick = ("--set", "classification.iterations=100")
    status, printed = cli("evaluate", dataset, "--out", tmp_path, "--split", "train", *quick)
    assert (status, "Skipped" in printed, "Optimistic" in printed) == (0, False, False)
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
    assert len(tables) == 15
    assert len(list(tmp_path.glob("plots/*.png"))) == 11
    assert tables["screening"].set_index("figure").value.min() > 0.7
    # Colour alone takes some of the sample's mucus for cytoplasm.
    assert tables["detection_colour_spaces"][["rgb", "hsv", "ycbcr", "lab"]].to_numpy().min() > 0.9
    assert tables["segmentation"].nucleus_dice.min() > 0.7
    assert len(tables["feature_sets"]) == 1 + 15 + 20
    areas = tables["features"].set_index("feature").loc["nucleus_area_um2"]
    assert areas.malignant_mean > 2 * areas.benign_mean


def test_figures_on_training_images_are_marked(dataset):
    model = dataclasses.replace(
        sputum.Model(), seen=frozenset({content_hash(dataset / "images" / "7.png")})
    )
    (finding,), skipped = sputum.evaluate(
        dataset, model=model, experiments=["screening", "classifiers"]
    )
    assert "trained on 1 of these 2 images" in finding.note
    assert set(finding.table.images_trained_on) == {1}
    assert "needs 10 benign and 10 malignant" in skipped["classifiers"]


def test_autotune_repairs_a_bad_setting_on_held_out_images(cli, dataset, tmp_path):
    bad = ("--set", "detection.method=threshold", "--set", "detection.theta=-60")
    _, printed = cli("evaluate", dataset, "--out", tmp_path, "--autotune", "detection", *bad)
    before, after = map(float, re.search(r"Dice (\S+) → (\S+) on 2 held-out", printed).groups())
    assert after > max(before + 0.25, 0.85)
    assert '"theta": -60' not in (tmp_path / "tuned.json").read_text(encoding="utf-8")
    record = sputum.load_model(load_recipe(tmp_path / "tuned.json").model)
    seen = [record.has_seen(content_hash(dataset / "images" / f"{n}.png")) for n in range(8)]
    assert seen == [True] * 6 + [False] * 2


def test_the_bundled_model_knows_its_training_images_and_no_test_image(data):
    table = pd.read_csv(data / "bttfa" / "labels.csv")
    seen = [
        sputum.Model().has_seen(content_hash(data / "bttfa" / "images" / name))
        for name in table.image
    ]
    assert seen == (table.split == "train").tolist()


@pytest.mark.parametrize("name", ["herlev", "cric", "bttfa"])
def test_evaluate_agrees_with_the_independent_scorer(data, name, tmp_path):
    if not (scorer := data.parent / "score.py").exists():
        pytest.skip("there is no score.py beside the data")
    # A part of the set is enough to compare two ways of scoring.
    (part := tmp_path / name).mkdir()
    for path in (data / name).iterdir():
        if path.name not in ("labels.csv", "points.csv"):
            (part / path.name).symlink_to(path)
            continue
        table = pd.read_csv(path)
        names = table.image[table.split == "test"].unique()
        table[table.image.isin(names[:: 1 if name == "bttfa" else 4])].to_csv(
            part / path.name, index=False
        )
    command = [sys.executable, scorer, name, "--data", tmp_path]
    command += ["--command", f"'{sys.executable}' -m napari_sputum"]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    theirs = {
        figure: float(value)
        for figure, value in re.findall(r"^(\w+) +([\d.]+) +floor", printed, re.M)
    }
    ours = sputum.evaluate(part, experiments=["screening"])[0][0].table.set_index("figure").value
    assert len(theirs) >= 2
    assert ours[list(theirs)].to_dict() == pytest.approx(theirs, abs=0.002)


def test_a_perfect_result_on_few_cells_has_a_wide_interval():
    ones, groups = np.ones(12, int), np.arange(12) // 3
    exact = binomtest(12, 12).proportion_ci()
    assert share_interval(ones, ones, groups) == pytest.approx((1, exact.low, 1))
    assert rate_interval(0 * ones, ones, groups) == pytest.approx((0, 0, -np.log(0.025) / 12))
    truth = np.arange(12) % 2 == 0
    assert auc_interval(truth, truth * 1.0, groups)[1] < 0.8
    _, low, high = difference_interval(0 * ones, groups)
    assert low < -0.1 < 0.1 < high


def test_intervals_cover_the_truth_with_four_unlike_specimens():
    random, groups = np.random.default_rng(0), np.arange(4)
    hits = random.binomial(20, random.beta(8, 2, (60, 4)))
    ends = np.array([share_interval(one, np.full(4, 20), groups)[1:] for one in hits])
    assert np.mean((ends[:, 0] <= 0.8) & (ends[:, 1] >= 0.8)) >= 0.9


def test_cells_added_by_hand_are_misses_with_or_without_a_verdict(result):
    notes = edits.judge(result, Annotations(), list(range(10)), "benign")
    glass = ndimage.distance_transform_edt(result.labels()[0] == 0)[20:-20, 20:-20]
    added = []
    for half in (glass[:, :300], glass * (np.arange(glass.shape[1]) > 380)):
        y, x = np.add(np.unravel_index(half.argmax(), half.shape), 16).tolist()
        added.append(Outline.of(np.full((8, 8), NUCLEUS), Box.of((8, 8), y, x)))
    points = [*((v.y, v.x) for v in notes.verdicts), added[0].centre]
    marks = pd.DataFrame(points, columns=["y", "x"]).assign(label="benign", high_grade=False)
    result = dataclasses.replace(result, cells=result.cells.take(result.table.call != "debris"))
    marks = marks[[*(result.row_near(*point) is not None for point in points[:-1]), True]]
    image = LabelledImage(
        "a", "a test", "S", "", False, lambda: result.picture, list, with_calls(marks, {}), False,
        notes.replace(drawn=tuple(added)),
    )  # fmt: skip
    study = Study([image], result.settings, result.model, recall=lambda _: result.cells)
    found = screening.run(study)[0].table.set_index("figure").loc["cells_found"]
    assert (found.value, found["count"]) == ((len(marks) - 1) / (len(marks) + 1), len(marks) + 1)
