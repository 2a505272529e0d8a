import errno
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import napari_sputum as sputum
from napari_sputum.io.projects import Project
from napari_sputum.review import edits
from napari_sputum.review.annotations import Annotations, Specimen
from napari_sputum.review.workbook import Workbook


@pytest.fixture
def notes(result):
    judged = edits.judge(result, Annotations(pixel_size=0.25, specimen="P7"), [0, 1], "malignant")
    return edits.delete(result, judged, tuple(result.cells.centres[-1]))


@pytest.fixture
def saved(folder, notes):
    book = Workbook(Project(folder), pytest.fail)
    book.annotate("a.png", notes)
    book.update(specimens={"P7": Specimen(category="atypical", note="=SUM(A1)")})
    assert book.close()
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
    first, second = (Workbook(Project(saved), pytest.fail) for _ in range(2))
    assert "another window" in second.refusal
    with pytest.raises(sputum.InputError, match="another window"):
        second.annotate("a.png", Annotations())
    first.annotate("b.png", notes)
    first.close()
    with pytest.raises(sputum.InputError, match="Open it again"):
        second.annotate("b.png", Annotations())
    second.close()
    assert Project(saved).annotations("b.png") == notes


def test_a_full_disk_leaves_the_last_save_whole_and_is_tried_again(saved, notes, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    reports = []
    book = Workbook(Project(saved), reports.append)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        book.annotate("a.png", changed := notes.but(specimen="P8"))
        assert not book.close()
        assert "No space left" in reports[0]
        assert Project(saved).annotations("a.png") == notes
    assert book.close()
    assert Project(saved).annotations("a.png") == changed
    assert not list(saved.rglob(".*.json"))


def test_a_killed_process_has_saved_its_work_and_frees_the_project(saved):
    script = (
        "import pathlib, sys, time\n"
        "from napari_sputum.review.workbook import Project, Workbook\n"
        "book = Workbook(Project(pathlib.Path(sys.argv[1])), print)\n"
        "book.annotate('a.png', book.project.annotations('a.png').but(specimen='P9'))\n"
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
    book = Workbook(Project(saved), pytest.fail)
    for name in ("a.png", "b.png"):
        book.annotate(name, Annotations(specimen=name))
    assert [book.undo().image, book.undo().image, book.undo()] == ["b.png", "a.png", None]
    assert book.project.annotations("a.png") == notes
    book.redo()
    book.close()
    assert [Project(saved).annotations(name).specimen for name in ("a.png", "b.png")] == [
        "a.png",
        None,
    ]


def test_a_read_only_folder_keeps_its_annotations_with_the_users_data(folder, notes, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: path != folder)
        book = Workbook(Project(folder), pytest.fail)
        book.annotate("a.png", notes)
        book.close()
    assert not (folder / "sputum-project").exists()
    assert np.sum(sputum.analyze(folder / "a.png").table.verdict != "") == 2
