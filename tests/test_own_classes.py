"""Renaming, merging, recolouring and deleting the user's own classes."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from studies import exchange, judge, labels, window, write_study

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.project.project import Project
from napari_sputum.stages.scoring import classify

A, B = "p1/0.png", "p2/0.png"


@pytest.fixture
def ann(tmp_path):
    editor = window(write_study(tmp_path / "study", p1=[1], p2=[2]))
    for name, call in (("eos", "debris"), ("goblet", "benign"), ("mucous", "benign")):
        editor.add_class(name, call)
    judge(editor, A, 9, 9, "goblet")
    judge(editor, B, 9, 9, "mucous")
    assert editor.flush()
    return editor


def stored(editor):
    assert editor.flush()
    project = Project(editor.project.folder)
    return list(project.state.classes), [*labels(project, A).values(), *labels(project, B).values()]


@pytest.mark.parametrize(
    ("action", "classes", "verdicts"),
    [
        (("rename_class", "goblet", " Cup "), ["eos", "cup", "mucous"], ["cup", "mucous"]),
        (("merge_class", "goblet", "mucous"), ["eos", "mucous"], ["mucous", "mucous"]),
        (("delete_class", "goblet"), ["eos", "mucous"], ["benign", "mucous"]),
    ],
)
def test_one_action_reaches_every_verdict_and_is_undone(ann, action, classes, verdicts):
    before = stored(ann)
    getattr(ann, action[0])(*action[1:])
    assert stored(ann) == (classes, verdicts)
    ann.undo()
    assert stored(ann) == before


def test_verdicts_follow_a_renaming_that_their_reader_had_not_seen(ann):
    bo = window(ann.project.folder, "Bo")
    judge(bo, A, 30, 30, "goblet")
    ann.rename_class("goblet", "cup")
    ann.add_class("goblet", "malignant")
    judge(ann, A, 50, 50, "goblet")
    ann.annotate(ann.project.picture(A), ann.project.annotations(A).replace(pixel_size=0.5))
    judge(ann, A, 20, 20, "cup")
    exchange(ann, bo)
    cups = dict.fromkeys([(9, 9), (20, 20), (30, 30)], "cup")
    assert labels(ann.project, A) == labels(bo.project, A) == cups | {(50, 50): "goblet"}


def test_two_readers_who_merge_in_opposite_ways_keep_one_class(ann):
    bo = window(ann.project.folder, "Bo")
    ann.merge_class("goblet", "mucous")
    bo.merge_class("mucous", "goblet")
    exchange(ann, bo)
    assert stored(ann) == (["eos", "goblet"], ["goblet", "goblet"])


def test_what_would_change_a_call_or_take_a_name_is_refused(ann):
    for attempt, why in [
        (lambda: ann.merge_class("goblet", "eos"), "counts as benign"),
        (lambda: ann.rename_class("goblet", "Mucous"), "already"),
        (lambda: ann.rename_class("goblet", "malignant"), "already"),
        (lambda: ann.delete_class("benign"), "no class of your own"),
    ]:
        with pytest.raises(sputum.InputError, match=why):
            attempt()


def test_the_taught_model_and_the_exports_follow(tmp_path, field, result):
    (folder := tmp_path / "smear").mkdir()
    Image.fromarray(field.rgb).save(folder / "a.png", compress_level=1)
    editor = window(folder)
    editor.add_class("goblet", "benign")
    picture, rows = (
        editor.project.picture("a.png"),
        result.table.index[result.table.call == "benign"],
    )
    notes = editor.project.annotations(picture).replace(pixel_size=0.25)
    editor.annotate(picture, edits.judge(result, notes, list(rows), "goblet"))
    assert editor.flush()
    editor.use_model(sputum.train(folder)[0])
    before = classify(result.cells, result.settings, editor.model)
    assert "goblet" in set(before["class"])
    editor.rename_class("goblet", "cup")
    editor.recolour_class("cup", "#102030")
    assert editor.flush()
    renamed = classify(result.cells, result.settings, Project(folder).model())
    assert renamed.equals(before.replace("goblet", "cup"))
    sputum.export(sputum.analyze(folder / "a.png"), tmp_path / "out", ["geojson"])
    features = json.loads(next((tmp_path / "out/geojson").iterdir()).read_text())["features"]
    classes = [feature["properties"]["classification"] for feature in features]
    assert classes.count({"name": "cup", "color": [16, 32, 48]}) >= len(rows)
    editor.delete_class("cup")
    deleted = classify(result.cells, result.settings, editor.model)
    assert "class" not in deleted
    assert deleted[["score", "call"]].equals(before[["score", "call"]])
    editor.undo()
    assert classify(result.cells, result.settings, editor.model).equals(renamed)


def test_a_model_of_format_1_follows_too(tmp_path):
    source = Path(__file__).parent / "fixtures/format-1/project"
    editor = window(shutil.copytree(source, tmp_path / "old"))
    editor.model.adapter.weights[-1, -1] += 1  # so that it calls some cells macrophages
    before = sputum.analyze(editor.project.folder / "synthetic.jpg", model=editor.model)
    assert "macrophage" in before.named_calls
    editor.rename_class("macrophage", "dust cell")
    assert editor.flush()
    after = classify(before.cells, before.settings, Project(editor.project.folder).model())
    assert after["class"].tolist() == [
        n.replace("macrophage", "dust cell") for n in before.named_calls
    ]
