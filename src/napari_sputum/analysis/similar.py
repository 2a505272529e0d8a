"""A cell's nearest neighbours in looks, across images."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.stages.classification.likeness import SAME_TYPE, looks_of


def most_similar(
    result: Result, row: int, among: Iterable[Result], count: int = 100
) -> pd.DataFrame:
    """The cells that look most like one cell, nearest first.

    Parameters
    ----------
    result, row
        The cell, by its position in `result.cells`.
    among
        One or more results to search, made with the same settings and bundle. If `result` is one
        of them, the cell itself comes first.
    count
        The most to list.

    Returns
    -------
    pandas.DataFrame
        `image`, `y` and `x` in its picture, and `distance`: below 1 for cells of one type.
    """
    scaling = result.model.reference_for(result.settings).scaling
    wanted = SAME_TYPE.scaled(looks_of(result.cells.take(np.array([row])), *scaling))
    tables = []
    for other in among:
        distance = np.linalg.norm(
            SAME_TYPE.scaled(looks_of(other.cells, *scaling)) - wanted, axis=1
        )
        rows = np.argsort(distance, kind="stable")[:count]
        table = other.cells.table[["y", "x"]].iloc[rows]
        tables.append(table.assign(image=other.picture.name, distance=distance[rows]))
    nearest = pd.concat(tables, ignore_index=True).dropna().nsmallest(count, "distance")
    return nearest[["image", "y", "x", "distance"]].reset_index(drop=True)
