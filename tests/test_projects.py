import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.core.annotations import Annotations, Specimen
from napari_sputum.project.editor import ProjectEditor
from napari_sputum.project.project import Project


@pytest.fixture
def notes(result):
    judged = edits.judge(result, Annotations(pixel_size=0.25, specimen="P7"), [0, 1], "malignant")
    return edits.delete(result, judged, tuple(result.cells.centres[-1]))


@pytest.fixture
def saved(folder, notes):
    editor = ProjectEditor(Project(folder), pytest.fail)
    editor.annotate(editor.project.picture("a.png"), notes)
    editor.update(specimens={"P7": Specimen(category="atypical", note="=SUM(A1)")})
    assert editor.close()
    return folder


def test_annotations_follow_a_moved_project_and_a_renamed_image(saved, notes):
    moved = shutil.move(saved, saved.with_name("elsewhere é"))
    (moved / "deep").mkdir()
    (moved / "a.png").rename(moved / "deep" / "renamed.png")
    project = Project(moved)
    assert project.images == ["b.png", "c.png", "deep/renamed.png"]
    assert project.annotations("deep/renamed.png") == notes
    assert not project.annotations("b.png").has_labels


def test_a_replaced_image_is_named_and_its_annotations_wait_for_the_original(saved, notes):
    original = (saved / "a.png").read_bytes()
    shutil.copyfile(saved / "b.png", saved / "a.png")
    assert "a.png has been replaced" in Project(saved).mismatch("a.png")
    assert not Project(saved).annotations("a.png").has_labels
    (saved / "a.png").write_bytes(original)
    assert (Project(saved).mismatch("a.png"), Project(saved).annotations("a.png")) == ("", notes)


def test_analyze_applies_a_projects_corrections_and_leaves_them_alone(cli, saved, result, tmp_path):
    stored = {path: path.read_bytes() for path in saved.rglob("*.json")}
    assert cli("analyze", saved / "a.png", "--out", tmp_path / "out")[0] == 0
    cells = pd.read_csv(tmp_path / "out" / "cells.csv")
    assert (len(cells), cells.verdict.count()) == (len(result.cells) - 1, 2)
    opinion = pd.read_csv(tmp_path / "out" / "specimens.csv").iloc[0]
    assert opinion.tolist()[:3] == ["P7", "atypical", "'=SUM(A1)"]
    assert stored == {path: path.read_bytes() for path in saved.rglob("*.json")}


def test_a_second_window_cannot_overwrite_the_first(saved, notes):
    first, second = (ProjectEditor(Project(saved), pytest.fail) for _ in range(2))
    assert "another window" in second.refusal
    with pytest.raises(sputum.InputError, match="another window"):
        second.annotate(second.project.picture("a.png"), Annotations())
    first.annotate(first.project.picture("b.png"), notes)
    first.close()
    with pytest.raises(sputum.InputError, match="Open it again"):
        second.annotate(second.project.picture("b.png"), Annotations())
    second.close()
    assert Project(saved).annotations("b.png") == notes


