"""Projects of format 1."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
from declaring import write_leica
from PIL import Image
from studies import cell, judge, labels, refuse_writing, verdict, window, write_image, write_study

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.geometry import Box
from napari_sputum.io.images import content_hash
from napari_sputum.project.labelled import read_labelled
from napari_sputum.project.project import Project
from napari_sputum.project.stores import outside_store


def write_old(root, records, store=None, **state):
    (store := store or root / "sputum-project").joinpath("annotations").mkdir(parents=True)
    (store / "project.json").write_text(json.dumps({"format": 1, "name": root.name, **state}))
    for name, (notes, specimen) in records.items():
        stored = notes.model_dump(mode="json", exclude_defaults=True) | {"specimen": specimen}
        record = {"format": 1, "image": name, "annotations": stored}
        (store / f"annotations/{content_hash(root / name)}.json").write_text(json.dumps(record))
    return root


NOTES = Annotations(verdicts=(verdict(9, 9), verdict(20, 30, "malignant")), drawn=(cell(40, 9),))
LABELS = {(9, 9): "benign", (20, 30): "malignant"}


@pytest.fixture
def old(tmp_path):
    root = write_study(tmp_path / "old", p1=[0, 1], p2=[0, 2], p3=[3])
    return write_old(
        root,
        {"p2/0.png": (NOTES, None), "p1/1.png": (NOTES, "C27"), "p3/0.png": (NOTES, None)},
        specimens={n: {"category": "atypical", "note": n} for n in ("p2", "p3", "C27", "gone")},
        pixel_sizes={"p2": [0.3, "user"]},
    )


def check_whole(project):
    assert [name for name in project.images if labels(project, name) == LABELS] == [
        "p1/1.png",
        "p2/0.png",
        "p3/0.png",
    ]
    notes = [project.opinion_of(name).note for name in project.images]
    assert notes == ["", "C27", "p2", "p2", "p3"]
    assert project.picture("p2/1.png").pixel_size == 0.3
    assert sorted(project.catalogue.specimen_names.values()) == ["C27", "gone", "p1", "p2", "p3"]
    assert (project.conflicts(), project.conflicts("p2/0.png"), project.problems) == ([], [], [])


def files_of(root):
    return {path.name: path.read_bytes() for path in root.rglob("*.json")}


def test_the_old_files_stay_until_the_journal_is_safe_and_after(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files_of(old)
    check_whole(Project(old))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert not (editor := window(old)).close()
        assert files_of(old) == before
    assert editor.close()
    after = files_of(old)
    assert json.loads(after["project.json"]) == {"format": 2}
    after["project.json"] = after.pop("project.format-1.json")
    assert after == before
    shutil.rmtree(old / "sputum-project/annotations")
    (old / "sputum-project/project.format-1.json").unlink()
    check_whole(Project(old))


def test_two_computers_double_nothing_and_bring_nothing_back(old, tmp_path):
    window(copy := shutil.copytree(old, tmp_path / "copy"), "Bo").close()
    judge(editor := window(old), "p2/0.png", 9, 9, None)
    editor.close()
    shutil.copytree(copy, old, dirs_exist_ok=True)
    assert labels(Project(old), "p2/0.png") == {(20, 30): "malignant"}
    judge(editor := window(old), "p2/0.png", 9, 9)
    editor.close()
    check_whole(Project(old))
    assert len(Project(old).annotations("p2/0.png").drawn) == 1


@pytest.mark.parametrize("is_resaved", [False, True])
def test_the_work_on_an_absent_image_waits_for_it(old, tmp_path, is_resaved):
    (old / "p3").rename(tmp_path / "away")
    window(old).close()
    assert [place.path for place in Project(old).catalogue.missing.values()] == ["p3/0.png"]
    (tmp_path / "away").rename(old / "p3")
    if is_resaved:
        write_image(old / "p3/0.png", 3, compress_level=0)
        (editor := window(old)).reattach(*editor.project.catalogue.missing, "p3/0.png")
        editor.close()
    check_whole(Project(old))


def test_an_empty_file_names_its_image_and_the_rest_works(old, caplog):
    (old / f"sputum-project/annotations/{content_hash(old / 'p3/0.png')}.json").write_bytes(b"")
    assert [image.name for image in read_labelled(old)] == ["p1/1.png", "p2/0.png"]
    assert "p3/0.png: Cannot read the annotations" in caplog.text


@pytest.mark.parametrize("outer_is_old", [False, True])
def test_projects_inside_another(old, outer_is_old):
    own = Annotations(verdicts=(verdict(50, 50),))
    if outer_is_old:
        write_old(old.parent, {"old/p3/0.png": (own, None)})
    window(old.parent).close()
    project = Project(old.parent)
    assert labels(project, "old/p1/1.png") == LABELS
    assert labels(project, "old/p3/0.png") == ({(50, 50): "benign"} if outer_is_old else LABELS)
    notes = [project.opinion_of(name).note for name in project.images]
    assert notes == ["", "C27", "p2", "p2", "p3"]


def test_the_store_of_a_read_only_folder(tmp_path, monkeypatch):
    root = write_study(tmp_path / "disc", p1=[1])
    write_old(root, {"p1/0.png": (NOTES, None)}, outside_store(root))
    refuse_writing(monkeypatch, root)
    judge(editor := window(root), "p1/0.png", 50, 50)
    assert editor.close()
    assert len(labels(Project(root.rename(tmp_path / "moved")), "p1/0.png")) == 3


def test_positions_follow_a_picture_that_is_now_shown_upright(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    write_image(tmp_path / "a.png", 1, exif=exif)
    paint = np.zeros((64, 96), np.uint8)
    paint[2:5, 70:90] = 3
    notes = NOTES.replace(removed=((5.0, 80.0),)).repainted(paint, Box(0, 0, 64, 96))
    project = Project(write_old(tmp_path, {"a.png": (notes, None)}))
    new = project.annotations("a.png")
    assert labels(project, "a.png") == {(9, 54): "benign", (30, 43): "malignant"}
    assert (new.drawn, new.removed) == ((cell(9, 23),), ((80, 58),))
    assert np.array_equal(new.painted(project.picture("a.png").box), np.rot90(paint, -1))


def test_each_region_of_a_slide_gets_its_part_of_the_old_canvas(tmp_path):
    regions = [np.array(Image.open(write_image(tmp_path / ".region.png", n))) for n in (1, 2)]
    write_leica(tmp_path / "a.scn", {(64, 64): regions[:1], (900, 700): regions[1:]})
    notes = Annotations(verdicts=(verdict(73, 84), verdict(930, 740, "malignant")))
    old = write_old(tmp_path, {"a.scn": (notes, "C27")})
    project = Project(old)
    assert labels(project, "a.scn#1") == {(9, 20): "benign"}
    assert labels(project, "a.scn#2") == {(30, 40): "malignant"}
    assert set(map(project.specimen_of, project.images)) == {"C27"}
