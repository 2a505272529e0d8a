"""A specimen's result, added up from a small summary of each of its images."""

import dataclasses
import operator
from collections import Counter
from typing import Literal, Self

import numpy as np
import pandas as pd

from napari_sputum.analysis.priority import UNKNOWN, Evidence, priority
from napari_sputum.analysis.result import Result
from napari_sputum.analysis.review import (
    OwnClasses,
    macrophage_certainty,
    suspected,
    usable_scores,
    verdict_calls,
)
from napari_sputum.core.cells import Areas
from napari_sputum.core.proportions import exact_interval
from napari_sputum.core.vocabulary import (
    ARTEFACT,
    BENIGN,
    CELL_TYPES,
    DEBRIS,
    MACROPHAGE,
    MALIGNANT,
    OTHER,
    SQUAMOUS,
    UNSCORED,
    UNSURE,
)
from napari_sputum.models.cell_types import type_column
from napari_sputum.models.scale import doubt_about
from napari_sputum.stages.specimen_settings import SpecimenSettings

Adequacy = Literal["adequate", "inadequate", "incomplete"]

CLEAR_FROM = 0.8
"""The probability from which a macrophage counts towards adequacy."""
SQUAMOUS_PER_MISTYPED = 20
"""One such macrophage is discounted for this many squamous cells."""


@dataclasses.dataclass(frozen=True)
class Tally:
    """The counts and sums of some images, without their cells. Tallies add up with `+`."""

    images: int = 0
    missing: int = 0
    """Further images, which are absent, failed or stale."""
    doubted: int = 0
    """Those of `images` whose cells suggest another pixel size, so that calls may be missed."""
    classes: Counter[str] = dataclasses.field(default_factory=Counter)
    """By verdict, or else by call."""
    types: Counter[str] = dataclasses.field(default_factory=Counter)
    verdicts: Counter[str] = dataclasses.field(default_factory=Counter)
    """By the call that they count as."""
    clear_macrophages: int = 0
    confirmed_macrophages: int = 0
    """Those of the clear ones that a person named."""
    untyped: int = 0
    """Cells for which the model could not have said `macrophage`."""
    clusters: int = 0
    areas: Areas = dataclasses.field(default_factory=Areas)
    evidence: Evidence = dataclasses.field(default_factory=Evidence)
    suspects: int = 0
    """Cells that the model calls malignant or borderline."""
    suspects_reviewed: int = 0

    @classmethod
    def of(cls, result: Result | None, own_classes: OwnClasses | None = None) -> Self:
        """Of one image. None stands for one that is absent, failed or stale."""
        if result is None:
            return cls(missing=1)
        verdicts = verdict_calls(result, own_classes or {})
        cleared = (verdicts == BENIGN) | (verdicts == DEBRIS)
        suspects = suspected(result)
        return cls(
            images=1,
            doubted=int(bool(doubt_about(result.picture.scale, result.estimated_pixel_size))),
            classes=Counter(result.classes.tolist()),
            types=Counter(result.reviewed_types.tolist()),
            verdicts=Counter(verdicts[verdicts != ""].tolist()),
            clear_macrophages=int(np.sum(macrophage_certainty(result) >= CLEAR_FROM)),
            confirmed_macrophages=int(np.sum(result.verdicts == MACROPHAGE)),
            untyped=0 if type_column(MACROPHAGE) in result.cells.table else len(result.cells),
            clusters=int(result.cluster_ids.max(initial=0)),
            areas=result.areas,
            evidence=Evidence.of(usable_scores(result), cleared),
            suspects=int(suspects.sum()),
            suspects_reviewed=int(np.sum(verdicts[suspects] != "")),
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.images + other.images,
            self.missing + other.missing,
            self.doubted + other.doubted,
            self.classes + other.classes,
            self.types + other.types,
            self.verdicts + other.verdicts,
            self.clear_macrophages + other.clear_macrophages,
            self.confirmed_macrophages + other.confirmed_macrophages,
            self.untyped + other.untyped,
            self.clusters + other.clusters,
            Areas(*map(operator.add, self.areas, other.areas)),
            Evidence(*map(operator.add, self.evidence, other.evidence)),
            self.suspects + other.suspects,
            self.suspects_reviewed + other.suspects_reviewed,
        )


