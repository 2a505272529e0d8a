"""Labels for every object of a field, from data sets that each mark only some things.

What a set does not mark is either left unsure or model-labelled by an earlier bundle: the outlines
of nuclei marked by a point, the leukocytes between them, and where there is only glass.
"""

import numpy as np
from scipy import ndimage
from skimage.measure import regionprops
from skimage.segmentation import watershed

from napari_sputum.analysis.pipeline import Stages
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import NUCLEUS
from napari_sputum.core.field import Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.truth import UNKNOWN, PixelTruth
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.crop import outline_nucleus
from napari_sputum.models.networks.field import field_maps
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings
from napari_sputum.training.atlas import density
from napari_sputum.training.material import NO, UNSURE, YES, Example, Point, resized

FINEST = 0.3
"""µm a pixel, at which fields are kept."""
SURE_CENTRE = 0.45
FLAT_CELLS = ("epithelial", "cervical squamous", "low grade", "atypical")
LOBES_WITHIN = 4.5
"""µm between two finds that may be lobes of one neutrophil."""


def stained_or_glass(rgb: Array, pixel_size: float) -> Array:
    """`YES` where there is clearly stain, and `NO` where there is clearly none."""
    strength = ndimage.gaussian_filter(density(rgb).max(axis=2), 0.5 / pixel_size)
    # Thin mucus greys the background of dirty smears.
    floor = min(0.15, np.quantile(strength, 0.15))
    stained, faint = (
        ndimage.grey_opening(strength, round(width / pixel_size)) > floor + excess
        for width, excess in ((3.5, 0.13), (2.5, 0.05))
    )
    return np.where(stained, YES, np.where(ndimage.binary_dilation(faint), UNSURE, NO))


def _marked_nuclei(field: Field, marks: Array, bundle: Bundle) -> Array:
    """Instance labels, numbered as the marks are."""
    outlined, markers = np.zeros(field.shape, bool), np.zeros(field.shape, np.int32)
    for number, (y, x) in enumerate(marks.clip(0, np.array(field.shape) - 1), 1):
        box, mask = outline_nucleus(field, y, x, bundle)
        outlined[box.slices] |= mask
        markers[round(y), round(x)] = number
    if not len(marks):
        return markers
    distance = ndimage.distance_transform_edt(markers == 0) * field.pixel_size
    return np.asarray(watershed(distance, markers, mask=outlined | (distance < 1.5)))


def _sure_cytoplasm(stain: Array, nuclei: Array, size: float) -> Array:
    """Near the nuclei of flat cells, and further out where the stain is as it is beside them."""
    if not nuclei.any():
        return nuclei
    distance, nearest = ndimage.distance_transform_edt(~nuclei, size, return_indices=True)
    owner = ndimage.label(nuclei)[0][tuple(nearest)]
    strength = ndimage.gaussian_filter(stain.max(axis=2), 1 / size)
    ring = (distance > 2) & (distance < 7)
    sums = np.bincount(owner[ring], strength[ring], owner.max() + 1)
    beside = sums / np.bincount(owner[ring], minlength=len(sums)).clip(1)
    return np.asarray((distance < 7) | ((distance < 24) & (strength > 0.6 * beside[owner])))


def _is_red_cell(stain: Array, region: Array) -> bool:
    """Against its surroundings, a nucleus holds back red light, and a red cell does not."""
    around = ndimage.binary_dilation(region, iterations=7) & ~ndimage.binary_dilation(region)
    if not around.any():
        return False
    red, green, _ = stain[region].mean(axis=0) - np.median(stain[around], axis=0)
    own_red, own_green, _ = stain[region].mean(axis=0)
    return bool(red < 0.3 * green and red < 0.16 and own_red < 0.6 * own_green)


