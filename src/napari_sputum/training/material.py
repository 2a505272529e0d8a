"""All that the networks learn from, in one compact file that can be taken to a GPU."""

import dataclasses
import io
import json
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import replacing
from napari_sputum.core.parallel import in_parallel

NO, YES, UNSURE = 0, 1, 2
"""The values of an example's masks."""
FOLDS = 4
EVERY_FOLD = -1

Role = Literal["cutout", "crop", "field", "photograph"]


class Point(NamedTuple):
    """An object, at the middle of its nucleus. All lengths are µm from the picture's corner."""

    y: float
    x: float
    radius: float
    """Of the nucleus; 0 if there is none."""
    label: str


@dataclasses.dataclass(frozen=True, eq=False)
class Example:
    """A white-balanced picture, with what is known about it.

    A `cutout` is one object on bare glass, for composing scenes. A `crop` is a picture of one
    cell as its data set has it. A `photograph` is anything but cytology.
    """

    role: Role
    rgb: Array
    pixel_size: float
    cell: Array
    nucleus: Array
    points: list[Point]
    source: str = ""
    fold: int = EVERY_FOLD
    outlined_by_people: bool = False

    @property
    def extent(self) -> Array:
        """Height and width in µm."""
        return np.multiply(self.rgb.shape[:2], self.pixel_size)


def laboratory_of(source: str) -> str:
    """`lung-cells` and `lung-fields` come from one laboratory, and may share their groups."""
    return source.partition("-")[0]


def resized(planes: Array, factor: float) -> Array:
    """Bytes (rows, columns, planes) at another scale. The corner stays where it is."""
    height, width = planes.shape[:2]
    size = max(1, int(width * factor)), max(1, int(height * factor))
    box = 0, 0, min(width, size[0] / factor), min(height, size[1] / factor)
    images = (Image.fromarray(plane) for plane in np.moveaxis(planes, 2, 0))
    return np.dstack(
        [np.asarray(image.resize(size, Image.Resampling.BILINEAR, box)) for image in images]
    )


def save_material(examples: list[Example], path: Path) -> None:
    def encoded(example: Example) -> tuple[bytes, bytes]:
        picture, masks = io.BytesIO(), io.BytesIO()
        # The lung cells must not be told from the others by how they were compressed.
        quality = 97 if example.role == "cutout" else 88
        kind = "JPEG" if example.role == "cutout" else "WEBP"
        Image.fromarray(example.rgb).save(picture, kind, quality=quality, subsampling=0)
        Image.fromarray(example.cell * 3 + example.nucleus).save(masks, "PNG")
        return picture.getvalue(), masks.getvalue()

    index = [
        {name: value for name, value in vars(one).items() if not isinstance(value, np.ndarray)}
        for one in examples
    ]
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr("index.json", json.dumps(index), zipfile.ZIP_DEFLATED)
        for number, (picture, masks) in enumerate(in_parallel(encoded, examples)):
            archive.writestr(f"{number}.picture", picture)
            archive.writestr(f"{number}.masks", masks)


def load_material(path: Path) -> list[Example]:
    with zipfile.ZipFile(path) as archive:
        index = json.loads(archive.read("index.json"))

        def decoded(number: int) -> Example:
            rgb, masks = (
                np.array(Image.open(io.BytesIO(archive.read(f"{number}.{part}"))))
                for part in ("picture", "masks")
            )
            about = index[number] | {"points": [Point(*one) for one in index[number]["points"]]}
            return Example(rgb=rgb, cell=masks // 3, nucleus=masks % 3, **about)

        return in_parallel(decoded, range(len(index)))
