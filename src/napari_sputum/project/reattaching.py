"""Giving a missing image's work to the file that it has become."""

import numpy as np

from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.project import kinds
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.journal import Change
from napari_sputum.project.kinds import Appearance

LEAST_LIKENESS = 0.9
"""The correlation between the sketches of one picture that was saved in two ways."""


def likely_file(catalogue: Catalogue, missing: str) -> str | None:
    """The image that has its name; else that name in another format.

    The same content under another name is no hint: it may be another patient's copy.
    """
    place = catalogue.places[missing]
    files = list(catalogue.files.values())
    stem = place.path.rpartition(".")[0]
    same = [file for file in files if file.name == place.path]
    same += [file for file in files if file.name.rpartition(".")[0] == stem]
    return same[0].name if same else None


def _are_alike(one: Appearance, other: Appearance) -> bool:
    first, second = (np.array([*bytes.fromhex(each.sketch)], float) for each in (one, other))
    if not first.std() or not second.std():
        return bool(np.abs(first - second).max() <= 2)
    return bool(np.corrcoef(first, second)[0, 1] >= LEAST_LIKENESS)


def changes_for(catalogue: Catalogue, missing: str, picture: Picture) -> list[Change]:
    """The image keeps the specimen that a person gave it, and else is in that of its file."""
    if missing not in catalogue.missing or picture.image_id not in catalogue.places:
        raise InputError("Only a missing image can be reattached, and only to a file.")
    old, new = catalogue.places[missing], catalogue.places[picture.image_id]
    appearance = catalogue.value(kinds.APPEARANCE, missing)
    if appearance and appearance[:2] != picture.box.shape:
        raise InputError(
            f"{picture.name} has {picture.box.right} × {picture.box.bottom} pixels and {old.path} "
            f"had {appearance.width} × {appearance.height}, so the annotations would not fit."
        )
    if appearance and not _are_alike(appearance, Appearance.of(picture)):
        raise InputError(f"{picture.name} shows another picture than {old.path} did.")
    changes = [
        Change(kinds.SAME_AS, missing, picture.image_id),
        Change(kinds.APPEARANCE, picture.image_id, Appearance.of(picture)),
    ]
    if scale := catalogue.shared_scale(missing):
        changes.append(Change(kinds.SHARED_SCALE, picture.image_id, scale))
    was, now = map(catalogue.default_specimen, (missing, picture.image_id))
    held = {specimen: set[str]() for specimen in (was, now)}
    for image, place in catalogue.places.items():
        held.get(catalogue.default_specimen(image), set()).add(place.digest)
    is_gone = all(catalogue.default_specimen(image) != was for image in catalogue.files)
    # When a whole folder was saved again, or found under two names, the specimen is the same too.
    if is_gone and (
        old.path.rpartition("/")[0] == new.path.rpartition("/")[0] or held[now] <= held[was]
    ):
        changes.append(Change(kinds.SAME_AS, was, now))
    return changes
