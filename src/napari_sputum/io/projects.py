"""A project: a folder of images, with what people did to them in its `sputum-project` folder."""

import hashlib
import json
import os
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, TypeVar

import filelock
import pandas as pd
import platformdirs

from napari_sputum.catalogue import UNSURE
from napari_sputum.classification.model import Model
from napari_sputum.errors import InputError, reading
from napari_sputum.io.archives import check_format
from napari_sputum.io.atomic import write_text
from napari_sputum.io.images import PROJECT_FOLDER, content_hash, find_images, open_picture
from napari_sputum.io.models import load_model, save_model
from napari_sputum.picture import Picture, ScaleSource
from napari_sputum.pipeline import tiles
from napari_sputum.review.annotations import Annotations, PixelSize, Specimen, Stored
from napari_sputum.settings import Settings
from napari_sputum.truth import MARK_COLUMNS, LabelledImage, PixelTruth

FORMAT = 1
MAX_FILE_BYTES = 500_000_000
UNTOUCHED = Annotations()
Content = TypeVar("Content", bound=Stored)


class State(Stored):
    """The content of `project.json`."""

    format: int = FORMAT
    settings: Settings = Settings()
    single_cell: bool = False
    subfolders: bool = True
    current_image: str | None = None
    classes: dict[str, Literal["benign", "malignant", "debris"]] = {}  # noqa: RUF012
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


def store_of(folder: Path) -> Path:
    """Where a folder's annotations go: inside it, or if it is read-only, with the user's data."""
    elsewhere = data_home() / "read-only" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    inside = folder / PROJECT_FOLDER
    return (
        inside
        if inside.exists() or (os.access(folder, os.W_OK) and not elsewhere.exists())
        else elsewhere
    )


def default_specimen(name: str, is_slide: bool, folder: str) -> str:
    """A slide is its own specimen; fields belong to their folder."""
    return name if is_slide else name.rpartition("/")[0] or folder


def _load(kind: type[Content], path: Path, what: str) -> Content:
    with reading(path, what):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        content = json.loads(text)
        check_format(content.get("format") if isinstance(content, dict) else None, FORMAT)
        return kind.model_validate_json(text)


