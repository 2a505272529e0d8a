"""Classification: its methods and its settings. `scoring.classify` is its entry point."""

import json
from typing import Any, Literal

from napari_sputum.stages.classification import ann, logistic, rules, svm
from napari_sputum.stages.classification.method import ClassificationMethod
from napari_sputum.stages.declarations import MethodChoice, details, setting, settings_of

METHODS: dict[str, ClassificationMethod[Any]] = {
    "logistic": logistic.METHOD,
    "svm": svm.METHOD,
    "ann": ann.METHOD,
    "rules": rules.METHOD,
}


class ClassificationSettings(*settings_of(METHODS), MethodChoice):  # type: ignore[misc]
    """Scores each cell and makes the call."""

    methods = METHODS
    method: str = setting(
        "logistic", "Method", "The classifier.", main=True, options=tuple(METHODS)
    )
    borderline_from: float = setting(
        0.2,
        "Borderline from",
        "Other cells that score this or more are flagged. 0 means half of 'Malignant from'.",
        (0, 0.999),
        after_fit=True,
    )
    mitosis_is_malignant: bool = setting(
        False,
        "Mitosis is malignant",
        "Call a cell with several nuclei malignant at any score.",
        after_fit=True,
    )
    debris: Literal["learned", "small"] = setting(
        "learned",
        "Debris is",
        "What the network takes for leukocytes, or simply any small cell.",
        after_fit=True,
    )
    debris_threshold: float = setting(
        0.7,
        "Debris from",
        "The probability from which a cell is set aside as debris.",
        (0.05, 1),
        after_fit=True,
    )
    debris_area: float = setting(
        90.0,
        "Small means below",
        "In a field, smaller cells are debris, if debris is 'small'.",
        (0, 400),
        unit="µm²",
        after_fit=True,
    )
    skip_unjudgeable: bool = setting(
        True,
        "Skip the unjudgeable",
        "Leave cells unscored where the image is blurred, too thick, or not Pap cytology.",
        after_fit=True,
    )

    @property
    def borderline_score(self) -> float:
        return float(self.borderline_from or self.threshold / 2)

    def fit_key(self) -> str:
        """Equal for settings that give the same classifier. Model files store it."""
        fields = type(self).model_fields
        return json.dumps(
            {n: v for n, v in self.in_use().items() if not details(fields[n]).after_fit}
        )