def label_field(
    field: Field,
    marks: Array,
    labels: list[str],
    unmarked: str,
    is_described: bool,
    masks: list[PixelTruth],
    bundle: Bundle,
) -> Example:
    """`marks` are positions with their `labels`; other cells get the label `unmarked`.

    A small, unmarked nucleus may be taken for a leukocyte's only if the field `is_described`:
    if people have marked all its abnormal cells, or named the class of its cells.
    """
    size, stain = field.pixel_size, density(field.balanced)
    settings = Settings.for_bundle(bundle).changed({"segmentation.centre_threshold": 0.15})
    stages, model = Stages(field), Model(bundle=bundle)
    found, maps = stages.measure(settings, model), field_maps(field, bundle)
    at = maps.grid.locate(found.centres).round().astype(int)
    strongest = ndimage.maximum_filter(maps["centre"], 7) / 255
    sureness = strongest[tuple(at.clip(0, np.array(strongest.shape) - 1).T)]
    debris = found.table["learned_debris"].to_numpy()
    pairs = found.tree.query_pairs(LOBES_WITHIN / size, output_type="ndarray")
    lobed = np.isin(np.arange(len(found)), pairs[(debris[pairs] > 0).all(axis=1)])

    marked = _marked_nuclei(field, marks, bundle)
    nucleus = np.where(marked > 0, YES, NO).astype(np.uint8)
    points = [
        Point(*_middle(region.centroid, size), _radius(region.area, size), labels[region.label - 1])
        for region in regionprops(marked)
    ]
    unsure = np.zeros(field.shape, bool)
    knows_types = unmarked not in ("lavage negative", "likely benign")
    for row, outline in enumerate(found.outlines):
        y, x = found.centres[row]
        box = Box.of((1, 1), round(y), round(x)).grown(round(16 / size))
        box = box.clipped(field.box)
        region = outline.over(box) == NUCLEUS
        if (marked[box.slices][region] > 0).mean() > 0.1:
            continue
        middle, radius = _middle((y, x), size), _radius(region.sum(), size)
        if radius < 4 and _is_red_cell(stain[box.slices], region):
            points.append(Point(*middle, 0.0, "red cell"))
            continue
        is_leukocyte = is_described and knows_types and debris[row] > 2.5 and radius < 4.5
        if knows_types and sureness[row] > SURE_CENTRE and not lobed[row]:
            nucleus[box.slices][region] = YES
        else:
            unsure[box.slices] |= region
        if sureness[row] > 0.3:
            points.append(Point(*middle, radius, "leukocyte" if is_leukocyte else unmarked))

    cell = stained_or_glass(field.balanced, size).astype(np.uint8)
    flat = np.isin(marked, [n for n, label in enumerate(labels, 1) if label in FLAT_CELLS])
    for truth in masks:
        flat[truth.box.slices] |= truth.nucleus == YES
    # Stain may be mucus, unless a person has said that a cell lies there.
    cell[(cell == YES) & ~_sure_cytoplasm(stain, flat, size)] = UNSURE
    unsure = ndimage.binary_dilation(unsure, iterations=max(1, round(1.2 / size)))
    if not knows_types:  # the earlier bundle misses the nuclei of cells that it does not know
        unsure |= cell != NO
    nucleus[unsure & (nucleus == NO)] = UNSURE
    for truth in masks:
        for plane, known in ((cell, truth.cell), (nucleus, truth.nucleus)):
            np.copyto(plane[truth.box.slices], known, "unsafe", known != UNKNOWN)
    if masks:
        points = _with_masked_nuclei(points, nucleus, masks, size)
    cell[nucleus == YES] = YES
    cell[(nucleus == UNSURE) & (cell == NO)] = UNSURE

    factor = min(size / FINEST, 1)
    rgb = resized(field.balanced, factor)
    rows, columns = (((np.arange(side) + 0.5) / factor).astype(int) for side in rgb.shape[:2])
    cell, nucleus = cell[rows][:, columns], nucleus[rows][:, columns]
    return Example(
        "field", rgb, size / factor, cell, nucleus, points, outlined_by_people=bool(masks)
    )


def _middle(position: tuple[float, ...], size: float) -> tuple[float, float]:
    return float((position[0] + 0.5) * size), float((position[1] + 0.5) * size)


def _radius(area: float, size: float) -> float:
    return float(np.sqrt(area / np.pi) * size)


def _with_masked_nuclei(
    points: list[Point], nucleus: Array, masks: list[PixelTruth], size: float
) -> list[Point]:
    """Where people have drawn the nuclei, theirs take the place of the model's."""
    drawn, parts = np.zeros(nucleus.shape, bool), np.zeros(nucleus.shape, np.int32)
    for truth in masks:
        drawn[truth.box.slices] = truth.nucleus != UNKNOWN
        nuclei = truth.nuclei()
        parts[truth.box.slices] = np.where(nuclei, nuclei + parts.max(), 0)
    places = [(int(point.y / size), int(point.x / size)) for point in points]
    labels = {parts[place]: point.label for point, place in zip(points, places, strict=True)}
    return [point for point, place in zip(points, places, strict=True) if not drawn[place]] + [
        Point(
            *_middle(region.centroid, size),
            _radius(region.area, size),
            labels.get(region.label, "unknown"),
        )
        for region in regionprops(parts)
    ]
