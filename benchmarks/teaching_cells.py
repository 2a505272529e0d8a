"""Labelled cells as a bundle measures them, kept on the disk between runs of a benchmark."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

import napari_sputum as sputum
from benchmarks.common import DATA
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells
from napari_sputum.core.field import GLASS
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT
from napari_sputum.evaluation.study import partners
from napari_sputum.io.datasets import read_dataset

CACHE = Path(__file__).parent / ".cache"
LEUKOCYTES = ("neutrophil", "lymphocyte")
FIELD_WIDTH, GAP = 1400, 16
CELLS_TO_A_SPECIMEN = 50


class Pool(NamedTuple):
    cells: Cells
    truth: Array
    """The right call of each."""
    specimens: Array


def _laid_out(cutouts: list[Array]) -> tuple[Array, Array]:
    """Cells that were cut out on white, in rows on glass; and for each pixel, whose it is."""
    corners, top, left, bottom = [], GAP, GAP, 0
    for cutout in cutouts:
        if left + cutout.shape[1] > FIELD_WIDTH:
            top, left = bottom + GAP, GAP
        corners.append((top, left))
        left, bottom = left + cutout.shape[1] + GAP, max(bottom, top + len(cutout))
    rgb = np.full((bottom + GAP, FIELD_WIDTH + GAP, 3), GLASS, np.uint8)
    owner = np.full(rgb.shape[:2], -1)
    for number, ((top, left), cutout) in enumerate(zip(corners, cutouts, strict=True)):
        window = np.s_[top : top + len(cutout), left : left + cutout.shape[1]]
        rgb[window], owner[window] = cutout * (GLASS / 255), number
    return rgb, owner


def _cutout(name: str) -> Array:
    rgb = np.array(Image.open(DATA / "lung-cells" / "images" / name).convert("RGB"))
    stained = np.argwhere(rgb.min(axis=2) < 250)
    (top, left), (bottom, right) = stained.min(axis=0), stained.max(axis=0) + 1
    return rgb[top:bottom, left:right]


def _lung_fields(model: sputum.Model, split: str) -> Iterator[tuple[Cells, Array]]:
    """The set names no patients, so cells are dealt at random onto one field to a specimen."""
    table = pd.read_csv(DATA / "lung-cells" / "labels.csv")
    table = table[table["split"] == split].sample(frac=1, random_state=0)
    kinds = table["abnormal"] == 1, table["cell_type"].isin(LEUKOCYTES), table["cell_type"].notna()
    truth = np.select(kinds, [MALIGNANT, DEBRIS, BENIGN], "")
    for rows in np.array_split(np.arange(len(table)), round(len(table) / CELLS_TO_A_SPECIMEN)):
        rgb, owner = _laid_out([_cutout(name) for name in table["image"].iloc[rows]])
        result = sputum.analyze(rgb, 0.25, model=model)
        # Of several objects in one cut-out, the largest nucleus stands for it.
        order = np.argsort(-result.arrays["nucleus_area_um2"])
        owners = owner[tuple(result.cells.centres[order].round().astype(int).T)]
        owners, first = np.unique(owners, return_index=True)
        found, known = order[first[owners >= 0]], truth[rows[owners[owners >= 0]]]
        # A benign cell without a type may be a leukocyte, so the model decides that.
        untyped = np.where(result.arrays["call"][found] == DEBRIS, DEBRIS, BENIGN)
        yield result.cells.take(found), np.where(known == "", untyped, known)


def _cric_fields(model: sputum.Model, split: str) -> Iterator[tuple[Cells, Array]]:
    """No leukocyte is marked, so the unmarked objects that the model calls debris count as such."""
    for image in read_dataset(DATA / "cric", split):
        picture = image.open()
        result = sputum.analyze(picture.read(), picture.scale, model=model)
        truth = np.where(result.arrays["call"] == DEBRIS, DEBRIS, "").astype(object)
        rows = partners(image, result.cells.centres, picture.scale)
        truth[rows[rows >= 0]] = image.marks["label"][rows >= 0]
        yield result.cells.take(truth != ""), truth[truth != ""].astype(str)


FIELDS = {"lung": _lung_fields, "cric": _cric_fields}


def pool(name: str, model: sputum.Model, split: str) -> Pool:
    path = CACHE / f"{name}-{split}-{model.bundle.digest}.pickle"
    if not path.exists():
        cells, truths = zip(*FIELDS[name](model, split), strict=True)
        specimens = np.repeat(np.arange(len(cells)), [len(some) for some in cells])
        CACHE.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(Pool(Cells.joined(cells), np.hstack(truths), specimens)))
    measured: Pool = pickle.loads(path.read_bytes())
    return measured
