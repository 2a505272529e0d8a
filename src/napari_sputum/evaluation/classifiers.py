"""Every classifier in 10-fold cross-validation, with scaling and calibration inside the folds."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import NeedsLabels
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.metrics import (
    auc,
    auc_interval,
    confusion,
    rates,
    roc,
    share_interval,
)
from napari_sputum.evaluation.study import Study
from napari_sputum.stages.classification.classifier import Classifier
from napari_sputum.stages.classification.folds import folds
from napari_sputum.stages.classification.stage import ClassificationSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FOLDS = 10


def splits(malignant: Array, groups: Array, count: int = FOLDS) -> list[Array]:
    """`folds`, each of which leaves both classes to train on."""
    held_out = folds(malignant, groups, count)
    if any(len(set(malignant[~out])) < 2 for out in held_out):
        raise NeedsLabels("Cross-validation needs each class in at least two specimens.")
    return held_out


def folds_note(malignant: Array, groups: Array) -> str:
    count = len(set(groups))
    if count == 1:
        return f"{FOLDS} folds within one specimen, which is optimistic."
    note = f"{min(FOLDS, count)} folds that keep each specimen together."
    for name, side in (("benign", ~malignant), ("malignant", malignant)):
        if (share := np.unique(groups[side], return_counts=True)[1].max() / side.sum()) > 0.5:
            note += f" Unreliable: one specimen holds {share:.0%} of the {name} cells."
    return note


def cross_validate(
    table: pd.DataFrame, malignant: Array, groups: Array, settings: ClassificationSettings,
    step: Callable[[], None],
) -> tuple[Array, Array]:  # fmt: skip
    """Each cell's score and call from the folds that did not hold it."""
    score, called = np.empty(len(table)), np.empty(len(table), bool)
    for out in splits(malignant, groups):
        step()
        classifier = Classifier.fit(table[~out], malignant[~out], groups[~out], settings)
        score[out] = classifier.probability(table[out], settings)
        called[out] = score[out] >= settings.threshold
        if settings.method == "rules":
            called[out] = classifier.decide(table[out], settings) >= settings.votes_needed
    return score, called


def run(study: Study) -> list[Finding]:
    table, malignant, groups = study.two_classes()
    methods = ClassificationSettings.methods
    figures, matrices, scores = [], [], {}
    steps = iter(np.linspace(0, 1, len(methods) * FOLDS))

    for method in methods:
        settings = study.settings.changed({"classification.method": method}).classification
        score, called = cross_validate(
            table, malignant, groups, settings, lambda: study.progress(next(steps))
        )
        scores[method], right = score, called == malignant
        among = {
            "sensitivity": malignant,
            "specificity": ~malignant,
            "accuracy": np.ones_like(right),
        }
        for name, rows in among.items():
            figures.append((method, name, *share_interval(right & rows, rows, groups)))
        figures.append((method, "auc", *auc_interval(malignant, score, groups)))
        matrices.append((method, *confusion(malignant, called)))
    columns = ["method", "true_negative", "false_positive", "false_negative", "true_positive"]

    def draw_roc(figure: "Figure") -> None:
        axes = figure.subplots()
        for method, score in scores.items():
            alarms, hits = roc(malignant, score)
            axes.plot(
                alarms / alarms[-1],
                hits / hits[-1],
                label=f"{method}, AUC {auc(malignant, score):.3f}",
            )
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity")
        axes.legend(loc="lower right")

    def draw_matrices(figure: "Figure") -> None:
        for axes, (method, *counts) in zip(figure.subplots(2, 2).ravel(), matrices, strict=False):
            axes.imshow(
                np.reshape(counts, (2, 2)),
                cmap="Blues",
                vmin=0,
                vmax=2 * max(counts),
                aspect="auto",
            )
            for index, count in enumerate(counts):
                axes.text(index % 2, index // 2, count, ha="center", va="center")
            axes.set_xticks([0, 1], ["called benign", "called malignant"])
            axes.set_yticks([0, 1], ["benign", "malignant"])
            axes.set_title(
                f"{method}: accuracy {rates(np.array(counts))['accuracy']:.3f}", fontsize=10
            )

    chosen = study.settings.classification
    note = f"{folds_note(malignant, groups)} Features: {', '.join(chosen.features)}; "
    note += f"threshold {chosen.threshold:g}. Only cells that were found count."
    summary = pd.DataFrame(figures, columns=["method", "figure", "value", "low", "high"])
    return [
        Finding("classifiers", "Classifiers, with 95% intervals", summary, note, draw_roc),
        Finding(
            "confusion",
            "Confusion matrices",
            pd.DataFrame(matrices, columns=columns),
            note,
            draw_matrices,
        ),
    ]
