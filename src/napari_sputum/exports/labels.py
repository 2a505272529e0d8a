"""Instance and class label images, as OME-TIFF with the pixel size."""

import json
from collections.abc import Iterable
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import replacing
from napari_sputum.core.geometry import Box
from napari_sputum.core.parallel import in_parallel
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT, UNSCORED, UNSURE
from napari_sputum.exports.folder import Exporter

KINDS = ("cells", "nuclei", "classes")
TILE = 512


def class_numbers(result: Result, own_classes: Iterable[str]) -> tuple[list[str], Array]:
    """The names of classes 1, 2, ...; and the class of each `cell_id`. Background is 0."""
    fixed = [BENIGN, MALIGNANT, DEBRIS, UNSCORED, UNSURE, *own_classes]
    names = fixed + sorted(set(result.named_classes) - set(fixed))
    numbers = [0, *(names.index(name) + 1 for name in result.named_classes)]
    return names, np.array(numbers, np.min_scalar_type(len(names)))


def label_images(result: Result, window: Box, numbers: Array) -> list[Array]:
    """One for each of `KINDS`, in the smallest type that all readers know."""
    cells, nuclei = result.labels(window)
    wide = np.uint16 if len(result.cells) < 2**16 else np.uint32
    return [cells.astype(wide), nuclei.astype(wide), numbers.take(cells)]


def write_label_tiffs(result: Result, paths: list[Path], own_classes: Iterable[str] = ()) -> None:
    """One path for each of `KINDS`. Tiles are compressed as they are drawn, to bound memory."""
    names, numbers = class_numbers(result, own_classes)
    whole, cells = Box.of(result.picture.grids.file.shape), result.cells_on_file
    side = min(TILE, -(-max(whole.shape) // 16) * 16)
    blank = label_images(result, Box.of((side, side), -side, -side), numbers)
    packed_blank = [imagecodecs.deflate_encode(image) for image in blank]

    def pack(tile: Box) -> list[bytes]:
        if not len(cells.touching(tile)):
            return packed_blank
        images = label_images(result, Box.of((side, side), *tile[:2]), numbers)
        return [imagecodecs.deflate_encode(image, level=1) for image in images]

    packed = zip(*in_parallel(pack, whole.tiles(side)), strict=True)
    size = result.picture.scale
    height = size * (result.picture.box.bottom / whole.bottom)
    for path, segments, image in zip(paths, packed, blank, strict=True):
        description = json.dumps({"classes": names})
        with replacing(path) as scratch:
            tifffile.imwrite(
                scratch,
                iter(segments),
                shape=whole.shape,
                dtype=image.dtype,
                tile=(side, side),
                compression="zlib",
                photometric="minisblack",
                resolution=(1e4 / size, 1e4 / height),
                resolutionunit="centimeter",
                bigtiff=sum(map(len, segments)) > 2**31,
                ome=True,
                metadata={
                    "axes": "YX",
                    "PhysicalSizeX": size,
                    "PhysicalSizeY": height,
                    "Description": description,
                },
            )


class Format(Exporter):
    @staticmethod
    def files_of(image: str) -> list[str]:
        return [f"labels/{image}.{kind}.tif" for kind in KINDS]

    def add(self, outcome: Outcome, result: Result) -> None:
        paths = [self.folder.file(name) for name in self.files_of(outcome.name)]
        write_label_tiffs(result, paths, outcome.own_classes)
