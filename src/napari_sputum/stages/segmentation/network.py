"""Nuclei and cytoplasm from the networks' maps."""

import numpy as np

from napari_sputum.core.arrays import Array, Indices, LabelImage, Mask, ProbabilityMap
from napari_sputum.core.field import Field
from napari_sputum.core.parallel import compiled
from napari_sputum.core.progress import Progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.crop import crop_maps, strongest_part
from napari_sputum.models.networks.field import (
    PIXEL_SIZE,
    enlarge,
    field_maps,
)
from napari_sputum.stages.declarations import setting
from napari_sputum.stages.segmentation.growth import peaks
from napari_sputum.stages.segmentation.method import (
    NucleusSettings,
    Segmentation,
    SegmentationMethod,
    nothing,
)
from napari_sputum.stages.segmentation.territories import Nuclei, divider_for
from napari_sputum.stages.segmentation.twins import touching_pairs

CLOSEST_CENTRES = 2.5
"""µm."""


class NetworkSettings(NucleusSettings):
    centre_threshold: float = setting(
        0.4,
        "Nucleus confidence",
        "Lower it to find fainter nuclei, and more false ones.",
        (0.02, 0.95),
        main=True,
    )
    nucleus_threshold: float = setting(
        0.5, "Outline threshold", "Lower it to draw nuclei larger.", (0.05, 0.95), main=True
    )
    cytoplasm_reach: float = setting(
        1.0, "Cytoplasm reach", "Scales how far from its nucleus cytoplasm is claimed.", (0.3, 3)
    )


def segment(
    field: Field, mask: Mask, settings: NetworkSettings, bundle: Bundle, progress: Progress
) -> Segmentation:
    if field.single_cell:
        return _segment_crop(field, mask, settings, bundle)
    maps = field_maps(field, bundle, progress)
    detected = maps.grid.sampled(mask)
    spacing = round(CLOSEST_CENTRES / PIXEL_SIZE)
    found = peaks(maps["centre"], spacing, settings.centre_threshold * 255)
    divider = divider_for(maps, found[detected[tuple(found.T)]])
    centres = divider.centres

    # A faint nucleus is outlined at a share of its own peak, so that a sure centre is never lost.
    at_centre = maps["nucleus"][tuple(centres.T)]
    cuts = np.append(255, settings.nucleus_threshold * np.minimum(at_centre * 1.2, 255))
    zones = divider.zones(maps["nucleus"] > settings.nucleus_threshold * 40)
    inside = np.flatnonzero(zones)
    inside = inside[maps["nucleus"].ravel()[inside] > cuts[zones.ravel()[inside]]]
    owners = zones.ravel()[inside]
    area = np.bincount(owners, minlength=len(cuts))
    kept = area * PIXEL_SIZE**2 >= settings.smallest_nucleus
    cuts[~kept] = 256
    seeds = np.zeros_like(zones)
    seeds.ravel()[inside] = owners * kept[owners]
    coarse = Nuclei(seeds, inside, owners, area[1:])
    territory, roomy = divider.cells(coarse, detected, settings.cytoplasm_reach)

    probability = enlarge(maps["nucleus"], *maps.grid.line_positions())
    rows, columns = maps.grid.nearest_lines()
    cells, nuclei = _at_full_size(territory, zones, cuts * 257, probability, mask, rows, columns)
    pairs = touching_pairs(centres, coarse.radius, kept[1:] & roomy, PIXEL_SIZE)
    unparted = maps["border"][tuple((centres[pairs].sum(axis=1) // 2).T)] < 64
    return Segmentation(cells, nuclei, pairs[unparted] + 1)


@compiled
def _at_full_size(
    territory: LabelImage, zones: LabelImage, cuts: Array, probability: ProbabilityMap, mask: Mask,
    rows: Indices, columns: Indices,
) -> tuple[LabelImage, LabelImage]:  # fmt: skip
    cells, nuclei = np.zeros(mask.shape, np.int32), np.zeros(mask.shape, np.int32)
    for y in range(rows.size):
        for x in range(columns.size):
            zone = zones[rows[y], columns[x]]
            if zone and probability[y, x] > cuts[zone]:
                cells[y, x] = nuclei[y, x] = zone
            elif mask[y, x]:
                cells[y, x] = territory[rows[y], columns[x]]
    return cells, nuclei


def _segment_crop(
    field: Field, mask: Mask, settings: NetworkSettings, bundle: Bundle
) -> Segmentation:
    probability = crop_maps(field, bundle)[1]
    peak = probability.max()
    nucleus = strongest_part(probability, settings.nucleus_threshold * min(1.2 * peak, 1))
    area = nucleus.sum() * field.pixel_size**2
    if peak < settings.centre_threshold or area < settings.smallest_nucleus:
        return nothing(field.shape)
    cell = strongest_part(mask + nucleus * float(mask.size))
    return Segmentation(cell.astype(np.int32), nucleus.astype(np.int32), np.zeros((0, 2), int))


METHOD = SegmentationMethod(NetworkSettings, segment)
