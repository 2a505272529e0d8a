"""Cell probability from the field network, or for a single cell from the crop network."""

import numpy as np

from napari_sputum.core.arrays import ProbabilityMap
from napari_sputum.core.field import Field
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.crop import crop_maps
from napari_sputum.models.networks.field import enlarge, field_maps
from napari_sputum.stages.declarations import SettingsGroup, setting
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.detection.method import FULL, DetectionMethod


class NetworkSettings(SettingsGroup):
    cell_threshold: float = setting(
        0.5, "Cell threshold", "Probability above which a pixel is cell.", (0.01, 0.99), main=True
    )


def probability(
    field: Field,
    settings: NetworkSettings,
    bundle: Bundle,
    colours: Colours | None = None,
    progress: Progress = no_progress,
) -> ProbabilityMap:
    if field.single_cell:
        return np.asarray((crop_maps(field, bundle)[0].clip(0, 1) * FULL).astype(np.uint16))
    maps = field_maps(field, bundle, progress)
    return enlarge(np.maximum(maps["cell"], maps["nucleus"]), *maps.grid.line_positions())


def cut(settings: NetworkSettings) -> int:
    return int(FULL * settings.cell_threshold)


METHOD = DetectionMethod(NetworkSettings, probability, cut)
