"""Images and specimens stay themselves, whatever becomes of their names and files."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from PIL import Image
from studies import judge, labels, refuse_writing, specimen, swap, window, write_image, write_study

import napari_sputum as sputum
from napari_sputum import InputError
from napari_sputum.batch.jobs import jobs_for
from napari_sputum.core import picture
from napari_sputum.project.labelled import labelled_images
from napari_sputum.project.project import Project
from napari_sputum.project.reattaching import likely_file


@pytest.fixture
def study(tmp_path):
    """Both patients have the image of seed 0. The first has a verdict on it, and an opinion."""
    editor = window(root := write_study(tmp_path / "study", p1=[0, 1, 2], p2=[0, 3]))
    judge(editor, "p1/0.png", 9, 9, "malignant")
    editor.set_category(specimen(editor, "p1/0.png"), "malignant")
    editor.set_note(specimen(editor, "p1/0.png"), "Urgent")
    editor.set_pixel_size(editor.project.picture("p1/0.png"), 0.3, "user", "folder")
    assert editor.close()
    return root


@pytest.fixture(params=["same computer", "another computer"])
def anywhere(request, study, tmp_path, monkeypatch):
    if request.param == "another computer":
        monkeypatch.setenv("NAPARI_SPUTUM_HOME", str(tmp_path / "other home"))


def facts(root, name):
    project = Project(root)
    opinion, size = project.opinion_of(name), project.picture(name).pixel_size
    return project.specimen_of(name), opinion.category, size, list(labels(project, name).values())


def test_moving_an_image_moves_nothing_else(study):
    editor = window(study)
    editor.move_images([editor.project.id_of("p1/0.png")], "p2")
    editor.close()
    assert facts(study, "p1/0.png") == ("p2", "", 0.3, ["malignant"])
    assert facts(study, "p1/1.png") == ("p1", "malignant", 0.3, [])


@pytest.mark.usefixtures("anywhere")
def test_moving_its_file_does_the_same(study):
    (study / "p1/1.png").rename(study / "p2/moved.png")
    assert facts(study, "p2/moved.png") == ("p2", "", 0.3, [])
    assert facts(study, "p2/1.png") == ("p2", "", None, [])


def test_renaming_a_specimen_keeps_it_whole_and_never_joins_two(study):
    editor = window(study)
    editor.rename_specimen(specimen(editor, "p1/0.png"), "C27-104")
    with pytest.raises(InputError, match="already a specimen named C27-104"):
        editor.rename_specimen(specimen(editor, "p2/0.png"), " c27-104")
    editor.close()
    assert facts(study, "p1/2.png") == ("C27-104", "malignant", 0.3, [])
    assert facts(study, "p2/0.png") == ("p2", "", None, [])


@pytest.mark.usefixtures("anywhere")
def test_everything_follows_a_renamed_folder_and_nothing_its_old_name(study):
    (study / "p1").rename(study / "Müller")
    write_study(study, p1=[7, 8])
    assert facts(study, "Müller/0.png") == ("Müller", "malignant", 0.3, ["malignant"])
    assert facts(study, "p1/0.png") == ("p1", "", None, [])


@pytest.mark.usefixtures("anywhere")
def test_swapped_folders_keep_their_own_copies_of_one_image(study):
    swap(study / "p1", study / "p2")
    assert facts(study, "p2/0.png") == ("p2", "malignant", 0.3, ["malignant"])
    assert facts(study, "p1/0.png") == ("p1", "", None, [])


@pytest.mark.usefixtures("anywhere")
def test_a_new_patient_in_a_removed_ones_folder_inherits_nothing(study, tmp_path):
    (study / "p1").rename(tmp_path / "archived")
    write_study(study, p1=[7, 8, 9])
    assert facts(study, "p1/0.png") == ("p1", "", None, [])
    assert facts(study, "p2/0.png") == ("p2", "", None, [])
    window(study).close()
    (tmp_path / "archived").rename(study / "back")
    assert facts(study, "back/0.png") == ("back", "malignant", 0.3, ["malignant"])


@pytest.mark.usefixtures("anywhere")
def test_a_copied_folder_is_another_specimen(study):
    shutil.copytree(study / "p1", study / "p0")
    assert facts(study, "p0/0.png") == ("p0", "", None, [])
    assert facts(study, "p1/0.png") == ("p1", "malignant", 0.3, ["malignant"])


def test_copies_are_pointed_out_and_share_a_group(study):
    editor = window(write_study(study, p3=[5]))
    for name in ("p2/1.png", "p3/0.png"):
        judge(editor, name, 9, 9)
    editor.close()
    project = Project(study)
    assert project.cautions(project.id_of("p2/0.png")) == [
        "p2/0.png is the same image as p1/0.png."
    ]
    assert [image.group for image in labelled_images(project)] == ["p1", "p1", "p3"]


def test_a_moved_project_keeps_all(study):
    moved = shutil.copytree(study, study.with_name("elsewhere é"))
    (moved / "p1/0.png").rename(moved / "p1/renamed.png")
    assert facts(moved, "p1/renamed.png") == ("p1", "malignant", 0.3, ["malignant"])


def test_a_comment_in_a_jpeg_or_labels_in_a_zarr_change_nothing(tmp_path):
    photo = write_image(tmp_path / "p1/a.jpg", 1)
    group = zarr.open_group(scan := tmp_path / "p2/b.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=np.moveaxis(np.array(Image.open(photo)), 2, 0))
    axes = [{"name": name} for name in "cyx"]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [{"path": "0"}]}]
    editor = window(tmp_path)
    for name in editor.project.images:
        judge(editor, name, 9, 9)
        editor.set_category(specimen(editor, name), "atypical")
    editor.close()
    content = photo.read_bytes()
    photo.write_bytes(content[:2] + b"\xff\xfe\x00\x04hi" + content[2:])
    zarr.open_group(scan / "labels", mode="w", zarr_format=2)
    assert facts(tmp_path, "p1/a.jpg") == ("p1", "atypical", None, ["benign"])
    assert facts(tmp_path, "p2/b.zarr") == ("p2", "atypical", None, ["benign"])


def test_a_replaced_image_is_named_and_its_work_waits_or_is_reattached(study):
    Image.open(study / "p1/0.png").point(lambda level: level - level % 4).save(study / "p1/0.png")
    write_image(study / "p1/small.png", 51, (32, 32))
    editor = window(study)
    project, (missing,) = editor.project, editor.project.catalogue.missing
    assert "p1/0.png has been replaced" in project.cautions(project.id_of("p1/0.png"))[0]
    assert not labels(project, "p1/0.png")
    judge(editor, "p1/0.png", 20, 20)
    with pytest.raises(InputError, match="would not fit"):
        editor.reattach(missing, "p1/small.png")
    with pytest.raises(InputError, match="another picture"):
        editor.reattach(missing, "p2/1.png")
    assert likely_file(project.catalogue, missing) == "p1/0.png"  # not the other patient's copy
    editor.reattach(missing, likely_file(project.catalogue, missing))
    editor.undo()
    assert (list(project.catalogue.missing), len(labels(project, "p1/0.png"))) == ([missing], 1)
    editor.redo()
    judge(editor, "p1/0.png", 9, 9, "debris")
    editor.close()
    assert facts(study, "p1/0.png") == ("p1", "malignant", 0.3, ["benign", "debris"])
    assert not Project(study).catalogue.missing


def test_a_malignant_verdict_counts_while_its_image_is_missing(study, tmp_path):
    (study / "p1/0.png").unlink()
    sputum.analyze_files(study, tmp_path / "out", 0.3, workers=0)
    table = pd.read_csv(tmp_path / "out" / "specimens.csv", index_col="specimen")
    assert table.loc["p1", ["priority", "adequacy"]].tolist() == [1, "incomplete"]
    assert table.priority["p2"] < 1


def test_an_edit_stays_with_the_image_that_was_opened(study):
    editor = window(study)
    judge(editor, "p1/1.png", 9, 9)
    swap(study / "p1", study / "p2")
    editor.undo()
    editor.redo()
    judge(editor, "p1/1.png", 20, 20)
    editor.close()
    assert labels(Project(study), "p2/1.png") == {(9, 9): "benign"}
    assert labels(Project(study), "p1/1.png") == {(20, 20): "benign"}


def test_a_read_only_folder_keeps_its_work_when_it_moves(tmp_path, monkeypatch):
    mkdir = os.mkdir
    refuse_writing(monkeypatch, disc := write_study(tmp_path / "disc", p1=[1, 2]))
    judge(editor := window(disc), "p1/0.png", 9, 9)
    assert editor.close()
    assert not (disc / "sputum-project").exists()
    assert Project.holding(shutil.copytree(disc, tmp_path / "copy")) is None
    judge(editor := window(moved := disc.rename(tmp_path / "moved")), "p1/1.png", 9, 9)
    assert editor.close()
    monkeypatch.setattr(os, "mkdir", mkdir)
    write_study(disc, p1=[7, 8])
    refuse_writing(monkeypatch, disc)
    judge(editor := window(disc), "p1/0.png", 20, 20)
    assert editor.close()
    assert labels(Project.holding(moved), "p1/0.png")
    assert not Project(disc).catalogue.missing


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf_8_is_saved(tmp_path):
    write_image(tmp_path / os.fsdecode(b"M\xfcller") / os.fsdecode(b"\xe9.png"), 1)
    editor = window(tmp_path)
    judge(editor, name := editor.project.images[0], 9, 9)
    assert editor.close()
    assert facts(tmp_path, name) == ("M\\xfcller", "", None, ["benign"])
    assert [(job.name, job.specimen) for job in jobs_for([tmp_path])] == [(name, "M\\xfcller")]


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges there")
def test_a_linked_folder_is_in_the_study_once(study, tmp_path):
    write_study(tmp_path / "archive", p3=[5])
    (study / "p3").symlink_to(tmp_path / "archive/p3")
    for name, target in {"also": "p1", "loop": "."}.items():
        (study / "p2" / name).symlink_to(study / target)
    judge(editor := window(study), "p3/0.png", 9, 9)
    editor.close()
    assert [job.specimen for job in jobs_for([study])] == ["p1"] * 3 + ["p2"] * 2 + ["p3"]
    (job,) = jobs_for([study / "p3"])
    assert job.project.markings(job.image).verdicts


@pytest.mark.parametrize("as_projects", [False, True])
def test_two_folders_of_one_name_are_two_specimens(tmp_path, as_projects):
    folders = [write_image(tmp_path / f"p{n}/images/{n}.png", n).parent for n in (1, 2)]
    for folder in folders if as_projects else ():
        (editor := window(folder)).keep()
        editor.close()
    assert [job.specimen for job in jobs_for(folders)] == ["p1/images", "p2/images"]


def test_large_photographs_are_one_specimen_and_scans_each_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "FIELD_PIXELS", 1000)
    rgb = np.array(Image.open(write_image(tmp_path / "p1/a.jpg", 1)))
    write_image(tmp_path / "p1/b.tif", 2)
    with tifffile.TiffWriter(tmp_path / "p1/s.ome.tif") as file:
        file.write(rgb, tile=(16, 16), subifds=1)
        file.write(rgb[::2, ::2], tile=(16, 16), subfiletype=1)
    project, expected = Project(tmp_path), ["p1", "p1", "p1/s.ome.tif"]
    assert [job.specimen for job in jobs_for([tmp_path])] == expected
    assert list(map(project.specimen_of, project.images)) == expected


def test_a_project_around_others_takes_over_their_work_once(study):
    twin = shutil.copytree(study, study.with_name("twin"))
    judge(inner := window(twin, "Bo"), "p1/0.png", 9, 9, "debris")
    inner.flush()
    judge(outer := window(study.parent), "study/p1/0.png", 20, 20)
    outer.close()
    judge(inner, "p2/1.png", 9, 9)
    inner.close()
    root = study.parent
    assert facts(root, "study/p1/0.png") == ("study/p1", "malignant", 0.3, ["malignant", "benign"])
    assert facts(root, "twin/p1/0.png") == ("twin/p1", "malignant", 0.3, ["debris"])
    assert facts(root, "twin/p2/1.png") == ("twin/p2", "", None, ["benign"])
