"""COCO instance annotations: polygons, run lengths and boxes."""

from itertools import takewhile
from pathlib import PureWindowsPath
from typing import Any
from unicodedata import normalize

import numpy as np
import shapely

from napari_sputum.core.annotations import LARGEST_OUTLINE
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.polygons import polygon_of, polygon_within
from napari_sputum.io.imports.shapes import (
    Shape,
    Shapes,
    check_image_size,
    class_name,
    is_unchanged_call,
)


def read_coco(content: dict[str, Any], picture: Picture) -> Shapes:
    """The annotations of this picture, among those of all the file's images."""
    image = _image_for(content["images"], picture)
    check_image_size(image.get("width"), image.get("height"), picture.grids.file)
    names = {one["id"]: class_name(one["name"]) for one in content.get("categories", [])}
    found = Shapes()
    for annotation in content["annotations"]:
        if annotation["image_id"] != image["id"]:
            found.skipped["of other images"] += 1
            continue
        name, noted = names.get(annotation.get("category_id"), ""), annotation.get("attributes")
        noted = noted if isinstance(noted, dict) else {}
        found.is_ours |= "call" in noted
        area = _area(annotation.get("segmentation") or [], picture)
        if area and annotation.get("iscrowd"):
            found.shapes += [Shape(part, name, "drawing") for part in shapely.get_parts(area)]
        elif area:
            is_call = is_unchanged_call(name, noted)
            found.shapes.append(Shape(area, name, "object", [], noted.get("cell_id"), is_call))
        elif annotation.get("bbox"):
            x, y, width, height = map(float, annotation["bbox"])
            found.shapes.append(Shape(shapely.box(x, y, x + width, y + height), name, "box"))
        else:
            found.skipped["empty object(s)"] += 1
    return found


def _names_upward(path: object) -> list[str]:
    """The file's name without its extension, then its folders. Either slash separates."""
    parsed = PureWindowsPath(normalize("NFC", str(path)).casefold())
    scene = parsed.suffix.partition("#")[2]
    return [parsed.stem + scene, *reversed(parsed.parts[:-1])]


def _image_for(images: list[dict[str, Any]], picture: Picture) -> dict[str, Any]:
    """The only one, or the one whose path ends most like the picture's."""
    own = _names_upward(picture.path or picture.name)

    def likeness(image: dict[str, Any]) -> tuple[int, bool]:
        name = str(image.get("file_name"))
        pairs = zip(own, _names_upward(name), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))), name == picture.name

    if len(images) == 1:
        return images[0]
    scores = [likeness(image) for image in images]
    best = max(scores, default=(0, False))
    if best == (0, False):
        raise InputError(f"none of its {len(images):,} images is named {picture.name}")
    if scores.count(best) > 1:
        raise InputError(f"{scores.count(best)} of its images could be {picture.name}")
    return images[scores.index(best)]


def _area(segmentation: Any, picture: Picture) -> shapely.Geometry:
    if isinstance(segmentation, list):
        rings = [np.reshape(corners, (-1, 2)) for corners in segmentation]
        return shapely.union_all([polygon_within([ring]) for ring in rings])
    height, width = segmentation["size"]
    check_image_size(width, height, picture.grids.file)
    counts = segmentation["counts"]
    lengths = np.array(_unpacked(counts) if isinstance(counts, str) else counts, np.int64)
    inside, ends = lengths[1::2], np.cumsum(lengths)[1::2]
    if not inside.any():
        return shapely.Polygon()
    if lengths.min() < 0 or lengths.sum() > height * width or inside.sum() > LARGEST_OUTLINE:
        raise InputError("a run-length mask is damaged or too large")
    # Only the object's own pixels are made, since the image may be a slide.
    pixels = np.repeat(ends - np.cumsum(inside), inside) + np.arange(inside.sum())
    columns, rows = np.divmod(pixels, height)
    box = Box(int(rows.min()), int(columns[0]), int(rows.max()) + 1, int(columns[-1]) + 1)
    mask = np.zeros(box.shape, bool)
    mask[rows - box.top, columns - box.left] = True
    return polygon_of(mask, box)


def _unpacked(text: str) -> list[int]:
    """Signed numbers in five bits to a letter; from the fourth, less the last but one."""
    lengths: list[int] = []
    number = shift = 0
    for code in (ord(letter) - 48 for letter in text):
        number, shift = number + ((code & 31) << shift), shift + 5
        if not code & 32:
            number -= (1 << shift) if code & 16 else 0
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = shift = 0
    return lengths
