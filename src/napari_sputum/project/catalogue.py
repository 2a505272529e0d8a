"""A project's images and specimens, by ids that stay whatever becomes of names and files."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeVar, cast

from napari_sputum.core.annotations import Specimen
from napari_sputum.io.images import SCENE_NUMBER
from napari_sputum.project import kinds
from napari_sputum.project.classes import Classes, read_classes
from napari_sputum.project.journal import PROJECT, Change, Edit, Journal, Kind, Slot, derived_id
from napari_sputum.project.kinds import Place, Scale
from napari_sputum.project.listing import File
from napari_sputum.project.readers import UNKNOWN_READER, comparable

Value = TypeVar("Value")
OF_ONE_ID = (kinds.PLACE, kinds.FOLDER, kinds.SAME_AS, kinds.FORGOTTEN, kinds.APPEARANCE)
"""Where two ids have turned out to be one thing, all other kinds are pooled."""


def unused_id(taken: Container[str], *parts: object) -> str:
    ids = (derived_id(*parts, number) for number in itertools.count())
    return next(one for one in ids if one not in taken)


class Catalogue:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.files: dict[str, File] = {}
        """By image, as of the last look at the folder."""
        self.layers: dict[str, str] = {}
        """The id of each image that has no file, by name."""
        self._looks = 0
        self._cache: dict[str, tuple[object, Any]] = {}

    def _cached(self, name: str, of: Sequence[Kind[Any]], make: Callable[[], Value]) -> Value:
        with self.journal.lock:
            key = self.journal.revision(kinds.SAME_AS, *of), self._looks
            if name not in self._cache or self._cache[name][0] != key:
                self._cache[name] = key, make()
            return cast(Value, self._cache[name][1])

    def _groups(self) -> dict[str, list[str]]:
        links, groups = self.journal.values(kinds.SAME_AS), dict[str, list[str]]()
        for start in sorted(links):
            chain = [start]
            while (following := links.get(chain[-1])) and following not in chain:
                chain.append(following)
            main = min(chain[chain.index(following) :]) if following else chain[-1]
            group = groups.setdefault(main, [main])
            group += [start] if start != main else []
            groups[start] = group
        return groups

    @property
    def classes(self) -> Classes:
        return self._cached("classes", kinds.OF_A_CLASS, lambda: read_classes(self.journal))

    def ids(self, one: str) -> list[str]:
        """All the ids that an image or specimen has had, the one in use first."""
        return self._cached("groups", (), self._groups).get(one) or [one]

    def slot(self, kind: Kind[Any], key: str, image: str = PROJECT) -> Slot:
        with self.journal.lock:
            if image:
                found = [self.journal.slots(kind, one).get(key) for one in self.ids(image)]
            else:
                keys = [key] if kind in OF_ONE_ID else self.ids(key)
                found = [self.journal.slots(kind).get(one) for one in keys]
            return Slot.joined([slot for slot in found if slot])

    def value(self, kind: Kind[Value], key: str = "", image: str = PROJECT) -> Value | None:
        return self.journal.value_of(kind, self.slot(kind, key, image), image)

    def record(
        self, changes: Sequence[Change], reader: str, title: str, instead_of: Edit | None = None
    ) -> Edit:
        """Add an edit that replaces all that is now seen in its slots."""
        with self.journal.lock:
            is_withdrawn = instead_of and self.journal.withdraw(instead_of)
            pairs = []
            for change in changes:
                latest = self.slot(change.kind, change.key, change.image).latest
                if instead_of and is_withdrawn and instead_of.id in latest:
                    pairs.append((change, [*latest, *latest[instead_of.id].replaces]))
                else:
                    pairs.append((change, list(latest)))
            subjects = {one for change in changes for one in self.ids(change.image)}
            version = 1 + max(map(self.journal.version, subjects))
            return self.journal.record(pairs, reader, title, version)

    @property
    def places(self) -> dict[str, Place]:
        """Of every image that was ever found, by the ids in use."""

        def make() -> dict[str, Place]:
            groups, places = self._cached("groups", (), self._groups), {}
            for image, place in self.journal.values(kinds.PLACE).items():
                if place.folder in groups:
                    place = place.replace(folder=groups[place.folder][0])
                if image not in groups or groups[image][0] == image:
                    places[image] = place
            return places

        return self._cached("places", [kinds.PLACE], make)

    @property
    def present(self) -> dict[str, str]:
        """The id of each image that can be opened, by name."""

        def make() -> dict[str, str]:
            named = {file.name: image for image, file in self.files.items()}
            named |= self.layers
            return {name: self.ids(image)[0] for name, image in named.items()}

        return self._cached("present", (), make)

    def file_of(self, image: str) -> File | None:
        return next((self.files[one] for one in self.ids(image) if one in self.files), None)

    def name_of(self, image: str) -> str:
        if file := self.file_of(image):
            return file.name
        place = self.places.get(self.ids(image)[0])
        layers = (name for name, one in self.layers.items() if one == image)
        return place.path if place else next(layers, "an unknown image")

    @property
    def missing(self) -> dict[str, Place]:
        """The images that are gone, unless a person said to forget them."""

        def make() -> dict[str, Place]:
            present, missing = set(self.present.values()), {}
            for image, place in self.places.items():
                if image in present or self.value(kinds.FORGOTTEN, image):
                    continue
                specimen, successor = self.specimen_of(image), self.present.get(place.path)
                if (
                    successor is None
                    or self.has_work(image)
                    or (self.is_described(specimen) and specimen != self.specimen_of(successor))
                ):
                    missing[image] = place
            return dict(sorted(missing.items(), key=lambda pair: pair[1].path))

        return self._cached("missing", [kinds.PLACE, kinds.FORGOTTEN], make)

    @property
    def missing_at(self) -> dict[str, list[str]]:
        """The missing images, by the name that they had."""

        def make() -> dict[str, list[str]]:
            by_name = defaultdict(list)
            for image, place in self.missing.items():
                by_name[place.path].append(image)
            return dict(by_name)

        return self._cached("missing_at", [kinds.PLACE, kinds.FORGOTTEN], make)

    def has_work(self, image: str) -> bool:
        return any(map(self.journal.mentions, self.ids(image))) or any(
            self.value(kind, image) for kind in (kinds.SPECIMEN, kinds.FORMAT_1_HASH)
        )

    def is_described(self, specimen: str) -> bool:
        return any(self.value(kind, specimen) for kind in kinds.OF_A_SPECIMEN)

    def copies_of(self, image: str) -> list[str]:
        """The other images that are here and have the same content."""

        def make() -> dict[str, list[str]]:
            by_digest = defaultdict(list)
            for one, file in self.files.items():
                by_digest[file.digest or one].append(self.ids(one)[0])
            return {one: group for group in by_digest.values() for one in group}

        image = self.ids(image)[0]
        return [one for one in self._cached("copies", (), make).get(image, ()) if one != image]

    def default_specimen(self, image: str) -> str:
        place = self.places.get(image := self.ids(image)[0])
        return self.ids(place.slide or place.folder if place else derived_id("layer", image))[0]

    def specimen_of(self, image: str) -> str:
        return self.ids(self.value(kinds.SPECIMEN, image) or self.default_specimen(image))[0]

    @property
    def members(self) -> dict[str, list[str]]:
        """The images of each specimen that has any, missing ones included."""

        def make() -> dict[str, list[str]]:
            members = defaultdict(list)
            for image in (*self.present.values(), *self.missing):
                members[self.specimen_of(image)].append(image)
            return dict(members)

        return self._cached("members", [kinds.PLACE, kinds.FORGOTTEN, kinds.SPECIMEN], make)

    def _default_names(self) -> dict[str, str]:
        """Those of the specimens that are here come first, and so keep them in a clash."""
        top, names = self.journal.value(kinds.NAME) or "", dict[str, str]()
        for image in (*self.present.values(), *self.places):
            if (specimen := self.default_specimen(image)) not in names:
                name, place = self.name_of(image), self.places.get(image)
                if place and not place.slide:
                    name = name.rpartition("/")[0] or top
                names[specimen] = SCENE_NUMBER.sub("", name)
        return names

    @property
    def specimen_names(self) -> dict[str, str]:
        """By id. No two are alike."""

        def make() -> dict[str, str]:
            wanted = dict(self._cached("defaults", [kinds.PLACE, kinds.NAME], self._default_names))
            given = self.journal.slots(kinds.SPECIMEN_NAME)
            for specimen in sorted({self.ids(key)[0] for key in given}):
                if name := self.value(kinds.SPECIMEN_NAME, specimen):
                    wanted[specimen] = name
            for key in (*self.journal.slots(kinds.CATEGORY), *self.journal.slots(kinds.NOTE)):
                wanted.setdefault(self.ids(key)[0], "Unnamed")
            return unique_names(wanted)

        return self._cached("names", [kinds.PLACE, kinds.NAME, kinds.SPECIMEN_NAME], make)

    def specimen_name(self, specimen: str) -> str:
        return self.specimen_names.get(self.ids(specimen)[0]) or f"Unnamed {specimen[:4]}"

    def opinion(self, specimen: str) -> Specimen:
        category, note = self.value(kinds.CATEGORY, specimen), self.value(kinds.NOTE, specimen)
        return Specimen(category=category or "", note=note or "")

    def shared_scale(self, image: str) -> Scale | None:
        """That which it brought from another folder, else its folder's, else the project's."""
        place = self.places.get(self.ids(image)[0])
        keys = (image, place.folder, "") if place else ()
        return next(filter(None, (self.value(kinds.SHARED_SCALE, key) for key in keys)), None)

    def reader_name(self, reader: str) -> str:
        unnamed = "an unnamed reader" if reader in ("", UNKNOWN_READER) else reader
        return self.journal.value(kinds.READER, reader) or unnamed

    def take_files(self, files: dict[str, File]) -> None:
        self.files = files
        self._looks += 1


def unique_names(wanted: dict[Value, str]) -> dict[Value, str]:
    """The first to want a name gets it, and the others get a number after it."""
    names, taken, reserved = {}, set(), set(map(comparable, wanted.values()))
    for key, name in wanted.items():
        if comparable(name) in taken:
            numbered = (f"{name} ({number})" for number in itertools.count(2))
            name = next(one for one in numbered if comparable(one) not in reserved)
        names[key] = name
        taken.add(comparable(name))
        reserved.add(comparable(name))
    return names
