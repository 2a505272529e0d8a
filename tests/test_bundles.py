"""Choosing a bundle, recording it, and opening what the first release stored."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_sputum as sputum
from napari_sputum.analysis import pipeline
from napari_sputum.core.archives import read_archive, write_archive
from napari_sputum.core.picture import Picture
from napari_sputum.io.settings_files import load_recipe
from napari_sputum.models.bundle import DEFAULT_BUNDLE, FIRST_BUNDLE, Bundle
from napari_sputum.project.editor import ProjectEditor
from napari_sputum.project.project import Project
from napari_sputum.stages.segmentation.method import Segmentation, nothing
from napari_sputum.stages.settings import Settings

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
CERVICAL = Bundle.named("cervical")


def edit_json(path, change):
    change(content := json.loads(path.read_bytes()))
    path.write_text(json.dumps(content))


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "old")


@pytest.fixture
def untaught(old):
    (old / "project" / "sputum-project" / "model.npz").unlink()
    return old / "project"


@pytest.mark.skipif(DEFAULT_BUNDLE == FIRST_BUNDLE, reason="it keeps the first release's")
def test_the_declared_defaults_are_the_default_bundles():
    assert sputum.Settings().changes_from(Settings.for_bundle(Bundle.default())) == {}


def test_the_cervical_bundle_keeps_every_default_of_the_first_release():
    stored = json.loads((FORMAT_1 / "settings.json").read_bytes())
    paper = Settings.for_bundle(CERVICAL, "paper").changed({"detection.bins": 32})
    for stage, values in paper.model_dump(mode="json").items():
        assert stored.get(stage, {}).items() <= values.items()
    chosen = Settings.for_bundle(CERVICAL).classification
    assert (chosen.threshold, chosen.borderline_score, chosen.debris_threshold) == (
        0.19,
        0.095,
        0.95,
    )


def test_a_bundle_is_known_by_its_content_and_travels_without_this_machines_path(other_bundle):
    assert len({CERVICAL, Bundle.load(CERVICAL.folder), other_bundle}) == 2
    assert pickle.loads(pickle.dumps(other_bundle)).folder == other_bundle.folder
    assert str(CERVICAL.folder).encode() not in pickle.dumps(CERVICAL)
    (other_bundle.folder / "crop.onnx").write_bytes(b"another")
    assert Bundle.load(other_bundle.folder) != other_bundle
    with pytest.raises(sputum.InputError, match="changed since"):
        other_bundle.read("crop.onnx")


def test_a_partly_built_bundle_measures_and_says_what_it_lacks(other_bundle, field):
    for path in other_bundle.folder.glob("*.npz"):
        path.unlink()
    model = sputum.load_model(other_bundle.folder)
    picture = Picture.from_array(field.rgb, 0.25)
    assert len(pipeline.measure_picture(picture, model.preset(), model)) > 5
    with pytest.raises(sputum.InputError, match="has no classifier"):
        sputum.analyze(field.rgb, 0.25, model=model).scored()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 9}, "later format 9"),
        ({"types": ["tumour", "goblet"]}, "no cell types goblet"),
        ({"settings": {"classification.threshold": 7}}, "classification.threshold"),
    ],
)
def test_a_bad_manifest_says_why(other_bundle, change, cause):
    edit_json(other_bundle.folder / "manifest.json", lambda content: content.update(change))
    with pytest.raises(sputum.InputError, match=cause):
        sputum.load_model(other_bundle.folder)


def test_a_bundle_brings_its_own_defaults_and_presets(other_bundle, field):
    def threshold(*arguments, model):
        result = sputum.analyze(field.rgb[:200, :200], 0.25, *arguments, model=model)
        return result.settings.classification.threshold

    assert threshold(model="cervical") == 0.19
    assert threshold(model=str(other_bundle.folder)) == 0.8
    assert threshold("paper", model=other_bundle.folder) == 0.6
    with pytest.raises(sputum.InputError, match=r"no model lungs\. Give .*cervical"):
        threshold(model="lungs")


def test_a_run_records_its_bundle_and_is_repeated_on_it(other_bundle, folder, tmp_path, cli):
    first, again, image = tmp_path / "first", tmp_path / "again", folder / "a.png"
    chosen = ["--model", other_bundle.folder, "--export", "report", "--workers", 1]
    assert cli("analyze", image, "--out", first, "--pixel-size", 0.25, *chosen)[0] == 0
    assert "trained on &lt;other&gt; cells" in (first / "report.html").read_text(encoding="utf-8")
    repeat = ["analyze", image, "--out", again, "--settings", first / "settings.json"]
    assert cli(*repeat)[0] == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(out / "cells.csv") for out in (first, again)))
    assert load_recipe(again / "settings.json").bundle == other_bundle

    moved = other_bundle.folder.rename(tmp_path / "moved")
    status, printed = cli(*repeat)
    assert (status, f"needs the bundle {other_bundle.folder}" in printed) == (2, True)
    assert cli(*repeat, "--model", moved)[0] == 0


def test_a_model_and_a_project_record_their_bundle(other_bundle, folder, tmp_path):
    sputum.save_model(sputum.Model(bundle=other_bundle), path := tmp_path / "model.npz")
    editor = ProjectEditor(Project(folder), print)
    editor.configure(editor.project.state.settings.changed({"detection.bins": 16}))
    editor.use_model(sputum.load_model(path))
    editor.close()
    project = Project(folder)
    assert project.model().bundle == other_bundle
    assert project.state.settings == Settings.for_bundle(other_bundle).changed(
        {"detection.bins": 16}
    )
    shutil.rmtree(other_bundle.folder)
    for read in (lambda: sputum.load_model(path), project.model):
        with pytest.raises(sputum.InputError, match=r"needs the bundle .*not on this computer"):
            read()


def test_a_taught_project_of_format_1_stays_on_the_cervical_bundle(new_default):
    project = Project(FORMAT_1 / "project")
    assert (project.model().bundle, project.state.bundle) == (CERVICAL, "cervical")
    assert project.state.settings == Settings.for_bundle(CERVICAL).changed(
        {"classification.threshold": 0.4}
    )


@pytest.mark.parametrize(("stored", "moved"), [(0.4, 0.4), (0.19, 0.8)])
def test_an_untaught_one_moves_on_with_only_its_changes(new_default, untaught, stored, moved):
    edit_json(
        untaught / "sputum-project" / "project.json",
        lambda content: content["settings"]["classification"].update(threshold=stored),
    )
    for _ in range(2):  # the second time, as it was saved
        project = Project(untaught)
        chosen = project.state.settings.classification
        assert (project.model().bundle, chosen.threshold) == (new_default, moved)
        assert chosen.votes_needed == 5
        ProjectEditor(project, pytest.fail).close()


def test_a_damaged_model_gives_way_to_the_bundle_that_the_settings_suit(new_default, old):
    (old / "project" / "sputum-project" / "model.npz").write_bytes(b"torn")
    editor = ProjectEditor(Project(old / "project"), print)
    editor.close()
    assert (editor.model.bundle, "model.npz" in editor.model_problem) == (CERVICAL, True)


def test_having_gone_back_to_the_bundled_model_is_not_teaching(new_default, old):
    header = read_archive(path := old / "project" / "sputum-project" / "model.npz")[0]
    del header["reference"], header["lesson"]
    write_archive(path, header, {}, precious=False)
    assert Project(old / "project").model().bundle == new_default


@pytest.mark.parametrize("networks", ["as they are", "find nothing", "join neighbours"])
def test_verdicts_and_drawn_cells_survive_other_networks(untaught, monkeypatch, networks):
    segment = pipeline.segment

    def otherwise(field, *arguments):
        if networks == "find nothing":
            return nothing(field.shape)
        found = segment(field, *arguments)
        cells, nuclei = (np.roll((labels + 1) // 2, 5, axis=1) for labels in found[:2])
        return Segmentation(cells, nuclei, found.twins[:0])

    if networks != "as they are":
        monkeypatch.setattr(pipeline, "segment", otherwise)
    result = sputum.analyze(untaught / "synthetic.jpg")
    assert result.model.bundle == Bundle.default()
    for verdict in result.annotations.verdicts:
        assert result.verdicts[result.row_near(verdict.y, verdict.x)] == verdict.label
    assert (np.sum(result.verdicts != ""), np.sum(result.table.source == "person")) == (12, 2)


def test_a_settings_file_of_format_1_follows_its_hashes(new_default, old):
    def loaded(**arguments):
        recipe = load_recipe(old / "settings.json", **arguments)
        return recipe.bundle, recipe.settings

    def paper(bundle):
        return bundle, Settings.for_bundle(bundle, "paper").changed({"detection.bins": 32})

    assert loaded() == paper(new_default)
    edit_json(old / "settings.json", lambda file: file["about"].update(hashes=CERVICAL.hashes))
    assert loaded() == paper(CERVICAL)
    assert loaded(given=new_default) == paper(new_default)


def test_a_handwritten_settings_file_means_what_it_says(new_default, tmp_path):
    (path := tmp_path / "mine.json").write_text('{"classification": {"threshold": 0.19}}')
    chosen = load_recipe(path).settings.classification
    assert (chosen.threshold, chosen.votes_needed) == (0.19, 5)
    assert load_recipe(path, CERVICAL).settings == Settings.for_bundle(CERVICAL)
