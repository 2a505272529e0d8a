"""Gathering the cells that people have judged, for teaching and for evaluation."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells
from napari_sputum.core.picture import Picture
from napari_sputum.core.vocabulary import UNSURE
from napari_sputum.stages.examples import Examples, portraits_of


class Judged(NamedTuple):
    """The labelled cells of one image."""

    picture: Picture
    cells: Cells
    labels: Array
    specimen: str
    single_cell: bool

    @classmethod
    def of(cls, result: Result, specimen: str) -> "Judged":
        rows = ~np.isin(result.verdicts, ["", UNSURE])
        cells, labels = result.cells.take(rows), result.verdicts[rows]
        return cls(result.picture, cells, labels, specimen, result.single_cell)


def _groups(specimens: Array, pictures: Array) -> Array:
    """A number for each row, shared by the rows that a specimen or a picture links."""
    first, second = (np.unique(one, return_inverse=True)[1] for one in (specimens, pictures))
    count = len(first)
    links = coo_array((np.ones(count), (first, count + second)), shape=(2 * count, 2 * count))
    return np.asarray(connected_components(links, directed=False)[1][first])


def examples_of(judged: Iterable[Judged], source: str, own_classes: Mapping[str, str]) -> Examples:
    """Of one or more images. A cell that was judged in two copies of an image counts once."""
    cells, rows = [], []
    for one in judged:
        cells.append(one.cells)
        columns = {
            "label": one.labels,
            "specimen": one.specimen,
            "single_cell": one.single_cell,
            "image": one.picture.digest,
            "pixels": one.picture.pyramid.digest,
            "portrait": portraits_of(one.picture, one.cells.centres),
        }
        rows.append(one.cells.table[["y", "x"]].assign(**columns))
    table = pd.concat(rows)
    examples = Examples(
        Cells.joined(cells),
        table["label"].to_numpy(str),
        _groups(table["specimen"].to_numpy(str), table["pixels"].to_numpy(str)),
        table["single_cell"].to_numpy(bool),
        table["image"].to_numpy(str),
        table["portrait"].to_numpy(object),
        source,
        own_classes,
    )
    return examples.take(~table.duplicated(["pixels", "y", "x"]).to_numpy())
