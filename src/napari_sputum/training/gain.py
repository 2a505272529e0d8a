"""What teaching gains on specimens left out, which calls it changes, and whether to adopt it."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Array
from napari_sputum.core.vocabulary import MALIGNANT
from napari_sputum.evaluation.metrics import auc, difference_interval
from napari_sputum.stages.examples import Examples
from napari_sputum.stages.model import Model
from napari_sputum.stages.scoring import classify
from napari_sputum.stages.settings import Settings

FEWEST_TO_CALIBRATE = 25
"""Verdicts of malignant, and as many others."""
CALIBRATED_WITHIN = 0.1
MOST_KINDS_NAMED = 4


class Changes(NamedTuple):
    """The calls that a new model would change. A class of the user's own counts as a call."""

    table: pd.DataFrame
    """A row for each: `image`, `y` and `x` in its picture, `before` and `after`."""
    cells: int
    images: int
    """These two were looked at."""

    def __str__(self) -> str:
        kinds = Counter(zip(self.table["before"], self.table["after"], strict=True))
        named = [f"{n:,} {old} → {new}" for (old, new), n in kinds.most_common(MOST_KINDS_NAMED)]
        if len(kinds) > MOST_KINDS_NAMED:
            named.append("and others")
        text = f"{len(self.table):,} of {self.cells:,} calls in {self.images:,} image(s) change"
        return f"{text}: {', '.join(named)}." if named else f"{text}."


def changes_in(results: Iterable[Result], model: Model, settings: Settings) -> Changes:
    """From the calls that these results have now."""
    rows, cells, images = [], 0, 0
    for result in results:
        calls = classify(result.cells, settings, model, result.single_cell)
        before, after = result.named_calls, calls.get("class", calls["call"]).to_numpy()
        rows += [
            (result.picture.name, *result.cells.centres[row], before[row], after[row])
            for row in np.flatnonzero(before != after)
        ]
        cells, images = cells + len(before), images + 1
    return Changes(
        pd.DataFrame(rows, columns=["image", "y", "x", "before", "after"]), cells, images
    )


class Gain(NamedTuple):
    """The present model against the taught one, on verdicts that each was fitted without.

    Attributes
    ----------
    cells, specimens : int
        The verdicts, and their groups. With one specimen the figures are optimistic.
    accuracy, auc : (float, float)
        Before and after: the calls' agreement with the verdicts, and the scores' AUC.
    interval : (float, float)
        Of 95%, for the gain in agreement. NaN with one specimen.
    adopted : bool
        False if it tests worse. The present model then stays.
    calibrated : bool
        Whether the new scores were shown to match the share of malignant verdicts.
    changes : Changes or None
        The calls that the taught model changes.
    advice : str
        Which further verdicts it lacks.
    """

    cells: int
    specimens: int
    accuracy: tuple[float, float]
    auc: tuple[float, float]
    interval: tuple[float, float]
    adopted: bool
    calibrated: bool
    changes: Changes | None = None
    advice: str = ""

    @classmethod
    def measured(cls, examples: Examples, before: pd.DataFrame, after: pd.DataFrame) -> "Gain":
        """From two tables with each example's `call` and `score`."""
        calls, specimens = examples.calls, len(set(examples.groups))
        was, now = (table["call"].to_numpy() == calls for table in (before, after))
        gained = now.astype(int) - was
        # Verdicts are mostly of one call, which must not be bought with a rarer one.
        by_call = [gained[calls == call].mean() for call in set(calls)]
        malignant, scores = calls == MALIGNANT, after["score"].to_numpy()
        return cls(
            len(calls),
            specimens,
            (float(was.mean()), float(now.mean())),
            (auc(malignant, before["score"].to_numpy()), auc(malignant, scores)),
            difference_interval(gained, examples.groups)[1:],
            adopted=bool(gained.sum() >= 0 and sum(by_call) > -1e-9),
            calibrated=specimens > 1 and _is_calibrated(malignant, scores),
        )

    @property
    def grouped(self) -> bool:
        return self.specimens > 1

    def __str__(self) -> str:
        (before, after), (low, high) = self.accuracy, self.interval
        if self.grouped:
            figures = (
                f"{self.cells:,} verdicts from {self.specimens} specimens. On specimens left out, "
                f"agreement goes from {before:.0%} to {after:.0%} "
                f"(95% interval {100 * low:+.0f} to {100 * high:+.0f} points)."
            )
        else:
            figures = (
                f"{self.cells:,} verdicts, with {before:.0%} agreement so far. "
                "They are of one specimen, so none can be left out."
            )
        if not self.adopted:
            return f"{figures} The taught model tests worse, so the present one stays."
        finding = "It tests better." if low > 0 else "That is too little to tell if it is better."
        return " ".join(filter(None, [figures, finding, str(self.changes or ""), self.advice]))


def _is_calibrated(malignant: Array, scores: Array) -> bool:
    if min(malignant.sum(), (~malignant).sum()) < FEWEST_TO_CALIBRATE:
        return False
    thirds = np.array_split(np.argsort(scores), 3)
    return all(abs(np.mean(scores[rows] - malignant[rows])) <= CALIBRATED_WITHIN for rows in thirds)
