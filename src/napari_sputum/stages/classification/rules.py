"""The rule-based classifier: a threshold on each of the paper's features, and a vote."""

import pandas as pd

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.stages.classification.method import ClassificationMethod, Weights
from napari_sputum.stages.declarations import SettingsGroup, setting

RULES = {
    "high NC ratio": ("nc_ratio", "nc_ratio_above"),
    "long perimeter": ("perimeter_um", "perimeter_above"),
    "dark": ("density_grey", "density_below"),
    "sharp corner": ("curvature_deg", "curvature_above"),
    "not round": ("circularity", "circularity_below"),
    "elongated": ("eigen_ratio", "eigen_ratio_above"),
}
"""For each rule, its feature and the setting that holds its threshold."""


class RuleSettings(SettingsGroup):
    votes_needed: int = setting(
        2,
        "Rules needed",
        "A cell is called malignant when this many rules fire.",
        (1, 6),
        main=True,
        after_fit=True,
    )
    nc_ratio_above: float = setting(
        0.658, "NC ratio above", "Fires above this NC ratio.", (0, 3), main=True
    )
    perimeter_above: float = setting(
        33.2,
        "Perimeter above",
        "Fires above this nuclear perimeter.",
        (0, 120),
        unit="µm",
        main=True,
    )
    density_below: float = setting(
        53.6,
        "Density below",
        "Fires when the nucleus is darker than this grey level.",
        (0, 255),
        main=True,
    )
    curvature_above: float = setting(
        50.0,
        "Curvature above",
        "Fires above this largest turn of the contour.",
        (0, 180),
        unit="°",
        main=True,
    )
    circularity_below: float = setting(
        0.615, "Circularity below", "Fires below this circularity.", (0, 1), main=True
    )
    eigen_ratio_above: float = setting(
        2.31, "Eigen ratio above", "Fires above this eigen ratio.", (1, 5), main=True
    )


def fired(table: pd.DataFrame, settings: RuleSettings) -> pd.DataFrame:
    """A column for each rule, true where it fires. Mitosis counts as one vote."""
    columns = {}
    for rule, (feature, name) in RULES.items():
        excess = table[feature].to_numpy() - getattr(settings, name)
        columns[rule] = excess > 0 if name.endswith("above") else excess < 0
    return pd.DataFrame(columns | {"mitosis": table["nucleus_count"].to_numpy() > 1})


def fit(table: pd.DataFrame, malignant: Mask, importance: Array, settings: RuleSettings) -> Weights:
    """There is nothing to learn: the thresholds are settings."""
    return {}


def decide(weights: Weights, table: pd.DataFrame, settings: RuleSettings) -> Array:
    votes: Array = fired(table, settings).sum(axis=1).to_numpy(float, copy=True)
    return votes


METHOD = ClassificationMethod(RuleSettings, fit, decide)
