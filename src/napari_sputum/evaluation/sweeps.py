"""Paper A's searches: the SVM's σ, the ANN's hidden units, and pairs and triples of features."""

import itertools
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from napari_sputum.core.arrays import Array
from napari_sputum.core.parallel import in_parallel
from napari_sputum.core.vocabulary import PAPER_FEATURES
from napari_sputum.evaluation.classifiers import FOLDS, folds_note, splits
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.metrics import auc, confusion, rates
from napari_sputum.evaluation.study import Study
from napari_sputum.stages.classification.classifier import Classifier, prior_weights
from napari_sputum.stages.classification.stage import ClassificationSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIGMAS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.5, 2.0)
HIDDEN_UNITS = range(5, 11)
SUBSETS = [subset for size in (2, 3) for subset in itertools.combinations(PAPER_FEATURES, size)]


def _decisions(
    table: pd.DataFrame,
    malignant: Array,
    groups: Array,
    settings: ClassificationSettings,
    count: int = FOLDS,
) -> Array:
    """Held-out decisions; with the classes weighted equally, above 0 is malignant."""

    def decide(out: Array) -> Array:
        balanced = table[~out].assign(weight=prior_weights(malignant[~out], 0.5))
        classifier = Classifier.uncalibrated(balanced, malignant[~out], settings)
        return classifier.decide(table[out], settings)

    decisions, held_out = np.empty(len(table)), splits(malignant, groups, count)
    for out, some in zip(held_out, in_parallel(decide, held_out), strict=True):
        decisions[out] = some
    return decisions


def _figures(malignant: Array, decisions: Array) -> dict[str, float]:
    counts = confusion(malignant, decisions > 0)
    found = rates(counts)
    del found["dice"]
    return {"errors": counts[1] + counts[2], **found, "auc": auc(malignant, decisions)}


def _variant(study: Study, method: str, name: str, value: Any) -> ClassificationSettings:
    changes = {"classification.method": method, f"classification.{name}": value}
    return study.settings.changed(changes).classification


def _sweep(study: Study, method: str, name: str, values: list[Any]) -> pd.DataFrame:
    cells = study.two_classes()
    rows = []
    for done, value in enumerate(values):
        study.progress(done / len(values))
        figures = _figures(cells[1], _decisions(*cells, _variant(study, method, name, value)))
        rows.append({name: " + ".join(value) if isinstance(value, tuple) else value, **figures})
    return pd.DataFrame(rows)


def _curve(name: str, title: str, table: pd.DataFrame, note: str) -> Finding:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for column in ("sensitivity", "specificity", "accuracy", "auc"):
            axes.plot(table.iloc[:, 0], table[column], "o-", label=column)
        axes.set_xlabel(table.columns[0])
        axes.legend()

    return Finding(name, title, table, note, draw)


def _nested_choice(study: Study) -> tuple[dict[str, float], str]:
    """What choosing the best subset is really worth: the choice is made inside each fold."""
    table, malignant, groups = study.two_classes()
    options = [_variant(study, "svm", "features", subset) for subset in SUBSETS]
    decisions, chosen = np.empty(len(table)), Counter[str]()
    held_out = splits(malignant, groups, 5)
    for done, out in enumerate(held_out):
        study.progress(done / len(held_out))
        inner = table[~out], malignant[~out], groups[~out]
        best = max(options, key=lambda one: np.mean((_decisions(*inner, one, 3) > 0) == inner[1]))
        decisions[out] = Classifier.uncalibrated(*inner[:2], best).decide(table[out], best)
        chosen[" + ".join(best.features)] += 1
    return _figures(malignant, decisions), chosen.most_common(1)[0][0]


def run(study: Study) -> list[Finding]:
    note = f"{folds_note(*study.two_classes()[1:])} Picking the best row flatters it."
    subsets = _sweep(study, "svm", "features", SUBSETS).sort_values("errors", kind="stable")
    honest, favourite = _nested_choice(study)
    subsets = pd.concat(
        [pd.DataFrame([{"features": "chosen inside each fold", **honest}]), subsets]
    )

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        top = subsets.head(16)[::-1]
        axes.plot(top["accuracy"], top["features"], "o")
        axes.set_xlabel("Accuracy")
        axes.tick_params(axis="y", labelsize=8)

    nested = f"{note} The first row does not: it is nested, and most often chose {favourite}."
    return [
        _curve(
            "sigma", "The SVM's kernel width", _sweep(study, "svm", "sigma", list(SIGMAS)), note
        ),
        _curve(
            "hidden_units",
            "The ANN's hidden units",
            _sweep(study, "ann", "hidden_units", list(HIDDEN_UNITS)),
            note,
        ),
        Finding("feature_sets", "Pairs and triples of features", subsets, nested, draw),
    ]
