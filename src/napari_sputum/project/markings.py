"""One image's slots as `Annotations`, and the changes that turn these into others."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.spatial import KDTree

from napari_sputum.core.annotations import Annotations, Point, Verdict
from napari_sputum.core.cells import NUCLEUS, Outline
from napari_sputum.core.errors import InputError
from napari_sputum.project import kinds
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.journal import Change, Kind, Slot, derived_id
from napari_sputum.project.kinds import Scale
from napari_sputum.project.readers import UNKNOWN_READER

Value = TypeVar("Value")


class Markings(NamedTuple):
    annotations: Annotations
    """Of each cell's verdicts and outlines, it has the last."""
    verdicts: list[list[Verdict]]
    """For each cell, every reader's, the last first."""
    drawn: list[list[Outline]]


def _point_key(y: float, x: float) -> str:
    return f"{y:.1f},{x:.1f}"


def _pair_key(pair: tuple[Point, Point]) -> str:
    return "/".join(_point_key(*point) for point in pair)


def verdict_key(verdict: Verdict) -> str:
    return f"{verdict.reader}/{_point_key(verdict.y, verdict.x)}"


def outline_key(outline: Outline) -> str:
    return f"{_point_key(*outline.box[:2])}/{derived_id(outline.box, outline.packed.hex())[:8]}"


def covers(outline: Outline, y: float, x: float) -> bool:
    """Whether its nucleus lies at this point."""
    row, column, box = round(y), round(x), outline.box
    return bool(
        box.holds(row, column) and outline.parts[row - box.top, column - box.left] == NUCLEUS
    )


@lru_cache(100_000)
def centre_of(outline: Outline) -> Point:
    return outline.centre


@lru_cache(100_000)
def same_cell(one: Outline, other: Outline) -> bool:
    return one == other or covers(one, *centre_of(other)) or covers(other, *centre_of(one))


def _by_cell(outlines: Sequence[Outline], authors: Sequence[str]) -> list[list[int]]:
    """Positions, grouped where different authors mean one cell. Each group keeps their order."""
    if len(set(authors)) < 2:
        return [[number] for number in range(len(outlines))]
    boxes = np.array([outline.box for outline in outlines])
    middles, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    near = KDTree(middles).query_ball_point(middles, reach, np.inf, return_sorted=True)
    groups: dict[int, list[int]] = {}
    for number, outline in enumerate(outlines):
        rivals = (
            first
            for first in near[number]
            if first in groups
            and authors[first] != authors[number]
            and same_cell(outlines[first], outline)
        )
        groups.setdefault(next(rivals, number), []).append(number)
    return list(groups.values())


def slots_of(catalogue: Catalogue, kind: Kind[Any], image: str) -> dict[str, Slot]:
    if len(ids := catalogue.ids(image)) == 1:
        return catalogue.journal.slots(kind, image)
    keys = {key for one in ids for key in catalogue.journal.slots(kind, one)}
    return {key: catalogue.slot(kind, key, image) for key in keys}


def _filled(catalogue: Catalogue, kind: Kind[Value], image: str) -> list[tuple[Slot, Value]]:
    slots, value_of = slots_of(catalogue, kind, image), catalogue.journal.value_of
    found = ((slots[key], value_of(kind, slots[key], image)) for key in sorted(slots))
    return [(slot, value) for slot, value in found if value is not None]


def _all_strokes(catalogue: Catalogue, slot: Slot, image: str, tile: Outline) -> Outline:
    """Where two people painted one tile at once, each fills what the other left unpainted."""
    for write in slot.heads[1:]:
        if other := catalogue.journal.decode(kinds.PAINTING, write, image):
            tile = Outline.tight(np.where(tile.parts, tile.parts, other.over(tile.box)), tile.box)
    return tile


def relabelled(verdict: Verdict, rename: Callable[[str], str]) -> Verdict:
    label = rename(verdict.label)
    return verdict if label == verdict.label else verdict.replace(label=label)


def read_markings(catalogue: Catalogue, image: str, earlier: Annotations) -> Markings:
    """The parts of `earlier` that have not changed are used again, so that `is` tells."""
    filled = _filled(catalogue, kinds.VERDICT, image)
    filled.sort(key=lambda pair: (pair[1].order, pair[0].heads[0].rank), reverse=True)
    given = [relabelled(verdict, catalogue.classes.shown) for _, verdict in filled]
    cells = _by_cell([verdict.outline for verdict in given], [verdict.reader for verdict in given])
    verdicts = [[given[number] for number in cell] for cell in reversed(cells)]
    if tuple(cell[0] for cell in verdicts) == earlier.verdicts:
        verdicts = [
            [last, *cell[1:]] for last, cell in zip(earlier.verdicts, verdicts, strict=True)
        ]

    shapes = _filled(catalogue, kinds.DRAWN, image)
    shapes.sort(key=lambda pair: -pair[0].heads[0].edit.version)
    outlines = [outline for _, outline in shapes]
    cells = _by_cell(outlines, [slot.heads[0].edit.id for slot, _ in shapes])
    drawn = [[outlines[number] for number in cell] for cell in reversed(cells)]

    tiles = _filled(catalogue, kinds.PAINTING, image)
    size, source = catalogue.value(kinds.OWN_SCALE, "", image) or (None, "user")
    parts = {
        "pixel_size": size,
        "scale_source": source,
        "verdicts": tuple(cell[0] for cell in verdicts),
        "drawn": tuple(cell[0] for cell in drawn),
        "removed": tuple(point for _, point in _filled(catalogue, kinds.REMOVED, image)),
        "colours": catalogue.classes.colours,
        "all_drawn": bool(catalogue.value(kinds.ALL_DRAWN, "", image)),
        "twins": tuple(pair for _, pair in _filled(catalogue, kinds.TWINS, image)),
        "extents": tuple(extent for _, extent in _filled(catalogue, kinds.EXTENT, image)),
        "painting": tuple(_all_strokes(catalogue, slot, image, tile) for slot, tile in tiles),
    }
    changed = {name: part for name, part in parts.items() if part != getattr(earlier, name)}
    return Markings(earlier.replace(**changed) if changed else earlier, verdicts, drawn)


