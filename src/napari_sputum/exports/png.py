"""The label images as PNG."""

from collections.abc import Iterable
from pathlib import Path

import imagecodecs

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.atomic import replacing
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.exports.folder import Exporter
from napari_sputum.exports.labels import KINDS, class_numbers, label_images
from napari_sputum.io.readers.decoding import MAX_PLAIN_PIXELS


def check_fits(picture: Picture, cell_count: int = 0) -> None:
    if cell_count >= 2**16 or Box.of(picture.grids.file.shape).area > MAX_PLAIN_PIXELS:
        raise InputError(
            f"{picture.name} is too large for PNG labels, which hold at most 65,535 cells "
            f"and {MAX_PLAIN_PIXELS:,} pixels; use the TIFF labels."
        )


def write_label_pngs(result: Result, paths: list[Path], own_classes: Iterable[str] = ()) -> None:
    """One path for each of `KINDS`."""
    check_fits(result.picture, len(result.cells))
    whole = Box.of(result.picture.grids.file.shape)
    images = label_images(result, whole, class_numbers(result, own_classes)[1])
    for path, image in zip(paths, images, strict=True):
        with replacing(path) as scratch:
            scratch.write_bytes(imagecodecs.png_encode(image, level=1))


class Format(Exporter):
    @staticmethod
    def files_of(image: str) -> list[str]:
        return [f"png/{image}.{kind}.png" for kind in KINDS]

    def add(self, outcome: Outcome, result: Result) -> None:
        paths = [self.folder.file(name) for name in self.files_of(outcome.name)]
        write_label_pngs(result, paths, outcome.own_classes)
