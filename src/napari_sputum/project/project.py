"""A project: a folder of images, and what its journal says about them. Reading writes nothing."""

import dataclasses
import json
import os
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from napari_sputum.core.annotations import Annotations, Specimen
from napari_sputum.core.archives import check_format
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.picture import Picture, ScaleSource
from napari_sputum.core.vocabulary import CountsAs
from napari_sputum.io.images import PROJECT_FOLDER, as_text, open_picture
from napari_sputum.io.models import read_model
from napari_sputum.models.bundle import Bundle
from napari_sputum.project import format_1, history, kinds, nesting
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.discovery import discover
from napari_sputum.project.journal import PROJECT, Change, Journal, Kind, derived_id
from napari_sputum.project.journal_files import JournalFiles
from napari_sputum.project.kinds import Appearance, ModelFile
from napari_sputum.project.listing import list_files, remember_files, stamp_of
from napari_sputum.project.markings import Markings, read_markings
from napari_sputum.project.stores import (
    HEADER,
    JOURNAL,
    LocalNotes,
    layers_folder,
    outside_store,
    stores_of,
)
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

FORMAT = 2
UNTOUCHED = Markings(Annotations(), [], [])


class State(NamedTuple):
    """What holds for the whole project."""

    name: str
    bundle: str
    settings: Settings
    single_cell: bool
    subfolders: bool
    classes: dict[str, CountsAs]
    """The user's own classes, and the call that each counts as."""


def stored_format(store: Path) -> int | None:
    """None if the header is missing or empty, as a sync tool may leave it for a while."""
    path = store / HEADER
    if not path.exists() or (not path.stat().st_size and (store / JOURNAL).exists()):
        return None
    with reading(path, "project file"):
        number: int = json.loads(path.read_bytes()).get("format")
        check_format(number, FORMAT)
        return number