@dataclasses.dataclass(frozen=True)
class SpecimenResult:
    """What the images of one specimen say together. `summarize_specimen` makes it.

    Verdicts override the model throughout. It has no category: only a person assigns one.

    Attributes
    ----------
    priority : float
        0 to 1: how urgently a person should look. A rank, not a risk.
    adequacy : str
        Suggested: `adequate`, `inadequate`, or `incomplete` while an image has no result.
    adequacy_reason : str
        Why, as a sentence.
    differential : pandas.DataFrame
        For each type its `count`, and its `share` of the judged cells, from `low` to `high`.
    counts, type_counts : dict
        The number of objects with each verdict or else call, and of each type.
    nucleated_cells : int
        All objects but the artefacts.
    cells_per_mm2 : float
        Judged cells over the judged area. NaN if there is none.
    areas : Areas
        The mm² that were examined, and that could not be judged.

    Examples
    --------
    >>> specimen = sputum.summarize_specimen(results)
    >>> print(specimen.priority, specimen.adequacy, specimen.differential)
    """

    tally: Tally
    settings: SpecimenSettings

    @property
    def counts(self) -> dict[str, int]:
        return dict(self.tally.classes)

    @property
    def type_counts(self) -> dict[str, int]:
        types = self.tally.types
        return {name: types[name] for name in (*CELL_TYPES, *sorted(types))}

    @property
    def areas(self) -> Areas:
        return self.tally.areas

    @property
    def nucleated_cells(self) -> int:
        return self.tally.types.total() - self.tally.types[ARTEFACT]

    @property
    def judged_cells(self) -> int:
        return self.nucleated_cells - self.tally.classes[UNSCORED]

    @property
    def cells_per_mm2(self) -> float:
        area = self.areas.examined_mm2 - self.areas.unjudged_mm2
        return self.judged_cells / area if area > 1e-9 else np.nan

    @property
    def shares(self) -> dict[str, tuple[int, float, float, float]]:
        """The rows of `differential`, with Clopper and Pearson's 95% intervals."""
        counts, total = self.type_counts, self.judged_cells
        del counts[ARTEFACT]
        counts[OTHER] -= self.tally.classes[UNSCORED]
        return {name: (count, *_share(count, total)) for name, count in counts.items()}

    @property
    def differential(self) -> pd.DataFrame:
        columns = ["count", "share", "low", "high"]
        return pd.DataFrame.from_dict(self.shares, "index", columns=columns).rename_axis("type")

    @property
    def credible_macrophages(self) -> int:
        """The clear ones beyond what squamous cells would explain, and at least the confirmed."""
        mistyped = self.tally.types[SQUAMOUS] // SQUAMOUS_PER_MISTYPED
        return max(self.tally.clear_macrophages - mistyped, self.tally.confirmed_macrophages)

    @property
    def adequacy(self) -> Adequacy:
        if self.tally.missing or not self.tally.images:
            return "incomplete"
        is_deep = self.credible_macrophages >= self.settings.min_macrophages
        return "adequate" if is_deep else "inadequate"

    @property
    def adequacy_reason(self) -> str:
        tally, adequacy = self.tally, self.adequacy
        if adequacy == "incomplete":
            return f"{tally.images:,} of {tally.images + tally.missing:,} images analysed."
        if adequacy == "inadequate" and not self.judged_cells:
            return "No cell could be judged."
        if adequacy == "inadequate" and tally.untyped and not tally.types[MACROPHAGE]:
            return "This model, with these settings, does not tell macrophages from other cells."
        found = tally.types[MACROPHAGE]
        doubted = found - self.credible_macrophages
        less = f", less {doubted:,} that may be mistyped" if doubted else ""
        return f"{found:,} macrophage(s){less}; {self.settings.min_macrophages:,} needed."

    @property
    def priority(self) -> float:
        tally = self.tally
        if tally.verdicts[MALIGNANT]:
            return 1.0
        examined, unjudged, _ = self.areas
        # The area includes bare glass, so the cells may show a greater loss.
        lost = max(
            unjudged / examined if examined else 0.0,
            tally.classes[UNSCORED] / max(self.nucleated_cells, 1),
        )
        sound = (tally.images - tally.doubted) / max(tally.images + tally.missing, 1)
        value = priority(tally.evidence, self.judged_cells, sound * (1 - lost))
        return max(value, UNKNOWN) if tally.verdicts[UNSURE] else value


def _share(count: int, total: int) -> tuple[float, float, float]:
    return (count / total, *exact_interval(count, total)) if total else (np.nan, np.nan, np.nan)
