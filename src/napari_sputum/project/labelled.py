"""Labelled images from a folder, whether it is a data set or a project."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from napari_sputum.analysis.pipeline import tiles
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.arrays import LabelImage, Mask
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.truth import LabelledImage, PixelTruth, cell_truth, with_calls
from napari_sputum.core.vocabulary import UNSURE
from napari_sputum.io.datasets import read_dataset
from napari_sputum.project.project import Project
from napari_sputum.project.stores import stores_of


def read_labelled(
    folder: Path, split: str | None = None, pixel_size: float | None = None
) -> list[LabelledImage]:
    """Those of one split, if the folder has splits."""
    if (folder / "dataset.json").exists():
        return read_dataset(folder, split, pixel_size)
    if not stores_of(folder.resolve()):
        raise InputError(f"{folder} is neither a project nor a folder with a dataset.json.")
    return labelled_images(Project(folder), pixel_size)


def reporting_split(folder: Path, pixel_size: float | None = None) -> list[LabelledImage]:
    """The `test` split if there is one, and otherwise everything."""
    images = read_labelled(folder, None, pixel_size)
    return [image for image in images if image.split == "test"] or images


def labelled_images(project: Project, pixel_size: float | None = None) -> list[LabelledImage]:
    """The images on which a person has painted, drawn or given verdicts."""
    labelled, groups = [], project.groups()
    for name in project.images:
        notes = project.annotations(name)
        if not notes.has_labels:
            continue
        rows = [(v.y, v.x, v.label, False) for v in notes.verdicts if v.label != UNSURE]
        marks = pd.DataFrame(rows, columns=["y", "x", "label", "high_grade"])
        load = partial(project.picture, name, pixel_size)
        labelled.append(
            LabelledImage(
                name=name,
                source=project.folder.name,
                group=groups[name],
                split="",
                single_cell=project.state.single_cell,
                open=load,
                pixels=partial(_pixel_truth, notes, load),
                marks=with_calls(marks, project.state.classes),
                complete=False,
                annotations=notes,
            )
        )
    catalogue = project.catalogue
    gone = [place.path for image, place in catalogue.missing.items() if catalogue.has_work(image)]
    for problem in (*project.problems, *(f"{name} is missing, and is left out." for name in gone)):
        logging.getLogger(__name__).warning(problem)
    return labelled


def _pixel_truth(notes: Annotations, load: "partial[Picture]") -> list[PixelTruth]:
    return cell_truth(notes, tiles(load()))


class TrueCells(NamedTuple):
    """What people painted or accepted in one window of an image."""

    image: LabelledImage
    box: Box
    cells: LabelImage
    nuclei: LabelImage
    """Each has the number of its cell."""
    known: Mask
    """Elsewhere, a 0 in `cells` says nothing."""


def true_cells(project: Project) -> Iterator[TrueCells]:
    """For each field, or tile of a slide, that has any ground truth."""
    for image in labelled_images(project):
        for truth in image.pixels():
            if (cells := truth.instances) is not None:
                yield TrueCells(
                    image, truth.box, cells, cells * (truth.nucleus == 1), truth.known()
                )