class Project:
    def __init__(self, folder: Path, subfolders: bool = True) -> None:
        """`subfolders` says whether a new project holds them."""
        self.folder = folder.resolve()
        if not self.folder.is_dir():
            raise InputError(f"There is no folder {folder}.")
        stores = stores_of(self.folder)
        self.is_new = not stores
        self.store = stores[0] if stores else self.folder / PROJECT_FOLDER
        """Where this computer writes. It moves to `outside_store` if the folder refuses."""
        self.stores = [self.folder / PROJECT_FOLDER, outside_store(self.folder)]
        self.local = LocalNotes(self.folder)
        self.journal = Journal()
        self.journal_files = JournalFiles([store / JOURNAL for store in self.stores])
        self.journal.take(self.journal_files.read_new())
        self._catalogue, self._has_looked = Catalogue(self.journal), False
        self._looking = threading.RLock()
        self._subfolders = subfolders or not self.is_new
        self._state: tuple[object, State] | None = None
        self._markings: dict[str, tuple[object, Markings]] = {}
        self._attached: dict[str, Picture] = {}
        self._problems: dict[str, str] = {}
        self.is_kept = not self.is_new
        """Merely looking at a folder leaves nothing in it."""
        self._old: tuple[format_1.OldProject, Path] | None = None
        for store in stores:
            header = store / (HEADER if stored_format(store) == 1 else format_1.KEPT_HEADER)
            if header.exists():
                self._old = format_1.take_settings(header, self.journal), store
        if not self.journal.value(kinds.NAME):
            self.journal.note([Change(kinds.NAME, "", as_text(self.folder.name))], "Found")

    @classmethod
    def holding(cls, path: Path, opened: dict[Path, "Project"] | None = None) -> "Project | None":
        """The existing project that an image or folder belongs to; if several, the outermost.

        Projects are taken from `opened`, and added to it.
        """
        opened = {} if opened is None else opened
        is_folder = path.is_dir() and path.suffix.lower() != ".zarr"
        home = Path(os.path.normpath((path if is_folder else path.parent).absolute()))
        # A folder that is linked into a study belongs to it, wherever it really lies.
        above = [folder for at in (home, home.resolve()) for folder in (*at.parents[::-1], at)]
        for folder in dict.fromkeys(folder.resolve() for folder in above):
            if folder not in opened and stores_of(folder):
                opened[folder] = cls(folder)
            if folder in opened and (opened[folder].state.subfolders or folder == home.resolve()):
                return opened[folder]
        return None

    @property
    def state(self) -> State:
        journal = self.journal
        read: list[Kind[Any]] = [
            kinds.NAME,
            kinds.TUNING,
            kinds.MODEL,
            kinds.SUBFOLDERS,
            *kinds.OF_A_CLASS,
        ]
        with journal.lock:
            if self._state is None or self._state[0] != journal.revision(*read):
                self._state = journal.revision(*read), self._read_state()
            return self._state[1]

    def _read_state(self) -> State:
        journal = self.journal
        tuning, model = journal.value(kinds.TUNING), journal.value(kinds.MODEL)
        bundle = model or tuning
        with reading(self.store, "project"):
            if tuning:
                settings = Settings().overlaid(tuning.settings)
            else:
                settings = Settings.for_bundle(Bundle.default())
            if tuning and model and tuning.bundle != model.bundle:  # two people chose at once
                settings = settings.carried_over(
                    *map(Bundle.recorded, (tuning.bundle, model.bundle))
                )
        subfolders = journal.value(kinds.SUBFOLDERS)
        return State(
            journal.value(kinds.NAME) or "",
            bundle.bundle if bundle else Bundle.default().source,
            settings,
            bool(tuning and tuning.single_cell),
            self._subfolders if subfolders is None else subfolders,
            self._catalogue.classes.calls,
        )

    @property
    def cache_folder(self) -> Path:
        return self.store / "cache"

    @property
    def last_image(self) -> str:
        """The name of the one that was open last on this computer."""
        first_release = self._old[0].current_image if self._old else None
        return str(self.local.read("image", first_release or ""))

    def model(self, stored: ModelFile | None = None) -> Model:
        """By default, the one in use."""
        stored = stored or self.journal.value(kinds.MODEL)
        if stored and stored.file:
            paths = [store / stored.file for store in self.stores]
            return read_model(next((path for path in paths if path.exists()), paths[0]))
        with reading(self.store, "project"):
            return Model(bundle=Bundle.recorded(stored.bundle if stored else self.state.bundle))

    @property
    def catalogue(self) -> Catalogue:
        """The folder is first looked through when this is first wanted."""
        if not self._has_looked:
            with self._looking:
                if not self._has_looked:
                    self.rescan()
        return self._catalogue

    def rescan(self, subfolders: bool = False) -> None:
        """Look for images again, and take over what format 1 and projects in subfolders know."""
        catalogue = self._catalogue
        with self._looking:
            if subfolders and not self.state.subfolders:
                catalogue.record([Change(kinds.SUBFOLDERS, "", True)], "", "Subfolders")
            with reading(self.folder, "folder"):
                files = list_files(self.folder, self.state.subfolders, self.local)
            discover(catalogue, files)
            remember_files(catalogue.files, self.local)
            self._take_over()
            self._has_looked = True

    def _take_over(self) -> None:
        catalogue, problems, known = self._catalogue, {}, None
        directories = {file.directory: file.path.parent for file in catalogue.files.values()}
        below = {
            "/".join(name.split("/")[: len(name.split("/")) - up]): [path, *path.parents][up]
            for name, path in directories.items()
            for up in range(name.count("/") + 1 if name else 0)
        }
        inner = {name: s for name in sorted(below) if (s := stores_of(below[name].resolve()))}
        if self._old:
            migration = format_1.Migration(*self._old, catalogue)
            migration.run(list(self._attached.values()), self.folder != layers_folder().resolve())
            problems, known = migration.problems, set(migration.records)
        for name, stores in inner.items():
            held = [image for at, image in catalogue.present.items() if at.startswith(f"{name}/")]
            mark = derived_id(sorted(held), _sizes(stores))
            if self.journal.value(kinds.TAKEN_OVER, mark):
                continue
            try:
                project = Project(below[name])
                nesting.take_over(catalogue, project.catalogue, name, known)
            except InputError as error:
                problems[name] = str(error)
                continue
            problems |= {f"{name}/{key}": text for key, text in project._problems.items()}
            if not project._problems:
                self.journal.note([Change(kinds.TAKEN_OVER, mark, True)], "Taken over")
        self._problems = problems

    def attach(self, picture: Picture) -> None:
        """Add an image that exists only in memory. Its annotations are stored like any others."""
        picture = dataclasses.replace(picture, image_id=derived_id("layer", picture.digest))
        self._attached[picture.name] = picture
        self._catalogue.layers = {name: one.image_id for name, one in self._attached.items()}
        self.rescan()

    @property
    def images(self) -> list[str]:
        """The names of those that can be opened."""
        return list(self.catalogue.present)

    def name_of(self, path: Path) -> str:
        """The name that a file in the folder, or in a folder that is linked into it, has here."""
        path = Path(os.path.normpath(path.absolute()))
        real = path.parent.resolve() / path.name
        above = (folder for folder in path.parents if folder.resolve() == self.folder)
        inside = real.is_relative_to(self.folder)
        relative = real.relative_to(self.folder) if inside else path.relative_to(next(above))
        return as_text(relative.as_posix())

    def path_of(self, name: str) -> Path:
        file = self.catalogue.file_of(self.catalogue.present.get(name, ""))
        return file.path if file else self.folder / name

    def id_of(self, image: str | Picture) -> str:
        """A picture stays the image that it was opened as, whatever has become of its file."""
        if isinstance(image, Picture) and image.image_id:
            return self.catalogue.ids(image.image_id)[0]
        name = image if isinstance(image, str) else image.name
        if name not in self.catalogue.present:
            raise InputError(f"{name} is missing from {self.state.name}.")
        return self.catalogue.present[name]

    def hash_of(self, name: str) -> str:
        file = self.catalogue.file_of(self.id_of(name))
        return file.digest if file else self._attached[name].digest

    def is_as_listed(self, name: str) -> bool:
        file = self.catalogue.file_of(self.catalogue.present.get(name, ""))
        return name in self._attached or bool(file and file.stamp == stamp_of(file.path))

    def picture(self, name: str, pixel_size: float | None = None) -> Picture:
        """An image with the pixel size given, else the one stored for it, else its file's."""
        if not self.is_as_listed(name):
            self.rescan()
        image = self.id_of(name)
        picture = self._attached.get(name) or open_picture(self.path_of(name), name)
        picture = dataclasses.replace(picture, image_id=image)
        return picture.scaled(*self._scale_of(picture)).scaled(pixel_size)

    def note_appearance(self, picture: Picture) -> None:
        """By this, the image is known again when its file is saved anew."""
        image = self.id_of(picture)
        if picture.path and not self.catalogue.value(kinds.APPEARANCE, image):
            with reading(picture.name, "image"):
                appearance = Appearance.of(picture)
            self.journal.note([Change(kinds.APPEARANCE, image, appearance)], "Found")

    def markings(self, image: str) -> Markings:
        """By an image's id."""
        catalogue = self.catalogue
        with self.journal.lock:
            ids = catalogue.ids(image)
            if not (catalogue.classes.names or any(map(self.journal.mentions, ids))):
                return UNTOUCHED
            key = [(one, self.journal.revisions[one, ""]) for one in ids], catalogue.classes
            known, markings = self._markings.get(ids[0], (None, UNTOUCHED))
            if known != key:
                markings = read_markings(catalogue, ids[0], markings.annotations)
                self._markings[ids[0]] = key, markings
            return markings

    def annotations(self, image: str | Picture) -> Annotations:
        """All readers' work together. Of each cell's verdicts it has the last."""
        return self.markings(self.id_of(image)).annotations

    def verdict_counts(self, image: str) -> Counter[str]:
        """Of an image's id, by the call that they count as. They need no result, nor the file."""
        verdicts, classes = self.markings(image).annotations.verdicts, self.state.classes
        return Counter(classes.get(verdict.label, verdict.label) for verdict in verdicts)

    def _scale_of(self, picture: Picture) -> tuple[float | None, ScaleSource]:
        notes = self.annotations(picture)
        if notes.pixel_size:
            return notes.pixel_size, notes.scale_source
        if picture.pixel_size and picture.scale_source in ("file", "layer"):
            return picture.pixel_size, picture.scale_source
        return self.catalogue.shared_scale(self.id_of(picture)) or (None, "user")

    def is_rescaled(self, picture: Picture) -> bool:
        """Whether another pixel size is stored for it than the one that it was opened with."""
        return self._scale_of(picture) != (picture.pixel_size, picture.scale_source)

    def is_current(self, picture: Picture) -> bool:
        """Whether opening its name again would give the same image, pixels and scale."""
        return (
            self.is_as_listed(picture.name)
            and self.id_of(picture.name) == self.id_of(picture)
            and self.hash_of(picture.name) == picture.digest
            and not self.is_rescaled(picture)
        )

    def specimen_of(self, image: str | Picture) -> str:
        """Its name, which no other specimen of the project has."""
        return self.catalogue.specimen_name(self.catalogue.specimen_of(self.id_of(image)))

    def opinion_of(self, image: str | Picture) -> Specimen:
        """The category and note of its specimen."""
        return self.catalogue.opinion(self.catalogue.specimen_of(self.id_of(image)))

    def groups(self) -> dict[str, str]:
        """For each image's name, its specimen's; but specimens that share an image share one."""
        catalogue, joined = self.catalogue, dict[str, set[str]]()
        names = {name: self.specimen_of(name) for name in self.images}
        for name, image in catalogue.present.items():
            group = joined.setdefault(names[name], {names[name]})
            for other in (names[catalogue.name_of(copy)] for copy in catalogue.copies_of(image)):
                group |= joined.get(other, {other})
                joined |= dict.fromkeys(group, group)
        return {name: min(joined[specimen]) for name, specimen in names.items()}

    def conflicts(self, image: str | Picture | None = None) -> list[history.Conflict]:
        """What two people changed at once in an image's annotations, or else in all the rest."""
        if image is None:
            return history.project_conflicts(self.catalogue)
        one = self.id_of(image)
        return history.image_conflicts(self.catalogue, one, self.markings(one))

    def cautions(self, image_id: str) -> list[str]:
        """What whoever relies on an image's annotations should know."""
        catalogue = self.catalogue
        one = catalogue.ids(image_id)[0]
        name, markings = catalogue.name_of(one), self.markings(one)
        notes = [self._problems[one]] if one in self._problems else []
        if self.journal.damaged & set(catalogue.ids(one)):
            notes.append(f"Some edits to {name} are damaged, and are left out.")
        if any(catalogue.has_work(old) for old in catalogue.missing_at.get(name, ())):
            notes.append(
                f"{name} has been replaced since it was annotated. The old annotations "
                "return with the original file, or can be reattached in the Project tab."
            )
        if copies := catalogue.copies_of(one):
            notes.append(f"{name} is the same image as {_some(map(catalogue.name_of, copies))}.")
        if count := len(history.image_conflicts(catalogue, one, markings)):
            notes.append(f"{name} has {count} conflicting edit(s); see the Project tab.")
        if count := len(history.disagreements(markings)):
            notes.append(f"Readers disagree on {count} cell(s) of {name}; the last verdict counts.")
        return notes

    @property
    def problems(self) -> list[str]:
        """Stored work that cannot be read, and is therefore left out."""
        damaged = [
            f"Some edits to {self._catalogue.name_of(one) if one != PROJECT else 'the project'} "
            "are damaged, and are left out."
            for one in sorted(self.journal.damaged)
        ]
        return [*self.journal_files.unreadable.values(), *self._problems.values(), *damaged]


def _some(names: Iterable[str]) -> str:
    first, *others = names
    return f"{first} and {len(others)} more" if others else first


def _sizes(stores: list[Path]) -> list[tuple[str, int]]:
    patterns = HEADER, f"{JOURNAL}/*", "annotations/*"
    paths = (path for store in stores for pattern in patterns for path in store.glob(pattern))
    return sorted((path.name, path.stat().st_size) for path in paths)
