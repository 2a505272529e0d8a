"""Teaching from verdicts: what it must learn, and all that it must leave alone."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.analysis.examples import Judged, examples_of
from napari_sputum.analysis.similar import most_similar
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.archives import read_archive, write_archive
from napari_sputum.io.models import read_model
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.revision import Revision
from napari_sputum.stages.classification.stage import ClassificationSettings
from napari_sputum.stages.features.stage import with_embedding
from napari_sputum.stages.scoring import classify
from napari_sputum.training.gain import Gain
from napari_sputum.training.teaching import teach


@pytest.fixture(scope="module")
def results(fields):
    analysed = {name: sputum.analyze(one.rgb, 0.25) for name, one in fields.items()}
    return [
        dataclasses.replace(one, picture=dataclasses.replace(one.picture, name=name))
        for name, one in analysed.items()
    ]


def judged(result, labels, specimen=None):
    """`labels` has a verdict, or '', for each cell."""
    rows = np.asarray(labels) != ""
    cells, labels = result.cells.take(rows), np.asarray(labels)[rows]
    return Judged(result.picture, cells, labels, specimen or result.picture.name, False)


def taught(results, verdicts, classes=None, model=None):
    """`verdicts` gives them from a result's table."""
    examples = examples_of([judged(r, verdicts(r.table)) for r in results], "a test", classes or {})
    return teach(model or results[0].model, examples, results[0].settings, results)


def under(model, result):
    return dataclasses.replace(result, model=model)


def squamous_as(label):
    return lambda table: np.where(table.cell_type == "squamous", label, table.call)


@pytest.fixture(scope="module")
def keratin(results):
    """A model with a class that counts as debris, and its gain."""
    return taught(results[:2], squamous_as("keratin"), {"keratin": "debris"})


def test_benign_verdicts_on_a_negative_field_leave_a_positive_fields_calls(data):
    negative, positive = (
        sputum.analyze(data / "cric" / "images" / f"cric-{n}.jpg", 0.25) for n in ("114", "095")
    )
    labels = np.full(len(negative.cells), "", object)
    labels[np.argsort(-negative.table.score)[:13]] = ["metaplastic"] * 10 + ["benign"] * 3
    model, gain = taught([negative], lambda _: labels, {"metaplastic": "benign"})
    assert model.adapter
    assert "too little to tell" in str(gain)
    before, after = positive.counts, under(model, positive).counts
    assert after["malignant"] >= 0.95 * before["malignant"] > 5
    assert after["debris"] >= 0.95 * before["debris"] > 5


@pytest.mark.parametrize(
    "calls", [["benign"], ["malignant"], ["benign", "malignant"], ["benign", "malignant", "debris"]]
)
def test_agreeing_verdicts_change_no_call_however_one_sided(results, calls):
    model, gain = taught(results[:2], lambda table: table.call.where(table.call.isin(calls), ""))
    assert model.adapter
    assert gain.accuracy == (1, 1)
    assert gain.interval[0] < 0 < gain.interval[1]
    assert gain.changes.table.empty
    assert results[2].counts["debris"] > 0
    assert under(model, results[2]).table.call.equals(results[2].table.call)


def revised(places, margins, answers, at, margins_at):
    """On a line, with a kernel of length 1 and look-alikes within a hundredth of that."""
    revision = Revision.fit(np.exp(-((places[:, None] - places) ** 2) / 2), margins, answers)
    distances = (np.array(at, float)[:, None] - places) ** 2
    return revision.revised(np.array(margins_at, float), np.exp(-distances / 2), distances * 1e4)


