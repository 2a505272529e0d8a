"""Cell types: how each call's probability divides among them, and which one a call goes with."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from napari_sputum.core.arrays import Array
from napari_sputum.core.vocabulary import BENIGN, CELL_TYPES, DEBRIS, MALIGNANT, OTHER, TUMOUR
from napari_sputum.models.cell_types import likeliest_type, network_probabilities


def type_matrix(table: pd.DataFrame, shares: Array, declared: Sequence[str]) -> pd.DataFrame:
    """A column for each declared type, from the `shares` of benign, malignant and debris.

    The patch network divides each share among its types. Without its opinion, the only types
    are `tumour` and `other`.
    """
    benign, malignant, debris = shares.T
    # The size rule claims all of a small cell for debris, and yet leaves it its score.
    tumour = (1 - debris) * malignant / np.maximum(benign + malignant, 1e-300)
    network = network_probabilities(table)
    if not network:
        return pd.DataFrame({TUMOUR: tumour, OTHER: 1 - tumour})
    of_call = {MALIGNANT: tumour, DEBRIS: debris, BENIGN: np.maximum(1 - tumour - debris, 0)}
    columns = {}
    for name in declared:
        call = CELL_TYPES[name]
        whole = sum(network[other] + 1e-300 for other in network if CELL_TYPES[other] == call)
        columns[name] = of_call[call] * (network[name] + 1e-300) / whole if call else 0.0
    return pd.DataFrame(columns)


def types_for(table: pd.DataFrame, calls: Array) -> Array:
    """For each cell, the likeliest of the types that go with this call."""
    types = np.full(len(table), OTHER, object)
    types[calls == MALIGNANT] = TUMOUR
    for call in (BENIGN, DEBRIS):
        among = [name for name, its_call in CELL_TYPES.items() if its_call == call]
        types[calls == call] = likeliest_type(table, among)[calls == call]
    return types
