"""COCO instance annotations: each cell under its class, and each nucleus under `nucleus`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import write_text
from napari_sputum.core.boundaries import rings_of
from napari_sputum.core.cells import NUCLEUS
from napari_sputum.core.geometry import Box
from napari_sputum.core.vocabulary import CALLS, NOTICE
from napari_sputum.exports.folder import Exporter, OutputFolder


def _shape(mask: Array, box: Box, image: Box) -> dict[str, Any]:
    """One polygon; or run lengths down the columns, since COCO's polygons cannot have holes."""
    rings = rings_of(mask, box)
    segmentation: Any = [rings[0].ravel().tolist()]
    if len(rings) > 1:
        columns, rows = np.nonzero(np.diff(mask.T, prepend=False, append=False))
        changes = (columns + box.left) * image.bottom + rows + box.top
        counts = np.diff(changes, prepend=0, append=image.area)
        segmentation = {"size": list(image.shape), "counts": counts.tolist()}
    corners = np.vstack(rings)
    bbox = [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]
    return {"segmentation": segmentation, "area": int(mask.sum()), "bbox": bbox, "iscrowd": 0}


class Coco:
    def __init__(self) -> None:
        self._images: list[dict[str, Any]] = []
        self._annotations: list[str] = []
        self._categories = {name: number for number, name in enumerate(["nucleus", *CALLS], 1)}

    def add(self, result: Result) -> None:
        image, table = Box.of(result.picture.grids.file.shape), result.table
        about = {"file_name": result.picture.name, "height": image.bottom, "width": image.right}
        self._images.append({"id": len(self._images) + 1, **about})
        noted = table[["cell_id", "score", "call", "verdict", "source"]].fillna(0)
        notes = noted.assign(cell_type=result.reviewed_types).to_dict("records")
        outlines = result.cells_on_file.outlines
        for outline, name, note in zip(outlines, result.named_classes, notes, strict=True):
            parts = outline.parts
            for category, mask in ((name, parts > 0), ("nucleus", parts == NUCLEUS)):
                annotation = {
                    "id": len(self._annotations) + 1,
                    "image_id": len(self._images),
                    "category_id": self._categories.setdefault(category, len(self._categories) + 1),
                    "attributes": note,
                }
                self._annotations.append(json.dumps(annotation | _shape(mask, outline.box, image)))

    def write(self, path: Path) -> None:
        categories = [{"id": number, "name": name} for name, number in self._categories.items()]
        head = {"info": {"description": NOTICE}, "licenses": [], "images": self._images}
        text = json.dumps(head | {"categories": categories})[:-1]
        write_text(path, f'{text}, "annotations": [{",".join(self._annotations)}]}}')


def write_coco(result: Result, path: Path) -> None:
    coco = Coco()
    coco.add(result)
    coco.write(path)


class Format(Exporter):
    def __init__(self, folder: OutputFolder) -> None:
        super().__init__(folder)
        self._coco = Coco()

    def add(self, outcome: Outcome, result: Result) -> None:
        self._coco.add(result)

    def close(self, images: pd.DataFrame) -> None:
        self._coco.write(self.folder.file("coco.json"))
