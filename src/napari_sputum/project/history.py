"""What happened to a cell, and what two people changed at once."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from napari_sputum.core.annotations import Verdict
from napari_sputum.core.cells import Outline
from napari_sputum.project import kinds
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.journal import PROJECT, Change, Edit, Kind, Slot
from napari_sputum.project.markings import Markings, covers, outline_key, same_cell, slots_of


class Event(NamedTuple):
    reader: str
    time: str
    """Local, by the reader's clock; empty if it is not known."""
    text: str

    def __str__(self) -> str:
        return f"{self.text} ({', '.join(filter(None, [self.reader, self.time]))})"


class Conflict(NamedTuple):
    title: str
    choices: list[tuple[Event, list[Change]]]
    """Each with the changes that would settle on it. The first is in force."""


def _event(catalogue: Catalogue, edit: Edit, text: str, reader: str = "") -> Event:
    try:
        time = f"{datetime.fromisoformat(edit.time).astimezone():%Y-%m-%d %H:%M}"
    except ValueError:
        time = ""
    return Event(catalogue.reader_name(reader or edit.reader), time, text)


def _is_about(value: Any, cell: Outline) -> bool:
    if isinstance(value, Verdict):
        return bool(value.outline.box.clipped(cell.box).area) and same_cell(value.outline, cell)
    if isinstance(value, Outline):
        return bool(value.box.clipped(cell.box).area) and same_cell(value, cell)
    return value is not None and covers(cell, *value)


def cell_history(catalogue: Catalogue, image: str, cell: Outline) -> list[Event]:
    """Oldest first, in the order in which the readers saw them, whatever their clocks say."""
    texts: dict[Kind[Any], tuple[str, str]] = {
        kinds.REMOVED: ("Model's outline removed", "Model's outline restored"),
        kinds.DRAWN: ("Outlined", "Outline removed"),
        kinds.VERDICT: ("", "Verdict cleared"),
    }
    events = []
    with catalogue.journal.lock:
        for kind, (filled, emptied) in texts.items():
            for slot in slots_of(catalogue, kind, image).values():
                values = {w: catalogue.journal.decode(kind, w, image) for w in slot.writes.values()}
                if not any(_is_about(value, cell) for value in values.values()):
                    continue
                for write, value in values.items():
                    text, reader = filled if value else emptied, ""
                    if isinstance(value, Verdict):
                        label, reader = catalogue.classes.shown(value.label), value.reader
                        text = label.capitalize()
                    event = _event(catalogue, write.edit, text, reader)
                    events.append((write.rank[1:], event))
    return list(dict.fromkeys(event for _, event in sorted(events)))


def _shown(catalogue: Catalogue, kind: Kind[Any], value: Any, edit: Edit) -> str:
    if value is None or value == "":
        return "None"
    if kind is kinds.SPECIMEN:
        return catalogue.specimen_name(value)
    if isinstance(value, kinds.Scale):
        return f"{value.size:g} µm"
    if isinstance(value, Verdict):
        return catalogue.classes.shown(value.label).capitalize()
    return value if isinstance(value, str) else edit.title.capitalize()


def _agree(kind: Kind[Any], one: Any, other: Any) -> bool:
    if one is None or other is None:
        return one is other
    if kind is kinds.PAINTING:
        mine, theirs = one.parts, other.over(one.box)
        return not ((mine != theirs) & (mine > 0) & (theirs > 0)).any()
    return bool(one.label == other.label if kind is kinds.VERDICT else one == other)


def _conflict(
    catalogue: Catalogue, kind: Kind[Any], key: str, image: str, slot: Slot, about: str
) -> Iterator[Conflict]:
    choices: list[tuple[Event, list[Change]]] = []
    for write in slot.heads:
        value = catalogue.journal.decode(kind, write, image)
        if not any(_agree(kind, value, changes[0].value) for _, changes in choices):
            event = _event(catalogue, write.edit, _shown(catalogue, kind, value, write.edit))
            choices.append((event, [Change(kind, key, value, image)]))
    if len(choices) > 1:
        yield Conflict(f"{kind.title} of {about}", choices)


def project_conflicts(catalogue: Catalogue) -> list[Conflict]:
    found: list[Conflict] = []
    with catalogue.journal.lock:
        for kind in (kind for kind in kinds.KINDS.values() if kind.title):
            for key in sorted({catalogue.ids(key)[0] for key in catalogue.journal.slots(kind)}):
                if len((slot := catalogue.slot(kind, key)).latest) > 1:
                    about = catalogue.specimen_names.get(key) or key or "the project"
                    about = catalogue.name_of(key) if key in catalogue.places else about
                    found += _conflict(catalogue, kind, key, PROJECT, slot, about)
    return found


def image_conflicts(catalogue: Catalogue, image: str, markings: Markings) -> list[Conflict]:
    """Different verdicts of different readers are no conflict: `disagreements` has those."""
    found: list[Conflict] = []
    name = catalogue.name_of(image)
    with catalogue.journal.lock:
        for kind in (kind for kind in kinds.KINDS.values() if kind.title):
            for key, slot in slots_of(catalogue, kind, image).items():
                if len(slot.latest) > 1:
                    found += _conflict(catalogue, kind, key, image, slot, name)
        for cell in (cell for cell in markings.drawn if len(cell) > 1):
            choices = []
            for outline in cell:
                edit = catalogue.slot(kinds.DRAWN, outline_key(outline), image).heads[0].edit
                others = [outline_key(other) for other in cell if other != outline]
                erasing = [Change(kinds.DRAWN, key, None, image) for key in others]
                choices.append((_event(catalogue, edit, "Outlined"), erasing))
            y, x = cell[0].centre
            found.append(Conflict(f"Outline at x {x:.0f}, y {y:.0f} of {name}", choices))
    return found


def disagreements(markings: Markings) -> list[list[Verdict]]:
    """The cells to which readers gave different verdicts."""
    return [cell for cell in markings.verdicts if any(v.label != cell[0].label for v in cell)]
