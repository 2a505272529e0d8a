"""Taking over the files of the first release. They are only read, and stay where they are.

Each step adds the same edits on whichever computer it runs, and marks its file as taken over in
the same breath. Annotations wait until their image is there, since its geometry is needed.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from napari_sputum.core.annotations import PAINTS, Annotations, PixelSize, Specimen, Stored
from napari_sputum.core.archives import check_format
from napari_sputum.core.cells import NUCLEUS, Outline
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.picture import Picture, ScaleSource
from napari_sputum.core.vocabulary import CountsAs
from napari_sputum.io.images import SCENE_NUMBER, images_in, locate, open_picture
from napari_sputum.io.models import holds_teaching
from napari_sputum.models.bundle import FIRST_BUNDLE, Bundle
from napari_sputum.project import kinds
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.journal import Change, Journal, derived_id
from napari_sputum.project.kinds import ModelFile, Place, Scale, Tuning
from napari_sputum.project.markings import Markings, changes_between
from napari_sputum.project.readers import UNKNOWN_READER
from napari_sputum.stages.settings import Settings

KEPT_HEADER = "project.format-1.json"
MAX_FILE_BYTES = 500_000_000
TITLE = "Taken over from format 1"
Content = TypeVar("Content", bound=Stored)


class OldProject(Stored):
    """The content of `project.json`."""

    format: int
    name: str = ""
    settings: dict[str, Any] = {}  # noqa: RUF012
    single_cell: bool = False
    subfolders: bool = True
    current_image: str | None = None
    classes: dict[str, CountsAs] = {}  # noqa: RUF012
    pixel_sizes: dict[str, tuple[PixelSize, ScaleSource]] = {}  # noqa: RUF012
    specimens: dict[str, Specimen] = {}  # noqa: RUF012


class _OldAnnotations(Annotations):
    specimen: str | None = None


class _Record(Stored):
    """The content of `annotations/HASH.json`."""

    format: int
    image: str
    annotations: _OldAnnotations


def _load(kind: type[Content], path: Path, what: str) -> Content:
    with reading(path, what):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        # Only the top object's version is kept, so that a large file is not held twice.
        check_format(json.loads(text, object_hook=lambda fields: fields.get("format")), 1)
        return kind.model_validate_json(text)


def take_settings(header: Path, journal: Journal) -> OldProject:
    """A project moves to the default bundle, unless its model needs the first."""
    old, first = _load(OldProject, header, "project file"), Bundle.named(FIRST_BUNDLE)
    if journal.value(kinds.TAKEN_OVER, "settings"):
        return old
    is_taught = holds_teaching(header.with_name("model.npz"))
    bundle = first if is_taught else Bundle.default()
    with reading(header, "project file"):
        settings = Settings.for_bundle(first).overlaid(old.settings).carried_over(first, bundle)
    values = settings.model_dump(mode="json")
    tuning = Tuning(bundle=bundle.source, settings=values, single_cell=old.single_cell)
    changes = [Change(kinds.TUNING, "", tuning), Change(kinds.SUBFOLDERS, "", old.subfolders)]
    changes += [Change(kinds.NAME, "", old.name)] if old.name else []
    changes += [Change(kinds.CLASS, name, call) for name, call in old.classes.items()]
    for kind, file in ((kinds.MODEL, "model.npz"), (kinds.EARLIER_MODEL, "previous-model.npz")):
        if holds_teaching(header.with_name(file)):
            changes.append(Change(kind, "", ModelFile(bundle=first.source, file=file)))
    journal.note([*changes, Change(kinds.TAKEN_OVER, "settings", True)], TITLE)
    return old


class Migration:
    def __init__(self, old: OldProject, store: Path, catalogue: Catalogue) -> None:
        self._old, self._catalogue = old, catalogue
        self._journal = catalogue.journal
        self.problems: dict[str, str] = {}
        """By image; by file, where the image is not known."""
        self._by_digest: dict[str, list[str]] = {}
        self._defaults: dict[str, str] = {}
        for image, file in catalogue.files.items():
            self._by_digest.setdefault(file.digest, []).append(image)
            name = SCENE_NUMBER.sub("", file.name) if file.is_slide else file.directory or old.name
            self._defaults.setdefault(name, catalogue.default_specimen(image))
        self.records = {path.stem: path for path in store.glob("annotations/[!.]*.json")}

    def run(self, layers: Sequence[Picture], holds_files: bool) -> None:
        if not self._journal.value(kinds.TAKEN_OVER, "specimens"):
            marked = Change(kinds.TAKEN_OVER, "specimens", True)
            self._journal.note([*self._specimens(), marked], TITLE)
        waiting = {digest: i for i, digest in self._journal.values(kinds.FORMAT_1_HASH).items()}
        by_digest = {picture.digest: picture for picture in layers}
        for name, path in sorted(self.records.items()):
            digest = name[:20]  # a sync tool's conflicted copy has a longer name
            mark = f"{name} {path.stat().st_size}"
            if self._journal.value(kinds.TAKEN_OVER, mark):
                continue
            images = self._by_digest.get(digest, [])
            if digest in waiting:
                images = [waiting[digest]] if self._catalogue.file_of(waiting[digest]) else []
            try:
                if images or digest in by_digest:
                    record = _load(_Record, path, "annotations")
                    changes = list(self._annotations(record, images, by_digest.get(digest)))
                    self._journal.note(changes, TITLE)
                    self._journal.note([Change(kinds.TAKEN_OVER, mark, True)], TITLE)
                elif holds_files and digest not in waiting:
                    self._note_missing(_load(_Record, path, "annotations"), digest)
            except InputError as error:
                about = f"{self._catalogue.name_of(images[0])}: " if images else ""
                self.problems[images[0] if images else name] = f"{about}{error}"

    def _named(self, name: str) -> tuple[str, list[Change]]:
        """The specimen that format 1 knew by this name."""
        if name in self._defaults:
            return self._defaults[name], []
        specimen = derived_id("specimen", self._old.name, name)
        return specimen, [Change(kinds.SPECIMEN_NAME, specimen, name)]

    def _specimens(self) -> Iterator[Change]:
        for name, opinion in self._old.specimens.items():
            if opinion == Specimen():
                continue
            specimen, naming = self._named(name)
            yield from naming
            yield Change(kinds.CATEGORY, specimen, opinion.category)
            yield Change(kinds.NOTE, specimen, opinion.note)
            if naming and (photograph := self._catalogue.present.get(name)):
                yield Change(kinds.SPECIMEN, photograph, specimen)
        for folder, directory in self._journal.values(kinds.FOLDER).items():
            if scale := self._old.pixel_sizes.get(directory):
                yield Change(kinds.SHARED_SCALE, folder, Scale(*scale))

    def _note_missing(self, record: _Record, digest: str) -> None:
        """List its image as missing, so that it is known when it returns, or can be reattached."""
        if not record.annotations.has_labels:
            return
        directory, image = record.image.rpartition("/")[0], derived_id("format 1", digest)
        folders = [f for f, at in self._journal.values(kinds.FOLDER).items() if at == directory]
        folder = min(folders, default=derived_id("format 1", directory))
        changes = [
            Change(kinds.PLACE, image, Place(path=record.image, digest=digest, folder=folder)),
            Change(kinds.FORMAT_1_HASH, image, digest),
        ]
        if not folders:
            changes.append(Change(kinds.FOLDER, folder, directory))
            if scale := self._old.pixel_sizes.get(directory):
                changes.append(Change(kinds.SHARED_SCALE, folder, Scale(*scale)))
            if self._old.specimens.get(directory, Specimen()) != Specimen():
                changes.append(Change(kinds.SAME_AS, folder, self._named(directory)[0]))
        self._journal.note(changes, TITLE)

    def _annotations(
        self, record: _Record, images: list[str], layer: Picture | None
    ) -> Iterator[Change]:
        """Of several copies, only the one that was annotated gets more than the pixel size."""
        old, catalogue = record.annotations, self._catalogue
        images = sorted(images, key=lambda image: catalogue.name_of(image) != record.image)
        scale = Annotations(pixel_size=old.pixel_size, scale_source=old.scale_source)
        parts = dict.fromkeys(images[1:], scale)
        own = {layer.image_id: old} if layer else self._by_scene(old, images[0])
        nothing = Markings(Annotations(), [], [])
        for image, annotations in (parts | own).items():
            yield from changes_between(
                nothing, _with_extents(annotations), image, UNKNOWN_READER, 0
            )
        if old.specimen:
            specimen, naming = self._named(old.specimen)
            yield from naming
            yield from (Change(kinds.SPECIMEN, image, specimen) for image in own)

    def _by_scene(self, old: Annotations, image: str) -> dict[str, Annotations]:
        file = self._catalogue.file_of(image)
        assert file
        if not old.has_labels:
            return {image: old}
        first = open_picture(file.path)
        scenes = {image: first}
        if locate(file.path).scene and not first.grids.format_1.is_identity:
            # The regions of one slide were shown on one canvas.
            for number, address in enumerate(images_in(locate(file.path).file)[1:], 2):
                other = self._catalogue.present.get(SCENE_NUMBER.sub(f"#{number}", file.name))
                picture = open_picture(address)
                if other and _share_canvas(first, picture):
                    scenes[other] = picture
        return {scene: on_picture(old, picture) for scene, picture in scenes.items()}


def _with_extents(old: Annotations) -> Annotations:
    """Format 1 does not say which drawn cells are the model's work, but imports were painted."""

    def is_painted(cell: Outline) -> bool:
        agrees = old.checked(cell.box) == cell.parts + PAINTS["background"]
        return bool(agrees[cell.parts > 0].all())

    return old.with_extents(list(filter(is_painted, old.drawn)))


