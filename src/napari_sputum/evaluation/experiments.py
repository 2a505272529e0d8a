"""Running an experiment by its name."""

from collections.abc import Callable
from typing import Any

from napari_sputum.core.errors import check_known
from napari_sputum.evaluation import (
    classifiers,
    detection,
    features,
    screening,
    segmentation,
    specimens,
    sweeps,
)
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.study import Study

RUNS: dict[str, Callable[..., list[Finding]]] = {
    "screening": screening.run,
    "specimens": specimens.run,
    "detection": detection.run,
    "segmentation": segmentation.run,
    "features": features.run,
    "classifiers": classifiers.run,
    "sweeps": sweeps.run,
}
"""`vocabulary.EXPERIMENTS` has their titles, for the help to show without importing them."""


def run_experiment(name: str, study: Study, **options: Any) -> list[Finding]:
    """Its findings, each marked if the model has seen the images that it was measured on."""
    check_known([name], RUNS, "experiment")
    findings = RUNS[name](study, **options)
    seen, total = study.trained_on, len(study.images)
    warning = (
        f"Optimistic: the model was trained on {seen} of these {total} images. " if seen else ""
    )
    return [
        one._replace(table=one.table.assign(images_trained_on=seen), note=warning + one.note)
        for one in findings
    ]
