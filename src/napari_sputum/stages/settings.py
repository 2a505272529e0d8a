"""Every setting, declared once. Controls, `--set`, files and the reference table follow it."""

import json
from collections.abc import Iterable
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic.fields import FieldInfo

from napari_sputum.core.errors import InputError, check_known, explain, reading
from napari_sputum.core.vocabulary import FEATURES, LEARNED
from napari_sputum.models.bundle import Bundle

DetectionMethod = Literal["network", "bayes", "threshold"]
SegmentationMethod = Literal[
    "network",
    "mean_shift",
    "hopfield",
    "fuzzy_c_means",
    "active_contour",
]
ClassificationMethod = Literal["logistic", "svm", "ann", "rules"]
ColourSpace = Literal["rgb", "hsv", "ycbcr", "lab"]
Bins = Literal[16, 32, 64, 128, 256]

CLASSICAL = " ".join(get_args(SegmentationMethod)[1:])
CLUSTERING = "hopfield fuzzy_c_means"


def setting(
    default: Any,
    title: str,
    help: str,
    limits: tuple[float, float] | None = None,
    *,
    unit: str = "",
    only: str = "",
    main: bool = False,
) -> Any:
    """`only` names the methods that read the setting; the dock folds away those not `main`."""
    low, high = limits or (None, None)
    extra: dict[str, Any] = {"unit": unit, "methods": only.split(), "main": main, "limits": limits}
    return Field(default, title=title, description=help, ge=low, le=high, json_schema_extra=extra)


def details(info: FieldInfo) -> dict[str, Any]:
    """The `unit`, `methods`, `main` and `limits` of a declared setting."""
    assert isinstance(info.json_schema_extra, dict)
    return info.json_schema_extra


def choices(info: FieldInfo) -> tuple[Any, ...]:
    return get_args(info.annotation) if get_origin(info.annotation) is Literal else ()


