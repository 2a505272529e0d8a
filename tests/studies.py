"""Tiny projects, whose images need no analysis."""

import os

import numpy as np
from PIL import Image

from napari_sputum.core.annotations import Verdict
from napari_sputum.core.cells import Outline
from napari_sputum.core.geometry import Box
from napari_sputum.project.editor import ProjectEditor
from napari_sputum.project.project import Project


def write_image(path, seed, shape=(64, 96), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(0, 40, (*shape, 3))
    Image.fromarray((noise + np.array([200, 150, 190])).astype(np.uint8)).save(path, **options)
    return path


def write_study(root, **folders):
    """Images with the same seed are copies."""
    for folder, seeds in folders.items():
        for number, seed in enumerate(seeds):
            write_image(root / folder / f"{number}.png", seed)
    return root


def cell(y, x):
    return Outline.of(
        np.pad(np.full((3, 3), 2), 1, constant_values=1), Box.of((5, 5), y - 2, x - 2)
    )


def verdict(y, x, label="benign"):
    return Verdict(y=y, x=x, label=label, outline=cell(y, x))


def window(folder, reader="Ann"):
    return ProjectEditor(Project(folder), lambda message: None, reader=reader)


def judge(editor, name, y, x, label="benign"):
    picture = editor.project.picture(name)
    notes = editor.project.annotations(picture)
    others = [one for one in notes.verdicts if (one.y, one.x) != (y, x)]
    fresh = [verdict(y, x, label)] if label else []
    editor.annotate(picture, notes.replace(verdicts=(*others, *fresh)))


def labels(project, name):
    return {(one.y, one.x): one.label for one in project.annotations(name).verdicts}


def specimen(editor, name):
    return editor.project.catalogue.specimen_of(editor.project.id_of(name))


def exchange(*editors):
    """For windows on one folder."""
    for editor in editors:
        assert editor.flush()
    for editor in editors:
        editor.saver.fetch()
        editor.take_in()


def swap(one, other):
    one.rename(spare := one.with_name("spare"))
    other.rename(one)
    spare.rename(other)


def refuse_writing(monkeypatch, folder):
    """Permissions would not stop the administrator that tests may run as."""
    mkdir = os.mkdir

    def refusing(path, *arguments, **options):
        if os.fspath(path).startswith(f"{folder}{os.sep}"):
            raise PermissionError(13, "Permission denied")
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(os, "mkdir", refusing)
