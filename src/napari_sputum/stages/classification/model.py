"""A model: the cells that a classifier was fitted on, and whatever the user has taught it since."""

import dataclasses
import json
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from napari_sputum.core.arrays import Array
from napari_sputum.core.catalogue import MEASURED
from napari_sputum.core.errors import InputError
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.classifier import Classifier, inputs
from napari_sputum.stages.classification.lesson import Lesson
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.settings import ClassificationSettings, Settings, declared

CUTS = (
    "threshold",
    "borderline_from",
    "skip_unjudgeable",
    "votes_needed",
    "mitosis_is_malignant",
    "debris",
    "debris_threshold",
    "debris_area",
)
"""Settings that act after the classifier, and so need no new fit."""


def fit_key(settings: ClassificationSettings) -> str:
    return json.dumps(
        {name: value for name, value in settings.in_use().items() if name not in CUTS}
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Reference:
    """Labelled, measured cells. Any classifier can be fitted to them in a moment."""

    table: pd.DataFrame
    malignant: Array
    groups: Array
    upstream: dict[str, Any]
    """The settings that they were outlined and measured with."""
    trained_on: str
    fitted: dict[str, Classifier] = dataclasses.field(default_factory=dict)
    bundled: bool = False

    def classifier(self, settings: ClassificationSettings) -> Classifier:
        key = fit_key(settings)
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
    def _spread(self) -> tuple[Array, Array, float]:
        x = inputs(self.table, list(MEASURED))
        precision = np.linalg.pinv(np.cov(x.T) * (1 + 0.05 * np.eye(x.shape[1])))
        centred = x - x.mean(axis=0)
        limit = np.quantile(((centred @ precision) * centred).sum(axis=1), 0.995)
        return x.mean(axis=0), precision, float(limit)

    def unfamiliar(self, table: pd.DataFrame) -> Array:
        """True for cells further from these, by Mahalanobis distance, than 99.5% of these are."""
        centre, precision, limit = self._spread
        centred = inputs(table, list(MEASURED)) - centre
        return np.asarray(((centred @ precision) * centred).sum(axis=1) > limit)


@cache
def bundled_reference(bundle: Bundle, detection: str, segmentation: str) -> Reference:
    """The one fitted after these methods. A method that has none yet borrows the network's."""
    from napari_sputum.io.models import read_model

    name = f"{detection}.{segmentation}.npz"
    name = name if name in bundle.hashes else "network.network.npz"
    if name not in bundle.hashes:
        raise InputError(f"The bundle {bundle.source} has no classifier: {name} is missing.")
    reference = read_model(bundle.folder / name, bundle).reference
    assert reference is not None
    return dataclasses.replace(reference, bundled=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """`Model()` is the default bundle; each part that is set takes the place of the bundle's."""

    name: str = ""
    """By default, the bundle's title."""
    reference: Reference | None = None
    lesson: Lesson | None = None
    colours: Colours | None = None
    settings: Settings | None = None
    """The settings in force when it was last trained."""
    taught_on: str = ""
    seen: frozenset[str] = frozenset()
    """Content hashes of the images that it was trained on, beside the bundle's."""
    bundle: Bundle = dataclasses.field(default_factory=lambda: Bundle.default())

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.bundle.manifest.title)

    @property
    def is_taught(self) -> bool:
        """Whether it holds anything that its bundle does not."""
        return bool(self.reference or self.lesson or self.colours)

    def reference_for(self, settings: Settings) -> Reference:
        methods = settings.detection.method, settings.segmentation.method
        return self.reference or bundled_reference(self.bundle, *methods)

    def lesson_for(self, settings: Settings) -> Lesson | None:
        """The lesson, unless these settings leave out the embedding that it reads."""
        usable = self.lesson and (settings.needs_embedding or not self.lesson.embedding_size)
        return self.lesson if usable else None

    def colours_for(self, settings: Settings) -> Colours | None:
        """Its own colours, if these settings detect with them."""
        return self.colours if settings.detection.method == "bayes" else None

    def description(self, settings: Settings) -> str:
        trained_on = self.reference_for(settings).trained_on
        taught = f" Then taught {self.taught_on}." if self.lesson_for(settings) else ""
        painted = " Bayes detects with your painted colours." * self._uses_painting(settings)
        return f"{self.name}. Trained on {trained_on}.{taught}{painted}"

    def _uses_painting(self, settings: Settings) -> bool:
        return bool(self.colours_for(settings) and not self.reference)

    def departures(self, settings: Settings) -> list[str]:
        """What has changed since the classifier was fitted, leaving its scores uncalibrated."""
        if self.lesson_for(settings) and self.settings:
            then, now = self.settings.in_use(), settings.in_use()
            now = {key: value for key, value in now.items() if key.split(".")[1] not in CUTS}
        else:
            then, now = self.reference_for(settings).upstream, settings.upstream()
        changed = [
            f"{key.partition('.')[0].capitalize()} › {declared(key).title}"
            for key, value in now.items()
            if then.get(key, value) != value
        ]
        if self.lesson and not self.lesson_for(settings):
            changed.append("the lesson from verdicts, which these settings cannot use")
        if self._uses_painting(settings):
            changed.append("the painted colours")
        return changed

    def has_seen(self, content_hash: str) -> bool:
        return content_hash in self.seen or content_hash in _training_images(self.bundle)


@cache
def _training_images(bundle: Bundle) -> frozenset[str]:
    path = bundle.folder / "training-images.txt"
    return frozenset(path.read_text(encoding="ascii").split() if path.exists() else ())