def _share_canvas(one: Picture, other: Picture) -> bool:
    grid, other_grid = one.grids.format_1, other.grids.format_1
    return grid.shape == other_grid.shape and not np.allclose(grid.matrix, other_grid.matrix)


def on_picture(old: Annotations, picture: Picture) -> Annotations:
    """From where the first release showed the pixels to where they are shown now."""
    grid = picture.grids.format_1.inverse
    if grid.is_identity:
        return old

    def point(y: float, x: float) -> tuple[float, float] | None:
        y, x = grid.centres(np.array([y, x])).tolist()
        return (y, x) if picture.box.holds(round(y), round(x)) else None

    def cell(outline: Outline) -> Outline | None:
        mapped = outline.mapped(grid)
        if not (box := mapped.box.clipped(picture.box)).area:
            return None
        parts = mapped.over(box)
        return Outline.of(parts, box) if (parts == NUCLEUS).any() else None

    verdicts = [
        verdict.replace(y=at[0], x=at[1], outline=outline)
        for verdict in old.verdicts
        if (at := point(verdict.y, verdict.x)) and (outline := cell(verdict.outline))
    ]
    new = old.replace(
        verdicts=tuple(verdicts),
        drawn=tuple(filter(None, map(cell, old.drawn))),
        removed=tuple(filter(None, (point(*at) for at in old.removed))),
        painting=(),
    )
    for tile in old.painting:
        paint, box = grid.pixels(tile.parts, tile.box)
        if (shared := box.clipped(picture.box)).area:
            paint = paint[shared.within(box)]
            new = new.repainted(np.where(paint, paint, new.painted(shared)), shared)
    return new
