"""A project: a folder of images, with what people did to them in its `sputum-project` folder."""

import contextlib
import hashlib
import json
import os
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

import filelock
import pandas as pd
import platformdirs
from pydantic import Field

from napari_sputum.analysis.pipeline import tiles
from napari_sputum.core.annotations import Annotations, PixelSize, Specimen, Stored
from napari_sputum.core.archives import check_format
from napari_sputum.core.atomic import write_text
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.picture import Picture, ScaleSource
from napari_sputum.core.truth import LabelledImage, PixelTruth, pixel_truth, with_calls
from napari_sputum.core.vocabulary import UNSURE, CountsAs
from napari_sputum.io.images import (
    PROJECT_FOLDER,
    SCENE_NUMBER,
    content_hash,
    find_images,
    locate,
    open_picture,
)
from napari_sputum.io.models import holds_teaching, read_model, save_model
from napari_sputum.models.bundle import FIRST_BUNDLE, Bundle
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

FORMAT = 2
MAX_FILE_BYTES = 500_000_000
UNTOUCHED = Annotations()
Content = TypeVar("Content", bound=Stored)


class State(Stored):
    """The content of `project.json`."""

    format: int = FORMAT
    name: str = ""
    """The specimen of the images at the top. It stays if the folder is renamed."""
    bundle: str = Field(default_factory=lambda: Bundle.default().source)
    """The one that the settings suit, and that is used unless there is a taught model."""
    settings: Settings = Field(default_factory=lambda: Settings.for_bundle(Bundle.default()))
    single_cell: bool = False
    subfolders: bool = True
    current_image: str | None = None
    classes: dict[str, CountsAs] = {}  # noqa: RUF012
    """The user's own classes, and the call that each counts as."""
    pixel_sizes: dict[str, tuple[PixelSize, ScaleSource]] = {}  # noqa: RUF012
    """By subfolder, for the images that have none of their own."""
    specimens: dict[str, Specimen] = {}  # noqa: RUF012


class Record(Stored):
    """The content of `annotations/HASH.json`."""

    format: int = FORMAT
    image: str
    annotations: Annotations


def data_home() -> Path:
    return Path(os.environ.get("NAPARI_SPUTUM_HOME") or platformdirs.user_data_dir("napari-sputum"))


def _stores(folder: Path) -> tuple[Path, Path]:
    """Where a folder's annotations go: inside it, or if it is read-only, with the user's data."""
    elsewhere = data_home() / "read-only" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    return folder / PROJECT_FOLDER, elsewhere


def store_of(folder: Path) -> Path | None:
    """The store of the project in this very folder, if there is one."""
    return next((store for store in _stores(folder) if (store / "project.json").exists()), None)


def default_specimen(name: str, is_slide: bool, folder: str) -> str:
    """A slide, with all its scenes, is its own specimen; fields belong to their folder."""
    return SCENE_NUMBER.sub("", name) if is_slide else name.rpartition("/")[0] or folder


def _load(kind: type[Content], path: Path, what: str) -> Content:
    with reading(path, what):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        # Only the top object's version is kept, so that a large file is not held twice.
        check_format(json.loads(text, object_hook=lambda fields: fields.get("format")), FORMAT)
        return kind.model_validate_json(text)


def _upgraded(state: State, is_taught: bool) -> State:
    """A project of format 1 moves to the default bundle, unless its model needs the first."""
    first = Bundle.named(FIRST_BUNDLE)
    settings = Settings.for_bundle(first).overlaid(
        state.model_dump(exclude_unset=True).get("settings", {})
    )
    bundle = first if is_taught else Bundle.default()
    return state.replace(
        format=FORMAT, bundle=bundle.source, settings=settings.carried_over(first, bundle)
    )


