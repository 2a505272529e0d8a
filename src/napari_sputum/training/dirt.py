"""Things that are not nucleated cells: some cut from a real slide, and some generated."""

import numpy as np
import skimage.data
from scipy import ndimage
from skimage.measure import regionprops

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.training.atlas import density, levels, rotations
from napari_sputum.training.backgrounds import BLOOD_COLOURS
from napari_sputum.training.cutouts import cutout
from napari_sputum.training.material import NO, Example

PIXEL_SIZE = 0.25
MOST_OF_A_KIND = 250
INKS = np.array(
    [[1, 1, 1], [1, 1, 1], [0.7, 0.95, 1.3], [1.3, 1, 0.35], [1.2, 0.5, 0.9], [1, 1.2, 0.6]]
)
"""Optical densities of carbon (twice as common), rust, and blue, green and violet pens."""
PHOTOGRAPHS = (
    "astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel",
    "hubble_deep_field", "immunohistochemistry", "page", "retina", "rocket", "text",
)  # fmt: skip


def _object(rgb: Array, pixel_size: float, mask: Array, label: str) -> Example:
    return cutout(rgb, pixel_size, mask, np.zeros_like(mask), label)


def from_slide(picture: Picture) -> list[Example]:
    """The red cells and fibres in the upper half of a sparse slide, told by colour and shape.

    Anything round and blue might be a cell, and is left. The lower half stays free for checking.
    """
    found: dict[str, list[Example]] = {"red cell": [], "artefact": []}
    for tile in Box(0, 0, picture.box.bottom // 2, picture.box.right).tiles(2048):
        rgb, size = picture.field(tile).balanced, picture.scale
        stain = density(rgb[::2, ::2])
        stained = ndimage.binary_fill_holes(ndimage.binary_dilation(stain.max(axis=2) > 0.13))
        for island in regionprops(ndimage.label(stained)[0], stain):
            area, (red, green, blue) = island.area * (2 * size) ** 2, island.intensity_mean
            is_red = blue > 1.08 * red and green > 0.2
            solid = ndimage.binary_opening(island.image_intensity[..., 0] > 0.5, iterations=4)
            is_fibre = island.solidity < 0.6 and area > 60 and not solid.any()
            is_fibre |= area > 300 and red > 1.1 * green
            if 8 < area < 2500 and (is_red or is_fibre or (area < 14 and not solid.any())):
                mask = island.image.repeat(2, 0).repeat(2, 1)
                window = Box(*(2 * edge for edge in island.bbox)).slices
                label = "red cell" if is_red else "artefact"
                if mask.shape == rgb[window].shape[:2]:
                    found[label].append(_object(rgb[window], size, mask, label))
    return [one for some in found.values() for one in some[:: 1 + len(some) // MOST_OF_A_KIND]]


def generated(random: np.random.Generator, count: int) -> list[Example]:
    """Ink, carbon, dust, bubbles and red cells."""
    made = []
    for _ in range(count):
        kind = random.choice(["blot", "blot", "dust", "bubble", "red cell"])
        radius = random.uniform(2.4, 3.8) if kind == "red cell" else np.exp(random.uniform(0, 2.6))
        side = int(5 * radius / PIXEL_SIZE) + 8
        offsets = (np.moveaxis(np.indices((side, side)), 0, 2) - side / 2) * PIXEL_SIZE / radius
        stretch = 1 if kind == "bubble" else 1 + random.exponential(0.25)
        reach = np.linalg.norm(
            offsets @ rotations(np.array(random.uniform(0, 6))) * [1, stretch], axis=2
        )
        grain, lumps = (
            (noise := ndimage.gaussian_filter(random.normal(size=reach.shape), width)) / noise.std()
            for width in (random.uniform(1, 3), radius / PIXEL_SIZE * random.uniform(0.15, 0.5))
        )
        colour = INKS[random.integers(len(INKS))] * np.exp(random.uniform(-0.4, 1.2))
        if kind == "blot":
            amount = (reach + lumps * random.choice([0, 0.08, 0.25]) < 1) * 1.0
            amount *= 1 + grain * random.choice([0, 0, 0.04])
        elif kind == "dust":
            amount, colour = (
                (reach + 0.5 * grain + 0.2 * lumps < 0.7) * 1.0,
                INKS[0] * colour.mean(),
            )
        elif kind == "bubble":
            amount, colour = (reach < 1) * reach ** random.uniform(2, 9), INKS[0] * colour.mean()
        else:
            amount = (reach + 0.04 * lumps < 1) * (
                1 - random.uniform(0, 0.8) * np.exp(-4 * reach**2)
            )
            colour = (
                random.dirichlet([0.5, 0.5, 0.3, 0.1]) @ BLOOD_COLOURS * random.uniform(0.3, 1.2)
            )
        # Dirt often lies on the coverslip, out of focus.
        amount = ndimage.gaussian_filter(amount, random.choice([0.4, 0.8, 1.2, 2.5]))
        if (mask := ndimage.binary_fill_holes(amount * colour.max() > 0.03)).sum() > 20:
            label = "red cell" if kind == "red cell" else "artefact"
            made.append(_object(levels(amount[..., None] * colour), PIXEL_SIZE, mask, label))
    return made


def photographs(random: np.random.Generator, collages: int) -> list[Example]:
    """The pictures that come with scikit-image, and collages of them in other colours."""
    pictures = [getattr(skimage.data, name)() for name in PHOTOGRAPHS]
    pictures += skimage.data.stereo_motorcycle()[:1]
    pictures = [np.dstack([one] * 3) if one.ndim == 2 else one for one in pictures]
    made = []
    for rgb in pictures + [_collage(random, pictures) for _ in range(collages)]:
        blank = np.full(rgb.shape[:2], NO, np.uint8)
        made.append(Example("photograph", Field.whole(rgb, 1).balanced, 0.5, blank, blank, []))
    return made


def _collage(random: np.random.Generator, pictures: list[Array], side: int = 320) -> Array:
    """Overlapping shapes of all sizes, which have much the statistics of a natural scene."""
    canvas, where = np.zeros((side, side, 3)), np.moveaxis(np.indices((side, side)), 0, 2)
    palette = random.uniform(20, 255, (random.integers(2, 7), 3))
    for radius in np.geomspace(2 * side, random.uniform(6, 50), random.integers(6, 50)):
        offsets = (where - random.uniform(0, side, 2)) @ rotations(np.array(random.uniform(0, 6)))
        offsets = np.abs(offsets * [1, random.choice([1, 1.5, 8])])
        inside = (offsets.max(axis=2) if random.random() < 0.6 else np.hypot(*offsets.T).T) < radius
        inside |= radius == 2 * side
        source = pictures[random.integers(len(pictures))]
        rows, columns = (where[inside] + random.integers(0, 400, 2)).T
        texture = source[rows % source.shape[0], columns % source.shape[1]] / 128
        share = random.choice([0.1, 0.6, 1])
        canvas[inside] = palette[random.integers(len(palette))] * (1 - share + share * texture)
    return canvas.clip(0, 255).astype(np.uint8)