def test_a_call_is_overturned_widely_only_once_verdicts_confirm_it_elsewhere():
    random = np.random.default_rng(0)
    places = np.append(random.normal(0, 0.4, 20), random.normal(4, 0.4, 20))
    margins, answers, at = random.uniform(1, 5, 40), places > 2, ([0.9, 4.1, 30], [3, 3, 3])
    both = revised(places, margins, answers, *at)
    assert np.sign(both).tolist() == [-1, 1, 1]
    assert both[2] == pytest.approx(3)
    assert (revised(places[:20], margins[:20], answers[:20], *at) > 0).all()
    slips = np.arange(40) % 3 == 0
    assert (revised(places, margins, slips, *at) > 0).all()
    # No verdict has tested the calls that are as sure as this.
    assert revised(places, margins, answers, [0.9], [9]) > 0


def test_three_look_alikes_overturn_a_call_and_two_do_not():
    places = np.array([0.003, 0.005, -0.004])
    for count, sign in ((2, 1), (3, -1)):
        after = revised(places[:count], np.full(count, 2.0), np.zeros(count, bool), [0], [2])
        assert np.sign(after) == sign


def test_a_class_that_counts_as_debris_is_called_counted_and_exported(results, keratin, tmp_path):
    model, gain = keratin
    result, squamous = under(model, results[2]), results[2].table.cell_type == "squamous"
    named = result.table.cell_type == "keratin"
    assert named[squamous].mean() > 0.5
    assert set(result.table.call[named]) == {"debris"}
    assert result.table.call[~squamous].equals(results[2].table.call[~squamous])
    assert result.type_counts["keratin"] == named.sum()
    assert gain.accuracy[1] > gain.accuracy[0]
    assert set(zip(gain.changes.table.before, gain.changes.table.after, strict=True)) == {
        ("benign", "keratin")
    }
    sputum.export(result, tmp_path, "geojson")
    assert pd.read_csv(tmp_path / "specimens.csv").type_keratin[0] == named.sum()
    geojson = (tmp_path / "geojson" / "c.png.geojson").read_text().replace(" ", "")
    assert geojson.count('"name":"keratin"') == named.sum()


def test_there_may_be_any_number_of_classes_and_they_may_bear_a_types_name(results):
    table = results[0].table
    names = ["macrophage", *(f"class {row}" for row in range(1, len(table)))]
    classes = dict(zip(names, ["debris", *table.call[1:]], strict=True))
    model, _ = taught(results[:1], lambda _: names, classes)
    after = under(model, results[0]).table
    assert after.cell_type.tolist() == names
    assert after.call.tolist() == list(classes.values())
    assert len(names) > 9


@pytest.mark.parametrize("method", [*ClassificationSettings.methods, "paper"])
def test_every_method_and_preset_learns_and_keeps_its_other_calls(results, field, method):
    if method == "paper":
        result = sputum.analyze(field.rgb, 0.25, "paper")
    else:
        settings = results[0].settings.changed({"classification.method": method})
        result = dataclasses.replace(results[0], settings=settings)
    wanted = result.table.call.to_numpy(object)
    for call, verdict in (("malignant", "benign"), ("debris", "malignant"), ("benign", "debris")):
        wanted[np.flatnonzero(result.table.call == call)[:1]] = verdict
    examples = examples_of([judged(result, wanted)], "a test", {})
    model, gain = teach(result.model, examples, result.settings)
    assert under(model, result).table.call.tolist() == wanted.tolist()
    assert gain.accuracy[0] < 1


def test_moving_the_threshold_moves_a_taught_models_calls_and_not_its_scores(results, keratin):
    result = under(keratin[0], results[2])
    settings = result.settings.changed({"classification.threshold": 0.999})
    moved = dataclasses.replace(result, settings=settings).table
    assert moved.score.equals(result.table.score)
    assert (moved.call == "malignant").equals(moved.score >= 0.999)


def test_a_model_that_tests_worse_is_not_adopted(results):
    def contrary(table):  # the first two specimens teach what the third denies
        return table.call if table.image[0] == "c.png" else squamous_as("debris")(table)

    examples = examples_of(
        [judged(r, contrary(r.table), "S" if r is not results[2] else "T") for r in results], "", {}
    )
    model, gain = teach(results[0].model, examples, results[0].settings)
    assert model is results[0].model
    assert gain.accuracy[1] < gain.accuracy[0]
    assert "tests worse" in str(gain)


