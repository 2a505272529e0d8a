"""The Bayesian histogram classifier of Taher et al. (2015), section 3.1.

A pixel is cell when p(x|cell) p(cell) / (p(x|background) p(background)) exceeds λ. With priors
from the training counts, that ratio is simply the ratio of the two histograms' counts.
"""

import colorsys
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
from numba.extending import register_jitable
from scipy import ndimage

from napari_sputum.core.arrays import Array, ProbabilityMap
from napari_sputum.core.field import Field, balance_table
from napari_sputum.core.parallel import bands, compiled, in_parallel
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.declarations import SettingsGroup, setting
from napari_sputum.stages.detection.colours import Colours, bundled_colours
from napari_sputum.stages.detection.method import FULL, DetectionMethod

ColourSpace = Literal["rgb", "hsv", "ycbcr", "lab"]
Bins = Literal[16, 32, 64, 128, 256]
SPACES = get_args(ColourSpace)
COARSE_BINS = 16
BACKOFF = 0.02
"""The weight of a coarse, much blurred histogram, which decides for colours never seen."""

register_jitable(colorsys.rgb_to_hsv)
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)


class BayesSettings(SettingsGroup):
    loss_ratio: float = setting(
        2.0,
        "λ",
        "Odds above which a pixel is cell. A larger λ gives smaller cells.",
        (0.05, 20),
        main=True,
    )
    colour_space: ColourSpace = setting(
        "rgb", "Colour space", "The space of the colour histograms.", main=True
    )
    bins: Bins = setting(64, "Bins", "Histogram bins in each channel.", main=True)
    smoothing: float = setting(
        1.0,
        "Smoothing",
        "Blurs the histograms, so that a few strokes cover nearby colours.",
        (0, 4),
        unit="bins",
    )


@compiled
def _lab_curve(share: float) -> float:
    return float(np.cbrt(share)) if share > 0.008856 else 7.787 * share + 16 / 116


@compiled
def convert(code: Any, space: int) -> tuple[float, float, float]:
    """A packed colour in one of `SPACES`, each channel from 0 to 256."""
    red, green, blue = code >> 16, code >> 8 & 255, code & 255
    if space == 1:
        hue, saturation, value = colorsys.rgb_to_hsv(red * 1.0, green * 1.0, blue * 1.0)
        return hue * 256, saturation * 255, value
    if space == 2:
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        return luma, 128 + (blue - luma) / 1.772, 128 + (red - luma) / 1.402
    if space == 3:
        r, g, b = _LINEAR[red], _LINEAR[green], _LINEAR[blue]
        x = _lab_curve((0.412453 * r + 0.357580 * g + 0.180423 * b) / 0.95047)
        y = _lab_curve(0.212671 * r + 0.715160 * g + 0.072169 * b)
        z = _lab_curve((0.019334 * r + 0.119193 * g + 0.950227 * b) / 1.08883)
        return (116 * y - 16) * 2.55, 128 + 500 * (x - y), 128 + 200 * (y - z)
    return red * 1.0, green * 1.0, blue * 1.0


@compiled
def _bin(colour: tuple[float, float, float], bins: int) -> int:
    index = 0
    for channel in colour:
        index = index * bins + min(max(int(channel * bins / 256), 0), bins - 1)
    return index


@compiled
def _histograms(codes: Array, counts: Array, space: int, bins: int) -> Array:
    out = np.zeros((2, bins**3), np.float32)
    for i in range(codes.size):
        index = _bin(convert(np.int64(codes[i]), space), bins)
        out[0, index] += counts[0, i]
        out[1, index] += counts[1, i]
    return out


@lru_cache(4)
def _smoothed(colours: Colours, space: str, bins: int, smoothing: float) -> Array:
    counts = _histograms(colours.codes, colours.counts, SPACES.index(space), bins)
    edges = ["wrap" if space == "hsv" else "reflect", "reflect", "reflect"]
    in_parallel(
        lambda cube: ndimage.gaussian_filter(cube, smoothing, output=cube, mode=edges, truncate=3),
        counts.reshape(2, bins, bins, bins),
    )
    return counts


@lru_cache(2)
def _posteriors(colours: Colours, space: str, bins: int, smoothing: float) -> Array:
    """The answer for each of the 2²⁴ colours; 0 until that colour first occurs."""
    return np.zeros(2**24, np.uint16)


@compiled
def _posterior(code: Any, fine: Array, coarse: Array, space: int, bins: int) -> int:
    colour = convert(code, space)
    near, far = _bin(colour, bins), _bin(colour, COARSE_BINS)
    weight = BACKOFF * (COARSE_BINS / bins) ** 3
    background = fine[0, near] + weight * coarse[0, far]
    cell = fine[1, near] + weight * coarse[1, far]
    return max(1, int(FULL * cell / (cell + background + 1e-30)))


@compiled
def _classify(
    rgb: Array, out: Array, known: Array, shifted: Array, fine: Array, coarse: Array,
    space: int, bins: int,
) -> None:  # fmt: skip
    reds, greens, blues = shifted[0], shifted[1], shifted[2]
    lowest = np.uint16(1)
    for i in range(out.size):
        out[i] = level = known[reds[rgb[3 * i]] | greens[rgb[3 * i + 1]] | blues[rgb[3 * i + 2]]]
        lowest = min(lowest, level)
    if lowest:
        return
    for i in range(out.size):
        if out[i] == 0:
            code = reds[rgb[3 * i]] | greens[rgb[3 * i + 1]] | blues[rgb[3 * i + 2]]
            if known[code] == 0:
                known[code] = _posterior(np.int64(code), fine, coarse, space, bins)
            out[i] = known[code]


def probability(
    field: Field,
    settings: BayesSettings,
    bundle: Bundle,
    colours: Colours | None = None,
    progress: Progress = no_progress,
) -> ProbabilityMap:
    """The posterior probability of cell."""
    colours = colours or bundled_colours(bundle)
    space, bins = settings.colour_space, settings.bins
    model = (
        _posteriors(colours, space, bins, settings.smoothing),
        balance_table(field.white) << np.array([[16], [8], [0]], np.uint32),
        _smoothed(colours, space, bins, settings.smoothing),
        _smoothed(colours, space, COARSE_BINS, 3.0),
        SPACES.index(space),
        bins,
    )
    out = np.empty(field.shape, np.uint16)
    in_parallel(
        lambda rows: _classify(field.rgb[rows].ravel(), out[rows].ravel(), *model), bands(len(out))
    )
    return out


def cut(settings: BayesSettings) -> int:
    return int(FULL * settings.loss_ratio / (1 + settings.loss_ratio))


METHOD = DetectionMethod(BayesSettings, probability, cut)