class Project:
    """Anyone may read a project. Only the one who has claimed it may write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        if not self.folder.is_dir():
            raise InputError(f"There is no folder {folder}.")
        self.store = store_of(self.folder) or self.folder / PROJECT_FOLDER
        self.is_new = store_of(self.folder) is None
        self._lock: filelock.BaseFileLock | None = None
        self._opened_on = self._stamp()
        file = self.store / "project.json"
        self.state = State() if self.is_new else _load(State, file, "project file")
        if self.state.format == 1:
            self.state = _upgraded(self.state, holds_teaching(self.store / "model.npz"))
        self.state = self.state.replace(name=self.state.name or self.folder.name)
        self._records: dict[str, Record | None] = {}
        self.attached: dict[str, Picture] = {}
        """Images that exist only in memory. Their annotations are stored like any others."""

    @classmethod
    def holding(cls, path: Path) -> "Project | None":
        """The existing project that an image or folder belongs to; if several, the outermost."""
        is_folder = path.is_dir() and path.suffix.lower() != ".zarr"
        home = path.resolve() if is_folder else path.parent.resolve()
        for folder in (*home.parents[::-1], home):
            if store_of(folder):
                project = cls(folder)
                if project.state.subfolders or folder == home:
                    return project
        return None

    def _stamp(self) -> list[int]:
        files = (self.store / name for name in ("project.json", "annotations", "model.npz"))
        return [file.stat().st_mtime_ns if file.exists() else 0 for file in files]

    @property
    def is_claimed(self) -> bool:
        return self._lock is not None

    @property
    def is_outdated(self) -> bool:
        """Whether another window has written since this one read."""
        return not self.is_claimed and self._stamp() != self._opened_on

    def claim(self) -> None:
        """Become the only writer, or raise `InputError`. The claim ends with the process."""
        if self.is_claimed:
            return
        try:
            self.store.mkdir(exist_ok=True)
        except OSError:
            self.store = _stores(self.folder)[1]
        lock = filelock.FileLock(self.store / "lock", timeout=0, thread_local=False)
        try:
            self.store.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{self.folder.name} is open in another window, so it can only be viewed here."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.store}: {error.strerror}.") from error
        if self.is_outdated:
            lock.release()
            raise InputError(
                f"Another window has changed {self.folder.name}. Open it again to edit."
            )
        self._lock = lock
        if store_of(self.folder) is None:
            self.save_state()

    def release(self) -> None:
        if self._lock is not None:
            self._opened_on = self._stamp()
            self._lock.release()
            self._lock = None

    @property
    def images(self) -> list[str]:
        return [*self._files, *self.attached]

    @cached_property
    def _files(self) -> list[str]:
        return [self.name_of(path) for path in find_images(self.folder, self.state.subfolders)]

    def rescan(self, subfolders: bool = False) -> None:
        """Look for images again, and take over what projects in subfolders know."""
        self.state = self.state.replace(subfolders=subfolders or self.state.subfolders)
        with contextlib.suppress(AttributeError):  # they may not have been listed yet
            del self._files
        for below in {
            str(parent) for name in self._files for parent in PurePosixPath(name).parents
        }:
            if below != "." and store_of(self.folder / below):
                inner, own = Project(self.folder / below).state, self.state
                sizes = {f"{below}/{at}".rstrip("/"): v for at, v in inner.pixel_sizes.items()}
                opinions = {
                    key: opinion
                    for name, opinion in inner.specimens.items()
                    for key in ([below] if name == inner.name else [name, f"{below}/{name}"])
                }
                self.state = own.replace(
                    classes=own.classes
                    | {n: c for n, c in inner.classes.items() if n not in own.classes},
                    pixel_sizes=sizes | own.pixel_sizes,
                    specimens=opinions | own.specimens,
                )

    def name_of(self, path: Path) -> str:
        return (path.parent.resolve() / path.name).relative_to(self.folder).as_posix()

    def _record(self, digest: str, name: str = "") -> Record | None:
        """Ours; or else that of a project in one of the subfolders above the image."""
        if digest not in self._records:
            inner = (store_of(self.folder / below) for below in PurePosixPath(name).parents)
            paths = (
                store / "annotations" / f"{digest}.json" for store in (self.store, *inner) if store
            )
            path = next((path for path in paths if path.exists()), None)
            stored = _load(Record, path, "annotations") if path else None
            self._records.setdefault(digest, stored)  # another thread may have been quicker
        return self._records[digest]

    def hash_of(self, name: str) -> str:
        if name in self.attached:
            return self.attached[name].digest
        with reading(self.folder / name, "image"):
            return content_hash(self.folder / name)

    def annotations(self, image: str | Picture) -> Annotations:
        """They follow an image's content, wherever in the project it is moved."""
        where = (
            (self.hash_of(image), image) if isinstance(image, str) else (image.digest, image.name)
        )
        record = self._record(*where)
        return record.annotations if record else UNTOUCHED

    def _scale_of(self, picture: Picture) -> tuple[float | None, ScaleSource]:
        notes = self.annotations(picture)
        if notes.pixel_size:
            return notes.pixel_size, notes.scale_source
        if picture.pixel_size and picture.scale_source in ("file", "layer"):
            return picture.pixel_size, picture.scale_source
        return self.state.pixel_sizes.get(picture.name.rpartition("/")[0], (None, "user"))

    def is_current(self, picture: Picture) -> bool:
        """Whether opening its name again would give the same pixels at the same scale."""
        exists = picture.name in self.attached or locate(self.folder / picture.name).file.exists()
        same = exists and self.hash_of(picture.name) == picture.digest
        return same and self._scale_of(picture) == (picture.pixel_size, picture.scale_source)

    def specimen_of(self, picture: Picture) -> str:
        own = self.annotations(picture).specimen
        return own or default_specimen(picture.name, picture.is_slide, self.state.name)

    @cached_property
    def _hashes_by_name(self) -> dict[str, set[str]]:
        index: dict[str, set[str]] = {}
        for path in (self.store / "annotations").glob("[!.]*.json"):
            try:
                record = self._record(path.stem)
            except InputError:  # reported when its own image is opened
                continue
            if record and record.annotations.has_labels:
                index.setdefault(record.image, set()).add(path.stem)
        return index

    def mismatch(self, name: str) -> str:
        """A message if this name was annotated while it held another picture."""
        hashes = self._hashes_by_name.get(name, set())
        if not hashes or name in self.attached or self.hash_of(name) in hashes:
            return ""
        return (
            f"{name} has been replaced since it was annotated. "
            "The old annotations are kept, and return with the original file."
        )

    def annotate(self, picture: Picture, annotations: Annotations) -> None:
        """Change the annotations in memory; `save_annotations` writes them."""
        record = Record.model_construct(image=picture.name, annotations=annotations)
        self._records[picture.digest] = record

    def save_annotations(self, digest: str) -> None:
        self.claim()
        if record := self._records[digest]:
            path = self.store / "annotations" / f"{digest}.json"
            write_text(path, record.model_dump_json(), durable=True)

    def save_state(self) -> None:
        self.claim()
        write_text(self.store / "project.json", self.state.model_dump_json(indent=2), durable=True)

    def model(self, name: str = "model") -> Model:
        path = self.store / f"{name}.npz"
        if holds_teaching(path):
            return read_model(path)
        with reading(self.store / "project.json", "project file"):
            return Model(bundle=Bundle.recorded(self.state.bundle))

    def save_model(self, model: Model, name: str = "model") -> None:
        self.claim()
        save_model(model, self.store / f"{name}.npz")

    def picture(self, name: str, pixel_size: float | None = None) -> Picture:
        """An image with the pixel size given, else the one stored for it, else its file's."""
        picture = self.attached.get(name) or open_picture(self.folder / name, name)
        return picture.scaled(*self._scale_of(picture)).scaled(pixel_size)

    def labelled_images(self, pixel_size: float | None = None) -> list[LabelledImage]:
        """The images on which a person has painted, drawn or given verdicts."""
        labelled = []
        for name in self.images:
            notes = self.annotations(name)
            if not notes.has_labels:
                continue
            rows = [(v.y, v.x, v.label, False) for v in notes.verdicts if v.label != UNSURE]
            marks = pd.DataFrame(rows, columns=["y", "x", "label", "high_grade"])
            load = partial(self.picture, name, pixel_size)
            labelled.append(
                LabelledImage(
                    name=name,
                    source=self.folder.name,
                    group=self.specimen_of(load()),
                    split="",
                    single_cell=self.state.single_cell,
                    open=load,
                    pixels=partial(_pixel_truth, notes, load),
                    marks=with_calls(marks, self.state.classes),
                    complete=False,
                    annotations=notes,
                )
            )
        return labelled


def _pixel_truth(notes: Annotations, load: "partial[Picture]") -> list[PixelTruth]:
    return pixel_truth(notes, tiles(load()))
