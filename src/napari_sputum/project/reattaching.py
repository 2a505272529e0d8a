"""Giving a missing image's work to the file that it has become."""

from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.project import kinds
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.journal import Change
from napari_sputum.project.kinds import Appearance


def likely_file(catalogue: Catalogue, missing: str) -> str | None:
    """The name of the image that has its content; else its name; else that in another format."""
    place = catalogue.places[missing]
    files = list(catalogue.files.values())
    stem = place.path.rpartition(".")[0]
    same = [file for file in files if file.digest == place.digest]
    same += [file for file in files if file.name == place.path]
    same += [file for file in files if file.name.rpartition(".")[0] == stem]
    return same[0].name if same else None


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
    changes = [
        Change(kinds.SAME_AS, missing, picture.image_id),
        Change(
            kinds.APPEARANCE,
            picture.image_id,
            Appearance(*picture.box.shape, picture.pyramid.digest),
        ),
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
