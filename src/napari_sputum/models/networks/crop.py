"""The crop network: outlines the cell and nucleus in the middle of a small picture."""

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field
from napari_sputum.core.geometry import Box
from napari_sputum.models.bundle import Bundle

SIDE = 96
CLOSE_UP = 2.2
"""The width of a close view, in nucleus diameters."""


def _look(rgb: Array, bundle: Bundle) -> Array:
    """Cell and nucleus probability at the picture's size, averaged over four mirror images."""
    square = np.asarray(Image.fromarray(rgb).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    flips = [(), (0,), (1,), (0, 1)]
    mirrored = np.stack([np.flip(square, axes) for axes in flips])
    maps = bundle.run("crop", mirrored)[0].transpose(1, 0, 2, 3)
    means = [np.mean([*map(np.flip, views, flips)], axis=0) for views in maps]
    size = rgb.shape[1], rgb.shape[0]
    return np.stack(
        [np.asarray(Image.fromarray(m).resize(size, Image.Resampling.BILINEAR)) for m in means]
    )


def nucleus_at(
    rgb: Array, y: float, x: float, diameter: float, bundle: Bundle
) -> tuple[Box, Array]:
    """Probability of the nucleus that is about this wide, in a window around this point."""
    window = Box.of((1, 1), round(y), round(x)).grown(max(4, round(diameter * CLOSE_UP / 2)))
    rows = np.arange(window.top, window.bottom).clip(0, rgb.shape[0] - 1)
    columns = np.arange(window.left, window.right).clip(0, rgb.shape[1] - 1)
    inside = window.clipped(Box.of(rgb.shape))
    return inside, _look(rgb[rows[:, None], columns], bundle)[1][inside.within(window)]


def strongest_part(probability: Array, threshold: float = 0.5) -> Array:
    """The connected part above the threshold that holds most probability, with its holes filled."""
    parts, count = ndimage.label(probability > threshold)
    if count == 0:
        return np.zeros(probability.shape, bool)
    weights = np.bincount(parts.ravel(), probability.ravel())
    return np.asarray(ndimage.binary_fill_holes(parts == 1 + np.argmax(weights[1:])))


def closer_look(rgb: Array, rough: Array, corner: Box, bundle: Bundle) -> tuple[Box, Array]:
    """`nucleus_at`, aimed by a rough mask that covers `corner`."""
    y, x = np.argwhere(rough).mean(axis=0) + corner[:2]
    return nucleus_at(rgb, y, x, 2 * np.sqrt(rough.sum() / np.pi), bundle)


def outline_nucleus(field: Field, y: float, x: float, bundle: Bundle) -> tuple[Box, Array]:
    """The mask of the nucleus at a point of a field, of whatever size; empty if there is none."""
    box, probability = nucleus_at(field.balanced, y, x, 10 / field.pixel_size, bundle)
    if (rough := strongest_part(probability)).any():
        box, probability = closer_look(field.balanced, rough, box, bundle)
    return box, strongest_part(probability)


def crop_maps(field: Field, bundle: Bundle) -> tuple[Array, Array]:
    """Cell and nucleus probability of a single-cell crop, with a second look at the nucleus."""

    def look_twice() -> tuple[Array, Array]:
        cell, nucleus = _look(field.balanced, bundle)
        if (rough := strongest_part(nucleus, max(0.05, nucleus.max() / 2))).any():
            box, close = closer_look(field.balanced, rough, Box.of(field.shape), bundle)
            # The first look is worth less the smaller the nucleus was in it.
            trust = min(0.5, box.area / cell.size)
            nucleus *= trust
            nucleus[box.slices] += (1 - trust) * close
        return np.maximum(cell, nucleus), nucleus

    return field.remember(("crop network", bundle), look_twice)
