"""A bundle's classifiers: for each pair of detection and segmentation, the cells it measures."""

import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd

from napari_sputum.analysis.pipeline import Stages
from napari_sputum.core.vocabulary import BENIGN, LEARNED, MALIGNANT, MEASURED
from napari_sputum.evaluation.metrics import confusion, rates
from napari_sputum.evaluation.study import group_of, partners
from napari_sputum.io.models import save_model
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.classifier import prior_weights
from napari_sputum.stages.classification.reference import Reference
from napari_sputum.stages.classification.rules import RULES, fired
from napari_sputum.stages.declarations import limits
from napari_sputum.stages.detection.stage import DetectionSettings
from napari_sputum.stages.model import Model
from napari_sputum.stages.segmentation.stage import SegmentationSettings
from napari_sputum.stages.settings import Settings, declared
from napari_sputum.training.validation import WITHOUT_PATCHES, Seen

PAPERS_OWN_RULES = {"curvature_above"}


def bundled_settings(bundle: Bundle) -> dict[str, Settings]:
    """For each pair of methods, the settings that its classifier is fitted under."""
    paper = Settings.for_bundle(bundle, "paper")
    pairs = itertools.product(DetectionSettings.methods, SegmentationSettings.methods)
    return {
        f"{detection}.{segmentation}": Settings.for_bundle(bundle).changed(
            {"detection.method": detection, "segmentation.method": segmentation}
        )
        for detection, segmentation in pairs
    } | {f"{paper.detection.method}.{paper.segmentation.method}": paper}


def measure_marked(views: list[Seen], bundle: Bundle) -> dict[str, pd.DataFrame]:
    """For each pair of methods, the marked cells that it finds.

    Their learned features are those of the held-out `views`: the bundle's own patch network
    knows these cells too well to be calibrated on them.
    """
    every = {name: one.changed(WITHOUT_PATCHES) for name, one in bundled_settings(bundle).items()}
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in every}
    for image, pixel_size, seen in views:
        stages = Stages(image.open().field(single_cell=image.single_cell))
        odds = np.vstack([seen.table[list(LEARNED)].to_numpy(), [np.nan] * len(LEARNED)])
        odds = odds[partners(image, seen.centres, pixel_size)]
        known = image.marks.label.isin([BENIGN, MALIGNANT]).to_numpy() & ~np.isnan(odds[:, 0])
        for name, settings in every.items():
            cells = stages.measure(settings, Model(bundle=bundle))
            rows = partners(image, cells.centres, pixel_size)
            usable = known & (rows >= 0)
            tables[name].append(
                cells.table.iloc[rows[usable]].assign(
                    **dict(zip(LEARNED, odds[usable].T, strict=True)),
                    malignant=(image.marks.label[usable] == MALIGNANT).to_numpy(),
                    group=group_of(image),
                )
            )
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}


def marked_as_seen(views: list[Seen]) -> pd.DataFrame:
    """The marked cells that the default methods found, with each data set weighing the same."""
    parts = []
    for image, pixel_size, seen in views:
        rows = partners(image, seen.centres, pixel_size)
        usable = image.marks.label.isin([BENIGN, MALIGNANT]).to_numpy() & (rows >= 0)
        malignant = (image.marks.label[usable] == MALIGNANT).to_numpy()
        marked = seen.table.iloc[rows[usable]]
        parts.append(marked.assign(malignant=malignant, group=group_of(image), source=image.source))
    table = pd.concat([part for part in parts if len(part)], ignore_index=True)
    # To one prior, so that a set's own share of abnormal cells tilts nothing.
    weight = table.groupby("source").malignant.transform(
        lambda one: prior_weights(one.to_numpy(bool)) / len(one)
    )
    return table.assign(weight=weight.to_numpy(float) / weight.mean())


def save_references(tables: dict[str, pd.DataFrame], bundle: Bundle) -> None:
    for name, settings in bundled_settings(bundle).items():
        table, malignant = tables[name], tables[name].malignant.to_numpy(bool)
        weight = table.get("weight", prior_weights(malignant))
        reference = Reference(
            table[[*MEASURED, *LEARNED, "nucleus_count"]].assign(weight=weight),
            malignant,
            np.unique(table.group, return_inverse=True)[1],
            settings.upstream(),
            bundle.manifest.trained_on,
        )
        model = Model(reference=reference, settings=settings, bundle=bundle)
        path = bundle.folder / f"{name}.npz"
        path.unlink(missing_ok=True)
        save_model(model, path)


def fit_rules(table: pd.DataFrame) -> dict[str, Any]:
    """The rule-based classifier's settings that give these cells the best balanced accuracy."""
    chosen = Settings().classification

    def merit(name: str, value: float) -> float:
        trial = chosen.model_copy(update={name: value})
        called = fired(table, trial).sum(axis=1).to_numpy() >= trial.votes_needed
        found = rates(confusion(table.malignant.to_numpy(bool), called))
        return (found["sensitivity"] + found["specificity"]) / 2

    options: dict[str, list[Any]] = {"votes_needed": [2, 3, 4]}
    for feature, name in RULES.values():
        if name not in PAPERS_OWN_RULES:
            low, high = limits(declared(f"classification.{name}"))
            quantiles = np.quantile(table[feature], np.linspace(0.05, 0.95, 19)).clip(low, high)
            options[name] = [float(f"{value:.3g}") for value in quantiles]
    chosen = chosen.model_copy(
        update={name: some[len(some) // 2] for name, some in options.items()}
    )
    for name in [*options] * 4:
        best = max(options[name], key=functools.partial(merit, name))
        chosen = chosen.model_copy(update={name: best})
    return {f"classification.{name}": getattr(chosen, name) for name in options}
