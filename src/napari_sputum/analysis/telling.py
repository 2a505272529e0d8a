"""A specimen's most telling cells, in rows by kind. A group of cells takes one place."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from napari_sputum.analysis.result import Result
from napari_sputum.analysis.review import (
    OwnClasses,
    macrophage_certainty,
    usable_scores,
    verdict_calls,
)
from napari_sputum.core.arrays import Array, Indices, Mask
from napari_sputum.core.vocabulary import (
    ARTEFACT,
    BENIGN,
    DEBRIS,
    MALIGNANT,
    NEUTROPHIL,
    UNSURE,
)
from napari_sputum.stages.classification.flags import small_and_dark

GROUPS, MACROPHAGES = "groups", "macrophages"
KINDS = ("suspicious cells", GROUPS, "small dark cells", MACROPHAGES)


class TellingCell(NamedTuple):
    """A cell to show, for itself or for its group."""

    image: str
    cell_id: int
    y: float
    x: float
    """In the picture, as `thumbnail` takes them."""
    score: float
    call: str
    verdict: str
    cell_type: str
    cluster_id: int
    """0 if it is in no group."""
    cluster_size: int


class _Candidate(NamedTuple):
    merit: float
    place: tuple[int, int]
    """Equal for the cells of one group."""
    cell: TellingCell


def urgency(result: Result, own_classes: OwnClasses) -> Array:
    """The score, moved to the top by a verdict of malignant or unsure, and else to the end."""
    verdicts = verdict_calls(result, own_classes)
    cleared = (verdicts == BENIGN) | (verdicts == DEBRIS)
    shift = np.select([verdicts == MALIGNANT, verdicts == UNSURE, cleared], [4, 2, -2])
    return np.asarray(np.nan_to_num(usable_scores(result)) + shift)


def best_first(merit: Array, cluster_ids: Indices, among: Mask | None = None) -> Indices:
    """Rows by falling merit, with only the best of each group."""
    rows = np.arange(len(merit)) if among is None else np.flatnonzero(among)
    rows = rows[np.argsort(-merit[rows], kind="stable")]
    kept = cluster_ids[rows] == 0
    kept[np.unique(cluster_ids[rows], return_index=True)[1]] = True
    return np.asarray(rows[kept])


def telling_cells(
    results: Iterable[Result], own_classes: OwnClasses | None = None, per_row: int = 30
) -> dict[str, list[TellingCell]]:
    """A row for each of `KINDS`, best first. No cell or group is in two rows.

    The results are those of one specimen. They are read one at a time, and none is kept.
    """
    most = per_row * len(KINDS)  # enough even if each earlier row takes its fill from this one
    best: dict[str, list[_Candidate]] = {kind: [] for kind in KINDS}
    for number, result in enumerate(results):
        for kind, (among, merit) in zip(KINDS, _kinds(result, own_classes or {}), strict=True):
            rows = best_first(merit, result.cluster_ids, among)[:most]
            found = (
                _Candidate(value, (number, cell.cluster_id or -cell.cell_id), cell)
                for value, cell in zip(merit[rows].tolist(), _described(result, rows), strict=True)
            )
            best[kind] = sorted([*best[kind], *found], key=lambda one: -one.merit)[:most]
    shown: set[tuple[int, int]] = set()
    chosen = {}
    for kind, ranked in best.items():
        row = [one for one in ranked if one.place not in shown][:per_row]
        chosen[kind] = [one.cell for one in row]
        shown.update(one.place for one in row)
    return chosen


def _kinds(result: Result, own_classes: OwnClasses) -> list[tuple[Mask, Array]]:
    """For each kind, its cells and the merit that orders them."""
    urgent, certainty = urgency(result, own_classes), macrophage_certainty(result)
    suspicious = urgent >= result.settings.classification.borderline_score
    suspicious |= result.classes == MALIGNANT
    small = small_and_dark(result.cells.table)
    small &= ~np.isin(result.reviewed_types, [NEUTROPHIL, ARTEFACT])
    return [
        (suspicious, urgent),
        (result.cluster_ids > 0, urgent),
        (small, urgent),
        (certainty > 0, certainty),
    ]


def _described(result: Result, rows: Indices) -> Iterator[TellingCell]:
    names = "image", "cell_id", "y", "x", "score", "call", "verdict"
    groups = result.cluster_ids[rows]
    sizes = np.where(groups > 0, np.bincount(result.cluster_ids)[groups], 1)
    columns = [*(result.arrays[n][rows] for n in names), result.reviewed_types[rows], groups, sizes]
    return map(TellingCell._make, zip(*(column.tolist() for column in columns), strict=True))