class Project:
    """Anyone may read a project. Only the one who has claimed it may write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        if not self.folder.is_dir():
            raise InputError(f"There is no folder {folder}.")
        self.store = store_of(self.folder)
        self._file = self.store / "project.json"
        self._lock = filelock.FileLock(self.store / "lock", timeout=0, thread_local=False)
        self._opened_on = self._stamp()
        self.is_new = not self._file.exists()
        self.state = _load(State, self._file, "project file") if not self.is_new else State()
        self._records: dict[str, Record | None] = {}
        self.attached: dict[str, Picture] = {}
        """Images that exist only in memory. Their annotations are stored like any others."""

    @classmethod
    def holding(cls, image: Path) -> "Project | None":
        """The nearest existing project that this image belongs to."""
        image = image.parent.resolve() / image.name
        for folder in image.parents:
            if (store_of(folder) / "project.json").exists():
                project = cls(folder)
                if project.state.subfolders or folder == image.parent:
                    return project
        return None

    def _stamp(self) -> list[int]:
        files = (self._file, self.store / "annotations", self.store / "model.npz")
        return [file.stat().st_mtime_ns if file.exists() else 0 for file in files]

    def claim(self) -> None:
        """Become the only writer, or raise `InputError`. The claim ends with the process."""
        if self._lock.is_locked:
            return
        try:
            self.store.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{self.folder.name} is open in another window, so it can only be viewed here."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.store}: {error.strerror}.") from error
        if self._stamp() != self._opened_on:
            self._lock.release()
            raise InputError(
                f"Another window has changed {self.folder.name}. Open it again to edit."
            )
        if not self._file.exists():
            self.save_state()

    @property
    def is_claimed(self) -> bool:
        return bool(self._lock.is_locked)

    def include_subfolders(self) -> None:
        """Also looks for images again."""
        self.state = self.state.but(subfolders=True)
        self.__dict__.pop("_files", None)

    def release(self) -> None:
        if self._lock.is_locked:
            self._opened_on = self._stamp()
            self._lock.release()

    @property
    def images(self) -> list[str]:
        return [*self._files, *self.attached]

    @cached_property
    def _files(self) -> list[str]:
        return [self.name_of(path) for path in find_images(self.folder, self.state.subfolders)]

    def name_of(self, path: Path) -> str:
        return (path.parent.resolve() / path.name).relative_to(self.folder).as_posix()

    def _record(self, image_hash: str) -> Record | None:
        if image_hash not in self._records:
            path = self.store / "annotations" / f"{image_hash}.json"
            stored = _load(Record, path, "annotations") if path.exists() else None
            self._records.setdefault(image_hash, stored)  # another thread may have been quicker
        return self._records[image_hash]

    def hash_of(self, name: str) -> str:
        if name in self.attached:
            return self.attached[name].pyramid.digest
        with reading(self.folder / name, "image"):
            return content_hash(self.folder / name)

    def annotations(self, name: str) -> Annotations:
        """They follow an image's content, wherever in the project it is moved."""
        record = self._record(self.hash_of(name))
        return record.annotations if record else UNTOUCHED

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

    def annotate(self, name: str, annotations: Annotations) -> str:
        """Change the annotations in memory. Returns the hash to pass to `save_annotations`."""
        self._records[image_hash := self.hash_of(name)] = Record.model_construct(
            image=name, annotations=annotations
        )
        return image_hash

    def save_annotations(self, image_hash: str) -> None:
        self.claim()
        if record := self._records[image_hash]:
            path = self.store / "annotations" / f"{image_hash}.json"
            write_text(path, record.model_dump_json(), durable=True)

    def save_state(self) -> None:
        self.claim()
        write_text(self._file, self.state.model_dump_json(indent=2), durable=True)

    def model(self, name: str = "model") -> Model:
        path = self.store / f"{name}.npz"
        return load_model(path) if path.exists() else Model()

    def save_model(self, model: Model, name: str = "model") -> None:
        self.claim()
        save_model(model, self.store / f"{name}.npz")

    def picture(self, name: str, pixel_size: float | None = None) -> Picture:
        """An image with the pixel size given, else the one stored for it, else its file's."""
        notes = self.annotations(name)
        picture = self.attached.get(name) or open_picture(self.folder / name, name)
        if picture.pixel_size is None and (
            shared := self.state.pixel_sizes.get(name.rpartition("/")[0])
        ):
            picture = picture.scaled(*shared)
        return picture.scaled(notes.pixel_size, notes.scale_source).scaled(pixel_size)

    def labelled_images(self, pixel_size: float | None = None) -> list[LabelledImage]:
        """The images on which a person has painted, drawn or given verdicts."""
        labelled = []
        for name in self.images:
            notes = self.annotations(name)
            if not notes.has_labels:
                continue
            rows = [
                (v.y, v.x, v.label, v.label, False) for v in notes.verdicts if v.label != UNSURE
            ]
            load = partial(self.picture, name, pixel_size)
            labelled.append(
                LabelledImage(
                    name=name,
                    source=self.folder.name,
                    group=notes.specimen
                    or default_specimen(name, load().is_slide, self.folder.name),
                    split="",
                    single_cell=self.state.single_cell,
                    open=load,
                    pixels=partial(_pixel_truth, notes, load),
                    marks=pd.DataFrame(rows, columns=MARK_COLUMNS),
                    complete=False,
                    annotations=notes,
                )
            )
        return labelled


def _pixel_truth(notes: Annotations, load: "partial[Picture]") -> list[PixelTruth]:
    return notes.pixel_truth(tiles(load()))
