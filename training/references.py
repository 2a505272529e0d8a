"""The bundled classifiers: for each pair of detection and segmentation, the cells it measures."""

import dataclasses
import itertools
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from napari_sputum.catalogue import BENIGN, LEARNED, MALIGNANT, MEASURED
from napari_sputum.classification.classifier import prior_weights
from napari_sputum.classification.model import Model, Reference
from napari_sputum.evaluation.study import group_of, partners
from napari_sputum.io.models import save_model
from napari_sputum.pipeline import Stages
from napari_sputum.settings import DetectionMethod, SegmentationMethod, Settings
from napari_sputum.truth import LabelledImage

FIELD_STEP = 3
"""The default and paper pipelines measure every field; the other pairs, one in this many."""


def bundled_settings() -> list[Settings]:
    """For each pair of methods, the settings that its classifier is fitted under."""
    paper = Settings.preset("paper")
    pairs = itertools.product(get_args(DetectionMethod), get_args(SegmentationMethod))
    return [
        paper
        if pair == (paper.detection.method, paper.segmentation.method)
        else Settings().changed({"detection.method": pair[0], "segmentation.method": pair[1]})
        for pair in pairs
    ]


def name_of(settings: Settings) -> str:
    return f"{settings.detection.method}.{settings.segmentation.method}"


def weighted(table: pd.DataFrame) -> pd.DataFrame:
    """Each data set to the same prior, so that its own share of abnormal cells tilts nothing."""
    weight = table.groupby("source").malignant.transform(
        lambda one: prior_weights(one.to_numpy(bool))
    )
    return table.assign(weight=weight.to_numpy(float))


def reference_of(table: pd.DataFrame, settings: Settings, credit: str) -> Reference:
    return Reference(
        weighted(table)[[*MEASURED, *LEARNED, "nucleus_count", "weight"]].reset_index(drop=True),
        table.malignant.to_numpy(bool),
        np.unique(table.group, return_inverse=True)[1],
        settings.upstream(),
        f"{len(table):,} {credit}",
    )


def measure_marked(
    images: list[LabelledImage], held_out_odds: dict[str, np.ndarray], every: list[Settings]
) -> dict[str, pd.DataFrame]:
    """By `name_of`, the marked cells that each pipeline finds.

    Their learned features are `held_out_odds`, from patch networks that had not seen them: the
    final network knows these cells too well to be calibrated on them.
    """
    tables: dict[str, list[pd.DataFrame]] = {name_of(settings): [] for settings in every}
    for number, image in enumerate(image for image in images if len(image.marks)):
        stages = Stages(image.open().field(single_cell=image.single_cell))
        odds = held_out_odds[f"{image.source}/{image.name}"]
        for settings in every:
            is_preset = settings in (Settings(), Settings.preset("paper"))
            if not (is_preset or image.single_cell or number % FIELD_STEP == 0):
                continue
            plain = {"classification.debris": "small", "classification.features": ["nc_ratio"]}
            cells = stages.measure(settings.changed(plain), Model())
            rows = partners(image, cells.centres, stages.field.pixel_size)
            usable = (
                (rows >= 0) & image.marks.label.isin([BENIGN, MALIGNANT]) & ~np.isnan(odds[:, 0])
            )
            table = cells.table.iloc[rows[usable]].assign(
                **dict(zip(LEARNED, odds[usable].T, strict=True)),
                malignant=(image.marks.label[usable] == MALIGNANT).to_numpy(),
                group=group_of(image),
                source=image.source,
            )
            tables[name_of(settings)].append(table)
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}


def train(tables: dict[str, pd.DataFrame], folder: Path, credit: str) -> None:
    for settings in bundled_settings():
        if (name := name_of(settings)) in tables:
            reference = reference_of(tables[name], settings, credit)
            model = dataclasses.replace(Model(), reference=reference, settings=settings)
            save_model(model, folder / f"{name}.npz")
