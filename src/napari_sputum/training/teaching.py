"""Making a new model from labelled cells, and measuring what that gains."""

import dataclasses
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_sputum.analysis.examples import Examples
from napari_sputum.core.errors import InputError
from napari_sputum.core.truth import with_calls
from napari_sputum.core.vocabulary import BENIGN, FEATURES, MALIGNANT
from napari_sputum.evaluation.metrics import auc
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.adapter import BASE_CLASSES, LinearAdapter
from napari_sputum.stages.classification.classifier import FEWEST_CELLS
from napari_sputum.stages.classification.folds import folds
from napari_sputum.stages.classification.reference import Reference
from napari_sputum.stages.model import Model
from napari_sputum.stages.scoring import base_probabilities
from napari_sputum.stages.settings import Settings


class Gain(NamedTuple):
    """Before teaching, and after it on held-out folds."""

    cells: int
    accuracy: tuple[float, float]
    auc: tuple[float, float]
    grouped: bool

    def __str__(self) -> str:
        text = f"{self.cells} verdicts: agreement {self.accuracy[0]:.0%} → {self.accuracy[1]:.0%}"
        if not np.isnan(self.auc[0]):
            text += f", AUC {self.auc[0]:.2f} → {self.auc[1]:.2f}"
        by = "by specimen" if self.grouped else "within one specimen, so optimistic"
        return f"{text} (cross-validated {by})."


def teach(model: Model, examples: Examples, settings: Settings) -> tuple[Model, Gain]:
    """The model with an adapter fitted to all these examples, in place of any earlier one."""
    counts = Counter(examples.labels.tolist())
    if sum(count >= FEWEST_CELLS for count in counts.values()) < 2:
        have = ", ".join(f"{count} {label}" for label, count in counts.most_common()) or "none"
        raise InputError(
            f"Retraining needs at least {FEWEST_CELLS} verdicts in each of two classes. "
            f"So far: {have}. The most uncertain cells teach most."
        )
    marks = with_calls(pd.DataFrame({"label": sorted(counts)}), examples.own_classes)
    classes = BASE_CLASSES | dict(zip(marks["given"], marks["label"], strict=True))
    fitted_here = model.reference and not model.reference.bundled
    reference = (model if fitted_here else Model(bundle=model.bundle)).reference_for(settings)
    cells, labels = examples.cells, examples.labels
    base = base_probabilities(cells.table, settings.classification, reference, examples.single_cell)

    after = np.empty((len(labels), len(classes)))
    for out in folds(labels, examples.groups, 5):
        trial = LinearAdapter.fit(base[~out], cells.take(~out), labels[~out], classes)
        after[out] = trial.revise(base[out], cells.take(out))
    adapter = LinearAdapter.fit(base, cells, labels, classes)
    names = np.array(list(classes))
    malignant = np.array([classes[label] == MALIGNANT for label in labels])
    gain = Gain(
        len(labels),
        (
            np.mean(names[base.argmax(axis=1)] == labels),
            np.mean(names[after.argmax(axis=1)] == labels),
        ),
        (auc(malignant, base[:, 1]), auc(malignant, adapter.share(after, MALIGNANT))),
        len(set(examples.groups)) > 1,
    )
    taught = dataclasses.replace(
        model,
        name=f"Model of {examples.source}",
        reference=reference,
        adapter=adapter,
        settings=settings,
        taught_on=f"{len(labels)} verdicts from {examples.source}",
        seen=model.seen | examples.images,
    )
    return taught, gain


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
        seen=examples.images,
        bundle=bundle,
    )
