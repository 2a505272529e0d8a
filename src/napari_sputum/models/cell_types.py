"""The patch network's opinion, as the columns that are kept with each cell."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from napari_sputum.core.arrays import Array
from napari_sputum.core.vocabulary import BENIGN, CELL_TYPES, DEBRIS, LEARNED, MALIGNANT, OTHER
from napari_sputum.models.bundle import Patch


def type_column(cell_type: str) -> str:
    """The column of measured cells that holds the patch network's probability of a type."""
    return f"probability_{cell_type}"


def learned_odds(outputs: Array, patch: Patch) -> Array:
    """Log-odds (N, 2): of tumour against the benign types, and of debris against the rest."""
    if not patch.gives_types:
        return outputs
    calls = np.array([CELL_TYPES[name] for name in patch.outputs])

    def logit(*wanted: str) -> Array:
        return np.asarray(logsumexp(outputs[:, np.isin(calls, wanted)], axis=1))

    atypia = logit(MALIGNANT) - logit(BENIGN)
    return np.column_stack([atypia, logit(DEBRIS) - logit(MALIGNANT, BENIGN)])


def learned_columns(outputs: Array, patch: Patch) -> dict[str, Array]:
    """The `LEARNED` features, and each type's probability if the network tells types apart."""
    outputs = outputs.astype(float)
    columns = dict(zip(LEARNED, learned_odds(outputs, patch).T, strict=True))
    if patch.gives_types:
        names = map(type_column, patch.outputs)
        columns.update(zip(names, softmax(outputs, axis=1).T, strict=True))
    return columns


def network_probabilities(table: pd.DataFrame) -> dict[str, Array]:
    """By type. Empty unless a patch network that tells types apart has seen these cells."""
    known = [name for name in CELL_TYPES if type_column(name) in table]
    return {name: table[type_column(name)].to_numpy() for name in known}


def likeliest_type(table: pd.DataFrame, among: Collection[str] = CELL_TYPES) -> Array:
    """Each cell's type as the patch network sees it, or `other` if it has no opinion."""
    known = {name: p for name, p in network_probabilities(table).items() if name in among}
    if not known:
        return np.full(len(table), OTHER, object)
    return np.asarray(np.array(list(known), object)[np.argmax(list(known.values()), axis=0)])
