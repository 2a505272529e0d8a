"""Searching one stage's settings against painted truth."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from napari_sputum.core.errors import InputError, NeedsLabels
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.evaluation.metrics import confusion, rates
from napari_sputum.evaluation.study import Sample, Study, group_of
from napari_sputum.stages.classification.folds import folds
from napari_sputum.stages.declarations import choices, limits
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings, declared

LEFT_ALONE = {
    "method",
    "hopfield_iterations",
    "fuzzy_iterations",
    "cytoplasm_reach",
    "find_mitosis",
}
"""The user's choice, a matter of time, or something that pixel overlap cannot judge."""
PASSES = 3
WORTHWHILE = 0.001
"""The least gain in Dice for which a setting is moved."""
MOST_PIXELS = 16_000_000


class Tuning(NamedTuple):
    settings: Settings
    """The best found; or the old ones, if the best did worse on the held-out images."""
    changes: dict[str, Any]
    before: float
    after: float
    """Mean Dice on the held-out images."""
    tuned_on: int
    held_out: int
    seen: frozenset[str]
    """Content hashes of the images that new `settings` were tuned or chosen on."""

    def recorded_in(self, model: Model) -> Model:
        """So that a later evaluation on these images is marked as optimistic."""
        return dataclasses.replace(model, seen=model.seen | self.seen)

    def __str__(self) -> str:
        if not self.changes:
            return f"Nothing beat the present settings (held-out Dice {self.before:.3f})."
        moved = ", ".join(f"{declared(key).title} → {value}" for key, value in self.changes.items())
        verdict = "Applied" if self.after >= self.before else "Not applied, being worse"
        return (
            f"Dice {self.before:.3f} → {self.after:.3f} on {self.held_out} held-out image(s), "
            f"after tuning on {self.tuned_on}. {verdict}: {moved}."
        )


def mean_dice(samples: list[Sample], settings: Settings, model: Model, stage: str) -> float:
    """Of the cell mask for detection, and of the nuclei for segmentation."""

    def dice(sample: Sample) -> float:
        if stage == "detection":
            truth, found = sample.truth.cell, sample.stages.detect(settings, model).mask
        else:
            truth, found = sample.truth.nucleus, sample.stages.segment(settings, model).nuclei > 0
        return rates(confusion(truth, sample.cut(found)))["dice"]

    return float(np.mean([dice(sample) for sample in samples]))


def _alternatives(key: str, value: Any) -> list[Any]:
    info = declared(key)
    if isinstance(value, bool):
        return [not value]
    if choices(info):
        return [option for option in choices(info) if option != value]
    low, high = limits(info)
    if isinstance(value, int) and high - low < 10:
        values = np.arange(low, high + 1)
    elif low > 0:
        values = value * np.array([0.5, 0.75, 1.33, 2])
    else:
        values = value + (high - low) * np.array([-0.5, -0.18, -0.06, 0.06, 0.18, 0.5])
    return sorted({type(value)(float(f"{one:.2g}")) for one in values.clip(low, high)} - {value})


def search(
    samples: list[Sample], settings: Settings, model: Model, stage: str,
    progress: Progress = no_progress, fixed: frozenset[str] = frozenset(),
) -> Settings:  # fmt: skip
    """Coordinate ascent over the settings that the stage's method reads."""
    keys = [key for key in settings.in_use([stage]) if key.split(".")[1] not in LEFT_ALONE | fixed]
    tried = {settings: mean_dice(samples, settings, model, stage)}
    for sweep in range(PASSES):
        start = settings
        for done, key in enumerate(keys):
            for value in _alternatives(key, settings.value(key)):
                progress((sweep + done / len(keys)) / PASSES)
                trial = settings.changed({key: value})
                if trial not in tried:
                    tried[trial] = mean_dice(samples, trial, model, stage)
                if tried[trial] > tried[settings] + WORTHWHILE:
                    settings = trial
        if settings == start:
            break
    return settings


def autotune(study: Study, stage: str) -> Tuning:
    """Tune on about two thirds of the specimens, and judge on the rest."""
    if stage not in ("detection", "segmentation"):
        raise InputError(f"Auto-tune takes detection or segmentation, not {stage!r}.")
    samples, pixels = [], 0
    for sample in study.samples():
        truth = sample.truth.cell if stage == "detection" else sample.truth.nucleus
        if (truth == 1).any() and (truth == 0).any():
            samples.append(sample)
            if (pixels := pixels + truth.size) > MOST_PIXELS and len(samples) >= 3:
                break
    if len(samples) < 2:
        wanted = "cell and background" if stage == "detection" else "nucleus and its surroundings"
        raise NeedsLabels(
            f"Auto-tune needs {wanted} painted on two images: one to tune on, one to check on."
        )
    groups = np.array([group_of(sample.image) for sample in samples])
    out = min(folds(np.zeros(len(samples)), groups, 3), key=np.sum)
    tuning, checking = (
        [s for s, held in zip(samples, out, strict=True) if held == side] for side in (False, True)
    )
    old, best = study.settings, search(tuning, study.settings, study.model, stage, study.progress)
    before, after = (mean_dice(checking, one, study.model, stage) for one in (old, best))
    changes = {key: value for key, value in best.in_use([stage]).items() if value != old.value(key)}
    kept = best if after >= before else old
    seen = frozenset(study.hash_of(sample.image) for sample in samples if kept != old)
    return Tuning(kept, changes, before, after, len(tuning), len(checking), seen)
