"""The teaching in a model of format 1. It is still applied, but no longer fitted.

It is a multinomial logistic regression whose offset is the classifier's log-probability.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import softmax

from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import InputError
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT
from napari_sputum.stages.classification.feature_inputs import check_features, inputs

BASE_CLASSES = {BENIGN: BENIGN, MALIGNANT: MALIGNANT, DEBRIS: DEBRIS}
"""Each class, and the call that it counts as."""
BIAS = 15.0
"""The bias's input."""
NEW_CLASS_PRIOR = 0.02
DOUBT = 0.005
"""Below this the base log-probability is flattened, so verdicts can overrule a sure mistake."""


def _raw_inputs(cells: Cells, features: tuple[str, ...]) -> Array:
    return np.hstack([inputs(cells.table, features), cells.embedding])


def _offsets(base: Array, classes: int) -> Array:
    own = np.full((len(base), classes - base.shape[1]), np.log(NEW_CLASS_PRIOR))
    return np.hstack([0.4 * np.log(base + DOUBT) + 0.6 * np.log(base + 1e-9), own])


@dataclasses.dataclass(frozen=True, eq=False)
class LinearAdapter:
    classes: dict[str, str]
    features: tuple[str, ...]
    centre: Array
    spread: Array
    weights: Array
    """A row for each feature and embedding value, and one for the bias; a column for each class."""
    shown_as: tuple[str, ...] = ()
    """The present name of each class, if any was renamed. Merged ones keep their columns."""

    @property
    def names(self) -> dict[str, str]:
        return dict(zip(self.classes, self.shown_as or self.classes, strict=True))

    def to_archive(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Its part of a model file's header and arrays."""
        arrays = {"centre": self.centre, "spread": self.spread, "weights": self.weights}
        return {"classes": self.classes, "features": self.features, "names": self.shown_as}, arrays

    @classmethod
    def from_archive(cls, about: dict[str, Any], arrays: dict[str, Array]) -> "LinearAdapter":
        check_features(set(about["features"]))
        names = tuple(about.get("names", ()))
        adapter = cls(about["classes"], tuple(about["features"]), shown_as=names, **arrays)
        if adapter.weights.shape != (len(adapter.centre) + 1, len(adapter.names)):
            raise InputError("its lesson's weights do not fit its features and classes")
        return adapter

    @property
    def embedding_size(self) -> int:
        return len(self.centre) - len(self.features)

    def _design(self, cells: Cells) -> Array:
        raw = _raw_inputs(cells, self.features)[:, : len(self.centre)]
        return np.column_stack(
            [((raw - self.centre) / self.spread).clip(-4, 4), np.full(len(raw), BIAS)]
        )

    def revise(self, base: Array, cells: Cells) -> Array:
        """Probabilities of `classes`, from those of the three base classes."""
        logits = _offsets(base, len(self.classes)) + self._design(cells) @ self.weights
        return np.asarray(softmax(logits, axis=1)) if len(base) else logits

    def share(self, probabilities: Array, call: str) -> Array:
        """The probability of all the classes that count as this call."""
        counted = [counts_as == call for counts_as in self.classes.values()]
        return np.asarray(probabilities[:, counted].sum(axis=1))
