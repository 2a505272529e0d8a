"""A project that is made around another takes over its work, with who did what and when."""

from collections import defaultdict
from collections.abc import Container
from typing import Any

from napari_sputum.project import kinds
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.journal import Change, Edit, Kind, Write


def take_over(outer: Catalogue, inner: Catalogue, below: str, known: Container[str] | None) -> None:
    """Copy the edits under the outer ids. Doing so again adds only what is new.

    An outer project of format 1 had taken over already, by name. `known` are then the hashes of
    the images for which its own annotations hide the inner ones.
    """
    images, specimens, folders = {}, {}, {}
    for name, image in inner.present.items():
        if (ours := outer.present.get(f"{below}/{name}")) and ours in outer.places:
            images[image] = ours
            specimens[inner.default_specimen(image)] = outer.default_specimen(ours)
            folders[inner.places[image].folder] = outer.places[ours].folder
    if known is not None:
        by_name = {name: one for one, name in outer.journal.values(kinds.SPECIMEN_NAME).items()}
        for theirs, name in inner.journal.values(kinds.SPECIMEN_NAME).items():
            specimens.setdefault(theirs, by_name.get(name, theirs))
    edits: dict[Edit, list[tuple[Change, Write]]] = defaultdict(list)

    def copy(source: Change, target: Change, with_found: bool) -> None:
        for write in inner.slot(source.kind, source.key, source.image).writes.values():
            if write.edit.version or with_found:
                stored = write.stored
                if source.kind is kinds.SPECIMEN and stored:
                    stored = specimens.get(inner.ids(stored)[0], inner.ids(stored)[0])
                edits[write.edit].append((target, Write(write.edit, write.replaces, stored)))

    for image, ours in images.items():
        is_new = outer.places[ours].digest not in (known or ())
        for one in inner.ids(image):
            for name, slots in inner.journal.kinds(one).items():
                for key in slots if name in kinds.KINDS else ():
                    change = Change(kinds.KINDS[name], key, None, image)
                    copy(change, change._replace(image=ours), is_new)
    named = {specimen: specimen for specimen in inner.specimen_names}
    keys: dict[Kind[Any], dict[str, str]] = {
        kinds.SPECIMEN: images,
        kinds.SHARED_SCALE: images | folders,
        **{kind: {key: key for key in inner.journal.slots(kind)} for kind in kinds.OF_A_CLASS},
        kinds.READER: {reader: reader for reader in inner.journal.slots(kinds.READER)},
        **dict.fromkeys(kinds.OF_A_SPECIMEN, named | specimens),
    }
    for kind, mapping in keys.items():
        for theirs, ours in mapping.items():
            is_empty = not outer.slot(kind, ours).writes
            copy(Change(kind, theirs, None), Change(kind, ours, None), is_empty)
    for edit, writes in edits.items():
        outer.journal.adopt(edit, writes)
    if scale := inner.value(kinds.SHARED_SCALE):
        lacking = [f for f in folders.values() if not outer.slot(kinds.SHARED_SCALE, f).writes]
        outer.journal.note([Change(kinds.SHARED_SCALE, f, scale) for f in lacking], "Taken over")
