"""Cohesive groups of cells: sheets, balls and moulded rows.

They are found from the table of a whole image, so tiles do not cut them and no pixel is read.
"""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from napari_sputum.core.arrays import Array, Indices, Mask
from napari_sputum.core.cells import Cells
from napari_sputum.core.vocabulary import (
    ARTEFACT,
    DEBRIS,
    LYMPHOCYTE,
    MACROPHAGE,
    MALIGNANT,
    NEUTROPHIL,
    NOT_CYTOLOGY,
    UNJUDGED,
)
from napari_sputum.models.cell_types import likeliest_type

FEWEST_CELLS = 3
LEAST_SHARED_BORDER = 0.1
REACH = 1.2
"""Nuclei of touching cells lie within this many times the sum of the cells' radii."""
WIDEST_GAP = 10.0
"""µm between neighbouring nuclei. Mature squames that merely overlap keep theirs further apart."""
FARTHEST = 30.0
"""µm between their centres, which bounds the search."""
LEAST_CROWDING = 0.15
"""The nuclei's share of a group's area. A pile of squames has less."""
MOST_MACROPHAGE_NC_RATIO = 0.7
"""A cell in a crowd that has less cytoplasm is likely epithelial, whatever its type."""
AREAS = ("nucleus_area_um2", "cell_area_um2")


def find_clusters(cells: Cells, calls: Array, doubtful: Mask, pixel_size: float) -> Indices:
    """Each cell's group, numbered from 1 in the order of the cells; 0 if it is in none.

    Debris joins a group only if it is `doubtful`: small-cell carcinoma passes for lymphocytes.
    """
    table, types = cells.table, likeliest_type(cells.table)
    loose = np.isin(types, [NEUTROPHIL, ARTEFACT]) & (calls != MALIGNANT)
    loose |= ((calls == DEBRIS) | (types == LYMPHOCYTE)) & ~doubtful & (calls != MALIGNANT)
    loose |= table["unjudged"].to_numpy() == UNJUDGED.index(NOT_CYTOLOGY) + 1
    rows = np.flatnonzero(~loose & (table["shared_border"].to_numpy() >= LEAST_SHARED_BORDER))
    ids = np.zeros(len(cells), np.int64)
    if len(rows) < FEWEST_CELLS:
        return ids
    group = _joined(cells, rows, pixel_size)
    families = np.unique(np.column_stack([group, table["family"].to_numpy()[rows]]), axis=0)
    # Macrophages crowd without cohering, but a few in a group may be mistyped tumour cells.
    is_macrophage = (types == MACROPHAGE) & (calls != MALIGNANT)
    is_macrophage &= table["nc_ratio"].to_numpy() < MOST_MACROPHAGE_NC_RATIO
    kept = np.bincount(families[:, 0]) >= FEWEST_CELLS
    kept &= 2 * np.bincount(group, is_macrophage[rows]) <= np.bincount(group)
    nuclei, whole = (np.bincount(group, table[name].to_numpy()[rows]) for name in AREAS)
    kept &= nuclei >= LEAST_CROWDING * whole
    ids[rows] = (np.cumsum(kept) * kept)[group]
    return ids


def _joined(cells: Cells, rows: Indices, pixel_size: float) -> Indices:
    """A number for each of these cells, shared along every chain of neighbours."""
    centres = cells.centres[rows] * pixel_size
    nucleus, cell = (np.sqrt(cells.table[name].to_numpy()[rows] / np.pi) for name in AREAS)
    pairs = KDTree(centres).query_pairs(FARTHEST, output_type="ndarray")
    distance = np.hypot(*(centres[pairs[:, 0]] - centres[pairs[:, 1]]).T)
    reach = np.minimum(REACH * cell[pairs].sum(axis=1), nucleus[pairs].sum(axis=1) + WIDEST_GAP)
    pairs = pairs[distance <= reach]
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(rows), len(rows)))
    return np.asarray(connected_components(links, directed=False)[1])


def describe_clusters(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each group, from the rows of `cells.csv`."""
    groups = table.groupby(["image", "cluster_id"])
    nucleus, area = groups["nucleus_area_um2"], groups["cell_area_um2"].sum()
    columns = {
        "x": groups["x"].mean(),
        "y": groups["y"].mean(),
        "nuclei": groups.size(),
        "area_um2": area,
        "crowding": nucleus.sum() / area,
        "mean_nucleus_area_um2": nucleus.mean(),
        "nucleus_area_cv": nucleus.std() / nucleus.mean(),
        "top_score": groups["score"].max(),
    }
    return pd.DataFrame(columns).reset_index()
