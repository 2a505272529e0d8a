"""Finding the project of an image that is to be opened. All of this runs off the UI thread."""

from pathlib import Path
from typing import NamedTuple

from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.io.images import PROJECT_FOLDER, images_at
from napari_sputum.project.project import Project
from napari_sputum.project.stores import layers_folder


class Source(NamedTuple):
    project: Project
    name: str
    layer: object = None
    """The user's layer that already shows these pixels; with none, the image gets its own."""
    pixel_size: float | None = None
    """The layer's."""
    is_whole_project: bool = False
    """Whether it was opened by the project's own folder."""

    def picture(self) -> Picture:
        picture = self.project.picture(self.name)
        picture.check()
        self.project.note_appearance(picture)
        follows_layer = picture.pixel_size is None or picture.scale_source == "layer"
        return picture.scaled(self.pixel_size, "layer") if follows_layer else picture

    def warning(self) -> str:
        return " ".join(self.project.cautions(self.project.id_of(self.name)))


def _project_at(folder: Path, open_now: Project | None) -> Project:
    """The project that holds this folder, or else a new one of the images in it."""
    project = Project.holding(folder, {open_now.folder: open_now} if open_now else None)
    if project is None and open_now:  # it may not have been stored yet
        inside = open_now.state.subfolders and folder.resolve().is_relative_to(open_now.folder)
        project = open_now if inside or folder.resolve() == open_now.folder else None
    return project or Project(folder, subfolders=False)


def source_at(path: Path, open_now: Project | None) -> Source:
    """An image, or a file's first; of a folder, the one that was open last, or else the first."""
    if not path.is_dir() or path.suffix.lower() == ".zarr":
        project, path = _project_at(path.parent, open_now), images_at(path)[0]
        if project.name_of(path) not in project.images:
            project.rescan()
        return Source(project, project.name_of(path))
    folder = path.parent if path.name == PROJECT_FOLDER else path
    project = _project_at(folder, open_now)
    project.rescan(subfolders=True)
    below = project.name_of(folder / "any").removesuffix("any")
    names = [name for name in project.images if name.startswith(below)]
    if not names:
        raise InputError(f"There are no images in {path}.")
    last = project.last_image
    return Source(project, last if last in names else names[0], is_whole_project=not below)


def source_in_memory(picture: Picture, open_now: Project | None) -> Source:
    """An image that has no file is kept with the user's data."""
    folder = layers_folder()
    folder.mkdir(parents=True, exist_ok=True)
    reusable = open_now and open_now.folder == folder.resolve()
    project = open_now if open_now and reusable else Project(folder)
    _ = picture.digest  # here, and not later on the UI thread
    project.attach(picture)
    return Source(project, picture.name)
