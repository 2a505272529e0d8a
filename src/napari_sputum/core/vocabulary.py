"""The names of features, calls and flags. Light enough for the command line's help to import."""

from collections.abc import Iterable
from typing import Literal, NamedTuple


class Feature(NamedTuple):
    title: str
    help: str
    skewed: bool = False
    """Classifiers and plots take its logarithm."""


# fmt: off
MEASURED = {
    "nc_ratio": Feature(
        "NC ratio", "Nucleus area over cytoplasm area; at most 20, for a bare nucleus.", True),
    "perimeter_um": Feature("Perimeter (µm)", "Length of the nucleus's smoothed contour.", True),
    "density_grey": Feature("Density (grey)", "Mean grey level of the nucleus; glass is 245."),
    "curvature_deg": Feature(
        "Curvature (°)", "Largest turn between adjacent contour segments of a fixed length."),
    "circularity": Feature("Circularity", "4π × area / perimeter² of the contour; 1 for a disc."),
    "eigen_ratio": Feature(
        "Eigen ratio", "(a/b + b/a) / 2 of the nucleus's covariance eigenvalues.", True),
    "density_red": Feature("Density (red)", "Mean red level of the nucleus."),
    "density_green": Feature("Density (green)", "Mean green level of the nucleus."),
    "density_blue": Feature("Density (blue)", "Mean blue level of the nucleus."),
    "nucleus_area_um2": Feature("Nucleus area (µm²)", "Area of the nucleus.", True),
    "cell_area_um2": Feature("Cell area (µm²)", "Area of nucleus and cytoplasm together.", True),
    "nucleus_od": Feature("Optical density", "Mean of log₁₀(glass / grey) over the nucleus."),
    "integrated_od_um2": Feature(
        "Integrated OD (µm²)", "Optical density times area: a measure of chromatin.", True),
    "cytoplasm_od": Feature("Cytoplasm OD", "Mean optical density of the cytoplasm; 0 if none."),
    "chromatin_contrast_od": Feature(
        "Chromatin contrast", "Standard deviation of optical density in the nucleus."),
    "chromatin_grain_od": Feature(
        "Chromatin grain", "Mean difference in optical density between nuclear pixels 1 µm apart."),
    "membrane_irregularity": Feature(
        "Irregularity", "Relative spread of the contour about the nucleus's best ellipse."),
    "sharpness": Feature(
        "Sharpness", "Share of the grey step across 4 µm of the membrane that falls within 1 µm."),
    "shared_border": Feature("Shared border", "Share of the cell's border that touches others."),
}
LEARNED = {
    "learned_atypia": Feature(
        "Learned atypia", "The patch network's log-odds that an epithelial cell is abnormal."),
    "learned_debris": Feature(
        "Learned debris", "The patch network's log-odds of a leukocyte or other debris."),
}
# fmt: on
FEATURES = MEASURED | LEARNED
LOG_ODDS = ("atypia", "debris")
"""The outputs of a patch network that gives the `LEARNED` features itself, and no types."""
PAPER_FEATURES = tuple(MEASURED)[:6]

BENIGN, MALIGNANT, DEBRIS, UNSCORED, UNSURE = "benign", "malignant", "debris", "unscored", "unsure"
CALLS = (MALIGNANT, BENIGN, DEBRIS, UNSCORED)
CountsAs = Literal["benign", "malignant", "debris"]
"""The call that a class of the user's own stands for."""

TUMOUR, NEUTROPHIL, ARTEFACT, OTHER = "tumour", "neutrophil", "artefact", "other"
SQUAMOUS, MACROPHAGE, LYMPHOCYTE = "squamous", "macrophage", "lymphocyte"
CELL_TYPES = {
    SQUAMOUS: BENIGN,
    "bronchial": BENIGN,
    MACROPHAGE: BENIGN,
    NEUTROPHIL: DEBRIS,
    LYMPHOCYTE: DEBRIS,
    TUMOUR: MALIGNANT,
    ARTEFACT: DEBRIS,
    OTHER: None,
}
"""Each type, and the call that goes with it. `other` goes with any call but malignant."""

COLOURS = {
    MALIGNANT: "#D55E00",
    BENIGN: "#0072B2",
    DEBRIS: "#8C8C8C",
    UNSCORED: "#F0E442",
    UNSURE: "#CC79A7",
}
"""From Okabe and Ito's palette, which stays distinct to colour-blind eyes."""


OWN_COLOURS = ("#009E73", "#7B4EA3", "#8C6D1F", "#A23B52", "#2A8C96", "#5C7A29")
"""The user's own classes get these in turn, until another is chosen."""


def colour_of(name: str, own: Iterable[tuple[str, str]] = ()) -> str:
    """`own` has the names and colours of the user's classes, as in `Annotations.colours`."""
    return COLOURS.get(name) or dict(own).get(name, OWN_COLOURS[0])


NOT_CYTOLOGY = "not cytology"
UNJUDGED = ("blurred", "too thick", NOT_CYTOLOGY)
"""The reasons why a part of an image cannot be judged."""

FLAGS = {
    "edge": "The image's edge cuts the nucleus.",
    "blurred": "The nuclear membrane, or the whole area around the cell, is out of focus.",
    "unfamiliar": "The cell is unlike those the classifier was fitted on.",
    "several nuclei": "The cell has more than one nucleus.",
    "shared cytoplasm": "The cell touches others, so its NC ratio is an estimate.",
    "small dark cluster": "Small, round, dark nuclei lie packed, as in small-cell carcinoma.",
    "borderline": "Not called malignant, but its score is high enough for doubt.",
    "too thick": "The smear is too thick here to be judged.",
    "not cytology": "This part of the image does not look like Pap-stained cytology.",
}

CATEGORIES = ("insufficient", "benign", "atypical", "suspicious", "malignant")
"""Of the WHO reporting system for lung cytopathology. Only a person assigns them."""

EXPORTS = ("geojson", "imagej", "coco", "png", "dataset", "report")
EXPERIMENTS = {
    "screening": "The whole pipeline",
    "specimens": "Specimens: priority, cells to view",
    "detection": "Detection: ROC, colour spaces, bins",
    "segmentation": "Segmentation: all methods",
    "features": "Features by class, decision boundary",
    "classifiers": "Classifiers: cross-validation",
    "sweeps": "Sweeps: σ, hidden units, feature sets",
}

NOTICE = "For research only. Not validated on sputum, and not for diagnosis."
