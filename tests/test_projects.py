"""Projects through the command line and Python."""

import os

import numpy as np
import pandas as pd
import pytest
from studies import specimen, window

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.analysis.pipeline import finish
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.annotations import Annotations
from napari_sputum.exports.outcomes import write_outcomes
from napari_sputum.project import result_store
from napari_sputum.project.editor import ProjectEditor
from napari_sputum.project.project import Project


@pytest.fixture
def saved(folder, result):
    notes = edits.judge(result, Annotations(pixel_size=0.25), [0, 1], "malignant")
    editor = window(folder)
    editor.annotate(
        editor.project.picture("a.png"),
        edits.delete(result, notes, tuple(result.cells.centres[-1])),
    )
    editor.move_images([editor.project.id_of("a.png")], "P7")
    editor.set_category(specimen(editor, "a.png"), "atypical")
    editor.set_note(specimen(editor, "a.png"), "=SUM(A1)")
    assert editor.close()
    return folder


def test_analyze_applies_a_project_names_what_is_missing_and_writes_nothing(cli, saved, result):
    (saved / "b.png").unlink()
    (saved / "c.png").unlink()
    stored, out = {path: path.read_bytes() for path in saved.rglob("*.json*")}, saved.parent / "out"
    status, printed = cli("analyze", saved, "--out", out)
    assert (status, "b.png is missing" in printed, "1 of 3 images" in printed) == (1, True, True)
    cells = pd.read_csv(out / "cells.csv")
    assert (len(cells), cells.verdict.count()) == (len(result.cells) - 1, 2)
    assert pd.read_csv(out / "specimens.csv").iloc[0].tolist()[:3] == [
        "P7",
        "atypical",
        "'=SUM(A1)",
    ]
    assert stored == {path: path.read_bytes() for path in saved.rglob("*.json*")}
    (editor := window(saved)).forget(list(editor.project.catalogue.missing))
    editor.close()
    assert cli("analyze", saved, "--out", out)[0] == 0


def test_python_uses_a_projects_settings_as_the_dock_does(saved):
    editor = ProjectEditor(Project(saved), pytest.fail)
    editor.configure(paper := sputum.Settings.preset("paper"))
    editor.close()
    assert sputum.analyze(saved / "a.png").settings == paper
    assert sputum.analyze(saved / "a.png", settings="default").settings != paper


def test_a_trained_model_is_never_lost_to_the_bundled_one_or_to_damage(saved, dataset):
    editor, taught = window(saved), sputum.train(dataset)[0]
    for model in (taught, sputum.Model(), sputum.Model()):
        editor.use_model(model)
    editor.close()
    (first,) = saved.glob("*/models/*")
    (editor := window(saved)).use_model(editor.earlier_model())
    editor.close()
    assert Project(saved).model().adapter
    (second,) = set(saved.glob("*/models/*")) - {first}
    second.write_bytes(b"torn")
    editor = window(saved)
    assert second.name in editor.model_problem
    assert editor.earlier_model().adapter
    editor.close()


def test_an_own_class_keeps_its_call_through_an_exported_data_set(folder, result, tmp_path):
    editor, notes = ProjectEditor(Project(folder), pytest.fail), Annotations(pixel_size=0.25)
    for label, rows in (("carcinoma", [0, 1, 2]), ("benign", [3, 4, 5])):
        notes = edits.judge(result, notes, rows, label)
    editor.annotate(editor.project.picture("a.png"), notes)
    editor.flush()
    with pytest.raises(sputum.InputError, match="whether the class 'carcinoma' counts as"):
        sputum.train(folder)
    editor.add_class("carcinoma", "malignant")
    editor.close()
    sputum.analyze_files(folder / "a.png", tmp_path / "out", formats=["dataset"])
    for source in (folder, tmp_path / "out" / "dataset"):
        assert sputum.train(source)[0].adapter.classes["carcinoma"] == "malignant"


def test_a_cell_that_only_a_verdict_keeps_goes_with_it(result):
    notes = edits.judge(result, Annotations(), [0], "benign")
    without = result.cells.take(np.arange(1, len(result.cells)))
    kept, lost = (
        finish(result.picture, without, result.settings, result.model, one)
        for one in (notes, Annotations())
    )
    assert len(kept.cells) == len(lost.cells) + 1
    assert kept.has_cells_for(edits.judge(kept, notes, [1], "benign"))
    assert not kept.has_cells_for(Annotations())
    assert not lost.has_cells_for(notes)


def test_stored_cells_come_back_as_they_were_and_the_oldest_go(result, tmp_path, monkeypatch):
    def store(bins):
        changes = {"detection.method": "bayes", "detection.bins": bins}
        return result_store.ResultStore(
            tmp_path, result.settings.changed(changes), result.model, False
        )

    picture, box = result.picture, result.picture.box
    for cells in (result.cells.take([]), result.cells):
        store(16).put(picture, box, cells)
        back = store(16).get(picture, box)
        pd.testing.assert_frame_equal(back.table, cells.table, check_exact=True)
        np.testing.assert_array_equal(back.embedding, cells.embedding, strict=True)
        assert (back.outlines, back.areas) == (cells.outlines, cells.areas)
    assert store(16).get(picture.scaled(0.26), box) is None
    (file,) = tmp_path.rglob("*.parquet")
    os.utime(file.parent, (0, 0))
    monkeypatch.setattr(result_store, "MAX_EARLIER_BYTES", 1.5 * file.stat().st_size)
    monkeypatch.setattr(result_store, "SECONDS_BETWEEN_TRIMS", 0)
    for bins in (32, 64):
        store(bins).put(picture, box, result.cells)
    assert [store(bins).whole(picture) is not None for bins in (16, 32, 64)] == [False, True, True]


def test_exports_in_a_loop_lose_nothing_and_a_repeat_adds_nothing(result, fields, tmp_path):
    other = sputum.analyze(fields["b.png"].rgb, 0.25, "paper")
    for one in (result, other, other):
        sputum.export(one, tmp_path)
    counts = {
        str(p.parent.relative_to(tmp_path)): len(pd.read_csv(p))
        for p in tmp_path.rglob("cells.csv")
    }
    assert counts == {".": len(other.cells), os.path.normpath("earlier/1"): len(result.cells)}
    assert len(list(tmp_path.rglob("*.tif"))) == 6


def test_two_runs_at_once_into_one_folder_both_stay_whole(result, tmp_path):
    def interrupted():
        yield Outcome("a", "a", result)
        write_outcomes([Outcome("b", "b", result)], tmp_path)
        yield Outcome("c", "c", result)

    write_outcomes(interrupted(), tmp_path)
    for folder, names in ((tmp_path, ["a", "c"]), (tmp_path / "earlier" / "1", ["b"])):
        assert pd.read_csv(folder / "images.csv").image.tolist() == names
        assert len(list(folder.glob("labels/*.tif"))) == 3 * len(names)
