"""Making a new model from labelled cells, if it tests no worse than the present one."""

import dataclasses
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.truth import with_calls
from napari_sputum.core.vocabulary import BENIGN, FEATURES, MALIGNANT, UNSCORED
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.classifier import FEWEST_CELLS
from napari_sputum.stages.classification.folds import folds
from napari_sputum.stages.classification.kernel_adapter import KernelAdapter
from napari_sputum.stages.classification.reference import Reference
from napari_sputum.stages.classification.revision import FEWEST_CONFIRMING
from napari_sputum.stages.examples import Examples, KeptExamples
from napari_sputum.stages.model import Model
from napari_sputum.stages.scoring import classify, fit_adapter
from napari_sputum.stages.settings import Settings
from napari_sputum.training.gain import Gain, changes_in

FOLDS = 5
MOST_EXAMPLES = 800
"""Fitting takes time with the cube of their number, and scoring in proportion to it."""


def teach(
    model: Model,
    examples: Examples,
    settings: Settings,
    results: Iterable[Result] = (),
    withdrawn: Collection[str] = (),
) -> tuple[Model, Gain]:
    """Teach a model these examples, along with those that it keeps of other images.

    Parameters
    ----------
    model, settings
        The present ones, with which the examples were measured.
    examples
        Those that cannot be scored are left out.
    results
        In which to look for the calls that change.
    withdrawn
        Content hashes of further images whose kept examples no longer hold.

    Returns
    -------
    model : Model
        The taught one; or the present one, if that tests better.
    gain : Gain
        The test, and the calls that change.

    Raises
    ------
    InputError
        If there are too few examples, or nothing says what one of their classes counts as.
    """
    with_calls(pd.DataFrame({"label": examples.labels}), examples.own_classes)
    own_cells = model.reference if model.reference and not model.reference.bundled else None
    untaught = dataclasses.replace(model, reference=own_cells, adapter=None)
    examples = _with_kept(examples, model, settings, withdrawn)
    calls = classify(examples.cells, settings, untaught, examples.single_cell)["call"]
    examples = examples.take((calls != UNSCORED).to_numpy())
    if (count := len(examples.labels)) < FEWEST_CELLS:
        raise InputError(
            f"Retraining needs at least {FEWEST_CELLS} verdicts on cells that can be scored. "
            f"So far: {count}."
        )
    examples = examples.take(_evenly_by_class(examples.labels))

    adapter = fit_adapter(examples, settings, untaught)
    gain = Gain.measured(examples, *_left_out(model, untaught, adapter, examples, settings))
    if not gain.adopted:
        return model, gain
    taught = dataclasses.replace(
        untaught,
        name=f"Model of {examples.source}",
        adapter=adapter,
        settings=settings,
        taught_on=f"{gain.cells} verdicts from {examples.source}",
        seen=model.seen | set(examples.images.tolist()),
        examples=KeptExamples.of(examples),
        calibrated=gain.calibrated,
    )
    changes = changes_in(results, taught, settings)
    return taught, gain._replace(
        changes=changes if changes.images else None, advice=_advice(adapter)
    )


def _with_kept(
    examples: Examples, model: Model, settings: Settings, withdrawn: Collection[str]
) -> Examples:
    if model.examples is None:
        return examples
    others = ~np.isin(model.examples.images, [*examples.images, *withdrawn])
    if not others.any():
        return examples
    bundle = model.bundle if settings.needs_embedding else None
    both = model.examples.restored(bundle, others).followed_by(examples)
    return both._replace(source=f"{examples.source} and earlier teaching")


def _evenly_by_class(labels: Array) -> Array:
    """The rows of at most `MOST_EXAMPLES`. Only the largest classes lose any."""
    shuffled = pd.Series(labels).sample(frac=1, random_state=0)
    turns = shuffled.groupby(shuffled).cumcount()
    return np.sort(turns.sort_values(kind="stable").index[:MOST_EXAMPLES])


def _left_out(
    present: Model, untaught: Model, adapter: KernelAdapter, examples: Examples, settings: Settings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each example as the present and the new model call it, when fitted without its specimen."""
    tables: tuple[list[pd.DataFrame], list[pd.DataFrame]] = [], []
    earlier = present.adapter
    for out in folds(examples.calls, examples.groups, FOLDS):
        held, rows = examples.take(out), np.flatnonzero(out)
        if isinstance(earlier, KernelAdapter):
            unseen = earlier.fitted_to(~np.isin(earlier.basis.images, held.images))
            before = dataclasses.replace(present, adapter=unseen)
        else:  # one of format 1 cannot be made to forget
            before = present if present.seen.isdisjoint(held.images) else untaught
        after = dataclasses.replace(untaught, adapter=adapter.fitted_to(~out))
        for parts, model in zip(tables, (before, after), strict=True):
            parts.append(classify(held.cells, settings, model, held.single_cell).set_axis(rows))
    return pd.concat(tables[0]).sort_index(), pd.concat(tables[1]).sort_index()


def _advice(adapter: KernelAdapter) -> str:
    revision = adapter.malignancy
    for answer, kind in ((True, MALIGNANT), (False, BENIGN)):
        disputed = np.any((revision.answers != answer) & ((revision.margins > 0) == answer))
        if disputed and (count := revision.confirmations(answer)) < FEWEST_CONFIRMING:
            return (
                f"Wrong {kind} calls are corrected more widely once you have also confirmed "
                f"{FEWEST_CONFIRMING} right ones; so far {count}."
            )
    return ""


def fit_afresh(examples: Examples, settings: Settings, bundle: Bundle) -> Model:
    """A model whose classifier has seen these benign and malignant cells and no others."""
    known = np.isin(examples.calls, [BENIGN, MALIGNANT])
    table = examples.cells.table[known].reset_index(drop=True)
    reference = Reference(
        table[[name for name in (*FEATURES, "nucleus_count") if name in table]],
        examples.calls[known] == MALIGNANT,
        np.unique(examples.groups[known], return_inverse=True)[1],
        settings.upstream(),
        f"{known.sum():,} cells of {examples.source}",
    )
    reference.classifier(settings.classification)
    return Model(
        f"Model of {examples.source}",
        reference,
        settings=settings,
        seen=frozenset(examples.images.tolist()),
        bundle=bundle,
    )