def changes_between(
    old: Markings, new: Annotations, image: str, reader: str, order: int
) -> list[Change]:
    """Verdicts that name no reader become this one's."""
    before, values = old.annotations, dict[tuple[Kind[Any], str], Any]()
    if (before.pixel_size, before.scale_source) != (new.pixel_size, new.scale_source):
        scale = Scale(new.pixel_size, new.scale_source) if new.pixel_size else None
        values[kinds.OWN_SCALE, ""] = scale
    if new.drawn is not before.drawn:
        kept, had = set(new.drawn), set(before.drawn)
        erased = (outline for cell in old.drawn if cell[0] not in kept for outline in cell)
        values |= {(kinds.DRAWN, outline_key(outline)): None for outline in erased}
        values |= {(kinds.DRAWN, outline_key(o)): o for o in new.drawn if o not in had}
    if new.all_drawn != before.all_drawn:
        values[kinds.ALL_DRAWN, ""] = new.all_drawn or None
    values |= _set_changes(kinds.REMOVED, before.removed, new.removed, lambda at: _point_key(*at))
    values |= _set_changes(kinds.TWINS, before.twins, new.twins, _pair_key)
    values |= _set_changes(kinds.EXTENT, before.extents, new.extents, outline_key)
    if new.painting is not before.painting:
        then, now = ({tile.box: tile for tile in one.painting} for one in (before, new))
        for box in sorted(then | now):
            if then.get(box) != now.get(box):
                values[kinds.PAINTING, _point_key(*box[:2])] = now.get(box)
    if new.verdicts is not before.verdicts:
        values |= {(kinds.VERDICT, k): v for k, v in _verdict_changes(old, new, reader, order)}
    return [Change(kind, key, value, image) for (kind, key), value in values.items()]


def _set_changes(
    kind: Kind[Value], old: Sequence[Value], new: Sequence[Value], key_of: Callable[[Value], str]
) -> dict[tuple[Kind[Any], str], Value | None]:
    if new is old:
        return {}
    had, kept = set(old), set(new)
    erased = dict.fromkeys((kind, key_of(value)) for value in old if value not in kept)
    return erased | {(kind, key_of(value)): value for value in new if value not in had}


def _verdict_changes(
    old: Markings, new: Annotations, reader: str, order: int
) -> Iterator[tuple[str, Verdict | None]]:
    """Another reader's verdict stays, and follows its cell. It goes only when the cell does."""
    kept, had = set(map(id, new.verdicts)), set(map(id, old.annotations.verdicts))
    added = [verdict for verdict in new.verdicts if id(verdict) not in had]
    dropped = [cell for cell in old.verdicts if id(cell[0]) not in kept]
    is_reshaped = (new.drawn, new.removed) != (old.annotations.drawn, old.annotations.removed)
    boxes = np.array([verdict.outline.box for verdict in added]).reshape(-1, 4)
    moved: dict[int, list[Verdict]] = defaultdict(list)
    for cell in dropped:
        near = (added[number] for number in cell[0].outline.box.touched_by(boxes))
        heirs = [verdict for verdict in near if same_cell(verdict.outline, cell[0].outline)]
        own = [verdict for verdict in cell if verdict.reader in (reader, UNKNOWN_READER)]
        if not (is_reshaped or heirs or own) and len(dropped) == 1:
            raise InputError("That verdict is another reader's. You can give your own beside it.")
        yield from ((verdict_key(verdict), None) for verdict in (cell if is_reshaped else own))
        for heir in heirs if is_reshaped else ():
            is_carried = heir.label == cell[0].label
            moved[id(heir)] += [v for v in cell if is_carried or v not in own]
    for verdict in added:
        place = {"y": verdict.y, "x": verdict.x, "outline": verdict.outline}
        given = [earlier.replace(**place) for earlier in moved[id(verdict)]]
        if not given or given[0].label != verdict.label:
            given.append(verdict.replace(reader=reader, order=order))
        yield from ((verdict_key(one), one) for one in given)


def title_of(changes: Sequence[Change], name: str) -> str:
    """What a person would call these changes to an image."""
    touched = {change.kind for change in changes}
    labels = [c.value.label for c in changes if c.kind is kinds.VERDICT and c.value]
    if touched & {kinds.DRAWN, kinds.ALL_DRAWN, kinds.REMOVED}:
        is_drawn = any(change.value for change in changes if change.kind is kinds.DRAWN)
        return f"{'outline' if is_drawn else 'deletion of a cell'} in {name}"
    if kinds.TWINS in touched:
        return f"merging of cells in {name}"
    if touched & {kinds.PAINTING, kinds.EXTENT}:
        return f"painting in {name}"
    if kinds.VERDICT not in touched:
        return f"pixel size of {name}"
    if len(labels) > 1:
        return f"{len(labels)} verdicts in {name}"
    return f"verdict {labels[0]} in {name}" if labels else f"clearing of a verdict in {name}"