def test_a_common_call_is_not_bought_with_a_rare_one(results):
    examples = examples_of([judged(r, r.table.call) for r in results], "", {})
    before, after = (pd.DataFrame({"call": examples.calls, "score": 0.5}) for _ in range(2))
    rare = examples.calls == "malignant"
    common = np.flatnonzero(~rare)[: rare.sum() + 1]
    before.loc[common, "call"], after.loc[rare, "call"] = "malignant", "benign"
    gain = Gain.measured(examples._replace(labels=np.where(rare, "malignant", "benign")), *(
        table.replace("debris", "benign") for table in (before, after)
    ))  # fmt: skip
    assert gain.accuracy[1] > gain.accuracy[0]
    assert not gain.adopted


def test_teaching_again_is_compared_with_what_the_old_model_had_not_seen(results, keratin):
    model, gain = taught(results[:2], squamous_as("keratin"), {"keratin": "debris"}, keratin[0])
    assert gain.accuracy == (keratin[1].accuracy[1],) * 2
    assert model is not keratin[0]


def test_copies_of_an_image_are_one_group_and_their_verdicts_count_once(results):
    first, other = results[:2]
    copy = dataclasses.replace(first, picture=dataclasses.replace(first.picture, file_hash="other"))
    parts = [judged(r, r.table.call, name) for r, name in ((first, "A"), (copy, "B"), (other, "B"))]
    gain = teach(first.model, examples_of(parts, "", {}), first.settings)[1]
    assert (gain.specimens, gain.cells) == (1, len(first.cells) + len(other.cells))
    assert np.isnan(gain.interval).all()
    assert "too little to tell" in str(gain)


def test_a_few_verdicts_after_changing_the_outlines_calibrate_nothing(results):
    settings = results[0].settings.changed({"segmentation.nucleus_threshold": 0.2})
    changed = [dataclasses.replace(result, settings=settings) for result in results]
    model, _ = taught(changed, lambda table: table.call.where(table.index < 2, ""))
    assert model.changed_since_fit(settings) == ["Segmentation › Outline threshold"]
    assert dataclasses.replace(model, calibrated=True).changed_since_fit(settings) == []


@pytest.mark.parametrize(("scores", "calibrated"), [((0.05, 0.95), True), ((0.4, 0.6), False)])
def test_calibration_is_measured(results, scores, calibrated):
    examples = examples_of([judged(r, r.table.call) for r in results], "", {})
    examples = examples.take(np.arange(300) % len(examples.labels))
    table = pd.DataFrame({"call": examples.calls})
    table["score"] = np.take(scores, (examples.calls == "malignant").astype(int))
    assert Gain.measured(examples, table, table).calibrated == calibrated


def test_too_few_verdicts_are_refused_and_unscored_cells_are_none(results):
    table = results[0].cells.table.assign(unjudged=lambda t: (t.index > 1).astype(int))
    result = dataclasses.replace(
        results[0], cells=dataclasses.replace(results[0].cells, table=table)
    )
    with pytest.raises(sputum.InputError, match="So far: 2"):
        taught([result], lambda table: ["benign"] * len(table))


def test_a_saved_model_scores_the_same_and_an_export_holds_no_picture(results, keratin, tmp_path):
    result = under(keratin[0], results[2])
    sputum.save_model(keratin[0], tmp_path / "mine.npz")
    sputum.export(result, tmp_path / "out")
    for name, has_pictures in (("mine.npz", True), ("out/model.npz", False)):
        header, arrays = read_archive(tmp_path / name)
        assert any(b"JFIF" in array.tobytes() for array in arrays.values()) == has_pictures
        assert "a.png" not in str(header)
        pd.testing.assert_frame_equal(
            under(sputum.load_model(tmp_path / name), result).table, result.table
        )


