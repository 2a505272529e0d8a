"""How the whole pipeline does against the marks and masks. A missed cell counts against it."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import LabelImage, Mask
from napari_sputum.core.truth import LabelledImage, PixelTruth
from napari_sputum.core.vocabulary import ARTEFACT, BENIGN, CELL_TYPES, DEBRIS, MALIGNANT
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.matching import REACH, pair_up
from napari_sputum.evaluation.metrics import (
    auc_interval,
    confusion,
    interval,
    quotient,
    rate_interval,
    rates,
    share_interval,
)
from napari_sputum.evaluation.study import Study, group_of, partners

NUCLEUS_REACH = 4.5
"""µm between the centres of a masked nucleus and its partner, at most."""

Shares = dict[str, tuple[Any, Any]]
"""For each figure, one image's part of its numerator and denominator."""


def score_marks(
    image: LabelledImage, table: pd.DataFrame, pixel_size: float
) -> tuple[Shares, pd.DataFrame]:
    """Shares, and the marked cells' `abnormal` and `score`, from an image's calls."""
    nucleated = table[table["cell_type"] != ARTEFACT]
    if not image.single_cell:  # a marked cell that was set aside has not been found
        table = table[table["call"].isin([BENIGN, MALIGNANT])]
    rows = partners(image, table[["y", "x"]].to_numpy(), pixel_size)
    known = image.marks["label"].isin([BENIGN, MALIGNANT]).to_numpy()
    rows, marks = rows[known], image.marks[known]
    call, score = np.append(table["call"], "")[rows], np.append(table["score"].fillna(0), 0)[rows]
    abnormal, high = marks["label"].to_numpy() == MALIGNANT, marks["high_grade"].to_numpy(bool)
    normal = ~abnormal & ((rows >= 0) | image.single_cell)
    shares: Shares = {
        "cells_found": (np.sum(rows >= 0), len(rows)),
        "sensitivity": (np.sum(call[abnormal] == MALIGNANT), abnormal.sum()),
        "specificity": (np.isin(call[normal], [BENIGN, DEBRIS]).sum(), normal.sum()),
        "high_grade_sensitivity": (np.sum(call[high] == MALIGNANT), high.sum()),
    }
    if len(marks) and image.complete and not image.single_cell and not abnormal.any():
        shares["false_alarms_per_negative_field"] = np.sum(table["call"] == MALIGNANT), 1
    if image.kind == "negative":
        alarms = np.sum(table["call"] == MALIGNANT)
        shares["negative_cells_called_malignant"] = alarms, len(nucleated)
    if "kind" in marks and image.single_cell:
        typed = marks["kind"].isin(CELL_TYPES).to_numpy()
        agrees = np.append(table["cell_type"], "")[rows] == marks["kind"].to_numpy()
        shares["type_accuracy"] = agrees[typed].sum(), typed.sum()
    return shares, pd.DataFrame({"abnormal": abnormal, "score": score, "group": group_of(image)})


def _score_drawn(image: LabelledImage, result: Result) -> Shares:
    """A cell that a person had to add was missed, even if it has no verdict."""
    if image.annotations is None or image.single_cell:
        return {}
    reach = REACH / result.picture.scale
    drawn = np.reshape([outline.centre for outline in image.annotations.drawn], (-1, 2))
    unmarked = pair_up(drawn, image.marks[["y", "x"]].to_numpy(float), reach) < 0
    found = pair_up(drawn, result.cells.centres, reach)[unmarked] >= 0
    return {"cells_found": (found.sum(), len(found))}


def _score_pixels(result: Result, truth: PixelTruth) -> Shares:
    cells, nuclei = result.cells.labels(truth.box)
    shares: Shares = {}
    for name, known, labels in (
        ("nucleus_dice", truth.nucleus, nuclei),
        ("cell_dice", truth.cell, cells),
    ):
        if (known == 1).any() and (known == 0).any():
            shares[name] = rates(confusion(known, labels > 0))["dice"], 1
    if not result.single_cell and truth.nucleus.min() >= 0:
        count = int((parts := truth.nuclei()).max())
        centres = np.reshape(ndimage.center_of_mass(parts > 0, parts, range(1, count + 1)), (-1, 2))
        found = result.cells.centres[truth.box.holds(*result.cells.centres.T)]
        paired = pair_up(centres + truth.box[:2], found, NUCLEUS_REACH / result.picture.scale)
        shares["nucleus_f1"] = 2 * np.sum(paired >= 0), count + len(found)
    if truth.instances is not None:
        families = np.append(0, result.arrays["parent_id"])[cells]
        shares["cells_outlined"] = _outlined(truth.instances, families, truth.known())
    return shares


def _outlined(true: LabelImage, found: LabelImage, known: Mask) -> tuple[int, int]:
    """How many true cells have a found one with an IoU above a half; and how many there are."""
    true, found = true[known], found[known]
    both = (true > 0) & (found > 0)
    (ours, theirs), shared = np.unique([true[both], found[both]], axis=1, return_counts=True)
    areas = np.bincount(true)
    union = areas[ours] + np.bincount(found)[theirs] - shared
    return int(np.sum(2 * shared > union)), int(np.count_nonzero(areas[1:]))


def summarise(shares: list[tuple[str, Shares]], marked: pd.DataFrame) -> pd.DataFrame:
    """Each figure with its interval, from the shares of each (group, image)."""
    parts: dict[str, list[Any]] = defaultdict(list)
    for group, own in shares:
        for name, (part, whole) in own.items():
            parts[name] += [(group, part, whole)] if whole else []

    rows = []
    for name in filter(parts.get, parts):
        groups, part, whole = map(np.array, zip(*parts[name], strict=True))
        if name.endswith("_dice"):
            figure = interval(quotient(part, whole), groups)
        elif name == "false_alarms_per_negative_field":
            figure = rate_interval(part, whole, groups)
        else:
            figure = share_interval(part, whole, groups)
        rows.append((name, *figure, whole.sum()))
    if marked["abnormal"].nunique() == 2:
        truth, score = marked["abnormal"].to_numpy(bool), marked["score"].to_numpy()
        rows.append(("auc", *auc_interval(truth, score, marked["group"].to_numpy()), len(marked)))
    return pd.DataFrame(rows, columns=["figure", "value", "low", "high", "count"])


def run(study: Study) -> list[Finding]:
    shares, marked = [], []
    for image, picture in study.each():
        cells = study.cells_of(image, picture)
        result = Result(picture, cells, study.settings, study.model, single_cell=image.single_cell)
        own, scores = score_marks(image, pd.DataFrame(result.arrays), picture.scale)
        marked.append(scores)
        every = [
            own,
            _score_drawn(image, result),
            *(_score_pixels(result, truth) for truth in image.pixels()),
        ]
        shares += [(group_of(image), one) for one in every]
    note = "Low and high bound a 95% interval from resampling specimens. A missed cell scores 0."
    return [Finding("screening", "The whole pipeline", summarise(shares, pd.concat(marked)), note)]
