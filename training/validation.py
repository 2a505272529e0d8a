"""Grouped cross-validation of the patch network and the classifier on top of it."""

from pathlib import Path

import numpy as np
import pandas as pd

from napari_sputum.catalogue import BENIGN, LEARNED, MALIGNANT
from napari_sputum.cells import Cells
from napari_sputum.classification import classify
from napari_sputum.classification.model import Model
from napari_sputum.evaluation.screening import score_marks, summarise
from napari_sputum.evaluation.study import group_of
from napari_sputum.networks import patch
from napari_sputum.settings import Settings
from training import patch_network
from training.loop import FOLDS, deal_folds
from training.patch_network import Seen
from training.references import reference_of

THRESHOLDS = (0.1, 0.15, 0.19, 0.25, 0.3, 0.5)


def held_out(views: list[Seen], work: Path, steps: int, seed: int) -> list[Seen]:
    """The views, with learned features from a network that never saw their group."""
    fold = deal_folds([view.image for view in views])
    for number in range(FOLDS):
        if not (path := work / f"fold-{number}.onnx").exists():
            patch_network.train(
                [v for v in views if fold[v.image] != number], path, steps, seed + number
            )
    return [embedded(view, work / f"fold-{fold[view.image]}.onnx") for view in views]


def embedded(view: Seen, network: Path) -> Seen:
    name = str(network.resolve().with_suffix(""))
    embedding, odds = patch.embed_resampled(view.grid, view.cells.centres, network=name)
    table = view.cells.table.assign(**dict(zip(LEARNED, odds.T.astype(float), strict=True)))
    return view._replace(cells=Cells(table, embedding, view.cells.outlines))


def odds_of_marks(views: list[Seen]) -> dict[str, np.ndarray]:
    """For each image, the learned features of its marks; NaN where no cell was found."""
    return {
        f"{view.image.source}/{view.image.name}": np.vstack(
            [view.cells.table[list(LEARNED)].to_numpy(), [np.nan] * 2]
        )[view.partner]
        for view in views
    }


def marked_cells(view: Seen) -> pd.DataFrame:
    usable = (view.partner >= 0) & view.image.marks.label.isin([BENIGN, MALIGNANT])
    return view.cells.table.iloc[view.partner[usable]].assign(
        malignant=(view.image.marks.label[usable] == MALIGNANT).to_numpy(),
        group=group_of(view.image),
        source=view.image.source,
    )


def figures(views: list[Seen], settings: Settings) -> pd.DataFrame:
    """Each data set's figures, from views that are `held_out`."""
    fold = deal_folds([view.image for view in views])
    models = []
    for number in range(FOLDS):
        table = pd.concat([marked_cells(view) for view in views if fold[view.image] != number])
        models.append(Model(reference=reference_of(table, settings, "")))
    tables = []
    for source in dict.fromkeys(view.image.source for view in views):
        shares, marked = [], []
        for view in (view for view in views if view.image.source == source):
            calls = classify(view.cells, settings, models[fold[view.image]], view.image.single_cell)
            pixel_size = patch.PIXEL_SIZE / view.grid.step
            own, scores = score_marks(view.image, view.cells.table.join(calls), pixel_size)
            shares.append((group_of(view.image), own))
            marked.append(scores)
        tables.append(summarise(shares, pd.concat(marked)).assign(source=source))
    return pd.concat(tables).set_index(["source", "figure"])


def report(views: list[Seen]) -> str:
    """The default settings' figures with intervals, and what other thresholds would give."""
    sweep = {
        threshold: figures(views, Settings().changed({"classification.threshold": threshold})).value
        for threshold in THRESHOLDS
    }
    by_threshold = pd.DataFrame(sweep).round(3).to_string()
    return f"{figures(views, Settings()).round(3)}\n\nBy threshold:\n{by_threshold}"
