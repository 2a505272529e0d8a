"""Each cell as it stands after a person's verdicts, for whatever judges a whole specimen."""

from collections.abc import Mapping

import numpy as np

from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.vocabulary import ARTEFACT, DEBRIS, MACROPHAGE, MALIGNANT
from napari_sputum.models.cell_types import type_column

OwnClasses = Mapping[str, str]
"""The call that each of the user's own classes counts as."""


def verdict_calls(result: Result, own_classes: OwnClasses) -> Array:
    """What each cell's verdict counts as, or ''."""
    calls = result.verdicts.copy()
    for name, call in own_classes.items():
        calls[result.verdicts == name] = call
    return calls


def usable_scores(result: Result) -> Array:
    """The model's scores, but 0 where an object was set aside whatever its score."""
    columns = result.arrays
    set_aside = columns["cell_type"] == ARTEFACT
    if result.settings.classification.debris == "small":
        set_aside |= columns["call"] == DEBRIS
    return np.where(set_aside, 0.0, columns["score"])


def suspected(result: Result) -> Mask:
    """The cells that the model calls malignant or borderline, whatever their verdicts."""
    doubtful = usable_scores(result) >= result.settings.classification.borderline_score
    return np.asarray(doubtful | (result.arrays["call"] == MALIGNANT))


def macrophage_certainty(result: Result) -> Array:
    """The network's probability for each macrophage, or 1 if it has a class of that name.

    Macrophages do not cohere, so the network's word counts for nothing inside a group.
    """
    named = (result.verdicts == MACROPHAGE) | (result.arrays.get("class", "") == MACROPHAGE)
    probability = np.asarray(result.cells.table.get(type_column(MACROPHAGE), 0.0))
    probability = np.where(result.cluster_ids > 0, 0.0, probability)
    return np.where(result.reviewed_types == MACROPHAGE, np.where(named, 1.0, probability), 0.0)