class Stage(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def in_use(self) -> dict[str, Any]:
        """The settings that the chosen method reads."""
        method = getattr(self, "method", None)
        return {
            name: getattr(self, name)
            for name, info in type(self).model_fields.items()
            if method in (details(info)["methods"] or [method])
        }


# fmt: off
class DetectionSettings(Stage):
    """Tells cells from background."""

    method: DetectionMethod = setting(
        "network", "Method", "How cell pixels are told from background.", main=True)
    cell_threshold: float = setting(
        0.5, "Cell threshold", "Probability above which a pixel is cell.",
        (0.01, 0.99), only="network", main=True)
    loss_ratio: float = setting(
        2.0, "λ", "Odds above which a pixel is cell. A larger λ gives smaller cells.",
        (0.05, 20), only="bayes", main=True)
    colour_space: ColourSpace = setting(
        "rgb", "Colour space", "The space of the colour histograms.", only="bayes", main=True)
    bins: Bins = setting(
        64, "Bins", "Histogram bins in each channel.", only="bayes", main=True)
    smoothing: float = setting(
        1.0, "Smoothing", "Blurs the histograms, so that a few strokes cover nearby colours.",
        (0, 4), unit="bins", only="bayes")
    dye: Literal["blue", "red", "both"] = setting(
        "both", "Dye", "Which dye's rule to apply.", only="threshold", main=True)
    theta: int = setting(
        -25, "Θ", "Green must be below blue (or red) plus Θ. A lower Θ gives smaller cells.",
        (-60, 20), only="threshold", main=True)
    debris_rule: bool = setting(
        True, "Debris rule", "The red-dye rule takes only pixels with green ≤ blue ≤ red.",
        only="threshold")
    nucleus_rule: bool = setting(
        True, "Nucleus rule", "Also take pixels with 2 × green + nucleus Θ < red + blue.",
        only="threshold")
    nucleus_theta: int = setting(
        20, "Nucleus Θ", "The nucleus rule's own threshold.", (-50, 150), only="threshold")
    smallest_object: float = setting(
        10.0, "Smallest object", "Smaller specks are dropped as dirt.", (0, 200), unit="µm²")
    largest_hole: float = setting(
        20.0, "Largest hole", "Smaller holes in a cell are filled.", (0, 500), unit="µm²")


class SegmentationSettings(Stage):
    """Splits clumps into cells, and cells into nucleus and cytoplasm."""

    method: SegmentationMethod = setting(
        "network", "Method", "How nuclei are outlined.", main=True)
    centre_threshold: float = setting(
        0.4, "Nucleus confidence", "Lower it to find fainter nuclei, and more false ones.",
        (0.02, 0.95), only="network", main=True)
    nucleus_threshold: float = setting(
        0.5, "Outline threshold", "Lower it to draw nuclei larger.",
        (0.05, 0.95), only="network", main=True)
    cytoplasm_reach: float = setting(
        1.0, "Cytoplasm reach", "Scales how far from its nucleus cytoplasm is claimed.",
        (0.3, 3), only="network")
    smallest_nucleus: float = setting(
        7.0, "Smallest nucleus", "Smaller nuclei are dropped.", (0.5, 60), unit="µm²")
    split_clumps: bool = setting(
        True, "Split clumps", "Divide touching cells among their dark centres.", only=CLASSICAL)
    cell_spacing: float = setting(
        6.0, "Cell spacing", "Dark centres closer than this belong to one cell.",
        (3, 40), unit="µm", only=CLASSICAL)
    centre_contrast: float = setting(
        0.1, "Centre contrast", "How much darker than its surroundings a centre must be.",
        (0.01, 0.5), unit="OD", only=CLASSICAL)
    search_radius: float = setting(
        9.0, "Search radius", "How far from a cell's dark centre its nucleus is sought.",
        (4, 40), unit="µm", only=CLASSICAL)
    variant: Literal["grey", "grey_and_position"] = setting(
        "grey_and_position", "Variant", "The space in which modes are sought.",
        only="mean_shift", main=True)
    contrast: Literal["equalise", "stretch"] = setting(
        "stretch", "Contrast", "Equalise each cell's grey levels, or stretch them linearly.",
        only="mean_shift", main=True)
    range_bandwidth: float = setting(
        12.0, "Range bandwidth", "The Gaussian kernel's σ in grey level.",
        (4, 64), unit="levels", only="mean_shift", main=True)
    spatial_bandwidth: float = setting(
        4.5, "Spatial bandwidth", "The Gaussian kernel's σ in position.",
        (1, 15), unit="µm", only="mean_shift", main=True)
    drop_patches: bool = setting(
        True, "1. Drop tiny patches", "Keep only each mode's largest patches.", only="mean_shift")
    nucleus_choice: Literal["central", "darkest"] = setting(
        "central", "2. Nucleus is the", "Which mode is taken as the nucleus.", only="mean_shift")
    merge_similar: bool = setting(
        True, "3. Merge similar", "Merge neighbours of close grey level into the nucleus.",
        only="mean_shift")
    merge_tolerance: float = setting(
        30.0, "3. Grey tolerance", "How much lighter than the nucleus a merged neighbour may be.",
        (0, 128), unit="levels", only="mean_shift")
    clusters: int = setting(
        3, "Clusters", "Colour clusters in each cell; the darkest is nucleus.",
        (2, 6), only=CLUSTERING, main=True)
    merge_distance: float = setting(
        15.0, "Merge clusters within", "Clusters whose mean colours are closer than this merge.",
        (0, 100), unit="levels", only=CLUSTERING, main=True)
    hopfield_iterations: int = setting(
        120, "Iterations", "T, the most steps that the network takes.", (5, 500), only="hopfield")
    fuzzifier: float = setting(
        2.0, "Fuzzifier", "How far clusters overlap.", (1.1, 4), only="fuzzy_c_means")
    fuzzy_iterations: int = setting(
        50, "Iterations", "The most steps that are taken.", (5, 300), only="fuzzy_c_means")
    contour_steps: int = setting(
        20, "Contour steps", "Steps of the active contour; 0 leaves Otsu's outline.",
        (0, 60), only="active_contour", main=True)
    contour_smoothing: float = setting(
        1.2, "Contour smoothing", "The stiffness of the contour.",
        (0.1, 3), unit="µm", only="active_contour", main=True)
    fill_holes: bool = setting(
        True, "Fill holes", "Fill the holes of each nucleus.", only=CLASSICAL)
    find_mitosis: bool = setting(
        True, "Find mitosis", "Keep a second, like nucleus in the same cytoplasm.", only=CLASSICAL)


class FeatureSettings(Stage):
    """Measures each cell."""

    curvature_step: float = setting(
        2.0, "Curvature step", "The length of the contour segments whose directions are compared.",
        (0.5, 6), unit="µm", main=True)


class ClassificationSettings(Stage):
    """Scores each cell and makes the call."""

    method: ClassificationMethod = setting(
        "logistic", "Method", "The classifier.", main=True)
    threshold: float = setting(
        0.5, "Malignant from", "Cells that score this or more are called malignant.",
        (0.01, 0.999), only="logistic svm ann", main=True)
    borderline_from: float = setting(
        0.2, "Borderline from",
        "Other cells that score this or more are flagged. 0 means half of 'Malignant from'.",
        (0, 0.999))
    features: tuple[str, ...] = setting(
        ("nc_ratio", "nucleus_area_um2", "integrated_od_um2", "chromatin_contrast_od",
         "learned_atypia"),
        "Features", "What the classifier looks at.", only="logistic svm ann")
    sigma: float = setting(
        0.6, "σ", "The width of the Gaussian kernel, on standardised features.",
        (0.1, 5), only="svm", main=True)
    cost: float = setting(
        1.0, "C", "The cost of a training error.", (0.05, 30), only="svm")
    hidden_units: int = setting(
        8, "Hidden units", "Sigmoid units in the hidden layer.", (2, 20), only="ann", main=True)
    learning_rate: float = setting(
        0.3, "Learning rate", "The step of backpropagation.", (0.01, 1), only="ann")
    momentum: float = setting(
        0.9, "Momentum", "The share of the last step that is kept.", (0, 0.99), only="ann")
    iterations: int = setting(
        3000, "Iterations", "Training stops here, or at an error of 0.001.",
        (100, 10_000), only="ann")
    votes_needed: int = setting(
        2, "Rules needed", "A cell is called malignant when this many rules fire.",
        (1, 6), only="rules", main=True)
    nc_ratio_above: float = setting(
        0.658, "NC ratio above", "Fires above this NC ratio.", (0, 3), only="rules", main=True)
    perimeter_above: float = setting(
        33.2, "Perimeter above", "Fires above this nuclear perimeter.",
        (0, 120), unit="µm", only="rules", main=True)
    density_below: float = setting(
        53.6, "Density below", "Fires when the nucleus is darker than this grey level.",
        (0, 255), only="rules", main=True)
    curvature_above: float = setting(
        50.0, "Curvature above", "Fires above this largest turn of the contour.",
        (0, 180), unit="°", only="rules", main=True)
    circularity_below: float = setting(
        0.615, "Circularity below", "Fires below this circularity.",
        (0, 1), only="rules", main=True)
    eigen_ratio_above: float = setting(
        2.31, "Eigen ratio above", "Fires above this eigen ratio.",
        (1, 5), only="rules", main=True)
    mitosis_is_malignant: bool = setting(
        False, "Mitosis is malignant", "Call a cell with several nuclei malignant at any score.")
    debris: Literal["learned", "small"] = setting(
        "learned", "Debris is", "What the network takes for leukocytes, or simply any small cell.")
    debris_threshold: float = setting(
        0.7, "Debris from", "The probability from which a cell is set aside as debris.",
        (0.05, 1))
    debris_area: float = setting(
        90.0, "Small means below", "In a field, smaller cells are debris, if debris is 'small'.",
        (0, 400), unit="µm²")
    skip_unjudgeable: bool = setting(
        True, "Skip the unjudgeable",
        "Leave cells unscored where the image is blurred, too thick, or not Pap cytology.")

    @property
    def borderline_score(self) -> float:
        return self.borderline_from or self.threshold / 2

    @field_validator("features")
    @classmethod
    def _known_features(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names:
            raise ValueError("choose at least one feature")
        for name in set(names) - set(FEATURES):
            raise ValueError(f"there is no feature '{name}'; choose from {', '.join(FEATURES)}")
        return tuple(name for name in FEATURES if name in names)
# fmt: on


class Settings(BaseModel):
    """The settings of all four stages. They cannot be altered; `changed` gives a new set."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    detection: DetectionSettings = DetectionSettings()
    segmentation: SegmentationSettings = SegmentationSettings()
    features: FeatureSettings = FeatureSettings()
    classification: ClassificationSettings = ClassificationSettings()

    @staticmethod
    def preset(name: str) -> "Settings":
        """The `default` screener, or the `paper` pipeline of Taher et al. (2015).

        These suit the default bundle. For another, use `model.preset(name)`.
        """
        return Settings.for_bundle(Bundle.default(), name)

    @staticmethod
    def for_bundle(bundle: Bundle, preset: str = "default") -> "Settings":
        """A preset, with the thresholds that suit this bundle's networks."""
        own = bundle.manifest
        check_known([preset], PRESETS, "preset")
        with reading(bundle.folder, "bundle"):
            check_known(own.presets, PRESETS, "preset")
            return Settings().changed(own.settings | PRESETS[preset] | own.presets.get(preset, {}))

    def carried_over(self, origin: Bundle, target: Bundle) -> "Settings":
        """For another bundle: its defaults replace the origin's, and what was changed stays."""
        changes = {name: self.changes_from(Settings.for_bundle(origin, name)) for name in PRESETS}
        nearest = min(changes, key=lambda name: len(changes[name]))
        return Settings.for_bundle(target, nearest).changed(changes[nearest])

    def changed(self, changes: dict[str, Any]) -> Self:
        """A copy with new values, keyed like `detection.loss_ratio`."""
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
        return self.in_use(list(STAGES)[:-1])

    @property
    def needs_embedding(self) -> bool:
        wanted = self.classification.in_use().get("features", ())
        return self.classification.debris == "learned" or bool(set(wanted) & set(LEARNED))

    def measurement_key(self) -> str:
        """Equal for settings that give the same measured cells."""
        return json.dumps([self.upstream(), self.needs_embedding])


STAGES: dict[str, type[Stage]] = {name: type(stage) for name, stage in Settings()}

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
