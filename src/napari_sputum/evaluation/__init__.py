"""Experiments on labelled images: those of both papers, and the pipeline's own figures."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_sputum.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from napari_sputum.evaluation.study import Finding, Study

EXPERIMENTS = {
    "screening": "The whole pipeline",
    "detection": "Detection: ROC, colour spaces, bins",
    "segmentation": "Segmentation: all methods",
    "features": "Features by class, decision boundary",
    "classifiers": "Classifiers: cross-validation",
    "sweeps": "Sweeps: σ, hidden units, feature sets",
}
"""Each is a module with `run(study)`."""


def run_experiment(name: str, study: "Study", **options: Any) -> "list[Finding]":
    """Its findings, each marked if the model has seen the images that it was measured on."""
    if name not in EXPERIMENTS:
        raise InputError(f"There is no experiment '{name}'; choose from {', '.join(EXPERIMENTS)}.")
    findings: list[Finding] = import_module(f"{__name__}.{name}").run(study, **options)
    seen, total = study.trained_on, len(study.images)
    warning = (
        f"Optimistic: the model was trained on {seen} of these {total} images. " if seen else ""
    )
    return [
        one._replace(table=one.table.assign(images_trained_on=seen), note=warning + one.note)
        for one in findings
    ]


def figure_of(finding: "Finding", size: tuple[float, float] = (8, 5.5)) -> "Figure":
    import textwrap

    from matplotlib.figure import Figure

    figure = Figure(size, layout="constrained")
    figure.suptitle(finding.title, fontweight="bold")
    figure.supxlabel(textwrap.fill(finding.note, int(size[0] * 15)), fontsize=8)
    if finding.draw:
        finding.draw(figure)
    return figure


def save_findings(findings: "Iterable[Finding]", out: Path) -> None:
    """A CSV file for each table, a PNG for each plot, and `notes.txt` to explain them."""
    from napari_sputum.core.atomic import write_text
    from napari_sputum.io.images import OUTPUT_MARKER
    from napari_sputum.io.tables import write_table

    notes = []
    for finding in findings:
        write_table(finding.table, out / f"{finding.name}.csv")
        if finding.draw:
            write_text(out / "plots" / OUTPUT_MARKER, "")
            figure_of(finding).savefig(out / "plots" / f"{finding.name}.png", dpi=130)
        notes.append(f"{finding.name}: {finding.title}\n{finding.note}\n")
    write_text(out / "notes.txt", "\n".join(notes))
