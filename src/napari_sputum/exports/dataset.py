"""A data set folder for `train` and `evaluate`. It holds people's labels only."""

import imagecodecs
import numpy as np
import pandas as pd

from napari_sputum.analysis.pipeline import tiles
from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.atomic import write_text
from napari_sputum.core.truth import cell_truth
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT, OTHER, TUMOUR, UNSURE, CountsAs
from napari_sputum.exports.folder import Exporter, OutputFolder
from napari_sputum.io import datasets
from napari_sputum.io.tables import write_table

MASK_OF_PAINT = np.array(
    [datasets.UNLABELLED, datasets.OTHER, datasets.CYTOPLASM, datasets.NUCLEUS, datasets.DEBRIS],
    np.uint8,
)
COLUMNS = ["image", "group", "pixel_size_um"]
SETTLED = {MALIGNANT: TUMOUR, BENIGN: OTHER, DEBRIS: OTHER}
"""The type that a verdict settles. The model's guess at the rest is no ground truth."""


class Format(Exporter):
    def __init__(self, folder: OutputFolder) -> None:
        super().__init__(folder)
        self._images: list[tuple[object, ...]] = []
        self._points: list[tuple[object, ...]] = []
        self._single_cell = False
        self._classes: dict[str, CountsAs] = {}

    def add(self, outcome: Outcome, result: Result) -> None:
        notes, picture = result.annotations, result.picture
        self._single_cell = result.single_cell
        self._classes.update(outcome.own_classes)
        for tile in tiles(picture) if notes.has_labels else []:
            paint = notes.checked(tile)
            verdicts = [v for v in notes.verdicts if v.label != UNSURE and tile.holds(v.y, v.x)]
            if not paint.any() and not verdicts:
                continue
            name = outcome.name + (f".{tile.top}-{tile.left}" if picture.is_slide else "") + ".png"
            self.folder.file(f"dataset/images/{name}").write_bytes(
                imagecodecs.png_encode(picture.read(tile), level=1)
            )
            if paint.any():
                self.folder.file(f"dataset/masks/{name}").write_bytes(
                    imagecodecs.png_encode(MASK_OF_PAINT[paint], level=1)
                )
            for truth in cell_truth(notes, [tile]) if notes.extents else []:
                self.folder.file(f"dataset/instances/{name}").write_bytes(
                    imagecodecs.png_encode(np.asarray(truth.instances, np.uint16), level=1)
                )
            self._images.append(about := (name, outcome.specimen, picture.scale))
            self._points += [
                (*about, v.x - tile.left, v.y - tile.top, v.label, SETTLED.get(v.label, v.label))
                for v in verdicts
            ]

    def close(self, images: pd.DataFrame) -> None:
        description = datasets.Description(
            single_cell=self._single_cell,
            masks_mark=["cytoplasm", "nucleus"],
            complete=False,
            classes=self._classes,
        )
        write_text(self.folder.file("dataset/dataset.json"), description.model_dump_json())
        write_table(
            pd.DataFrame(self._images, columns=COLUMNS), self.folder.file("dataset/labels.csv")
        )
        write_table(
            pd.DataFrame(self._points, columns=[*COLUMNS, "x", "y", "label", "cell_type"]),
            self.folder.file("dataset/points.csv"),
        )