def test_a_full_disk_leaves_the_last_save_whole_and_is_tried_again(saved, notes, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    reports = []
    editor = ProjectEditor(Project(saved), reports.append)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        editor.annotate(editor.project.picture("a.png"), changed := notes.replace(specimen="P8"))
        assert not editor.close()
        assert "No space left" in reports[0]
        assert Project(saved).annotations("a.png") == notes
    assert editor.close()
    assert Project(saved).annotations("a.png") == changed
    assert not list(saved.rglob(".*.json"))


def test_a_killed_process_has_saved_its_work_and_frees_the_project(saved):
    script = (
        "import pathlib, sys, time\n"
        "from napari_sputum.project.editor import Project, ProjectEditor\n"
        "editor = ProjectEditor(Project(pathlib.Path(sys.argv[1])), print)\n"
        "image = editor.project.picture('a.png')\n"
        "editor.annotate(image, editor.project.annotations(image).replace(specimen='P9'))\n"
        "print('edited', flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script, saved], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"edited"
        with pytest.raises(sputum.InputError, match="another window"):
            Project(saved).claim()
        time.sleep(2)
        process.kill()
    (project := Project(saved)).claim()
    project.release()
    assert project.annotations("a.png").specimen == "P9"


def test_undo_and_redo_walk_through_the_edits(saved, notes):
    editor = ProjectEditor(Project(saved), pytest.fail)
    for name in ("a.png", "b.png"):
        editor.annotate(editor.project.picture(name), Annotations(specimen=name))
    assert [[step.picture.name for step in editor.undo()] for _ in range(3)] == [
        ["b.png"],
        ["a.png"],
        [],
    ]
    assert editor.project.annotations("a.png") == notes
    editor.redo()
    editor.close()
    assert [Project(saved).annotations(name).specimen for name in ("a.png", "b.png")] == [
        "a.png",
        None,
    ]


def test_a_read_only_folder_keeps_its_annotations_with_the_users_data(folder, notes, monkeypatch):
    with monkeypatch.context() as patch:
        mkdir = Path.mkdir

        def refusing(path, *arguments, **options):
            if path.parent == folder:
                raise PermissionError
            mkdir(path, *arguments, **options)

        patch.setattr(Path, "mkdir", refusing)
        editor = ProjectEditor(Project(folder), pytest.fail)
        editor.annotate(editor.project.picture("a.png"), notes)
        editor.close()
    assert not (folder / "sputum-project").exists()
    assert np.sum(sputum.analyze(folder / "a.png").table.verdict != "") == 2


def test_a_renamed_folder_keeps_its_specimens_category(folder, tmp_path):
    editor = ProjectEditor(Project(folder), pytest.fail)
    editor.update(specimens={"smear": Specimen(category="suspicious")})
    editor.close()
    sputum.analyze_files(folder.rename(tmp_path / "renamed"), tmp_path / "out", 0.25)
    assert pd.read_csv(tmp_path / "out" / "specimens.csv").iloc[0].tolist()[:2] == [
        "smear",
        "suspicious",
    ]


def test_a_project_around_another_takes_over_its_work(saved, notes):
    (outer := Project(saved.parent)).rescan(subfolders=True)
    assert outer.annotations("smear/a.png") == notes
    assert outer.state.specimens["P7"].category == "atypical"
    editor = ProjectEditor(outer, pytest.fail)
    editor.annotate(outer.picture("smear/a.png"), notes.replace(verdicts=()))
    editor.close()
    assert set(sputum.analyze(saved / "a.png").table.verdict) == {""}


def test_undo_never_writes_onto_a_replaced_image(saved, notes):
    editor = ProjectEditor(Project(saved), pytest.fail)
    editor.annotate(editor.project.picture("a.png"), Annotations())
    shutil.copyfile(saved / "b.png", saved / "a.png")
    editor.undo()
    editor.close()
    assert not Project(saved).annotations("a.png").has_labels


def test_python_uses_a_projects_settings_as_the_dock_does(saved):
    editor = ProjectEditor(Project(saved), pytest.fail)
    editor.update(settings=(paper := sputum.Settings.preset("paper")))
    editor.close()
    assert sputum.analyze(saved / "a.png").settings == paper
    assert sputum.analyze(saved / "a.png", settings="default").settings != paper


def test_a_trained_model_is_never_lost_to_the_bundled_one_or_to_damage(saved, dataset):
    editor = ProjectEditor(Project(saved), pytest.fail)
    for model in (sputum.train(dataset)[0], sputum.Model(), sputum.Model()):
        editor.use_model(model)
    editor.close()
    (store := editor.project.store).joinpath("model.npz").write_bytes(b"torn")
    editor = ProjectEditor(Project(saved), pytest.fail)
    assert "model.npz" in editor.model_problem
    editor.use_model(editor.earlier_model())
    editor.close()
    assert Project(saved).model().adapter
    assert (store / "model.kept-1.npz").read_bytes() == b"torn"


def test_an_own_class_keeps_its_call_through_an_exported_data_set(folder, result, tmp_path):
    editor, notes = ProjectEditor(Project(folder), pytest.fail), Annotations(pixel_size=0.25)
    for label, rows in (("carcinoma", [0, 1, 2]), ("benign", [3, 4, 5])):
        notes = edits.judge(result, notes, rows, label)
    editor.annotate(editor.project.picture("a.png"), notes)
    editor.flush()
    with pytest.raises(sputum.InputError, match="whether the class 'carcinoma' counts as"):
        sputum.train(folder)
    editor.update(classes={"carcinoma": "malignant"})
    editor.close()
    sputum.analyze_files(folder / "a.png", tmp_path / "out", formats=["dataset"])
    for source in (folder, tmp_path / "out" / "dataset"):
        assert sputum.train(source)[0].adapter.classes["carcinoma"] == "malignant"
