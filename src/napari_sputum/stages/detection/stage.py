"""Detection: its methods, its settings and its entry point."""

from typing import Any, NamedTuple

from napari_sputum.core.arrays import Mask, ProbabilityMap
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.declarations import MethodChoice, setting, settings_of
from napari_sputum.stages.detection import bayes, network, threshold
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.detection.method import DetectionMethod
from napari_sputum.stages.detection.specks import flip_small_parts

METHODS: dict[str, DetectionMethod[Any]] = {
    "network": network.METHOD,
    "bayes": bayes.METHOD,
    "threshold": threshold.METHOD,
}


class DetectionSettings(*settings_of(METHODS), MethodChoice):  # type: ignore[misc]
    """Tells cells from background."""

    methods = METHODS
    method: str = setting(
        "network",
        "Method",
        "How cell pixels are told from background.",
        main=True,
        options=tuple(METHODS),
    )
    smallest_object: float = setting(
        10.0, "Smallest object", "Smaller specks are dropped as dirt.", (0, 200), unit="µm²"
    )
    largest_hole: float = setting(
        20.0, "Largest hole", "Smaller holes in a cell are filled.", (0, 500), unit="µm²"
    )


class Detection(NamedTuple):
    probability: ProbabilityMap
    mask: Mask


def detect(
    field: Field,
    settings: DetectionSettings,
    bundle: Bundle,
    colours: Colours | None = None,
    progress: Progress = no_progress,
) -> Detection:
    """Tell the pixels of cells from the background.

    Parameters
    ----------
    field
        The pixels, with their size and white point.
    settings
        The method, its own settings, and the sizes of specks and holes in µm².
    bundle
        Supplies the network, and the Bayes method's colours.
    colours
        Take the place of the bundle's.
    progress
        Told the finished share of the work.

    Returns
    -------
    Detection
        Each pixel's probability, and the mask without specks and small holes.

    Raises
    ------
    InputError
        If the bundle lacks a file that the method needs.

    Examples
    --------
    >>> field = Field.whole(rgb, pixel_size=0.25)
    >>> mask = detect(field, DetectionSettings(method="bayes"), Bundle.default()).mask
    """
    method = METHODS[settings.method]
    probability = method.probability(field, settings, bundle, colours, progress)
    mask = probability > method.cut(settings)
    flip_small_parts(mask, True, settings.smallest_object / field.pixel_size**2)
    flip_small_parts(mask, False, settings.largest_hole / field.pixel_size**2)
    return Detection(probability, mask)
