"""The rule-based classifier: a threshold on each of the paper's features, and a vote."""

import pandas as pd

from napari_sputum.stages.settings import ClassificationSettings

RULES = {
    "high NC ratio": ("nc_ratio", "nc_ratio_above"),
    "long perimeter": ("perimeter_um", "perimeter_above"),
    "dark": ("density_grey", "density_below"),
    "sharp corner": ("curvature_deg", "curvature_above"),
    "not round": ("circularity", "circularity_below"),
    "elongated": ("eigen_ratio", "eigen_ratio_above"),
}
"""For each rule, its feature and the setting that holds its threshold."""


def fired(table: pd.DataFrame, settings: ClassificationSettings) -> pd.DataFrame:
    """A column for each rule, true where it fires. Mitosis counts as one vote."""
    columns = {}
    for rule, (feature, name) in RULES.items():
        excess = table[feature].to_numpy() - getattr(settings, name)
        columns[rule] = excess > 0 if name.endswith("above") else excess < 0
    return pd.DataFrame(columns | {"mitosis": table["nucleus_count"].to_numpy() > 1})
