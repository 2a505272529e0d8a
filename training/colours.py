"""The colours from which the bundled Bayes histograms are built."""

from pathlib import Path

import numpy as np

from napari_sputum.detection.colours import Colours
from napari_sputum.networks.field import PIXEL_SIZE
from napari_sputum.truth import LabelledImage
from training.scenes import stained_or_glass

FROM_A_CROP, FROM_A_FIELD = 1500, 5000


def train(images: list[LabelledImage], path: Path, seed: int) -> None:
    """Crops give their masks' pixels. Fields give bare glass and clear stain, model-labelled."""
    random = np.random.default_rng(seed)
    parts = []
    for image in images:
        field, masks = image.open().field(), image.pixels()
        if image.single_cell and masks:
            rgb, cell, count = field.balanced, masks[0].cell, FROM_A_CROP
        else:
            rgb = field.resampled(PIXEL_SIZE).rgb
            cell, count = stained_or_glass(rgb), FROM_A_FIELD
        if len(known := np.flatnonzero(cell >= 0)):
            chosen = random.choice(known, count)
            parts.append(Colours.count(rgb.reshape(-1, 3)[chosen], cell.ravel()[chosen] == 1))
    colours = Colours.pooled(parts)
    steps = np.diff(colours.codes, prepend=np.uint32(0))  # small numbers compress well
    np.savez_compressed(path, steps=steps, counts=colours.counts)
