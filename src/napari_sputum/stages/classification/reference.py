"""The labelled cells that classifiers are fitted to."""

import dataclasses
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from napari_sputum.core.archives import below, check_finite, prefixed, read_archive
from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.vocabulary import LEARNED, MEASURED
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.classifier import Classifier
from napari_sputum.stages.classification.feature_inputs import (
    check_features,
    inputs,
    mean_and_deviation,
)
from napari_sputum.stages.classification.stage import ClassificationSettings


@dataclasses.dataclass(frozen=True, eq=False)
class Reference:
    """Labelled, measured cells. Any classifier can be fitted to them in a moment."""

    table: pd.DataFrame
    malignant: Mask
    groups: Array
    upstream: dict[str, Any]
    """The settings that they were outlined and measured with."""
    trained_on: str
    fitted: dict[str, Classifier] = dataclasses.field(default_factory=dict)
    bundled: bool = False

    def to_archive(
        self, settings: ClassificationSettings | None
    ) -> tuple[dict[str, Any], dict[str, Array]]:
        """Its part of a model file's header and arrays; with `settings`, only their classifier."""
        fitted = {settings.fit_key(): self.classifier(settings)} if settings else dict(self.fitted)
        about = {
            "upstream": self.upstream,
            "trained_on": self.trained_on,
            "bundled": self.bundled,
            "fitted": list(fitted),
        }
        arrays = prefixed("cells", {n: c.to_numpy(np.float32) for n, c in self.table.items()})
        arrays |= {"malignant": self.malignant, "groups": self.groups}
        for number, classifier in enumerate(fitted.values()):
            arrays |= prefixed(f"fit{number}", classifier.weights)
        return about, arrays

    @classmethod
    def from_archive(cls, about: dict[str, Any], arrays: dict[str, Array]) -> "Reference":
        check_finite(arrays)
        table = pd.DataFrame(below("cells", arrays), dtype=float)
        check_features(set(table) - {"nucleus_count", "weight"})
        if missing := [f"'{name}'" for name in MEASURED if name not in table]:
            raise InputError(f"it lacks the feature {', '.join(missing)}")
        malignant, groups = arrays["malignant"], arrays["groups"]
        if not len(table) == len(malignant) == len(groups):
            raise InputError("its arrays do not fit together")
        fitted = {k: Classifier(below(f"fit{n}", arrays)) for n, k in enumerate(about["fitted"])}
        upstream, trained_on, bundled = about["upstream"], about["trained_on"], about["bundled"]
        return cls(table, malignant, groups, upstream, trained_on, fitted, bundled)

    @property
    def has_learned_features(self) -> bool:
        return set(LEARNED) <= set(self.table)

    def classifier(self, settings: ClassificationSettings) -> Classifier:
        key = settings.fit_key()
        if key not in self.fitted:
            self.fitted[key] = Classifier.fit(self.table, self.malignant, self.groups, settings)
        return self.fitted[key]

    def ranges(self, names: list[str]) -> Array:
        """The 10th and 90th percentiles, as (benign or malignant, low or high, feature)."""
        return np.stack([self._ranges[name] for name in names], axis=2)

    @cached_property
    def _ranges(self) -> dict[str, Array]:
        columns = {name: self.table[name].to_numpy() for name in MEASURED}
        sides = ~self.malignant, self.malignant
        return {
            n: np.array([np.quantile(c[side], [0.1, 0.9]) for side in sides])
            for n, c in columns.items()
        }

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """The centre and spread of the measured features."""
        centre, spread = mean_and_deviation(inputs(self.table, list(MEASURED)))
        return centre, np.where(spread > 1e-9, spread, 1)

    @cached_property
    def covariance(self) -> Array:
        """Of the measured features, after `scaling`."""
        return np.cov((inputs(self.table, list(MEASURED)) / self.scaling[1]).T)

    @cached_property
    def _spread(self) -> tuple[Array, Array, float]:
        x = inputs(self.table, list(MEASURED))
        precision = np.linalg.pinv(np.cov(x.T) * (1 + 0.05 * np.eye(x.shape[1])))
        centred = x - x.mean(axis=0)
        limit = np.quantile(((centred @ precision) * centred).sum(axis=1), 0.995)
        return x.mean(axis=0), precision, float(limit)

    def unfamiliar(self, table: pd.DataFrame) -> Mask:
        """True for cells further from these, by Mahalanobis distance, than 99.5% of these are."""
        centre, precision, limit = self._spread
        centred = inputs(table, list(MEASURED)) - centre
        return np.asarray(((centred @ precision) * centred).sum(axis=1) > limit)


@cache
def bundled_reference(bundle: Bundle, detection: str, segmentation: str) -> Reference:
    """The one fitted after these methods. A method that has none yet borrows the network's."""
    name = f"{detection}.{segmentation}.npz"
    name = name if name in bundle.hashes else "network.network.npz"
    if name not in bundle.hashes:
        raise InputError(f"The bundle {bundle.source} has no classifier: {name} is missing.")
    with reading(bundle.folder / name, "model"):
        header, arrays = read_archive(bundle.folder / name)
        reference = Reference.from_archive(header["reference"], arrays)
        if reference.has_learned_features:
            bundle.check_patch_network(header["patch_network"])
    return dataclasses.replace(reference, bundled=True)
