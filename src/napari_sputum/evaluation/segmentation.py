"""Every segmentation method on the same painted cells, in figures and in pictures."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from skimage.segmentation import find_boundaries

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import NeedsLabels
from napari_sputum.core.geometry import Box
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.metrics import confusion, interval, rates
from napari_sputum.evaluation.study import Study, group_of
from napari_sputum.stages.segmentation.stage import SegmentationSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CASES: dict[str, dict[str, Any]] = {
    m: {"segmentation.method": m} for m in SegmentationSettings.methods
}
CASES["mean_shift"] |= {"segmentation.variant": "grey_and_position"}
CASES["mean_shift, grey"] = CASES["mean_shift"] | {"segmentation.variant": "grey"}
PICTURES = 4
PICTURE_WIDTH = 60.0
"""µm."""


def _outlined(rgb: Array, nuclei: Array) -> Array:
    return np.where(find_boundaries(nuclei)[..., None], np.array([0, 255, 120], np.uint8), rgb)


def run(study: Study) -> list[Finding]:
    counts, in_cell, groups = defaultdict(list), defaultdict(list), []
    pictures: list[dict[str, Array]] = []
    errors: dict[str, Array] = {}
    shown = set(study.images[:: max(1, len(study.images) // PICTURES)])
    for sample in study.samples():
        truth, field = sample.truth, sample.stages.field
        if not (truth.nucleus == 1).any():
            continue
        groups.append(group_of(sample.image))
        spots = np.argwhere(truth.nucleus == 1)
        around = Box.of((1, 1), *spots[len(spots) // 2]).grown(
            int(PICTURE_WIDTH / 2 / field.pixel_size)
        )
        window = around.clipped(Box.of(truth.box.shape)).slices
        rgb = sample.cut(field.rgb)[window]
        row = {"truth": _outlined(rgb, truth.nucleus[window] == 1)}
        for case, changes in CASES.items():
            found = sample.stages.segment(study.settings.changed(changes), study.model)
            nuclei = sample.cut(found.nuclei)
            counts[case].append(confusion(truth.nucleus, nuclei > 0))
            in_cell[case].append(
                confusion(np.where(truth.cell == 1, truth.nucleus, -1), nuclei > 0)
            )
            row[case] = _outlined(rgb, nuclei[window])
            if found.errors is not None:
                errors.setdefault(case, found.errors)
        if sample.image in shown and len(pictures) < PICTURES:
            pictures.append(row)
    if not groups:
        raise NeedsLabels("This needs painted nuclei, and there are none.")

    rows = []
    for case in CASES:
        dice = np.array([rates(one)["dice"] for one in counts[case]])
        value, low, high = interval(lambda w, d=dice: w @ d / w.sum(), np.array(groups))  # type: ignore[misc]
        pooled = rates(np.sum(in_cell[case], axis=0))
        rows.append((case, value, low, high, pooled["sensitivity"], pooled["accuracy"]))
    table = pd.DataFrame(
        rows, columns=["method", "nucleus_dice", "low", "high", "sensitivity", "accuracy"]
    )

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(max(len(pictures), 1), len(CASES) + 1, squeeze=False)
        for axes in grid.ravel():
            axes.set_axis_off()
        for line, row in zip(grid, pictures, strict=False):
            for axes, top, (case, rgb) in zip(line, grid[0], row.items(), strict=True):
                axes.imshow(rgb)
                top.set_title(case.replace("_", " "), fontsize=8)

    steps = pd.DataFrame({case: pd.Series(curve) for case, curve in errors.items()})
    steps.insert(0, "iteration", np.arange(1, len(steps) + 1))

    def draw_errors(figure: "Figure") -> None:
        axes = figure.subplots()
        for case, curve in errors.items():
            axes.plot(np.arange(1, len(curve) + 1), curve, label=case)
        axes.set(xlabel="Iteration", ylabel="Error")
        axes.legend()

    note = "Dice is the mean over images, with a 95% interval. "
    note += "Sensitivity and accuracy count the pixels within cells."
    return [
        Finding("segmentation", "Nucleus segmentation by each method", table, note, draw),
        Finding(
            "convergence",
            "Convergence on the first image",
            steps,
            "Each method minimises its own criterion, so heights do not compare.",
            draw_errors,
        ),
    ]
