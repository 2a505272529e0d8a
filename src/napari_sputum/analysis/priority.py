"""How urgently a person should look at a specimen, from two sums over its cells.

The priority's odds are the mean odds of malignancy of the cells that could have raised a false
alarm. A mean, unlike a count or a maximum, does not grow with the size of a benign specimen.
"""

from typing import NamedTuple, Self

import numpy as np

from napari_sputum.core.arrays import Array, Mask

PLAIN_ODDS = 0.05
"""Below these odds a cell is plainly benign, and counts as only part of a look. Otherwise a flood
of squames and neutrophils would hide the tumour cells among them."""
SUREST = 0.999
"""No calibration vouches for a higher score."""
FEW_CELLS = 10
"""Looks that are added to every specimen, so that a handful of cells proves little either way."""
UNKNOWN = 0.5
"""The priority of a specimen about which nothing is known."""


class Evidence(NamedTuple):
    odds: float = 0.0
    """The sum of the cells' odds of malignancy, beyond `PLAIN_ODDS`."""
    looks: float = 0.0

    @classmethod
    def of(cls, scores: Array, cleared: Mask | bool = False) -> Self:
        """Cells that a person has `cleared` remain looks. Scores of NaN count for nothing."""
        scores = np.minimum(np.nan_to_num(scores), SUREST)
        odds = scores / (1 - scores)
        beyond = np.where(cleared, 0, np.maximum(odds - PLAIN_ODDS, 0))
        return cls(float(beyond.sum()), float(np.minimum(odds / PLAIN_ODDS, 1).sum()))


def priority(evidence: Evidence, judged_cells: int, judged_share: float = 1.0) -> float:
    """From 0 to 1. The less of a specimen was judged, the nearer to `UNKNOWN` it must be."""
    seen = judged_share * judged_cells / (judged_cells + FEW_CELLS)
    suspicion = evidence.odds / (evidence.odds + evidence.looks + FEW_CELLS)
    return max(suspicion, UNKNOWN * (1 - seen))
