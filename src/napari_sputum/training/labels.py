"""What the data sets say about a cell, as targets over the bundle's types."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from napari_sputum.core.arrays import Array

TYPES = ("squamous", "bronchial", "macrophage", "neutrophil", "lymphocyte", "tumour", "artefact")
TUMOUR = TYPES.index("tumour")


class Label(NamedTuple):
    tumour: float
    """The score that such a cell should get."""
    otherwise: dict[str, float]
    """The types that it may be if it is no tumour cell, each with its plausibility."""


_SQUAMOUS = {"squamous": 1.0}
_NUCLEATED = {name: 1.0 for name in TYPES if name not in ("tumour", "artefact")}
_ANYTHING = _NUCLEATED | {"artefact": 1.0}

LABELS = {
    "tumour": Label(1, _NUCLEATED),
    "high grade": Label(1, _SQUAMOUS),
    # Lesser changes should rank above normal cells and below carcinoma.
    "low grade": Label(0.8, _SQUAMOUS),
    "atypical": Label(0.6, _SQUAMOUS),
    "squamous": Label(0, _SQUAMOUS),
    "cervical squamous": Label(0, _SQUAMOUS),
    "bronchial": Label(0, {"bronchial": 1}),
    "columnar": Label(0, {"bronchial": 1}),
    "epithelial": Label(0, {"squamous": 1, "bronchial": 0.5}),
    "macrophage": Label(0, {"macrophage": 1}),
    "neutrophil": Label(0, {"neutrophil": 1}),
    "lymphocyte": Label(0, {"lymphocyte": 1}),
    "leukocyte": Label(0, {"neutrophil": 1, "lymphocyte": 0.5, "artefact": 0.1}),
    "benign": Label(0, _NUCLEATED),
    "unmarked negative": Label(0, _ANYTHING),
    "lavage negative": Label(0, _ANYTHING),
    "likely benign": Label(0.05, _ANYTHING),
    "red cell": Label(0, {"artefact": 1}),
    "artefact": Label(0, {"artefact": 1}),
    "unknown": Label(0, {}),
}
NAMES = tuple(LABELS)

# The class names of the public data sets. Other names count by their call alone.
_BY_KIND = {
    **{name: name for name in TYPES},
    **dict.fromkeys(["hsil", "scc", "asc-h", "dyskeratotic"], "high grade"),
    **dict.fromkeys(["carcinoma_in_situ", "severe_dysplastic"], "high grade"),
    **dict.fromkeys(["lsil", "koilocytotic", "light_dysplastic"], "low grade"),
    **dict.fromkeys(["superficial", "parabasal", "metaplastic"], "cervical squamous"),
    **dict.fromkeys(["normal_superficiel", "normal_intermediate"], "cervical squamous"),
    "moderate_dysplastic": "high grade",
    "normal_columnar": "columnar",
    "asc-us": "atypical",
    "nilm": "epithelial",
}
_BY_CALL = {"malignant": "tumour", "benign": "benign", "debris": "leukocyte"}


def label_of(kind: str, call: str = "") -> str:
    """The label of a cell that its data set gives this class name and this call."""
    by_call = _BY_CALL.get(call, "unknown")
    label = _BY_KIND.get(kind, by_call)
    contradicts = call and is_abnormal(label) != (call == "malignant")
    return by_call if contradicts else label


def is_abnormal(label: str) -> bool:
    return LABELS[label].tumour > 0.5


def target_table() -> Array:
    """A row for each of `NAMES`: its plausible types, with its score in the tumour column."""
    return np.array(
        [
            [label.tumour if name == "tumour" else label.otherwise.get(name, 0) for name in TYPES]
            for label in LABELS.values()
        ],
        np.float32,
    )


def weights_for(labels: Array, shares: Mapping[str, float]) -> Array:
    """Chances of being drawn that give each label its share, however many cells carry it."""
    counts = np.bincount(labels, minlength=len(NAMES)).clip(1)
    weights = (np.array([shares.get(name, 0.0) for name in NAMES]) / counts)[labels]
    return np.asarray(weights / max(weights.sum(), 1e-12))