@pytest.mark.parametrize("name", ["lesson/debris/weights", "lesson/projection", "examples/groups"])
def test_a_damaged_model_is_refused_when_it_is_read(keratin, tmp_path, name):
    sputum.save_model(keratin[0], path := tmp_path / "mine.npz")
    header, arrays = read_archive(path)
    write_archive(path, header, arrays | {name: arrays[name][1:]}, precious=False)
    with pytest.raises(sputum.InputError, match="do not fit together"):
        sputum.load_model(path)


def test_the_pictures_show_a_network_what_the_image_did(results, keratin):
    model = keratin[0]
    restored = model.examples.restored(model.bundle).cells.embedding
    original = np.vstack([result.cells.embedding for result in results[:2]])
    assert np.abs(restored - original).mean() < 0.2 * np.abs(original - original.mean(0)).mean()


def test_a_model_is_taught_to_another_bundle_from_its_pictures(results, tmp_path):
    model, _ = taught(results[:2], squamous_as("keratin"), {"keratin": "benign"})
    sputum.save_model(model, path := tmp_path / "mine.npz")
    model = read_model(path, Bundle.named("cervical"))
    result = results[2]
    measured = result.cells.table.filter(regex="^(?!probability_)")
    cells = with_embedding(
        result.picture.field(), dataclasses.replace(result.cells, table=measured), model.bundle
    )
    named = classify(cells, model.settings, model).cell_type == "keratin"
    assert set(result.table.cell_type[named]) == {"squamous"}
    assert not np.allclose(
        model.adapter.basis.looks[0, -48:], results[0].cells.embedding[0], atol=0.5
    )


def test_earlier_examples_stay_unless_their_image_is_judged_again(results, keratin):
    counts = [len(result.cells) for result in results]
    model, gain = taught(results[1:], lambda table: table.call.where(table.call != "benign", ""),
                         model=keratin[0])  # fmt: skip
    others = sum(counts[1:]) - sum(result.counts["benign"] for result in results[1:])
    assert (gain.cells, gain.specimens) == (counts[0] + others, 3)
    assert "keratin" in under(model, results[0]).type_counts


def test_the_command_line_keeps_the_better_model(cli, results, fields, tmp_path):
    (root := tmp_path / "set" / "images").mkdir(parents=True)
    tables = []
    for result, group in zip(results, "SST", strict=True):
        name, table = result.picture.name, result.table
        Image.fromarray(fields[name].rgb).save(root / name, compress_level=1)
        label = squamous_as("debris")(table) if group == "S" else table.call
        tables.append(table[["image", "x", "y"]].assign(label=label, group=group))
    pd.concat(tables).to_csv(root.parent / "points.csv", index=False)
    (root.parent / "dataset.json").write_text('{"pixel_size_um": 0.25}')
    (out := tmp_path / "mine.npz").write_bytes(b"earlier work")
    status, printed = cli("train", root.parent, "--out", out)
    assert (status, out.read_bytes()) == (0, b"earlier work")
    assert "tests worse" in printed


def test_the_most_similar_cells_are_of_the_same_type_in_any_image(results):
    by_name = {result.picture.name: result for result in results}
    for kind in ("tumour", "squamous"):
        row = int(np.flatnonzero(results[0].table.cell_type == kind)[0])
        found = most_similar(results[0], row, results, 5)
        assert found.iloc[0].tolist() == ["a.png", *results[0].cells.centres[row], 0]
        assert found.distance.is_monotonic_increasing
        assert found.image.nunique() > 1
        for image, y, x, _ in found.itertuples(index=False):
            assert by_name[image].table.cell_type[by_name[image].row_near(y, x)] == kind


def test_unsure_is_no_example(result):
    notes = edits.judge(result, edits.judge(result, Annotations(), [0, 1], "benign"), [2], "unsure")
    assert Judged.of(result.annotated(notes), "S").labels.tolist() == ["benign"] * 2
