"""Files that users have stored. Those in `fixtures/` must open in every later version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_sputum as sputum
from napari_sputum.core.archives import read_archive, write_archive
from napari_sputum.io.datasets import read_dataset
from napari_sputum.io.settings_files import load_recipe
from napari_sputum.io.tables import numbers, read_table
from napari_sputum.models.bundle import Bundle
from napari_sputum.project.project import Project

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def test_a_project_of_format_1_opens_whole():
    project = Project(FORMAT_1 / "project")
    notes, state = project.annotations("synthetic.jpg"), project.state
    assert (len(notes.verdicts), len(notes.drawn), len(notes.removed)) == (12, 2, 1)
    assert project.specimen_of("synthetic.jpg") == "S1"
    assert (
        np.bincount(notes.painted(project.picture("synthetic.jpg").box).ravel())[1:].tolist()
        == [100] * 8
    )
    assert (state.classes, project.opinion_of("synthetic.jpg").category) == (
        {"macrophage": "benign"},
        "atypical",
    )
    assert state.settings.classification.threshold == 0.4
    result = sputum.analyze(FORMAT_1 / "project" / "synthetic.jpg", model=project.model())
    assert sorted(filter(None, result.table.verdict)) == sorted(
        verdict.label for verdict in notes.verdicts
    )
    assert (result.table.source == "person").sum() == 2


def test_a_model_of_format_1_scores_as_it_did():
    model = sputum.load_model(FORMAT_1 / "project" / "sputum-project" / "model.npz")
    table = sputum.analyze(FORMAT_1 / "project" / "synthetic.jpg", model=model).table
    expected = pd.read_csv(FORMAT_1 / "scores.csv")
    np.testing.assert_allclose(table.score, expected.score, atol=0.02)
    assert model.colours.counts.sum() > 0


def test_a_settings_file_of_format_1_opens_whole():
    recipe = load_recipe(FORMAT_1 / "settings.json", Bundle.named("cervical"))
    stored = json.loads((FORMAT_1 / "settings.json").read_text(encoding="utf-8"))
    for stage, values in recipe.settings.model_dump(mode="json").items():
        assert stored.get(stage, {}).items() <= values.items()
    assert (recipe.pixel_size, recipe.settings.detection.bins) == (0.25, 32)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "copy")


def read_project(copy):
    if (project := Project(copy / "project")).images and project.problems:
        raise sputum.InputError(project.problems[0])


READERS = {
    "settings.json": lambda copy: load_recipe(copy / "settings.json"),
    "project/*/project.json": read_project,
    "project/*/annotations/*.json": read_project,
    "project/*/model.npz": lambda copy: Project(copy / "project").model(),
}


@pytest.mark.parametrize("pattern", READERS)
def test_damage_gives_a_message_that_names_the_file(copy, pattern):
    (path,) = copy.glob(pattern)
    whole, random, messages = path.read_bytes(), np.random.default_rng(0), []
    for trial in range(90):
        content, at = bytearray(whole), random.integers(len(whole))
        content[at : [at + 1, at + 40, None][trial % 3]] = random.bytes(random.integers(3))
        path.write_bytes(content)
        try:
            READERS[pattern](copy)
        except sputum.InputError as error:
            messages.append(str(error))
    assert len(messages) > 45
    assert all(path.name in message and not message.endswith(": ") for message in messages)


@pytest.mark.parametrize("pattern", list(READERS)[:3])
def test_a_later_format_is_named_as_such(copy, pattern):
    (path,) = copy.glob(pattern)
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format": 9}))
    with pytest.raises(sputum.InputError, match="later format 9"):
        READERS[pattern](copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, arrays: header.update(format=9), "later format 9"),
        (lambda header, arrays: header["lesson"]["features"].append("ploidy"), "lacks: ploidy"),
        (lambda header, arrays: header.update(patch_network="0"), "another patch network"),
        (lambda header, arrays: arrays.pop("malignant"), "'malignant' is missing"),
        (lambda header, arrays: arrays.update(groups=np.array([{}])), "pickle"),
        (lambda header, arrays: arrays.update(groups=arrays["groups"][:5]), "do not fit"),
        (lambda header, arrays: arrays.update({"fit0/line": np.zeros(9)}), "do not fit"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(copy, change, cause):
    header, arrays = read_archive(path := copy / "project" / "sputum-project" / "model.npz")
    change(header, arrays)
    write_archive(path, header, arrays, precious=False)
    with pytest.raises(sputum.InputError, match=cause):
        sputum.load_model(path)


CLEAN = "image,x,y,abnormal,group,split\n0.png,10.5,20,1,a,train\n1.png,30,40.25,0,b,train\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("10.5", "10,5").replace("40.25", "40,25"),
        CLEAN.replace(",", "\t"),
        "Marks of May,,,,,\n,,,,,\n" + CLEAN.replace("\n1", "\n\n,,,,,\n1"),
        CLEAN.replace("image,x,y,abnormal", "Image, X, Y, ABNORMAL").replace("train", "Train"),
        CLEAN.replace(",1,a", ",TRUE,a").replace(",0,b", ",FALSE,b"),
    ],
)
def test_a_table_from_excel_reads_as_a_clean_one(dataset, tmp_path, text):
    folder = shutil.copytree(dataset, tmp_path / "set")
    (folder / "points.csv").write_bytes(text.encode())
    marks = [image.marks.iloc[0].tolist()[:3] for image in read_dataset(folder, "train")]
    assert marks == [[20, 10.5, "malignant"], [40.25, 30, "benign"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("30", "thirty"), "line 3: 'thirty' in 'x'"),
        (CLEAN.replace(",1,a", ",2,a"), "line 2: 'abnormal' must be 0 or 1"),
        (CLEAN.replace("10.5", "10,5"), "line 2 has more values"),
        (CLEAN.replace("1.png", "lost.png"), "'lost.png', which is missing"),
        (CLEAN + "0.png,5,5,0,a,test\n", "'0.png' more than one split"),
        (CLEAN.replace("image", "file"), "column 'image'"),
        (CLEAN.replace("group", "Groups"), "column 'groups' would be ignored; name it 'group'"),
        (CLEAN.replace(",a,", ",Smith,").replace(",b,", ",smith,"), "'Smith' and 'smith'"),
        (CLEAN.replace("30", "721"), "Line 3 of points.csv has x = 721, y = 40.25, outside"),
        (CLEAN.replace("30", '"1,030"'), "line 3: '1,030' in 'x' may have decimals or thousands"),
        (CLEAN.replace("b,train", "b,trian"), "split 'trian' beside 'train'"),
        ("image,x,y,label\n0.png,1,2,\n", "line 2 has neither 'label' nor 'abnormal'"),
        ("image,x,y,label\n", "name no image"),
        (CLEAN.replace("20", "-3"), "Line 2 of points.csv"),
    ],
)
def test_a_bad_table_names_the_line_and_the_cause(dataset, tmp_path, text, cause):
    folder = shutil.copytree(dataset, tmp_path / "set")
    (folder / "points.csv").write_text(text)
    with pytest.raises(sputum.InputError, match=cause):
        [image.open() for image in read_dataset(folder)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"pixel_size": 0.25, "Complete": false}', "no key 'pixel_size' or 'Complete'"),
        ('{"complete": true, "complete": false}', "'complete' is given twice"),
    ],
)
def test_a_key_that_would_be_ignored_is_named(tmp_path, text, cause):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(sputum.InputError, match=cause):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('image,x\na,"1,100.25"\nb,1.125', [1100.25, 1.125]),
        ("image;x\na;1.100,25\nb;1\xa0100,25\nc;\uff11\uff12", [1100.25, 1100.25, 12]),
        ("image;x\na;40,125", [40.125]),
    ],
)
def test_numbers_are_read_as_spreadsheets_group_them(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert numbers(read_table(tmp_path / "a.csv"), "x").tolist() == expected


def test_points_take_their_group_split_and_size_from_the_table_of_images(dataset, tmp_path):
    folder = shutil.copytree(dataset, tmp_path / "set")
    (folder / "labels.csv").write_text("image,group,split,pixel_size_um\n0 a.png,a,test,0.3\n")
    (folder / "points.csv").write_text("image,x,y,label\n0\xa0a.png,1,2,benign\n", encoding="utf-8")
    (folder / "images" / "0.png").rename(folder / "images" / "0 a.png")
    (image,) = read_dataset(folder, "test")
    assert (image.group, image.open().pixel_size, len(image.marks)) == ("a", 0.3, 1)


def test_two_spellings_of_an_accent_are_one_group_and_a_blank_size_is_the_sets(dataset, tmp_path):
    folder = shutil.copytree(dataset, tmp_path / "set")
    (folder / "points.csv").unlink()
    text = "image,group,pixel_size_um\n0.png,M\u00fcller,0.3\n1.png,Mu\u0308ller,\n"
    (folder / "labels.csv").write_text(text, encoding="utf-8")
    found = [(image.group, image.open().pixel_size) for image in read_dataset(folder)]
    assert found == [("Müller", 0.3), ("Müller", 0.25)]
