"""What a model has learned from verdicts: two `Revision`s, and the user's own classes."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from napari_sputum.core.archives import below, prefixed
from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import InputError
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT
from napari_sputum.stages.classification.adapter import BASE_CLASSES
from napari_sputum.stages.classification.likeness import (
    LOOK_ALIKES,
    MEASURED_COUNT,
    SAME_TYPE,
    looks_of,
    squared_distances,
)
from napari_sputum.stages.classification.revision import Revision

LENGTH = 0.8
"""Of the kernel, in the examples' own spread."""
EMBEDDING_WEIGHT = 0.3
PRIOR_CELLS = 5
"""The examples' covariance is blended with the classifier's cells', as if from so many more."""
CELLS_AT_ONCE = 2048


class Basis(NamedTuple):
    """All that an adapter is fitted to."""

    centre: Array
    spread: Array
    covariance: Array
    """These three describe the measured features of the classifier's own cells."""
    thresholds: Array
    """Of malignancy and of debris, when it was taught."""
    looks: Array
    margins: Array
    """Of malignancy and of debris, for each example."""
    labels: Array
    images: Array
    """Each example's, by content hash."""


class Revised(NamedTuple):
    margins: Array
    """Of malignancy."""
    calls: Array
    classes: Array
    """One of the user's own, or else the call."""


def _whitening(covariance: Array, floor: float) -> Array:
    """To unit total variance, spread evenly over the directions that vary by more than `floor`."""
    variances, directions = np.linalg.eigh(covariance)
    variances = variances.clip(0)
    kept = max(np.sum(variances / (variances + floor)), 1)
    return np.asarray(directions / np.sqrt((variances + floor) * kept))


def _projection(basis: Basis) -> Array:
    """From looks to the kernel's space. Examples that are much alike give a narrow kernel."""
    count, size = basis.looks.shape
    own, split = np.cov(basis.looks.T, bias=True), MEASURED_COUNT
    measured = (count * own[:split, :split] + PRIOR_CELLS * basis.covariance) / (
        count + PRIOR_CELLS
    )
    projection = np.zeros((size, size))
    projection[:split, :split] = _whitening(measured, 0.002)
    if size > split:
        projection[split:, split:] = EMBEDDING_WEIGHT * _whitening(own[split:, split:], 0.3)
        projection /= np.hypot(1, EMBEDDING_WEIGHT)
    return projection / LENGTH


def _likeness(looks: Array, examples: Array, projection: Array) -> Array:
    centre = examples.mean(axis=0)  # single precision needs small numbers
    places = (((one - centre) @ projection).astype(np.float32) for one in (looks, examples))
    return np.asarray(np.exp(-0.5 * squared_distances(*places).clip(max=100)))


@dataclasses.dataclass(frozen=True, eq=False)
class KernelAdapter:
    classes: dict[str, str]
    """Each class, and the call that it counts as."""
    basis: Basis
    projection: Array
    malignancy: Revision
    debris: Revision
    """Among the examples that are not malignant."""

    @classmethod
    def fit(cls, basis: Basis, classes: dict[str, str]) -> "KernelAdapter":
        projection = _projection(basis)
        likeness = _likeness(basis.looks, basis.looks, projection)
        calls = np.array([classes[label] for label in basis.labels])
        rest = calls != MALIGNANT
        return cls(
            classes,
            basis,
            projection,
            Revision.fit(likeness, basis.margins[:, 0], ~rest),
            Revision.fit(likeness[rest][:, rest], basis.margins[rest, 1], calls[rest] == DEBRIS),
        )

    def fitted_to(self, kept: Mask) -> "KernelAdapter | None":
        """As it would be with only these of its examples."""
        basis = self.basis
        if kept.all() or not kept.any():
            return self if kept.any() else None
        rows = {
            name: getattr(basis, name)[kept] for name in ("looks", "margins", "labels", "images")
        }
        return self.fit(basis._replace(**rows), self.classes)

    @property
    def embedding_size(self) -> int:
        return int(self.basis.looks.shape[1] - MEASURED_COUNT)

    @cached_property
    def _calls(self) -> Array:
        return np.array([self.classes[label] for label in self.basis.labels])

    def revise(self, cells: Cells, margins: Array) -> Revised:
        """For one or more cells that can be scored, given the classifier's two margins of each."""
        looks = looks_of(cells, self.basis.centre, self.basis.spread)[:, : len(self.projection)]
        parts = [
            self._revise(
                looks[start : start + CELLS_AT_ONCE], margins[start : start + CELLS_AT_ONCE]
            )
            for start in range(0, len(looks), CELLS_AT_ONCE)
        ]
        return Revised(*map(np.concatenate, zip(*parts, strict=True)))

    def _revise(self, looks: Array, margins: Array) -> Revised:
        examples, rest = self.basis.looks, ~self.malignancy.answers
        likeness = _likeness(looks, examples, self.projection)
        by_look, by_type = (
            squared_distances(reach.scaled(looks), reach.scaled(examples))
            for reach in (LOOK_ALIKES, SAME_TYPE)
        )
        malignancy = self.malignancy.revised(margins[:, 0], likeness, by_look)
        # Leukocytes are so much alike that a few verdicts would otherwise reach them all.
        distances = np.where(margins[:, 1:] > 0, by_look, by_type)
        debris = self.debris.revised(margins[:, 1], likeness[:, rest], distances[:, rest])
        calls = np.select([malignancy > 0, debris > 0], [MALIGNANT, DEBRIS], BENIGN)
        return Revised(malignancy, calls, self._classes_of(calls, by_type))

    def _classes_of(self, calls: Array, distances: Array) -> Array:
        """The neighbouring examples of each cell's own call vote, and the nearer count for more."""
        if self.classes == BASE_CLASSES:
            return calls
        names, numbers = np.unique(self.basis.labels, return_inverse=True)
        voters = (distances < 1) & (calls[:, None] == self._calls)
        votes = (voters / (distances + 1e-3) ** 2) @ np.eye(len(names))[numbers]
        return np.where(voters.any(axis=1), names[votes.argmax(axis=1)], calls)

    def to_archive(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Its part of a model file's header and arrays."""
        arrays = self.basis._asdict() | {"projection": self.projection}
        about = {name: arrays.pop(name).tolist() for name in ("labels", "images")}
        for name in ("malignancy", "debris"):
            arrays |= prefixed(name, vars(getattr(self, name)))
        return about | {"kind": "kernel", "classes": self.classes}, arrays

    @classmethod
    def from_archive(cls, about: dict[str, Any], arrays: dict[str, Array]) -> "KernelAdapter":
        arrays = arrays | {name: np.array(about[name], str) for name in ("labels", "images")}
        adapter = cls(
            about["classes"],
            Basis(*(arrays[name] for name in Basis._fields)),
            arrays["projection"],
            Revision(**below("malignancy", arrays)),
            Revision(**below("debris", arrays)),
        )
        try:  # now, so that damage is blamed on the file and not on some later image
            adapter._revise(adapter.basis.looks[:1], adapter.basis.margins[:1])
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise InputError("the arrays of its teaching do not fit together") from error
        return adapter
