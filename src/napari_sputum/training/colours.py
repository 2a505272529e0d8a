"""The colours from which a bundle's Bayes histograms are built."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_sputum.core.atomic import replacing
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.training.field_labels import stained_or_glass
from napari_sputum.training.material import UNSURE, YES, Example

FROM_A_CROP, FROM_A_FIELD = 800, 2500


def train(examples: Sequence[Example], path: Path, seed: int) -> None:
    """Crops give their masks' pixels. Fields give bare glass and clear stain, model-labelled."""
    random = np.random.default_rng(seed)
    parts = []
    for example in examples:
        if example.role == "crop" and example.cell.max() != UNSURE:
            rgb, cell, count = example.rgb, example.cell, FROM_A_CROP
        elif example.role == "field":
            rgb, count = example.rgb[::2, ::2], FROM_A_FIELD
            cell = stained_or_glass(rgb, 2 * example.pixel_size)
        else:
            continue
        if len(known := np.flatnonzero(cell != UNSURE)):
            chosen = random.choice(known, count)
            parts.append(Colours.count(rgb.reshape(-1, 3)[chosen], cell.ravel()[chosen] == YES))
    colours = Colours.pooled(parts)
    steps = np.diff(colours.codes, prepend=np.uint32(0))  # small numbers compress well
    with replacing(path) as scratch:
        np.savez_compressed(scratch, steps=steps, counts=colours.counts)
