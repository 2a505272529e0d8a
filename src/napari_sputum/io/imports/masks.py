"""Masks, in which a value or a colour stands for a class. Only the user knows for which."""

from collections.abc import Mapping

import numpy as np

from napari_sputum.core.annotations import DRAFT, PAINTS
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Outline
from napari_sputum.core.picture import Picture
from napari_sputum.io import datasets
from napari_sputum.io.imports.meanings import (
    PAINT_NUMBERS,
    SKIP,
    WHOLE_CELLS,
    Imported,
    Labels,
    Question,
)

MOST_VALUES = 16
"""An image with more holds numbered objects."""
OF_A_DATA_SET = {
    datasets.OTHER: "background",
    datasets.CYTOPLASM: "cytoplasm",
    datasets.NUCLEUS: "nucleus",
    datasets.DEBRIS: "debris",
    datasets.UNLABELLED: SKIP,
}
OF_OUR_LAYER = {number: name for name, number in PAINT_NUMBERS.items() if name != WHOLE_CELLS}


def mask_labels(mask: Array, names: Mapping[int, str], picture: Picture) -> Labels:
    """`mask` covers the picture, and `names` has what to call each of its values, in order."""
    values = list(names)
    index = np.searchsorted(values, mask)
    counts = np.bincount(index.ravel(), minlength=len(values))
    brightness = np.bincount(index.ravel(), picture.read()[..., 1].ravel()) / counts
    suggested = _suggestions(dict(zip(values, brightness.tolist(), strict=True)))
    drafts = [name for name in suggested.values() if PAINT_NUMBERS[name] > DRAFT]
    questions = [
        Question(
            names[value],
            f"{count / mask.size:.1%} of the image",
            [*PAINTS, WHOLE_CELLS, *drafts, SKIP],
            suggested.get(value),
        )
        for value, count in zip(values, counts, strict=True)
    ]

    def interpret(meanings: Mapping[str, str]) -> Imported:
        numbers = np.array([PAINT_NUMBERS[meanings[names[value]]] for value in values], np.uint8)
        return Imported(strokes=[Outline.tight(numbers[index], picture.box)] * int(numbers.any()))

    return Labels(questions, interpret)


def _suggestions(brightness: dict[int, float]) -> dict[int, str]:
    """From how bright the picture is under each value: glass is the brightest."""
    values, glass = set(brightness), max(brightness, key=lambda value: brightness[value])
    # In our layer 1 is glass and 0 unpainted; in a data set's mask 0 is glass and 1 cytoplasm.
    could_be_ours = values <= set(OF_OUR_LAYER) and (glass == 1 or 1 not in values)
    if len(values) == 2 and not (could_be_ours and 0 in values):
        return {glass: "background"}  # the other may be cells as well as nuclei
    if could_be_ours or (values <= set(OF_OUR_LAYER) and max(values) > datasets.DEBRIS):
        return {value: OF_OUR_LAYER[value] for value in sorted(values)}
    if values <= set(OF_A_DATA_SET):
        return {value: OF_A_DATA_SET[value] for value in values}
    return {glass: "background"}
