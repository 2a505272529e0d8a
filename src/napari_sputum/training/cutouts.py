"""Single cells on bare glass. Outlines that no data set gives are model-labelled here."""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import regionprops
from skimage.morphology import convex_hull_image, disk

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import GLASS, Field
from napari_sputum.core.geometry import Box
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.crop import crop_maps, strongest_part
from napari_sputum.training.atlas import density, levels
from napari_sputum.training.labels import is_abnormal
from napari_sputum.training.material import YES, Example, Point

# Eosin and orange G pass red light; haematoxylin does not.
HAEMATOXYLIN = np.array([0.5, 0.5, 0], np.float32)
SMALL_CELL = 130.0
"""µm². Below this, a nucleus that the crop network is unsure of is taken to be lobed."""


def point_of(nucleus: Array, pixel_size: float, label: str) -> Point:
    y, x = (np.argwhere(nucleus).mean(axis=0) + 0.5) * pixel_size
    return Point(float(y), float(x), float(np.sqrt(nucleus.sum() / np.pi) * pixel_size), label)


def cutout(rgb: Array, pixel_size: float, cell: Array, nucleus: Array, label: str) -> Example:
    window = ndimage.find_objects(cell.astype(np.uint8))[0]
    cell, nucleus = np.pad(cell[window], 2), np.pad((nucleus & cell)[window], 2)
    rgb = np.where(cell[..., None], np.pad(rgb[window], ((2, 2), (2, 2), (0, 0))), np.uint8(GLASS))
    point = point_of(nucleus if nucleus.any() else cell, pixel_size, label)
    points = [point if nucleus.any() else point._replace(radius=0.0)]
    return Example(
        "cutout", rgb, pixel_size, cell.astype(np.uint8), nucleus.astype(np.uint8), points
    )


def outline_on_white(rgb: Array) -> Array | None:
    """The cell's mask, if the picture is of a cell that has been cut out on pure white."""
    stained = rgb.min(axis=2) < 250
    if stained[:: len(rgb) - 1].mean() + stained[:, :: rgb.shape[1] - 1].mean() > 0.6:
        return None
    return strongest_part(stained.astype(float)) if (rgb == 255).mean() > 0.1 else None


def guess_nucleus(rgb: Array, pixel_size: float, cell: Array, label: str, bundle: Bundle) -> Array:
    """The crop network's consensus over several stainings of a cut-out; empty if it has none."""
    window = ndimage.find_objects(cell.astype(np.uint8))[0]
    inside, stain = cell[window], density(rgb[window])
    looks = []
    for share_removed, peak in ((0.0, 1.1), (0.6, 1.3), (0.9, 0.9)):
        own = (stain - share_removed * np.quantile(stain[inside], 0.1, axis=0)).clip(0)
        own *= inside[..., None] * peak / max(np.quantile(own[inside].mean(axis=1), 0.97), 0.4)
        padded = levels(np.pad(own, ((3, 3), (3, 3), (0, 0))))
        looks.append(crop_maps(Field.whole(padded, pixel_size, True), bundle)[1][3:-3, 3:-3])
    probability = ndimage.gaussian_filter(np.mean(looks, axis=0), 0.4 / pixel_size) * inside
    found = strongest_part(probability, 0.45 * probability.max())
    agreement = probability[found].mean() if found.any() else 0
    darkness = ndimage.gaussian_filter(stain @ HAEMATOXYLIN, 0.3 / pixel_size)
    core = ndimage.binary_erosion(inside, iterations=2)
    is_small = inside.sum() * pixel_size**2 < SMALL_CELL and core.sum() > 20

    if is_small and (label == "neutrophil" or (label == "benign" and agreement < 0.7)):
        lobes = inside & (darkness > threshold_otsu(darkness[core]))
        # The threads between the lobes are drawn too, so that the nucleus is one object.
        found = ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(lobes, 6), disk(5)))
        found = found[6:-6, 6:-6]
    elif not found.any() or (
        label == "squamous" and darkness[found].mean() < np.median(darkness[inside]) + 0.12
    ):
        found = np.zeros_like(inside)
    elif label == "macrophage" and found.sum() > 0.55 * inside.sum():
        # Pigment hides the nucleus. It is put where it would be, at its usual size.
        offsets = np.indices(found.shape).T - np.argwhere(found).mean(axis=0)
        reach = min(4.2 / pixel_size, np.sqrt(0.35 * inside.sum() / np.pi))
        found = reach > np.linalg.norm(offsets, axis=2).T
    elif is_abnormal(label) or agreement < 0.8:
        found = convex_hull_image(found)
    nucleus = np.zeros_like(cell)
    nucleus[window] = found & inside
    return nucleus


def loners(field: Example) -> list[Example]:
    """The cells that lie alone on the glass of a labelled field."""
    stained = ndimage.gaussian_filter(density(field.rgb).max(axis=2), 1.5) > 0.14
    islands = ndimage.label(ndimage.binary_fill_holes(ndimage.binary_opening(stained, disk(3))))[0]
    places = (np.reshape([p[:2] for p in field.points], (-1, 2)) / field.pixel_size).astype(int)
    homes = islands[tuple(places.clip(0, np.array(islands.shape) - 1).T)]
    inner = Box.of(stained.shape).grown(-1)
    found = []
    for island in regionprops(islands):
        within, box = np.flatnonzero(homes == island.label), Box(*island.bbox)
        if len(within) != 1 or box.clipped(inner) != box or island.solidity < 0.88:
            continue
        label, area = field.points[within[0]].label, island.area * field.pixel_size**2
        nucleus = (field.nucleus[island.slice] == YES) & island.image
        largest = {"leukocyte": 130, "epithelial": 4500}.get(label, 4500 * is_abnormal(label))
        if nucleus.any() and area < largest:
            rgb = field.rgb[island.slice]
            found.append(cutout(rgb, field.pixel_size, island.image, nucleus, label))
    return found
