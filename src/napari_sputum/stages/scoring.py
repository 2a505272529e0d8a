"""A calibrated score, a call and a type for each measured cell."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.cells import Cells
from napari_sputum.core.vocabulary import ARTEFACT, BENIGN, DEBRIS, FEATURES, MALIGNANT, UNSCORED
from napari_sputum.models.cell_types import likeliest_type
from napari_sputum.stages.classification import rules
from napari_sputum.stages.classification.adapter import BASE_CLASSES
from napari_sputum.stages.classification.flags import joined_names
from napari_sputum.stages.classification.reference import Reference
from napari_sputum.stages.classification.stage import ClassificationSettings
from napari_sputum.stages.classification.type_matrix import type_matrix, types_for, with_own_classes
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings


def base_probabilities(
    table: pd.DataFrame,
    settings: ClassificationSettings,
    reference: Reference,
    single_cell: Mask | bool,
) -> Array:
    """Of benign, malignant and debris, before anything that verdicts have taught."""
    abnormal = reference.classifier(settings).probability(table, settings)
    if settings.debris == "learned":
        debris = expit(table["learned_debris"].to_numpy())
        weight = 1 - debris
    else:
        debris = (table["cell_area_um2"].to_numpy() < settings.debris_area) & ~np.array(single_cell)
        weight = 1.0  # the size rule sets a cell aside without any claim about it
    return np.column_stack([(1 - abnormal) * weight, abnormal * weight, debris])


class Scores(NamedTuple):
    """A row for each cell. Where a cell cannot be scored, the numbers are NaN."""

    score: Array
    """Of malignancy."""
    debris: Array
    types: pd.DataFrame
    """The probability of each declared type."""
    classes: Array | None
    """The likeliest of an adapter's classes, if it has some of the user's own."""


def score_cells(
    cells: Cells, settings: Settings, model: Model, single_cell: Mask | bool = False
) -> Scores:
    chosen, table = settings.classification, cells.table
    shares = base_probabilities(table, chosen, model.reference_for(settings), single_cell)
    unscored = ~np.isfinite(table[[name for name in FEATURES if name in table]].to_numpy()).all(1)
    if chosen.skip_unjudgeable:
        unscored |= table["unjudged"].to_numpy() > 0
    classes = None
    if adapter := model.adapter_for(settings):
        revised = adapter.revise(shares, cells)
        shares = np.column_stack([adapter.share(revised, call) for call in BASE_CLASSES])
        if len(adapter.classes) > len(BASE_CLASSES):
            classes = np.where(
                unscored, "", np.array(list(adapter.classes))[revised.argmax(axis=1)]
            )
    shares[unscored] = np.nan
    types = type_matrix(table, shares, model.bundle.manifest.types)
    return Scores(shares[:, 1], shares[:, 2], types, classes)


def classify(
    cells: Cells, settings: Settings, model: Model, single_cell: Mask | bool = False
) -> pd.DataFrame:
    """Score measured cells, and give each a call and a type.

    Parameters
    ----------
    cells
        From `measure`, and `with_embedding` if the settings need it.
    settings
        The classifier and its thresholds. The earlier methods choose the cells that it is
        fitted to.
    model
        Supplies those cells, and anything that verdicts have taught.
    single_cell
        Whether they come from crops, where a small cell is not debris; for all or for each.

    Returns
    -------
    pandas.DataFrame
        For each cell `score`, `call` and `cell_type`; where they apply, `class` and
        `rules_fired`. A cell that cannot be judged has a score of NaN, and is `unscored`.

    Raises
    ------
    InputError
        If the model has no classifier, or its cells lack a chosen feature.

    Examples
    --------
    >>> classify(cells, Settings(), Model())["call"].value_counts()
    """
    chosen, table, adapter = settings.classification, cells.table, model.adapter_for(settings)
    scores = score_cells(cells, settings, model, single_cell)
    extra = {} if scores.classes is None else {"class": scores.classes}
    malignant = scores.score >= chosen.threshold
    if chosen.method == "rules":
        fired = rules.fired(table, chosen)
        malignant = fired.sum(axis=1).to_numpy() >= chosen.votes_needed
        extra["rules_fired"] = joined_names(fired)
    if chosen.mitosis_is_malignant:
        malignant |= table["nucleus_count"].to_numpy() > 1
    set_aside = scores.debris >= chosen.debris_threshold
    if chosen.debris == "learned":
        set_aside &= ~malignant | (chosen.method == "rules")
    set_aside |= scores.types.columns.to_numpy()[scores.types.to_numpy().argmax(axis=1)] == ARTEFACT
    if not adapter:  # verdicts may overrule the network, but a classifier of nuclei may not
        set_aside |= likeliest_type(table) == ARTEFACT
    call = np.select(
        [np.isnan(scores.score), set_aside, malignant], [UNSCORED, DEBRIS, MALIGNANT], BENIGN
    )
    types = types_for(table, call)
    if adapter and scores.classes is not None:
        types = with_own_classes(types, call, scores.classes, adapter.classes)
    return pd.DataFrame({"score": scores.score, "call": call, "cell_type": types, **extra})
