"""Bringing the catalogue up to date with the files."""

from collections.abc import Iterator, Sequence

from napari_sputum.core.errors import InputError
from napari_sputum.io.images import SCENE_NUMBER, open_picture
from napari_sputum.project import kinds
from napari_sputum.project.catalogue import Catalogue, unused_id
from napari_sputum.project.journal import Change, derived_id
from napari_sputum.project.kinds import Place
from napari_sputum.project.listing import File
from napari_sputum.project.matching import match_folders, match_images


def join_folders(catalogue: Catalogue) -> None:
    """Two computers that found the same file, each in a new folder, found the same folder."""
    for slot in catalogue.journal.slots(kinds.PLACE).values():
        if len(slot.writes) > 1:
            found = (w for w in slot.writes.values() if not w.edit.version)
            places = (catalogue.journal.decode(kinds.PLACE, write) for write in found)
            folders = sorted({catalogue.ids(p.folder)[0] for p in places if p and p.is_first})
            links = [Change(kinds.SAME_AS, other, folders[0]) for other in folders[1:]]
            catalogue.journal.note(links, "Found twice")


def discover(catalogue: Catalogue, files: Sequence[File]) -> None:
    """Match these files to the known images, and record what has moved and what is new."""
    with catalogue.journal.lock:
        join_folders(catalogue)
        places, paths = catalogue.places, catalogue.journal.values(kinds.FOLDER)
        real = {file.name: file for file in files}
        seen = list(_as_known(catalogue, files))
        directories = match_folders(seen, places, paths)
        matched = {i: real[f.name] for i, f in match_images(seen, places, directories).items()}
        known = {file.name: image for image, file in matched.items()}
        folders = {directory: folder for folder, directory in reversed(directories.items())}
        found, by_image = [], {}
        moved = [Change(kinds.FOLDER, f, d) for f, d in directories.items() if paths.get(f) != d]
        taken, slides = set(catalogue.journal.slots(kinds.PLACE)), dict[str, str]()
        for file in files:
            if file.directory not in folders:
                folders[file.directory] = unused_id(paths, "folder", file.name, file.digest)
                found.append(Change(kinds.FOLDER, folders[file.directory], file.directory))
            folder = folders[file.directory]
            if image := known.get(file.name):
                is_home = directories.get(places[image].folder) == file.directory
                moved += _moves(catalogue, image, file, places[image].folder if is_home else folder)
            else:
                image = unused_id(taken, "image", file.name, file.digest)
                place = Place(
                    path=file.name,
                    digest=file.digest,
                    folder=folder,
                    is_first=folder not in paths,
                )
                if file.is_slide:  # all its scenes are one specimen
                    whole = SCENE_NUMBER.sub("", file.name)
                    slide = slides.setdefault(whole, derived_id("slide", image))
                    place = place.replace(slide=slide)
                found.append(Change(kinds.PLACE, image, place))
            by_image[image] = file
        catalogue.journal.note(found, "Found")
        if moved:
            catalogue.record(moved, "", "Found elsewhere")
        catalogue.take_files(by_image)
        _join_lost_copies(catalogue)


def _as_known(catalogue: Catalogue, files: Sequence[File]) -> Iterator[File]:
    """A file that was saved again with the same pixels passes for the one that it replaced."""
    digests = {file.digest for file in files}
    known = {place.digest for place in catalogue.places.values()}
    gone = {p.path: (i, p.digest) for i, p in catalogue.places.items() if p.digest not in digests}
    for file in files:
        if file.name in gone and file.digest not in known:
            image, digest = gone[file.name]
            if not file.digest or _looks_like(catalogue, image, file):
                file = file._replace(digest=digest)
        yield (
            file._replace(last_image=catalogue.ids(file.last_image)[0]) if file.last_image else file
        )


def _looks_like(catalogue: Catalogue, image: str, file: File) -> bool:
    appearance = catalogue.value(kinds.APPEARANCE, image)
    try:
        return bool(appearance and appearance.pixels == open_picture(file.path).pyramid.digest)
    except (InputError, OSError, ValueError):
        return False


def _moves(catalogue: Catalogue, image: str, file: File, folder: str) -> Iterator[Change]:
    old = catalogue.places[image]
    digest = file.digest or old.digest
    if (old.path, old.digest, old.folder) != (file.name, digest, folder):
        new = Place(path=file.name, digest=digest, folder=folder, slide=old.slide)
        yield Change(kinds.PLACE, image, new)
    # Its pixels are as large as they were, whatever the other folder's camera.
    if folder != old.folder and (scale := catalogue.shared_scale(image)):
        yield Change(kinds.SHARED_SCALE, image, scale)


def _join_lost_copies(catalogue: Catalogue) -> None:
    """An image that is gone is the one with the same content in the same specimen."""
    if lost := catalogue.missing:
        here = {
            (f.digest, catalogue.specimen_of(i)): i for i, f in catalogue.files.items() if f.digest
        }
        twins = {i: here.get((p.digest, catalogue.specimen_of(i))) for i, p in lost.items()}
        links = [Change(kinds.SAME_AS, one, twin) for one, twin in twins.items() if twin]
        catalogue.journal.note(links, "Found twice")
