"""Several windows on one project, and all that can happen to its files."""

import errno
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from studies import cell, exchange, judge, labels, specimen, verdict, window, write_study

import napari_sputum as sputum
from napari_sputum.core.geometry import Box
from napari_sputum.project.history import cell_history
from napari_sputum.project.project import Project

A, B = "p1/0.png", "p2/0.png"


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "study", p1=[1, 2], p2=[3])


@pytest.fixture
def pair(study):
    yield (editors := (window(study, "Ann"), window(study, "Bo")))
    for editor in editors:
        editor.close()


def journal_of(study):
    (path,) = study.glob("sputum-project/journal/*")
    return path


def history(editor, y, x):
    events = cell_history(editor.project.catalogue, editor.project.id_of(A), cell(y, x))
    return [(event.reader, event.text) for event in events]


def test_looking_writes_nothing(study):
    editor = window(study)
    editor.project.note_appearance(editor.project.picture(A))
    assert editor.close()
    assert not (study / "sputum-project").exists()


def test_each_reader_keeps_a_verdict_and_the_last_counts_whatever_the_clocks(pair, study):
    ann, bo = pair
    judge(ann, A, 9, 9, "malignant")
    ann.flush()
    path = journal_of(study)
    path.write_bytes(re.sub(rb'"time":"\d{4}', b'"time":"2999', path.read_bytes()))
    exchange(ann, bo)
    with pytest.raises(sputum.InputError, match="another reader's"):
        judge(bo, A, 9, 9, None)
    judge(bo, A, 9, 10, "benign")  # other settings have moved its centre
    exchange(ann, bo)
    assert labels(ann.project, A) == labels(Project(study), A) == {(9, 10): "benign"}
    assert history(bo, 9, 9) == [("Ann", "Malignant"), ("Bo", "Benign")]
    assert "Readers disagree on 1 cell" in ann.project.cautions(ann.project.id_of(A))[0]
    judge(bo, A, 9, 10, None)
    bo.rename_reader("Bodil")
    assert labels(bo.project, A) == {(9, 9): "malignant"}
    assert history(bo, 9, 9)[1:] == [("Bodil", "Benign"), ("Bodil", "Verdict cleared")]


def test_verdicts_follow_a_redrawn_cell_and_go_with_a_deleted_one(pair):
    ann, bo = pair
    judge(ann, A, 9, 9, "malignant")
    judge(bo, A, 9, 9, "malignant")
    exchange(ann, bo)
    picture, notes = ann.project.picture(A), ann.project.annotations(A)
    assert history(ann, 9, 9)[-1][0] == ann.project.catalogue.reader_name(notes.verdicts[0].reader)
    ann.annotate(
        picture, notes.replace(drawn=(cell(9, 10),), verdicts=(verdict(9, 10, "malignant"),))
    )
    (both,) = ann.project.markings(picture.image_id).verdicts
    assert {(one.reader, one.x) for one in both} == {(ann.reader, 10), (bo.reader, 10)}
    ann.annotate(picture, ann.project.annotations(A).replace(drawn=(), verdicts=()))
    assert not ann.project.annotations(A).has_labels


def test_two_edits_of_one_thing_are_both_kept_and_shown(pair, study):
    ann, bo = pair
    for editor, note, x in ((ann, "Repeat", 9), (bo, "Urgent", 10)):
        editor.set_note(specimen(editor, A), note)
        editor.set_category(specimen(editor, A), "atypical")
        notes = editor.project.annotations(A).replace(drawn=(cell(9, x),))
        stroke = np.ones((2, 2), np.uint8), Box.of((2, 2), 30, 4 * x)
        editor.annotate(editor.project.picture(A), notes.repainted(*stroke))
    exchange(ann, bo)
    assert ann.project.opinion_of(A) == bo.project.opinion_of(A)
    notes = ann.project.annotations(A)
    assert (len(notes.drawn), notes.painted(Box(0, 0, 64, 96)).sum()) == (1, 8)
    (note,), (outline,) = ann.project.conflicts(), ann.project.conflicts(A)
    assert note.title == "Note of p1"
    assert {(e.reader, e.text) for e, _ in note.choices} == {("Ann", "Repeat"), ("Bo", "Urgent")}
    ann.apply("choice", [*note.choices[1][1], *outline.choices[1][1]])
    ann.flush()
    project = Project(study)
    assert (project.conflicts(), project.conflicts(A)) == ([], [])
    assert project.opinion_of(A).note == note.choices[1][0].text
    assert project.annotations(A).drawn != notes.drawn


