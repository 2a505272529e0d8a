"""The pixel size as the cells suggest it: an offer when none is known, a doubt when one is."""

import contextlib

from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.models import quality
from napari_sputum.models.bundle import Bundle

WRONG_SCALE_FACTOR = 1.41
"""A stated size is doubted beyond this ratio to the estimate: halfway to a mistaken objective."""


def estimated_size(picture: Picture, bundle: Bundle) -> float | None:
    """µm. A bundle that has no survey network borrows the default one's."""
    return quality.estimate_pixel_size(
        picture, bundle if bundle.has("survey") else Bundle.default()
    )


def rounded(estimate: float) -> float:
    """More digits would claim more than the estimate knows."""
    return float(f"{estimate:.2g}")


def doubt_about(stated: float, estimate: float | None) -> str:
    if estimate is None or max(stated / estimate, estimate / stated) <= WRONG_SCALE_FACTOR:
        return ""
    return (
        f"The cells suggest about {rounded(estimate):g} µm a pixel, not {stated:g}: "
        "check the pixel size."
    )


def require_scale(picture: Picture, bundle: Bundle) -> float:
    """The pixel size. If there is none, the refusal names the estimate."""
    try:
        return picture.scale
    except InputError as refusal:
        estimate = None
        with contextlib.suppress(InputError):  # unreadable pixels are refused in their turn
            estimate = estimated_size(picture, bundle)
        if estimate is None:
            raise
        raise InputError(f"{refusal} Its cells suggest about {rounded(estimate):g} µm.") from None
