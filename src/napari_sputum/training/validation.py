"""Every training image as the pipeline calls it with a patch network that never saw its group."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_sputum.analysis.pipeline import Stages
from napari_sputum.core.cells import Cells
from napari_sputum.core.truth import LabelledImage
from napari_sputum.evaluation.screening import score_marks, summarise
from napari_sputum.evaluation.study import group_of
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.features.stage import with_embedding
from napari_sputum.stages.model import Model
from napari_sputum.stages.scoring import classify
from napari_sputum.stages.settings import Settings
from napari_sputum.training.material import laboratory_of

THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8)
WITHOUT_PATCHES = {"classification.debris": "small", "classification.features": ["nc_ratio"]}


class Seen(NamedTuple):
    image: LabelledImage
    pixel_size: float
    cells: Cells


def held_out(
    images: Mapping[LabelledImage, int],
    bundle: Bundle,
    by_fold: list[Bundle],
    by_laboratory: Mapping[str, Bundle],
) -> tuple[list[Seen], list[Seen]]:
    """The images without their fold, and those that can be seen without their whole laboratory."""
    settings, model = Settings.for_bundle(bundle).changed(WITHOUT_PATCHES), Model(bundle=bundle)
    without_fold, without_laboratory = [], []
    for image, fold in images.items():
        if image.marks.empty and image.kind != "negative":
            continue
        field = image.open().field(single_cell=image.single_cell)
        cells = Stages(field).measure(settings, model)
        without_fold.append(
            Seen(image, field.pixel_size, with_embedding(field, cells, by_fold[fold]))
        )
        if other := by_laboratory.get(laboratory_of(image.source)):
            without_laboratory.append(
                Seen(image, field.pixel_size, with_embedding(field, cells, other))
            )
    return without_fold, without_laboratory


def figures(views: list[Seen], settings: Settings, model: Model) -> pd.DataFrame:
    """Each data set's figures, with intervals."""
    tables = {}
    for source in dict.fromkeys(view.image.source for view in views):
        shares, marked = [], []
        for image, pixel_size, cells in (view for view in views if view.image.source == source):
            calls = classify(cells, settings, model, image.single_cell)
            own, scores = score_marks(image, cells.table.join(calls), pixel_size)
            shares.append((group_of(image), own))
            marked.append(scores)
        tables[source] = summarise(shares, pd.concat(marked)).set_index("figure")
    return pd.concat(tables)


def report(without_fold: list[Seen], without_laboratory: list[Seen], model: Model) -> Iterator[str]:
    settings = model.preset()
    yield f"By group:\n{figures(without_fold, settings, model).round(3).to_string()}"
    sweep = {
        threshold: figures(
            without_fold, settings.changed({"classification.threshold": threshold}), model
        ).value
        for threshold in THRESHOLDS
    }
    yield f"By threshold:\n{pd.DataFrame(sweep).round(3).to_string()}"
    if without_laboratory:
        table = figures(without_laboratory, settings, model)
        yield f"By laboratory:\n{np.round(table, 3).to_string()}"
