"""Dense targets for the field network, from data sets that each mark only some things.

What a set does not mark is either ignored (a negative target) or model-labelled here: the
outlines of nuclei marked by a point, the leukocytes between them, and the extent of cytoplasm.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.measure import regionprops
from skimage.morphology import disk
from skimage.segmentation import watershed

from napari_sputum.arrays import Array, Box
from napari_sputum.field import GLASS, Field
from napari_sputum.networks.crop import outline_nucleus
from napari_sputum.networks.field import LARGEST_REACH, PIXEL_SIZE
from napari_sputum.truth import UNKNOWN, LabelledImage, PixelTruth

CELL, NUCLEUS, CENTRE, BORDER, REACH, EPITHELIAL = range(6)


class Scene(NamedTuple):
    """An image at the network's pixel size, with its targets."""

    rgb: Array
    targets: Array
    nuclei: Array
    """Instance labels."""
    points: Array
    """Places worth centring a training crop on."""


def density(rgb: Array) -> Array:
    """Optical density; 0 on glass."""
    return -np.log((rgb.astype(np.float32) + 10) / (GLASS + 10))


def resized(values: Array, field: Field) -> Array:
    """A map of a field, on the network's grid."""
    grid = field.resampled(PIXEL_SIZE)
    height, width = grid.rgb.shape[:2]
    box = (0, 0, min(width * grid.step, field.shape[1]), min(height * grid.step, field.shape[0]))
    image = Image.fromarray(values.astype(np.float32))
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR, box))


def blank_targets(shape: tuple[int, ...], nuclei: Array, centres: Array) -> Array:
    """Unknown targets, but for the nuclei and a bell over each centre."""
    targets = np.full((6, *shape[:2]), UNKNOWN, np.float32)
    away = np.ones(shape[:2], bool)
    away[tuple(centres.round().astype(int).clip(0, np.array(shape[:2]) - 1).T)] = False
    targets[NUCLEUS] = nuclei > 0
    distance = ndimage.distance_transform_edt(away) * PIXEL_SIZE
    targets[CENTRE] = np.exp(-(distance**2) / (2 * 1.4**2)) * (len(centres) > 0)
    return targets


def centres_of(labels: Array) -> Array:
    return np.array([region.centroid for region in regionprops(labels)]).reshape(-1, 2)


def stained_or_glass(rgb: Array) -> Array:
    """Cell where there is clearly stain, glass where there is clearly none."""
    strength = ndimage.gaussian_filter(density(rgb).max(axis=2), 1)
    # Thin mucus greys the background of dirty smears.
    floor = min(0.15, np.quantile(strength, 0.15))
    stained = ndimage.binary_opening(strength > floor + 0.13, disk(4))
    faint = ndimage.binary_opening(strength > floor + 0.05, disk(3))
    return np.where(stained, 1, np.where(ndimage.binary_dilation(faint), UNKNOWN, 0))


