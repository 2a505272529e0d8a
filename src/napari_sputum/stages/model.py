"""A model: the cells that a classifier was fitted on, and whatever the user has taught it since."""

import dataclasses
from functools import cache
from typing import Any

from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.adapter import LinearAdapter
from napari_sputum.stages.classification.kernel_adapter import KernelAdapter
from napari_sputum.stages.classification.reference import Reference, bundled_reference
from napari_sputum.stages.declarations import details
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.examples import KeptExamples
from napari_sputum.stages.settings import Settings, declared


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A bundle of networks, and whatever has been taught on top of it.

    `Model()` is the default bundle; `load_model` and `train` give others. Each part that is set
    takes the place of the bundle's.

    Attributes
    ----------
    name : str
        By default, the bundle's title.
    reference : Reference or None
        Labelled cells of its own, to which its classifiers are fitted.
    adapter : KernelAdapter, LinearAdapter or None
        What it has learned from verdicts.
    colours : Colours or None
        Painted colours, for Bayes detection.
    settings : Settings or None
        Those in force when it was last trained.
    taught_on : str
        The verdicts, described for users.
    seen : frozenset of str
        Content hashes of the images that it was trained or tuned on, beside the bundle's.
    bundle : Bundle
        Its networks, and their default settings.
    examples : KeptExamples or None
        The cells that it was taught, with a small picture of each.
    calibrated : bool
        Whether its taught scores were shown to be calibrated, under its `settings`.

    Examples
    --------
    >>> model = sputum.load_model("cervical")
    >>> sputum.analyze("field.png", 0.25, model.preset("paper"), model=model)
    """

    name: str = ""
    reference: Reference | None = None
    adapter: KernelAdapter | LinearAdapter | None = None
    colours: Colours | None = None
    settings: Settings | None = None
    taught_on: str = ""
    seen: frozenset[str] = frozenset()
    bundle: Bundle = dataclasses.field(default_factory=lambda: Bundle.default())
    examples: KeptExamples | None = None
    calibrated: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.bundle.manifest.title)

    @property
    def is_taught(self) -> bool:
        """Whether it holds anything that its bundle does not."""
        return bool(self.reference or self.adapter or self.colours or self.seen)

    def without_pictures(self) -> "Model":
        """One that scores the same, and can go to people who may not see its patients' cells."""
        return dataclasses.replace(self, examples=None)

    def preset(self, name: str = "default") -> Settings:
        """A built-in or saved preset, with the thresholds that suit this model's bundle."""
        return Settings.for_bundle(self.bundle, name)

    def reference_for(self, settings: Settings) -> Reference:
        methods = settings.detection.method, settings.segmentation.method
        return self.reference or bundled_reference(self.bundle, *methods)

    def adapter_for(self, settings: Settings) -> KernelAdapter | LinearAdapter | None:
        """The adapter, unless these settings leave out the embedding that it reads."""
        usable = self.adapter and (settings.needs_embedding or not self.adapter.embedding_size)
        return self.adapter if usable else None

    def colours_for(self, settings: Settings) -> Colours | None:
        """Its own colours, if these settings detect with them."""
        return self.colours if settings.detection.method == "bayes" else None

    def description(self, settings: Settings) -> str:
        text = f"{self.name}. Trained on {self.reference_for(settings).trained_on}."
        if self.adapter_for(settings):
            text += f" Then taught {self.taught_on}."
        if self._uses_painting(settings):
            text += " Bayes detects with your painted colours."
        return text

    def _uses_painting(self, settings: Settings) -> bool:
        return bool(self.colours_for(settings) and not self.reference)

    def changed_since_fit(self, settings: Settings) -> list[str]:
        """What has changed since the classifier was fitted, leaving its scores uncalibrated."""
        stale = []
        is_measured = self.calibrated and self.adapter_for(settings)
        if not is_measured:
            stale += _differing(self.reference_for(settings).upstream, settings.upstream())
        if self.adapter_for(settings) and self.settings:
            keys = _differing(self.settings.in_use(), settings.in_use())
            stale += [key for key in keys if not details(declared(key)).after_fit]
        changed = [
            f"{key.partition('.')[0].capitalize()} › {declared(key).title}"
            for key in dict.fromkeys(stale)
        ]
        if self.adapter and not self.adapter_for(settings):
            changed.append("the lesson from verdicts, which these settings cannot use")
        if self._uses_painting(settings) and not is_measured:
            changed.append("the painted colours")
        return changed

    def has_seen(self, content_hash: str) -> bool:
        return content_hash in self.seen or content_hash in _training_images(self.bundle)


def _differing(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [key for key, value in now.items() if then.get(key, value) != value]


@cache
def _training_images(bundle: Bundle) -> frozenset[str]:
    path = bundle.folder / "training-images.txt"
    return frozenset(path.read_text(encoding="ascii").split() if path.exists() else ())
