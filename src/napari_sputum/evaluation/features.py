"""The features of each class, and the SVM's decision boundary over two of them."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from napari_sputum.core.errors import InputError
from napari_sputum.core.vocabulary import BENIGN, COLOURS, FEATURES, MALIGNANT, PAPER_FEATURES
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.metrics import auc
from napari_sputum.evaluation.study import Study
from napari_sputum.stages.classification.classifier import Classifier

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAIR = ("nc_ratio", "curvature_deg")


def run(study: Study, pair: tuple[str, str] = PAIR) -> list[Finding]:
    table, malignant, _ = study.two_classes()
    cells, labels = study.examples.cells.table, study.examples.labels
    names = [name for name in FEATURES if name in table]
    summary = pd.DataFrame({"feature": names})
    for label in np.unique(labels):
        summary[f"{label}_mean"] = cells.loc[labels == label, names].mean().to_numpy()
        summary[f"{label}_sd"] = cells.loc[labels == label, names].std().to_numpy()
    summary["auc"] = [auc(malignant, table[name].to_numpy()) for name in names]

    def draw(figure: "Figure") -> None:
        for axes, name in zip(figure.subplots(2, 3).ravel(), PAPER_FEATURES, strict=True):
            values = [table[name][~malignant], table[name][malignant]]
            colours = [COLOURS[BENIGN], COLOURS[MALIGNANT]]
            axes.bar(
                [BENIGN, MALIGNANT],
                [v.mean() for v in values],
                yerr=[v.std() for v in values],
                color=colours,
            )
            axes.set_title(FEATURES[name].title, fontsize=10)

    note = "Mean and standard deviation. Below an AUC of 0.5, malignant cells are the lower."
    return [Finding("features", "Features by class", summary, note, draw), _boundary(study, pair)]


def _boundary(study: Study, pair: tuple[str, str]) -> Finding:
    table, malignant, _ = study.two_classes()
    if len(set(pair)) != 2:
        raise InputError("The decision boundary needs two different features.")
    changes = {"classification.method": "svm", "classification.features": pair}
    settings = study.settings.changed(changes).classification
    classifier = Classifier.uncalibrated(table, malignant, settings)
    vectors = (
        classifier.weights["vectors"] * classifier.weights["spread"] + classifier.weights["centre"]
    )
    support = pd.DataFrame(vectors, columns=list(settings.features))
    for name in pair:
        support[name] = np.exp(support[name]) if FEATURES[name].skewed else support[name]

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        spans = [
            (np.geomspace if FEATURES[n].skewed else np.linspace)(
                table[n].min(), table[n].max(), 120
            )
            for n in pair
        ]
        mesh = np.meshgrid(*spans)
        grid = pd.DataFrame({name: values.ravel() for name, values in zip(pair, mesh, strict=True)})
        decision = classifier.decide(grid, settings).reshape(mesh[0].shape)
        axes.contour(
            *mesh, decision, [-1, 0, 1], colors="k", linestyles=[":", "-", ":"], linewidths=1
        )
        for label, rows in ((BENIGN, ~malignant), (MALIGNANT, malignant)):
            axes.scatter(
                table[pair[0]][rows], table[pair[1]][rows], s=9, color=COLOURS[label], label=label
            )
        axes.scatter(
            support[pair[0]],
            support[pair[1]],
            s=32,
            facecolors="none",
            edgecolors="0.3",
            linewidths=0.5,
            label="support vector",
        )
        for axis, name in zip("xy", pair, strict=True):
            axes.set(
                **{
                    f"{axis}label": FEATURES[name].title,
                    f"{axis}scale": "log" if FEATURES[name].skewed else "linear",
                }
            )
        axes.legend()

    note = f"An SVM with σ = {settings.sigma:g}, fitted to all the cells shown. "
    note += "The table lists its support vectors."
    return Finding("decision_boundary", "Decision boundary", support, note, draw)
