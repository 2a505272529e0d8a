"""A calibrated score, a call and a type for each measured cell."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.cells import Cells
from napari_sputum.core.vocabulary import ARTEFACT, BENIGN, DEBRIS, FEATURES, MALIGNANT, UNSCORED
from napari_sputum.models.cell_types import likeliest_type
from napari_sputum.stages.classification import rules
from napari_sputum.stages.classification.adapter import BASE_CLASSES, LinearAdapter
from napari_sputum.stages.classification.flags import joined_names
from napari_sputum.stages.classification.kernel_adapter import Basis, KernelAdapter
from napari_sputum.stages.classification.likeness import looks_of
from napari_sputum.stages.classification.reference import Reference
from napari_sputum.stages.classification.stage import ClassificationSettings
from napari_sputum.stages.classification.type_matrix import type_matrix, types_for
from napari_sputum.stages.examples import Examples
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

OVERRULED = 1.0
"""The size of a margin whose sign a rule has decided, against the score."""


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
    calls: Array
    classes: Array | None
    """A class of the user's own or else the call, if the model was taught such classes."""


def score_cells(
    cells: Cells, settings: Settings, model: Model, single_cell: Mask | bool = False
) -> Scores:
    chosen, table, adapter = settings.classification, cells.table, model.adapter_for(settings)
    shares = base_probabilities(table, chosen, model.reference_for(settings), single_cell)
    unscored = ~np.isfinite(table[[name for name in FEATURES if name in table]].to_numpy()).all(1)
    if chosen.skip_unjudgeable:
        unscored |= table["unjudged"].to_numpy() > 0
    if isinstance(adapter, LinearAdapter):
        revised = adapter.revise(shares, cells)
        shares = np.column_stack([adapter.share(revised, call) for call in BASE_CLASSES])
        classes = np.array(list(adapter.classes))[revised.argmax(axis=1)]
    shares[unscored] = np.nan
    types = type_matrix(table, shares, model.bundle.manifest.types)
    artefact = types.columns.to_numpy()[types.to_numpy().argmax(axis=1)] == ARTEFACT
    if not isinstance(adapter, LinearAdapter):  # a classifier of nuclei cannot overrule the network
        artefact |= likeliest_type(table) == ARTEFACT

    if isinstance(adapter, KernelAdapter):
        shares, calls, classes = _revised(adapter, cells, shares, artefact, chosen)
        types = type_matrix(table, shares, model.bundle.manifest.types)
    else:
        calls = _calls(table, shares, artefact, chosen)
    if adapter is None or adapter.classes == BASE_CLASSES:
        return Scores(shares[:, 1], shares[:, 2], types, calls, None)
    agrees = pd.Series(classes).map(adapter.classes).to_numpy() == calls
    if isinstance(adapter, LinearAdapter):
        classes = pd.Series(classes).map(adapter.names).to_numpy(str)
    return Scores(shares[:, 1], shares[:, 2], types, calls, np.where(agrees, classes, calls))


def _calls(
    table: pd.DataFrame, shares: Array, artefact: Mask, chosen: ClassificationSettings
) -> Array:
    _, score, debris = shares.T
    malignant = score >= chosen.threshold
    if chosen.method == "rules":
        malignant = rules.fired(table, chosen).sum(axis=1).to_numpy() >= chosen.votes_needed
    if chosen.mitosis_is_malignant:
        malignant |= table["nucleus_count"].to_numpy() > 1
    set_aside = debris >= chosen.debris_threshold
    if chosen.debris == "learned":
        set_aside &= ~malignant | (chosen.method == "rules")
    return np.select(
        [np.isnan(score), set_aside | artefact, malignant], [UNSCORED, DEBRIS, MALIGNANT], BENIGN
    )


def _log_odds(probability: Array) -> Array:
    return np.asarray(logit(probability.clip(1e-9, 1 - 1e-9)))


def _margins(shares: Array, calls: Array, thresholds: Array) -> tuple[Array, Mask]:
    """Of malignancy and of debris, with signs that give these calls; and where a rule set them."""
    margins = _log_odds(shares[:, 1:]) - _log_odds(thresholds)
    said = np.column_stack([calls == MALIGNANT, calls == DEBRIS])
    overruled = (margins > 0) != said
    overruled[said[:, 0], 1] = False
    return np.where(overruled, np.where(said, OVERRULED, -OVERRULED), margins), overruled


def _revised(
    adapter: KernelAdapter,
    cells: Cells,
    shares: Array,
    artefact: Mask,
    chosen: ClassificationSettings,
) -> tuple[Array, Array, Array]:
    """Shares, calls and classes. They are revised at the thresholds that the adapter was taught
    under, so that moving a threshold leaves the scores alone."""
    thresholds, shares = adapter.basis.thresholds, shares.copy()
    then = dict(zip(("threshold", "debris_threshold"), thresholds.tolist(), strict=True))
    before = _calls(cells.table, shares, artefact, chosen.model_copy(update=then))
    classes, after = before.astype(object), before.astype(object)
    if len(rows := np.flatnonzero(before != UNSCORED)):
        margins, overruled = _margins(shares[rows], before[rows], thresholds)
        malignancy, after[rows], classes[rows] = adapter.revise(cells.take(rows), margins)
        changed = after[rows] != before[rows]
        moved = changed | (~overruled[:, 0] & (np.abs(malignancy - margins[:, 0]) > 1e-6))
        rows, changed = rows[moved], changed[moved]
        score = expit(malignancy[moved] + _log_odds(thresholds)[0])
        debris = np.where(changed, (after[rows] == DEBRIS) * (1 - score), shares[rows, 2])
        benign = np.maximum(1 - score - debris * (chosen.debris == "learned"), 1e-12)
        shares[rows] = np.column_stack([benign, score, debris])
    # Where verdicts have overturned a call, no rule brings it back.
    overturned = np.where(after == DEBRIS, DEBRIS, BENIGN)
    overturned = np.where(shares[:, 1] >= chosen.threshold, MALIGNANT, overturned)
    kept = _calls(cells.table, shares, artefact, chosen)
    return shares, np.where(after == before, kept, overturned), classes


def fit_adapter(examples: Examples, settings: Settings, model: Model) -> KernelAdapter:
    """To examples that can all be scored, on top of the model's classifier alone."""
    chosen, reference = settings.classification, model.reference_for(settings)
    untaught = dataclasses.replace(model, adapter=None)
    scores = score_cells(examples.cells, settings, untaught, examples.single_cell)
    shares = np.column_stack([1 - scores.score, scores.score, scores.debris])
    thresholds = np.array([chosen.threshold, chosen.debris_threshold])
    basis = Basis(
        *reference.scaling,
        reference.covariance,
        thresholds,
        looks_of(examples.cells, *reference.scaling),
        _margins(shares, scores.calls, thresholds)[0],
        examples.labels,
        examples.images,
    )
    own = {name: call for name, call in examples.own_classes.items() if name in examples.labels}
    return KernelAdapter.fit(basis, BASE_CLASSES | own)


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
    scores = score_cells(cells, settings, model, single_cell)
    types, extra = types_for(cells.table, scores.calls), {}
    if scores.classes is not None:
        extra["class"] = scores.classes
        types = np.where(scores.classes == scores.calls, types, scores.classes)
    if settings.classification.method == "rules":
        extra["rules_fired"] = joined_names(rules.fired(cells.table, settings.classification))
    return pd.DataFrame({"score": scores.score, "call": scores.calls, "cell_type": types, **extra})
