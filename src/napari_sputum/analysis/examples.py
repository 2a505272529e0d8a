"""Measured cells with the classes that people gave them, for teaching and for evaluation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.cells import Cells
from napari_sputum.core.vocabulary import UNSURE


class Examples(NamedTuple):
    """Measured cells with the classes that people gave them."""

    cells: Cells
    labels: Array
    groups: Array
    single_cell: Mask
    images: frozenset[str]
    """Content hashes."""
    source: str
    own_classes: Mapping[str, str] = {}
    """The call that each further class counts as."""

    @property
    def calls(self) -> Array:
        return np.array([self.own_classes.get(label, label) for label in self.labels])


def examples_of(
    judged: list[tuple[Result, str]], source: str, own_classes: Mapping[str, str]
) -> Examples:
    """The verdicts of these results, each of which comes with its specimen."""
    rows = [~result.table["verdict"].isin(["", UNSURE]).to_numpy() for result, _ in judged]
    counts = [mask.sum() for mask in rows]
    results = [result for result, _ in judged]
    return Examples(
        Cells.joined([result.cells.take(mask) for result, mask in zip(results, rows, strict=True)]),
        np.hstack([result.classes[mask] for result, mask in zip(results, rows, strict=True)]),
        np.repeat([specimen for _, specimen in judged], counts),
        np.repeat([result.single_cell for result in results], counts),
        frozenset(result.picture.digest for result in results),
        source,
        own_classes,
    )
