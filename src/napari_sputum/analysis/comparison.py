"""What differs between two results for one image."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_sputum.analysis.corrections import cells_at
from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array, Indices

NEW, RESIZED = "new", "resized"
RESIZED_FROM = 0.1
"""The change in the area of a cell or its nucleus from which it is worth a look."""


class Comparison(NamedTuple):
    table: pd.DataFrame
    """The later results' cells that differ: `image`, `y`, `x` and `note`."""
    gone: int
    """How many of the earlier cells have no later one."""
    before: Counter[str]
    after: Counter[str]
    """These two count the calls."""
    images: int

    def __str__(self) -> str:
        notes = Counter(self.table["note"])
        kinds = {"other call(s)": len(self.table) - notes[NEW] - notes[RESIZED]}
        kinds |= {NEW: notes[NEW], "gone": self.gone, RESIZED: notes[RESIZED]}
        cells = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        counts = ", ".join(
            f"{name} {self.before[name]:,} → {self.after[name]:,}"
            for name in sorted(self.before | self.after)
            if self.before[name] != self.after[name]
        )
        text = f"In {self.images:,} image(s): {cells or 'no cell differs'}."
        return f"{text} Counts: {counts}." if counts else text


def _partners(before: Result, after: Result) -> Indices:
    """For each later cell, the earlier one whose nucleus it shares, one to one; or -1."""
    scale = after.picture.scale
    rows = cells_at(before.cells, after.cells.centres, scale)
    back = np.append(cells_at(after.cells, before.cells.centres, scale), -1)
    return np.where(back[rows] == np.arange(len(rows)), rows, -1)


def _notes(before: Result, after: Result, partners: Indices) -> Array:
    notes, found = np.full(len(partners), NEW, object), partners >= 0
    areas = ["nucleus_area_um2", "cell_area_um2"]
    then = before.cells.table[areas].to_numpy()[partners[found]]
    is_resized = np.abs(after.cells.table[areas].to_numpy()[found] / then - 1) > RESIZED_FROM
    old, new = before.named_calls[partners[found]].astype(object), after.named_calls[found]
    notes[found] = np.where(old != new, "was " + old, np.where(is_resized.any(axis=1), RESIZED, ""))
    return notes


def compare(pairs: Iterable[tuple[Result, Result]]) -> Comparison:
    """From each image's earlier result to its later. Changed calls come first, resized last."""
    rows, gone, images = [], 0, 0
    counts = Counter[str](), Counter[str]()
    for before, after in pairs:
        notes = _notes(before, after, partners := _partners(before, after))
        rows += [
            (after.picture.name, *after.cells.centres[row], notes[row])
            for row in np.flatnonzero(notes != "")
        ]
        gone, images = gone + len(before.cells) - int(np.sum(partners >= 0)), images + 1
        for count, result in zip(counts, (before, after), strict=True):
            count.update(result.named_calls.tolist())
    rows.sort(key=lambda row: (row[-1] == RESIZED, row[-1] == NEW))
    return Comparison(
        pd.DataFrame(rows, columns=["image", "y", "x", "note"]), gone, *counts, images
    )
