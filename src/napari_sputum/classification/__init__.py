"""Classification: a calibrated score and a call for each measured cell."""

import numpy as np
import pandas as pd
from scipy.special import expit

from napari_sputum.arrays import Array
from napari_sputum.catalogue import BENIGN, DEBRIS, MALIGNANT, UNSCORED
from napari_sputum.cells import Cells
from napari_sputum.classification import rules
from napari_sputum.classification.model import Model, Reference
from napari_sputum.settings import ClassificationSettings, Settings


def base_probabilities(
    table: pd.DataFrame,
    settings: ClassificationSettings,
    reference: Reference,
    single_cell: Array | bool,
) -> Array:
    """Of benign, malignant and debris, before any lesson from the user's verdicts."""
    abnormal = reference.classifier(settings).probability(table, settings)
    if settings.debris == "learned":
        debris = expit(table["learned_debris"].to_numpy())
    else:
        debris = (table["cell_area_um2"].to_numpy() < settings.debris_area) * ~np.array(single_cell)
    # The size rule sets a cell aside without any claim about it, so the score stays.
    weight = 1 - debris * (settings.debris == "learned")
    return np.column_stack([(1 - abnormal) * weight, abnormal * weight, debris])


def classify(
    cells: Cells, settings: Settings, model: Model, single_cell: Array | bool = False
) -> pd.DataFrame:
    """A row for each cell: `score` and `call`, and where they apply `class` and `rules_fired`."""
    chosen, table = settings.classification, cells.table
    probabilities = base_probabilities(table, chosen, model.reference_for(settings), single_cell)
    _, score, debris = probabilities.T
    extra = {}
    lesson = model.lesson_for(settings)
    if lesson:
        probabilities = lesson.revise(probabilities, cells)
        score, debris = (lesson.share(probabilities, call) for call in (MALIGNANT, DEBRIS))
        if len(lesson.classes) > 3:
            extra["class"] = np.array(list(lesson.classes))[probabilities.argmax(axis=1)]
    malignant = score >= chosen.threshold
    if chosen.method == "rules":
        fired = rules.fired(table, chosen)
        malignant = fired.sum(axis=1).to_numpy() >= chosen.votes_needed
        extra["rules_fired"] = joined_names(fired)
    if chosen.mitosis_is_malignant:
        malignant |= table["nucleus_count"].to_numpy() > 1
    set_aside = debris >= chosen.debris_threshold
    if chosen.debris == "learned":
        set_aside &= ~malignant | (chosen.method == "rules")
    call = np.select([np.isnan(score), set_aside, malignant], [UNSCORED, DEBRIS, MALIGNANT], BENIGN)
    return pd.DataFrame({"score": score, "call": call, **extra})


def joined_names(marks: pd.DataFrame) -> Array:
    """For each row of true and false, the names of its true columns as one text."""
    codes = marks.to_numpy(bool) @ (1 << np.arange(marks.shape[1]))
    distinct, index = np.unique(codes, return_inverse=True)
    texts = ["; ".join(n for bit, n in enumerate(marks) if code >> bit & 1) for code in distinct]
    return np.array(texts, object)[index]
