"""How well the priority ranks specimens, and how soon a person meets a tumour cell in them."""

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.analysis.specimens import SpecimenResult, Tally
from napari_sputum.analysis.telling import best_first, urgency
from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.errors import NeedsLabels
from napari_sputum.core.truth import LabelledImage
from napari_sputum.core.vocabulary import MALIGNANT
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.metrics import auc_interval, roc, share_interval
from napari_sputum.evaluation.study import Study, group_of, partners

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCREENFULS = (10, 30)
POSITIVE, NEGATIVE, UNKNOWN = "positive", "negative", "unknown"


def views_to_first(merit: Array, is_tumour: Mask) -> float:
    """The place of the first tumour cell, behind all that tie with it. Infinite if none is here."""
    if not is_tumour.any():
        return np.inf
    return float(1 + np.sum(merit[~is_tumour] >= merit[is_tumour].max()))


def _has_tumour_mark(image: LabelledImage) -> bool:
    return bool((image.marks["label"] == MALIGNANT).any())


def _truth(images: list[LabelledImage]) -> str:
    if any(image.kind == POSITIVE or _has_tumour_mark(image) for image in images):
        return POSITIVE
    clear = (image.kind == NEGATIVE or (image.complete and len(image.marks)) for image in images)
    return NEGATIVE if all(clear) else UNKNOWN


def _thumbnails(image: LabelledImage, result: Result) -> tuple[Array, Mask]:
    """The merit of each cell or group, and whether it is or holds a marked tumour cell."""
    rows = partners(image, result.cells.centres, result.picture.scale)
    rows = rows[(rows >= 0) & (image.marks["label"] == MALIGNANT).to_numpy()]
    merit, groups = urgency(result, {}), result.cluster_ids
    shown = best_first(merit, groups)
    in_marked_group = (groups[shown] > 0) & np.isin(groups[shown], groups[rows])
    return merit[shown], np.isin(shown, rows) | in_marked_group


def _specimens(study: Study) -> pd.DataFrame:
    images: dict[str, list[LabelledImage]] = defaultdict(list)
    thumbnails: dict[str, list[tuple[Array, Mask]]] = defaultdict(list)
    tallies: dict[str, Tally] = defaultdict(Tally)
    for image, picture in study.each():
        cells, name = study.cells_of(image, picture), group_of(image)
        result = Result(picture, cells, study.settings, study.model, single_cell=image.single_cell)
        images[name].append(image)
        thumbnails[name].append(_thumbnails(image, result))
        tallies[name] += Tally.of(result)
    rows = []
    for name, own in images.items():
        specimen, views = SpecimenResult(tallies[name], study.settings.specimen), np.nan
        if any(map(_has_tumour_mark, own)):
            views = views_to_first(*map(np.concatenate, zip(*thumbnails[name], strict=True)))
        rows.append((name, _truth(own), specimen.nucleated_cells, specimen.priority, views))
    return pd.DataFrame(rows, columns=["specimen", "truth", "cells", "priority", "cells_to_view"])


def _draw_roc(truth: Mask, priority: Array, figure: "Figure") -> None:
    alarms, hits = roc(truth, priority)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(alarms / alarms[-1], hits / hits[-1], marker=".")
    axes.set(xlabel="Share of negative specimens", ylabel="Share of positive specimens")


def run(study: Study) -> list[Finding]:
    table = _specimens(study)
    known, views = table[table["truth"] != UNKNOWN], table["cells_to_view"].dropna().to_numpy()
    truth, priority = (known["truth"] == POSITIVE).to_numpy(), known["priority"].to_numpy()
    rows, draw = [], None
    if 0 < truth.sum() < len(truth):
        figure = auc_interval(truth, priority, np.arange(len(truth)))
        rows.append(("priority_auc", *figure, len(truth)))
        draw = partial(_draw_roc, truth, priority)
    if len(views):
        rows.append(("median_cells_to_view", float(np.median(views)), np.nan, np.nan, len(views)))
        for limit in SCREENFULS:
            figure = share_interval(views <= limit, np.ones(len(views)), np.arange(len(views)))
            rows.append((f"tumour_cell_in_first_{limit}", *figure, len(views)))
    if not rows:
        raise NeedsLabels("This needs malignant cells, or both positive and negative specimens.")
    summary = pd.DataFrame(rows, columns=["figure", "value", "low", "high", "count"])
    note = (
        "Each group of images is a specimen, ranked without its verdicts. The ROC needs both "
        "positive and negative ones. Low and high bound a 95% interval."
    )
    about = (
        "Cells are viewed by falling score, and a group takes one place. Only a marked cell counts "
        "as a tumour cell; inf means that none of them was found."
    )
    return [
        Finding("specimens", "Specimens by priority", summary, note, draw),
        Finding("each_specimen", "Each specimen", table, about),
    ]
