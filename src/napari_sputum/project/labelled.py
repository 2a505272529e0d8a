"""Labelled images from a folder, whether it is a data set or a project."""

from pathlib import Path

from napari_sputum.core.errors import InputError
from napari_sputum.core.truth import LabelledImage
from napari_sputum.io.datasets import read_dataset
from napari_sputum.project.project import Project, store_of


def read_labelled(
    folder: Path, split: str | None = None, pixel_size: float | None = None
) -> list[LabelledImage]:
    """Those of one split, if the folder has splits."""
    if (folder / "dataset.json").exists():
        return read_dataset(folder, split, pixel_size)
    if not store_of(folder.resolve()):
        raise InputError(f"{folder} is neither a project nor a folder with a dataset.json.")
    return Project(folder).labelled_images(pixel_size)


def reporting_split(folder: Path, pixel_size: float | None = None) -> list[LabelledImage]:
    """The `test` split if there is one, and otherwise everything."""
    images = read_labelled(folder, None, pixel_size)
    return [image for image in images if image.split == "test"] or images
