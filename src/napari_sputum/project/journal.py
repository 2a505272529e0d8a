"""People's work as edits that are only ever added, and that merge alike in any order.

An edit gives new values to some slots, and names the edits whose values its author saw there.
A slot that is left with two values was edited by two people at once. Clocks only break ties.
"""

import dataclasses
import hashlib
import json
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from napari_sputum.core.annotations import Stored

Value = TypeVar("Value")
PROJECT = ""
"""The subject of all slots that are not an image's annotations."""
LINE_START = b'{"image":"'
"""Lines are sorted by image from these first bytes, and parsed only when that image is wanted."""


def derived_id(*parts: object) -> str:
    """The same on every computer that derives it from the same things."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def fresh_id() -> str:
    return uuid.uuid4().hex[-16:]


@dataclasses.dataclass(frozen=True, eq=False)
class Kind(Generic[Value]):
    """A kind of slot. `kinds.py` declares them all."""

    name: str
    type: Any
    title: str = ""
    """How a conflict is named. A kind without one is bookkeeping, whose conflicts do not matter."""

    @cached_property
    def adapter(self) -> TypeAdapter[Value | None]:
        return TypeAdapter(self.type | None, config=Stored.model_config)


class Change(NamedTuple):
    kind: Kind[Any]
    key: str
    value: Any
    """None empties the slot."""
    image: str = PROJECT


class Edit(NamedTuple):
    id: str
    reader: str
    time: str
    title: str
    version: int
    """Above all that its author had seen of the subject. 0 if it was found, and not decided."""


@dataclasses.dataclass(eq=False)
class Write:
    edit: Edit
    replaces: Sequence[str]
    stored: Any
    decoded: Any = None

    @property
    def rank(self) -> tuple[bool, int, str, str]:
        """Of two writes at once, a value beats a deletion."""
        return self.stored is not None, self.edit.version, self.edit.time, self.edit.id


@dataclasses.dataclass
class Slot:
    writes: dict[str, Write] = dataclasses.field(default_factory=dict)
    latest: dict[str, Write] = dataclasses.field(default_factory=dict)
    replaced: set[str] = dataclasses.field(default_factory=set)

    def add(self, write: Write) -> bool:
        """False if it was here already."""
        if write.edit.id in self.writes:
            return False
        self.writes[write.edit.id] = write
        self.replaced.update(write.replaces)
        for earlier in write.replaces:
            self.latest.pop(earlier, None)
        if write.edit.id not in self.replaced:
            self.latest[write.edit.id] = write
        return True

    @property
    def heads(self) -> list[Write]:
        """The writes that nothing has replaced, the one in force first."""
        latest = list(self.latest.values())
        if len(latest) < 2:
            return latest
        decided = [write for write in latest if write.edit.version]
        return sorted(decided or latest, key=lambda write: write.rank, reverse=True)

    @classmethod
    def joined(cls, slots: Sequence["Slot"]) -> "Slot":
        if len(slots) == 1:
            return slots[0]
        whole = cls()
        for slot in slots:
            for write in slot.writes.values():
                whole.add(write)
        return whole


class Journal:
    """All known edits, in memory. `JournalFiles` carries the lines to and from the disk."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.unsaved: list[bytes] = []
        self.damaged: set[str] = set()
        """The subjects that have an edit which cannot be read."""
        self.revisions: dict[tuple[str, str], int] = defaultdict(int)
        """By subject and kind, or subject and "": rises with each change, for caches to go by."""
        self._unparsed: dict[str, list[bytes]] = defaultdict(list)
        self._slots: dict[str, dict[str, dict[str, Slot]]] = {}
        self._versions: dict[str, int] = defaultdict(int)

    def take(self, lines: Iterable[bytes]) -> set[str]:
        """Merge lines from any source, and return their subjects. A repeated line is harmless."""
        subjects = set()
        with self.lock:
            for line in lines:
                end = line.find(b'"', len(LINE_START))
                is_whole = line.startswith(LINE_START) and end > 0
                subject = line[len(LINE_START) : end].decode("latin-1") if is_whole else PROJECT
                self._unparsed[subject].append(line)
                subjects.add(subject)
            for subject in subjects:
                self.revisions[subject, ""] += 1
        return subjects

    def mentions(self, image: str) -> bool:
        return image in self._unparsed or image in self._slots

    def kinds(self, image: str = PROJECT) -> dict[str, dict[str, Slot]]:
        """A subject's slots, by the name of their kind and their key."""
        with self.lock:
            for line in self._unparsed.pop(image, ()):
                try:
                    self._parse(image, json.loads(line))
                except (ValueError, TypeError, KeyError, RecursionError):
                    self.damaged.add(image)
            return self._slots.get(image, {})

    def _parse(self, image: str, entry: dict[str, Any]) -> None:
        edit = Edit._make(kind(entry[name]) for name, kind in Edit.__annotations__.items())
        for kind, key, value, replaces in entry["changes"]:
            self._add(image, str(kind), str(key), Write(edit, list(map(str, replaces)), value))

    def _add(self, image: str, kind: str, key: str, write: Write) -> bool:
        slots = self._slots.setdefault(image, {}).setdefault(kind, {})
        if key not in slots:
            slots[key] = Slot()
        if is_new := slots[key].add(write):
            self._versions[image] = max(self._versions[image], write.edit.version)
            self.revisions[image, kind] += 1
        return is_new

    def slots(self, kind: Kind[Any], image: str = PROJECT) -> dict[str, Slot]:
        return self.kinds(image).get(kind.name, {})

    def revision(self, *kinds: Kind[Any]) -> tuple[int, ...]:
        self.kinds()
        return tuple(self.revisions[PROJECT, kind.name] for kind in kinds)

    def decode(self, kind: Kind[Value], write: Write, image: str = PROJECT) -> Value | None:
        if write.decoded is None and write.stored is not None:
            try:
                write.decoded = kind.adapter.validate_python(write.stored)
            except ValidationError:
                self.damaged.add(image)
        value: Value | None = write.decoded
        return value

    def value_of(self, kind: Kind[Value], slot: Slot | None, image: str = PROJECT) -> Value | None:
        with self.lock:
            heads = slot.heads if slot else []
            return self.decode(kind, heads[0], image) if heads else None

    def value(self, kind: Kind[Value], key: str = "") -> Value | None:
        return self.value_of(kind, self.slots(kind).get(key))

    def values(self, kind: Kind[Value]) -> dict[str, Value]:
        with self.lock:
            found = {key: self.value_of(kind, slot) for key, slot in self.slots(kind).items()}
        return {key: value for key, value in found.items() if value is not None}

    def version(self, subject: str) -> int:
        """The highest among a subject's edits."""
        self.kinds(subject)
        return self._versions[subject]

    def record(
        self, changes: Sequence[tuple[Change, Sequence[str]]], reader: str, title: str, version: int
    ) -> Edit:
        """Add an edit. Each change comes with the ids of the edits that it replaces."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        edit = Edit(fresh_id(), reader, now, title, version)
        self.adopt(edit, [(change, _write(edit, change, seen)) for change, seen in changes])
        return edit

    def note(self, changes: Sequence[Change], title: str) -> None:
        """Add what was found. It yields to any decision, and two finders make the same edit."""
        stored = [_stored(change) for change in changes]
        named = [(change.image, change.kind.name, change.key) for change in changes]
        edit = Edit(derived_id(named, stored), "", "", title, 0)
        pairs = zip(changes, stored, strict=True)
        self.adopt(edit, [(one, Write(edit, [], value, one.value)) for one, value in pairs])

    def adopt(self, edit: Edit, writes: Iterable[tuple[Change, Write]]) -> None:
        """Add those of an edit's writes that are new, each to the slot that its change names."""
        by_image: dict[str, list[object]] = defaultdict(list)
        with self.lock:
            for (kind, key, _, image), write in writes:
                self.kinds(image)
                if self._add(image, kind.name, key, write):
                    by_image[image].append([kind.name, key, write.stored, write.replaces])
            for image, changes in by_image.items():
                entry = {"image": image, **edit._asdict(), "changes": changes}
                self.unsaved.append(json.dumps(entry, separators=(",", ":")).encode())
                self.revisions[image, ""] += 1

    def withdraw(self, edit: Edit) -> bool:
        """Keep an edit off the disk, if it is the last and has not gone there yet."""
        with self.lock:
            is_last = bool(self.unsaved) and f'"id":"{edit.id}"'.encode() in self.unsaved[-1][:80]
            if is_last:
                self.unsaved.pop()
            return is_last


def _stored(change: Change) -> Any:
    return change.kind.adapter.dump_python(change.value, mode="json")


def _write(edit: Edit, change: Change, replaces: Sequence[str]) -> Write:
    return Write(edit, replaces, _stored(change), change.value)
