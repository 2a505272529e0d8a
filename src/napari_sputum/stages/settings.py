"""The settings of all stages, by keys such as `detection.bins`; and the presets."""

import json
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from napari_sputum.core.errors import InputError, check_known, explain, reading
from napari_sputum.core.vocabulary import LEARNED
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.stage import ClassificationSettings
from napari_sputum.stages.declarations import SettingsGroup, choices
from napari_sputum.stages.detection.stage import DetectionSettings
from napari_sputum.stages.features.stage import FeatureSettings
from napari_sputum.stages.saved_presets import (
    SavedPreset,
    preset_name,
    presets_file,
    read_presets,
    write_presets,
)
from napari_sputum.stages.segmentation.stage import SegmentationSettings
from napari_sputum.stages.specimen_settings import SpecimenSettings


class Settings(BaseModel):
    """The settings of all stages. They cannot be altered; `changed` gives a new set.

    `Settings()` suits the default bundle. docs/settings.md lists every setting.

    Attributes
    ----------
    detection, segmentation, features, classification, specimen
        The settings of each stage, as attributes: `settings.segmentation.method`.

    Examples
    --------
    >>> settings = sputum.Settings().changed({"segmentation.method": "hopfield"})
    >>> sputum.analyze("field.png", 0.25, settings)
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    detection: DetectionSettings = DetectionSettings()
    segmentation: SegmentationSettings = SegmentationSettings()
    features: FeatureSettings = FeatureSettings()
    classification: ClassificationSettings = ClassificationSettings()
    specimen: SpecimenSettings = SpecimenSettings()

    @staticmethod
    def preset(name: str) -> "Settings":
        """A preset, for the default bundle. For another, use `model.preset(name)`.

        Parameters
        ----------
        name
            `"default"`, the screener; `"paper"`, the pipeline of Taher et al. (2015); or one
            from `save_preset`.

        Returns
        -------
        Settings
            The preset, with the bundle's own thresholds.

        Raises
        ------
        InputError
            If there is no such preset.

        Examples
        --------
        >>> sputum.Settings.preset("paper")
        """
        return Settings.for_bundle(Bundle.default(), name)

    @staticmethod
    def for_bundle(bundle: Bundle, preset: str = "default") -> "Settings":
        """A preset, with the thresholds that suit this bundle's networks."""
        own = bundle.manifest
        if (preset := preset_name(preset)) not in PRESETS:
            check_known([preset], [*PRESETS, *(saved := read_presets())], "preset")
            base = Settings.for_bundle(bundle, saved[preset].base)
            with reading(presets_file(), f"preset {preset} in"):
                return base.changed(saved[preset].changes)
        with reading(bundle.folder, "bundle"):
            check_known(own.presets, PRESETS, "preset")
            return Settings().changed(own.settings | PRESETS[preset] | own.presets.get(preset, {}))

    def carried_over(self, origin: Bundle, target: Bundle) -> "Settings":
        """For another bundle: its defaults replace the origin's, and what was changed stays."""
        nearest = self._as_preset(origin)
        return Settings.for_bundle(target, nearest.base).changed(nearest.changes)

    def _as_preset(self, bundle: Bundle) -> SavedPreset:
        changes = {name: self.changes_from(Settings.for_bundle(bundle, name)) for name in PRESETS}
        nearest = min(changes, key=lambda name: len(changes[name]))
        return SavedPreset.model_validate({"base": nearest, "changes": changes[nearest]})

    def save_preset(self, name: str, bundle: Bundle | None = None) -> None:
        """Keep these settings under a name, for all of this user's projects on this computer.

        Parameters
        ----------
        name
            In any letter case. It replaces a saved preset of that name.
        bundle
            The one that they were tuned for, such as `model.bundle`; by default, the default.
            Under another, only what differs from the nearest built-in preset is applied.

        Raises
        ------
        InputError
            If the name is empty, `default` or `paper`.

        Examples
        --------
        >>> settings.save_preset("thick smears")
        >>> sputum.analyze("field.png", 0.25, "thick smears")
        """
        if (name := preset_name(name)) in ("", *PRESETS):
            raise InputError(f"A preset needs a name other than {' or '.join(PRESETS)}.")
        write_presets(read_presets() | {name: self._as_preset(bundle or Bundle.default())})

    def changed(self, changes: dict[str, Any]) -> Self:
        """A copy with new values.

        Parameters
        ----------
        changes
            Values by keys such as `detection.loss_ratio`.

        Returns
        -------
        Settings
            The copy.

        Raises
        ------
        InputError
            If a key is unknown, or a value out of range.

        Examples
        --------
        >>> sputum.Settings().changed({"classification.threshold": 0.4})
        """
        values = self.model_dump()
        for key, value in changes.items():
            declared(key)
            stage, name = key.split(".")
            values[stage][name] = value
        try:
            return self.model_validate(values)
        except ValidationError as error:
            raise InputError(explain(error)) from error

    def overlaid(self, stored: dict[str, Any]) -> Self:
        """A copy with the values of a file, which has an object for each stage that it sets."""
        values = self.model_dump()
        for stage, own in stored.items():
            values[stage] = values.get(stage, {}) | own if isinstance(own, dict) else own
        return self.model_validate(values)

    def changes_from(self, other: "Settings") -> dict[str, Any]:
        """The values that differ from the other's, by key."""
        keys = [f"{stage}.{name}" for stage, kind in STAGES.items() for name in kind.model_fields]
        return {key: self.value(key) for key in keys if self.value(key) != other.value(key)}

    def assigned(self, assignments: Iterable[str]) -> Self:
        """A copy with the values of texts such as `detection.bins=32`."""
        changes: dict[str, Any] = {}
        for assignment in assignments:
            key, equals, text = (part.strip() for part in assignment.partition("="))
            if not equals:
                raise InputError(f"'{assignment}' should look like detection.bins=32.")
            info = declared(key)
            if isinstance(info.default, tuple):
                changes[key] = [part.strip() for part in text.split(",") if part.strip()]
            else:
                changes[key] = {str(option): option for option in choices(info)}.get(text, text)
        return self.changed(changes)

    def value(self, key: str) -> Any:
        stage, name = key.split(".")
        return getattr(getattr(self, stage), name)

    def in_use(self, stages: Iterable[str] | None = None) -> dict[str, Any]:
        """The settings that the chosen methods read, by key."""
        return {
            f"{stage}.{name}": value
            for stage in stages or STAGES
            for name, value in getattr(self, stage).in_use().items()
        }

    def upstream(self) -> dict[str, Any]:
        """The settings in use that decide outlines and measurements."""
        return self.in_use(["detection", "segmentation", "features"])

    @property
    def needs_embedding(self) -> bool:
        wanted = self.classification.in_use().get("features", ())
        return self.classification.debris == "learned" or bool(set(wanted) & set(LEARNED))

    def measurement_key(self) -> str:
        """Equal for settings that give the same measured cells."""
        return json.dumps([self.upstream(), self.needs_embedding])


STAGES: dict[str, type[SettingsGroup]] = {name: type(stage) for name, stage in Settings()}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "detection.method": "bayes",
        "segmentation.method": "mean_shift",
        "segmentation.contrast": "equalise",
        "classification.method": "svm",
        "classification.features": ("nc_ratio", "curvature_deg", "circularity"),
        "classification.threshold": 0.25,
        "classification.mitosis_is_malignant": True,
        "classification.debris": "small",
    },
}


def declared(key: str) -> FieldInfo:
    """The declaration of a setting such as `detection.bins`."""
    stage, _, name = key.partition(".")
    if stage not in STAGES:
        raise InputError(f"'{key}' names no stage; the stages are {', '.join(STAGES)}.")
    fields = STAGES[stage].model_fields
    if name not in fields:
        raise InputError(f"There is no setting '{key}'; {stage} has {', '.join(fields)}.")
    return fields[name]
