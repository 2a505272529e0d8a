"""An ImageJ ROI set: for each row, one ROI for the cell and one for its nucleus."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import replacing
from napari_sputum.core.boundaries import rings_of
from napari_sputum.core.cells import NUCLEUS
from napari_sputum.core.geometry import Box
from napari_sputum.exports.folder import Exporter

MOVE, LINE, CLOSE = 0, 1, 4
LARGEST_SHORT = 60_000
"""ImageJ stores a plain polygon's position in 16 bits; a composite ROI's path is in floats."""


def _roi(mask: Array, box: Box) -> ImagejRoi:
    rings = rings_of(mask, box)
    roi = ImagejRoi()
    if max(box) < LARGEST_SHORT:
        corners = np.vstack(rings)
        (roi.left, roi.top), (roi.right, roi.bottom) = (
            corners.min(0).tolist(),
            corners.max(0).tolist(),
        )
        if len(rings) == 1:
            roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(corners)
            roi.integer_coordinates = (corners - corners.min(0)).astype(np.int32)
            return roi
    steps = [
        np.append(np.column_stack([[MOVE] + [LINE] * (len(ring) - 1), ring]), CLOSE)
        for ring in rings
    ]
    roi.roitype, roi.multi_coordinates = ROI_TYPE.RECT, np.concatenate(steps).astype(np.float32)
    roi.shape_roi_size = len(roi.multi_coordinates)
    return roi


def _rois(result: Result) -> Iterator[ImagejRoi]:
    outlines = result.cells.mapped(result.picture.grids.imagej).outlines
    noted = result.table[["call", "verdict"]].assign(cell_type=result.reviewed_types)
    cells = zip(outlines, result.named_classes, noted.to_dict("records"), strict=True)
    for number, (outline, name, notes) in enumerate(cells, 1):
        parts = outline.parts
        for kind, mask in (("cell", parts > 0), ("nucleus", parts == NUCLEUS)):
            roi = _roi(mask, outline.box)
            roi.name = f"{number} {kind} {name}".replace("/", "-").replace("\\", "-")
            roi.props = "".join(f"{key}: {' '.join(text.split())}\n" for key, text in notes.items())
            roi.stroke_color = bytes.fromhex("ff" + result.colour_of(name)[1:])
            yield roi


def write_rois(result: Result, path: Path) -> None:
    with replacing(path) as scratch:
        roiwrite(scratch, _rois(result), mode="w")


class Format(Exporter):
    @staticmethod
    def files_of(image: str) -> list[str]:
        return [f"imagej/{image}.zip"]

    def add(self, outcome: Outcome, result: Result) -> None:
        write_rois(result, self.folder.file(*self.files_of(outcome.name)))