def test_conflicted_copies_torn_lines_and_overwriting_lose_nothing(pair, study, tmp_path):
    ann, away = pair[0], window(copy := shutil.copytree(study, tmp_path / "copy"), "Bo")
    judge(ann, A, 9, 9)
    ann.flush()
    older = (own := journal_of(study)).read_bytes()
    judge(ann, A, 20, 9)
    for n in range(6):
        judge(away, A, 40, 10 + 10 * n)
    away.close()
    ann.flush()
    own.write_bytes(older)
    theirs, arriving = journal_of(copy).read_bytes(), own.with_name("x (conflicted copy).jsonl")
    for content, count in ((theirs[:-20], 7), (theirs, 8)):
        arriving.write_bytes(content)
        shutil.copy(arriving, arriving.with_name("x.jsonl.sync-conflict"))
        exchange(ann)
        assert len(labels(ann.project, A)) == len(labels(project := Project(study), A)) == count
        assert not project.problems


def test_a_damaged_edit_names_its_image_and_costs_only_itself(pair, study):
    for name, y in ((A, 9), (A, 20), (B, 9)):
        judge(pair[0], name, y, 9)
    pair[0].close()
    path = journal_of(study)
    path.write_bytes(path.read_bytes().replace(b'"y":20.0', b'"y":2\x00.0') + b'{"image":"","id')
    project = Project(study)
    assert [len(labels(project, name)) for name in (A, B)] == [1, 1]
    assert project.problems == ["Some edits to p1/0.png are damaged, and are left out."]


def test_a_full_disk_is_tried_again_or_another_place_is_used(study, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    editor = window(study)
    for y in (9, 20):
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            judge(editor, A, y, 9)
            assert not editor.close()
            assert "No space left" in editor.saver.failure
            if y == 20:
                editor.saver._stop()
        assert editor.flush()
        assert len(labels(Project(study), A)) == 1
    rescued = editor.saver.rescue(tmp_path)
    assert window(study).close()
    shutil.rmtree(rescued)
    assert len(labels(Project(study), A)) == 2


def test_a_killed_process_has_saved_its_work(study):
    script = (
        "import pathlib, sys, time, studies\n"
        "studies.judge(studies.window(pathlib.Path(sys.argv[1])), 'p1/0.png', 9, 9)\n"
        "print('edited', flush=True); time.sleep(60)"
    )
    command, here = [sys.executable, "-c", script, study], Path(__file__).parent
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=here) as process:
        assert process.stdout.readline().strip() == b"edited"
        time.sleep(1)
        process.kill()
    assert labels(Project(study), A)


def test_undo_takes_back_this_windows_last_action_and_names_it(pair, study):
    ann, bo = pair
    start = ann.project.state.settings
    judge(ann, A, 9, 9)
    for threshold in (0.31, 0.32, 0.33):
        ann.configure(tuned := start.changed({"classification.threshold": threshold}))
    ann.configure(sputum.Settings.preset("paper"))
    judge(bo, B, 9, 9)
    exchange(ann, bo)
    assert not Project(study).conflicts()
    assert (ann.undo().title, ann.project.state.settings) == ("change to the preset paper", tuned)
    assert ann.undo().title.startswith("change of “")
    assert (ann.project.state.settings, len(labels(ann.project, A))) == (start, 1)
    assert ann.undo().title == "verdict benign in p1/0.png"
    assert (labels(ann.project, A), len(labels(ann.project, B))) == ({}, 1)
    with pytest.raises(sputum.InputError, match="nothing to undo"):
        ann.undo()
    ann.redo()
    ann.redo()
    exchange(ann, bo)
    assert (bo.project.state.settings, len(labels(bo.project, A))) == (tuned, 1)
    bo.configure(start)
    exchange(ann, bo)
    with pytest.raises(sputum.InputError, match="Bo has changed it"):
        ann.undo()


def test_an_edit_writes_one_short_line_and_opening_parses_no_other_image(pair, study):
    ann = pair[0]
    many = tuple(verdict(y, x) for y in range(3, 60, 6) for x in range(3, 90, 6))
    for name in (A, B):
        ann.annotate(
            ann.project.picture(name), ann.project.annotations(name).replace(verdicts=many)
        )
    ann.flush()
    size = journal_of(study).stat().st_size
    judge(ann, A, 9, 9, "malignant")
    ann.flush()
    assert 0 < journal_of(study).stat().st_size - size < 600
    project = Project(study)
    assert len(labels(project, A)) == len(many)
    assert list(project.journal._unparsed) == [project.id_of(B)]
