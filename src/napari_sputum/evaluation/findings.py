"""What an experiment finds, and how that is drawn and saved."""

import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from napari_sputum.core.atomic import write_text
from napari_sputum.io.images import OUTPUT_MARKER
from napari_sputum.io.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Finding(NamedTuple):
    name: str
    title: str
    table: pd.DataFrame
    note: str = ""
    draw: "Callable[[Figure], None] | None" = None


def figure_of(finding: Finding, size: tuple[float, float] = (8, 5.5)) -> "Figure":

    from matplotlib.figure import Figure

    figure = Figure(size, layout="constrained")
    figure.suptitle(finding.title, fontweight="bold")
    figure.supxlabel(textwrap.fill(finding.note, int(size[0] * 15)), fontsize=8)
    if finding.draw:
        finding.draw(figure)
    return figure


def save_findings(findings: Iterable[Finding], out: Path) -> None:
    """A CSV file for each table, a PNG for each plot, and `notes.txt` to explain them."""

    notes = []
    for finding in findings:
        write_table(finding.table, out / f"{finding.name}.csv")
        if finding.draw:
            write_text(out / "plots" / OUTPUT_MARKER, "")
            figure_of(finding).savefig(out / "plots" / f"{finding.name}.png", dpi=130)
        notes.append(f"{finding.name}: {finding.title}\n{finding.note}\n")
    write_text(out / "notes.txt", "\n".join(notes))
