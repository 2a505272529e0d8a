"""Detection against painted truth: ROC curves, and the table of colour spaces and bins."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import NeedsLabels
from napari_sputum.core.field import GLASS, Field
from napari_sputum.core.parallel import bands, compiled, in_parallel
from napari_sputum.core.progress import no_progress
from napari_sputum.evaluation.findings import Finding
from napari_sputum.evaluation.metrics import rates
from napari_sputum.evaluation.study import Sample, Study, group_of
from napari_sputum.stages.classification.folds import folds
from napari_sputum.stages.detection import bayes
from napari_sputum.stages.detection.bayes import Bins
from napari_sputum.stages.detection.colours import Colours, unpack
from napari_sputum.stages.detection.method import FULL
from napari_sputum.stages.detection.stage import METHODS, DetectionSettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWEEPS: dict[str, tuple[str, Array]] = {
    "bayes": ("loss_ratio", np.geomspace(0.05, 20, 100)),
    "threshold": ("theta", np.arange(-60, 21)),
    "network": ("cell_threshold", np.linspace(0.01, 0.99, 99)),
}


@compiled
def _count_levels(levels: Array, truth: Array) -> Array:
    counts = np.zeros((3, FULL + 1), np.int32)
    level, known, run = levels[0], truth[0], 0
    for i in range(levels.size):  # glass and nuclei come in long runs of one level
        if levels[i] != level or truth[i] != known:
            counts[known, level] += run
            level, known, run = levels[i], truth[i], 0
        run += 1
    counts[known, level] += run
    return counts[:2]


def level_counts(probability: Array, truth: Array) -> Array:
    """How many background (row 0) and cell (row 1) pixels have each level."""
    parts = in_parallel(
        lambda rows: _count_levels(probability[rows].ravel(), truth[rows].ravel()),
        bands(len(truth)),
    )
    return np.asarray(np.sum(parts, axis=0, dtype=np.int64))


def confusions(counts: Array, cuts: Iterable[int]) -> Array:
    """`metrics.confusion` at each cut, from `level_counts`."""
    below = counts.cumsum(axis=1)
    cleared, missed = below[:, list(cuts)]
    return np.column_stack([cleared, below[0, -1] - cleared, missed, below[1, -1] - missed])


def sweep(counts: Array, settings: DetectionSettings) -> pd.DataFrame:
    """Pixel rates at each value of the method's threshold."""
    name, values = SWEEPS[settings.method]
    cuts = [
        METHODS[settings.method].cut(settings.model_copy(update={name: v})) for v in values.tolist()
    ]
    table = pd.DataFrame(map(rates, confusions(counts, cuts)))
    table.insert(0, "value", values)
    table.insert(0, "setting", name)
    return table


def painted_colours(sample: Sample) -> Colours:
    return Colours.painted(sample.cut(sample.stages.field.balanced), sample.truth.cell)


def run(study: Study) -> list[Finding]:
    methods = {m: study.settings.detection.model_copy(update={"method": m}) for m in SWEEPS}
    counts = {method: np.zeros((2, FULL + 1), np.int64) for method in methods}
    colours = defaultdict(list)
    for sample in study.samples():
        for method, settings in methods.items():
            probability = METHODS[method].probability(
                sample.stages.field, settings, study.model.bundle, study.model.colours, no_progress
            )
            counts[method] += level_counts(sample.cut(probability), sample.truth.cell)
        colours[group_of(sample.image), sample.image.name].append(painted_colours(sample))
    if not counts["bayes"].sum(axis=1).all():
        raise NeedsLabels("This needs ground truth for both cells and background.")
    curves = pd.concat([sweep(counts[m], methods[m]).assign(method=m) for m in methods])
    best = (
        curves.loc[:, ["method", *curves.columns[:-1]]]
        .sort_values("accuracy")
        .groupby("method")
        .tail(1)
    )

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for method, curve in curves.groupby("method"):
            axes.plot(
                1 - curve["specificity"],
                curve["sensitivity"],
                ".-",
                ms=3,
                label=f"{method}, over {curve['setting'].iloc[0]}",
            )
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
        axes.legend(loc="lower right")

    findings = [
        Finding(
            "detection_roc",
            "Detection over λ, Θ and the network's threshold",
            curves,
            "Per pixel, before specks are dropped.",
            draw,
        ),
        Finding(
            "detection_best",
            "Each detector at its most accurate threshold",
            best,
            "The threshold was chosen on these same pixels.",
        ),
    ]
    return findings + ([_colour_table(study, colours)] if len(colours) > 1 else [])


def _colour_table(study: Study, colours: dict[tuple[str, str], list[Colours]]) -> Finding:
    """Paper A's table 1, with histograms counted on the other folds' images."""
    groups = np.array([group for group, _ in colours])
    pairs = [
        [
            Colours.summed(
                c
                for own, out in zip(colours.values(), held, strict=True)
                if out == side
                for c in own
            )
            for side in (False, True)
        ]
        for held in folds(np.zeros(len(groups)), groups, 3)
    ]
    base = study.settings.detection.model_copy(update={"method": "bayes"})
    cases = list(itertools.product(get_args(Bins), bayes.SPACES))
    accuracy: dict[str, dict[int, float]] = defaultdict(dict)
    for done, (bins, space) in enumerate(cases):
        study.progress(done / len(cases))
        settings = base.model_copy(update={"bins": bins, "colour_space": space})
        counts = np.zeros((2, FULL + 1))
        for training, held_out in pairs:
            if len(held_out.codes):
                field = dataclasses.replace(
                    Field.whole(unpack(held_out.codes)[:, None], 1), white=(GLASS,) * 3
                )
                levels = bayes.probability(field, settings, study.model.bundle, training).ravel()
                counts += [np.bincount(levels, row, FULL + 1) for row in held_out.counts]
        accuracy[space][bins] = sweep(counts, settings)["accuracy"].max()
    table = pd.DataFrame(accuracy).rename_axis("bins").reset_index()

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        for space in bayes.SPACES:
            axes.plot(table["bins"].astype(str), table[space], "o-", label=space)
        axes.set(xlabel="Bins in each channel", ylabel="Best pixel accuracy")
        axes.legend()

    note = "Histograms are counted on these images, in 3 folds by specimen; the best λ is reported."
    return Finding(
        "detection_colour_spaces", "Bayes accuracy by colour space and bins", table, note, draw
    )
