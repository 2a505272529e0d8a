"""Cell probability from the field network, or for a single cell from the crop network."""

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.crop import crop_maps
from napari_sputum.models.networks.field import enlarge, field_maps, source_positions
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.detection.method import FULL
from napari_sputum.stages.settings import DetectionSettings


def probability(
    field: Field,
    settings: DetectionSettings,
    bundle: Bundle,
    colours: Colours | None = None,
    progress: Progress = no_progress,
) -> Array:
    if field.single_cell:
        return np.asarray((crop_maps(field, bundle)[0].clip(0, 1) * FULL).astype(np.uint16))
    maps = field_maps(field, bundle, progress)
    return enlarge(
        np.maximum(maps["cell"], maps["nucleus"]), *source_positions(maps.grid, field.shape)
    )


def cut(settings: DetectionSettings) -> int:
    return int(FULL * settings.cell_threshold)