def _dark_blobs(rgb: Array) -> tuple[Array, Array]:
    """Labels of the blobs that are surely nuclei, and a mask of those that might be."""
    # Eosin and orange G pass red light; haematoxylin does not.
    darkness = ndimage.gaussian_filter(density(rgb) @ np.float32([0.65, 0.35, 0]), 0.8)
    joined = ndimage.grey_closing(darkness, footprint=disk(2))
    contrast = joined - ndimage.grey_opening(joined, 25)
    nearby_peak = ndimage.maximum_filter(contrast, 11)
    blobs = ndimage.binary_opening((contrast > 0.45 * nearby_peak) & (contrast > 0.2), disk(2))
    smooth = ndimage.gaussian_filter(contrast * blobs, 2.6)
    peaks = peak_local_max(smooth, 7, threshold_abs=0.05, exclude_border=False, p_norm=2)
    markers = np.zeros(blobs.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    labels = watershed(-smooth, markers, mask=blobs)
    sure, possible = np.zeros((2, len(peaks) + 1), bool)
    for region in regionprops(labels, contrast):
        plump = region.axis_minor_length > 0.42 * region.axis_major_length
        sized = 9 < region.area * PIXEL_SIZE**2 < 90
        sure[region.label] = plump and sized and region.intensity_mean > 0.55
        possible[region.label] = plump and region.solidity > 0.8 and region.intensity_mean > 0.3
    return labels * sure[labels], (possible & ~sure)[labels]


def _from_points(image: LabelledImage) -> Scene:
    field = image.open().field()
    grid = field.resampled(PIXEL_SIZE)
    marks = image.marks[image.marks.label != "debris"]
    points = grid.locate(marks[["y", "x"]].to_numpy(float))
    outlined = np.zeros(field.shape, bool)
    for y, x in marks[["y", "x"]].to_numpy(float):
        box, mask = outline_nucleus(field, y, x)
        outlined[box.slices] |= mask
    markers = np.zeros(grid.rgb.shape[:2], np.int32)
    at = points.round().astype(int).clip(0, np.array(markers.shape) - 1)
    markers[tuple(at.T)] = np.arange(1, len(at) + 1)
    distance = ndimage.distance_transform_edt(markers == 0) * PIXEL_SIZE
    inside = (resized(outlined, field) > 0.5) | (distance < 1.5)
    marked = watershed(distance, markers, mask=inside)

    blobs, doubtful = _dark_blobs(grid.rgb)
    for region in regionprops(blobs, marked > 0):
        if region.intensity_mean > 0.1:
            blobs[tuple(region.coords.T)] = 0
            doubtful[tuple(region.coords.T)] = region.intensity_mean < 0.6
    nuclei = np.where(marked > 0, marked, np.where(blobs > 0, blobs + len(at), 0))

    targets = blank_targets(markers.shape, nuclei, centres_of(nuclei))
    unknown = ndimage.binary_dilation(doubtful) & ~ndimage.binary_dilation(nuclei > 0)
    targets[NUCLEUS : CENTRE + 1, unknown] = UNKNOWN
    targets[CELL] = np.where(nuclei > 0, 1, stained_or_glass(grid.rgb))
    targets[BORDER, ndimage.binary_erosion(targets[CELL] == 0, iterations=3)] = 0
    targets[EPITHELIAL, nuclei > 0] = marked[nuclei > 0] > 0
    # Leukocytes and high-grade cells have a thin rim; other squamous cells are about 45 µm wide.
    radius = np.sqrt(np.bincount(nuclei.ravel(), minlength=len(at) + 1) / np.pi) * PIXEL_SIZE
    reach = radius + 1.5
    reach[1 : len(at) + 1] = np.where(marks.high_grade, 1.7 * radius[1 : len(at) + 1], 22)
    targets[REACH, nuclei > 0] = reach[nuclei[nuclei > 0]] / LARGEST_REACH
    return Scene(grid.rgb, targets, marked, points)


def _from_masks(image: LabelledImage, truth: PixelTruth) -> Scene:
    field = image.open().field(truth.box)
    field = Field(field.rgb, field.pixel_size, field.white, Box.of(field.shape), field.shape)
    rgb = field.resampled(PIXEL_SIZE).rgb
    share = resized(truth.nucleus > 0, field)
    nuclei = ndimage.label(share > 0.5)[0]
    centres = centres_of(nuclei)
    targets = blank_targets(rgb.shape, nuclei, centres)
    targets[NUCLEUS] = share
    targets[CELL] = np.where(resized(truth.cell > 0, field) > 0.5, 1, stained_or_glass(rgb))
    unknown = resized(truth.nucleus == UNKNOWN, field) > 0.5
    if image.single_cell:  # the rest of the crop may hold a neighbour
        outside = resized(truth.cell == 0, field) > 0.5
        targets[CELL, outside] = UNKNOWN
        unknown |= outside
    else:
        targets[CELL, resized(truth.cell == 0, field) > 0.5] = 0
    targets[NUCLEUS : CENTRE + 1, unknown] = UNKNOWN
    return Scene(rgb, targets, nuclei, centres)


def scenes_of(image: LabelledImage) -> list[Scene]:
    scenes = [_from_masks(image, truth) for truth in image.pixels()]
    if not image.single_cell and len(image.marks):
        scenes.append(_from_points(image))
    return scenes
