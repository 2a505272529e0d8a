"""From labelled images to training material."""

import dataclasses
import warnings
from pathlib import PurePath

import numpy as np
from skimage.feature import match_template
from sklearn.model_selection import StratifiedGroupKFold

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Colour
from napari_sputum.core.geometry import Box
from napari_sputum.core.truth import LabelledImage
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.crop import crop_maps, strongest_part
from napari_sputum.training.cutouts import cutout, guess_nucleus, loners, outline_on_white, point_of
from napari_sputum.training.field_labels import label_field
from napari_sputum.training.labels import is_abnormal, label_of
from napari_sputum.training.material import FOLDS, UNSURE, Example, Point, laboratory_of, resized

FINEST_CROP = 0.25
"""µm a pixel."""
SAME_PICTURE = 0.9
"""The correlation from which a crop is taken to be a part of a field."""


def labels_of(image: LabelledImage) -> list[str]:
    kinds = image.marks.get("kind", image.marks["given"])
    return [*map(label_of, kinds, image.marks["label"])]


def deal_folds(images: list[LabelledImage]) -> list[int]:
    """A fold for each image. No group is parted, and each laboratory's classes are spread."""
    folds = np.zeros(len(images), int)
    for laboratory in {laboratory_of(image.source) for image in images}:
        rows = [
            (number, kind, image.group)
            for number, image in enumerate(images)
            if laboratory_of(image.source) == laboratory
            for kind in list(image.marks.get("kind", image.marks["given"])) or [image.kind]
        ]
        numbers, kinds, groups = map(np.array, zip(*rows, strict=True))
        if len(set(groups)) < FOLDS or np.unique(kinds, return_counts=True)[1].max() < FOLDS:
            folds[numbers] = np.unique(groups, return_inverse=True)[1] % FOLDS
            continue
        with warnings.catch_warnings(action="ignore"):  # a rare class cannot be in every fold
            for fold, (_, part) in enumerate(
                StratifiedGroupKFold(FOLDS).split(rows, kinds, groups)
            ):
                folds[numbers[part]] = fold
    return [int(fold) for fold in folds]


def gather(images: list[LabelledImage], labeller: Bundle) -> list[Example]:
    """The `labeller` outlines what people have not."""
    by_name = {
        (laboratory_of(image.source), PurePath(image.name).stem): image
        for image in images
        if not image.single_cell
    }
    crop_whites = [image.open().check() for image in images if image.single_cell and image.pixels()]
    # A tight crop shows little glass, but the brightest of many do.
    usual_white = np.quantile(crop_whites, 0.85, axis=0) if crop_whites else None
    found_in: dict[LabelledImage, list[Point]] = {image: [] for image in images}
    examples = []
    crops_first = sorted(
        zip(images, deal_folds(images), strict=True), key=lambda i: not i[0].single_cell
    )
    for image, fold in crops_first:
        if image.single_cell:
            # A crop named `x_01` may have been cut from a field named `x`.
            parent = by_name.get((laboratory_of(image.source), image.name.rpartition("_")[0]))
            white = image.open().check()
            if parent:
                white = parent.open().check()
            elif usual_white is not None:
                white = tuple(np.sqrt(usual_white * white))
            own = _from_crop(image, white, labeller)
            if parent and own and (corner := _corner_in(parent, image)) is not None:
                point = own[0].points[0]
                found_in[parent].append(
                    point._replace(y=point.y + corner[0], x=point.x + corner[1])
                )
        else:
            own = [_from_field(image, found_in[image], labeller)]
            own += loners(own[0]) if len(image.marks) else []
        examples += [dataclasses.replace(one, source=image.source, fold=fold) for one in own]
    return examples


def _from_field(image: LabelledImage, found: list[Point], labeller: Bundle) -> Example:
    field, labels = image.open().field(), labels_of(image)
    marks = np.reshape([point[:2] for point in found], (-1, 2)) / field.pixel_size
    marks = np.vstack([image.marks[["y", "x"]].to_numpy(float), marks])
    unmarked = {"negative": "lavage negative", "positive": "likely benign"}.get(
        image.kind, "unknown"
    )
    is_clear = bool(labels) and image.complete and not any(map(is_abnormal, labels))
    if is_clear or label_of(image.kind) == "cervical squamous":
        unmarked = "unmarked negative"
    labels += [point.label for point in found]
    is_described = image.complete or bool(image.kind)
    return label_field(field, marks, labels, unmarked, is_described, image.pixels(), labeller)


def _from_crop(image: LabelledImage, white: Colour, labeller: Bundle) -> list[Example]:
    """The crop as it is, and its cell cut out; neither, if no nucleus is known or found."""
    field, masks = image.open().field(single_cell=True), image.pixels()
    label, size = [*labels_of(image), "unknown"][0], field.pixel_size
    on_white = outline_on_white(field.rgb)
    if masks:
        cell, nucleus = masks[0].cell == 1, masks[0].nucleus == 1
    elif on_white is not None:
        cell, nucleus = on_white, guess_nucleus(field.balanced, size, on_white, label, labeller)
    else:
        of_cell, of_nucleus = crop_maps(field, labeller)
        nucleus = strongest_part(of_nucleus, max(0.1, of_nucleus.max() / 2))
        cell = strongest_part(of_cell + nucleus)
    if not nucleus.any() and (on_white is None or not cell.any()):
        return []
    lit = field
    if on_white is None:
        lit = dataclasses.replace(field, white=tuple(np.maximum(white, field.white)))

    factor = min(size / FINEST_CROP, 1)
    planes = resized(
        np.dstack([field.balanced, lit.balanced, cell * np.uint8(255), nucleus * np.uint8(255)]),
        factor,
    )
    cell, nucleus, size = planes[..., 6] > 127, planes[..., 7] > 127, size / factor
    examples = []
    if nucleus.any():
        known = [m.astype(np.uint8) for m in (cell, nucleus)]
        if not masks and on_white is None:
            known[0][~nucleus] = UNSURE
        point = point_of(nucleus, size, label)
        examples.append(Example("crop", planes[..., :3], size, known[0], known[1], [point]))
    # An outline that the model drew badly would teach false borders.
    is_whole = on_white is not None or bool(masks) or cell.mean() > 0.45
    if is_whole and cell.any() and label != "unknown":
        examples.append(cutout(planes[..., 3:6], size, cell, nucleus, label))
    return [dataclasses.replace(one, outlined_by_people=bool(masks)) for one in examples]


def _corner_in(parent: LabelledImage, crop: LabelledImage) -> Array | None:
    """Where a crop lies in a field, in µm."""
    step = 0.64
    whole, part = (
        resized(one.open().read(), one.open().scale / step)[..., 1].astype(np.float32)
        for one in (parent, crop)
    )
    if Box.of(part.shape).clipped(Box.of(whole.shape)) != Box.of(part.shape):
        return None
    likeness = match_template(whole, part)
    best = np.array(np.unravel_index(likeness.argmax(), likeness.shape))
    return best * step if likeness.max() > SAME_PICTURE else None
