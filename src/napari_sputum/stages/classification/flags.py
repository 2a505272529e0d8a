"""Reasons to look at a cell again, or why it could not be judged."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.cells import Cells
from napari_sputum.core.vocabulary import DEBRIS, FLAGS, MALIGNANT, UNJUDGED
from napari_sputum.stages.classification.reference import Reference

BLURRED_BELOW = 0.4
SHARED_ABOVE = 0.25
PACKED_WITHIN = 11.0
"""µm between the centres of nuclei that count as packed together."""


def flag(
    cells: Cells,
    calls: pd.DataFrame,
    reference: Reference,
    borderline_from: float,
    pixel_size: float,
) -> Array:
    """Each cell's `FLAGS`, as one text."""
    table, call = cells.table, calls["call"].to_numpy()
    # An edge cannot be sharper than its pixels.
    sharp_enough = BLURRED_BELOW * min(1, (0.3 / pixel_size) ** 0.35)
    raised = {
        "edge": table["at_edge"],
        "blurred": table["sharpness"] < sharp_enough,
        "unfamiliar": reference.unfamiliar(table) & (call != DEBRIS),
        "several nuclei": table["nucleus_count"] > 1,
        "shared cytoplasm": table["shared_border"] > SHARED_ABOVE,
        "small dark cluster": _packed(cells, pixel_size) & (call != MALIGNANT),
        "borderline": (calls["score"] >= borderline_from) & (call != MALIGNANT),
    }
    for code, reason in enumerate(UNJUDGED, 1):
        raised[reason] = raised.get(reason, False) | (table["unjudged"] == code)
    return joined_names(pd.DataFrame({name: np.asarray(raised[name]) for name in FLAGS}))


def small_and_dark(table: pd.DataFrame) -> Mask:
    """Small, dark, unlobed nuclei with little cytoplasm."""
    small = table["nucleus_area_um2"].between(20, 90) & (table["nc_ratio"] > 0.3)
    return np.array(small & (table["nucleus_od"] > 0.35) & (table["circularity"] > 0.8))


def _packed(cells: Cells, pixel_size: float) -> Mask:
    """Small dark nuclei with two or more such neighbours."""
    alike = small_and_dark(cells.table)
    centres = cells.centres[alike] * pixel_size
    alike[alike] = KDTree(centres).query_ball_point(centres, PACKED_WITHIN, return_length=True) >= 3
    return np.asarray(alike)


def joined_names(marks: pd.DataFrame) -> Array:
    """For each row of true and false, the names of its true columns as one text."""
    texts = np.full(len(marks), "", object)
    for name, marked in marks.items():
        rows = np.flatnonzero(marked)
        texts[rows] = np.where(texts[rows] == "", name, texts[rows] + f"; {name}")
    return texts
