"""Whether teaching is safe, what it gains, and how long it takes.

`python -m benchmarks.teaching [WITHOUT FULL]` takes two bundles, by name or folder: one that was
trained without the lung laboratory, and one with it. Verdicts are always on `train` cells.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

import napari_sputum as sputum
from benchmarks.common import header, line, seconds
from benchmarks.teaching_cells import FIELDS, Pool, pool
from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells
from napari_sputum.core.errors import InputError
from napari_sputum.core.vocabulary import BENIGN, DEBRIS, MALIGNANT, UNSCORED
from napari_sputum.evaluation.metrics import auc
from napari_sputum.stages.examples import Examples
from napari_sputum.stages.scoring import classify
from napari_sputum.training.teaching import teach

TRIALS, REPEATS = 112, 10
"""For each bundle; and of each figure of the gain."""
FIRST_SEED = 20_000
WITHOUT_EMBEDDING = {"classification.method": "rules", "classification.debris": "small"}


class Bench(NamedTuple):
    """A bundle, and both sets' cells. `table` has their truth and untaught calls."""

    model: sputum.Model
    settings: sputum.Settings
    cells: Cells
    table: pd.DataFrame

    @classmethod
    def of(cls, model: sputum.Model, settings: sputum.Settings) -> "Bench":
        pools: dict[tuple[str, str], Pool] = {
            (name, split): pool(name, model, split)
            for name in FIELDS
            for split in ("train", "test")
        }
        cells = Cells.joined([one.cells for one in pools.values()])
        if not settings.needs_embedding:
            cells = dataclasses.replace(cells, embedding=cells.embedding[:, :0])
        parts = [
            pd.DataFrame({"set": name, "split": split, "truth": p.truth, "specimen": p.specimens})
            for (name, split), p in pools.items()
        ]
        table = pd.concat(parts, ignore_index=True).join(classify(cells, settings, model))
        return cls(model, settings, cells, table[table["call"] != UNSCORED])

    def teachable(self, name: str) -> pd.DataFrame:
        return self.table[(self.table["set"] == name) & (self.table["split"] == "train")]

    def taught(self, verdicts: pd.Series) -> sputum.Model:
        """By the dock's own rule, so it may be the untaught model."""
        rows, groups = verdicts.index.to_numpy(), self.table["specimen"][verdicts.index].to_numpy()
        examples = Examples(
            self.cells.take(rows), verdicts.to_numpy(str), groups, np.zeros(len(rows), bool),
            groups.astype(str), np.full(len(rows), b"", object), "a trial",
        )  # fmt: skip
        return teach(self.model, examples, self.settings)[0]

    def called(self, model: sputum.Model, table: pd.DataFrame) -> pd.DataFrame:
        calls = classify(self.cells.take(table.index.to_numpy()), self.settings, model)
        return table.assign(call=calls["call"].to_numpy(), score=calls["score"].to_numpy())


def _doubt(table: pd.DataFrame, threshold: float) -> Array:
    return np.asarray(-np.abs(logit(table["score"].clip(1e-9, 1 - 1e-9)) - logit(threshold)))


ORDERS: dict[str, Callable[[pd.DataFrame, float], pd.DataFrame]] = {
    "Most suspicious": lambda t, _: t.sort_values("score", ascending=False),
    "Most uncertain": lambda t, threshold: t.iloc[np.argsort(-_doubt(t, threshold))],
    "Any other column": lambda t, _: t,
    "Only benign cells": lambda t, _: t[t["truth"] != MALIGNANT].sort_values("score")[::-1],
    "Only malignant cells": lambda t, _: t[t["truth"] == MALIGNANT].sort_values("score"),
    "Only right calls": lambda t, _: t[t["truth"] == t["call"]],
    "Only wrong calls": lambda t, _: t[t["truth"] != t["call"]],
}


def _verdicts(bench: Bench, name: str, order: str, random: np.random.Generator) -> pd.Series:
    """6 to 200, from one specimen or from half of them, with none, 10% or 20% wrong."""
    table = bench.teachable(name)
    specimens = table["specimen"].unique()
    for _ in range(200):
        chosen = random.choice(
            specimens, 1 if random.random() < 0.35 else len(specimens) // 2, False
        )
        listed = table[table["specimen"].isin(chosen)].sample(frac=1, random_state=random)
        count = round(np.exp(random.uniform(np.log(6), np.log(200))))
        verdicts = ORDERS[order](listed, bench.settings.classification.threshold)["truth"][:count]
        if len(verdicts) >= 6:
            wrong = verdicts.sample(frac=random.choice([0, 0.1, 0.2]), random_state=random)
            slips = wrong.map({MALIGNANT: BENIGN, BENIGN: MALIGNANT, DEBRIS: MALIGNANT})
            return slips.combine_first(verdicts)
    raise InputError(f"{name} has too few cells for the order '{order}'")


def _rates(table: pd.DataFrame) -> Array:
    """In points: sensitivity, specificity, and the debris that is called so."""
    truth, call = table["truth"].to_numpy(), table["call"].to_numpy()
    malignant = truth == MALIGNANT
    right = (
        call[malignant] == MALIGNANT,
        call[~malignant] != MALIGNANT,
        call[truth == DEBRIS] == DEBRIS,
    )
    return 100 * np.array([one.mean() for one in right])


def _losses(bench: Bench, trials: int) -> Iterator[tuple[str, float]]:
    """For each trial, the worst loss of any rate, over all other cells of either set."""
    for trial in range(trials):
        name, order = list(FIELDS)[trial % 2], list(ORDERS)[trial // 2 % len(ORDERS)]
        verdicts = _verdicts(bench, name, order, np.random.default_rng(FIRST_SEED + trial))
        before = bench.table.drop(verdicts.index)
        after = bench.called(bench.taught(verdicts), before)
        sets = (before["set"] == one for one in FIELDS)
        yield order, max((_rates(before[rows]) - _rates(after[rows])).max() for rows in sets)


def _lung_test(bench: Bench) -> pd.DataFrame:
    return bench.table[(bench.table["set"] == "lung") & (bench.table["split"] == "test")]


def _figures(table: pd.DataFrame) -> Array:
    area = auc((table["truth"] == MALIGNANT).to_numpy(), table["score"].to_numpy())
    return np.append(area, _rates(table)[:2])


def _at_random(bench: Bench, count: int, seed: int) -> sputum.Model:
    return bench.taught(bench.teachable("lung")["truth"].sample(count, random_state=seed))


def _in_rounds(bench: Bench, count: int, seed: int) -> sputum.Model:
    """Of 25, with retraining after each, in a project of half the cells."""
    waiting = bench.teachable("lung").sample(frac=0.5, random_state=seed)
    rounds, model = [], bench.model
    for _ in range(count // 25):
        threshold = bench.settings.classification.threshold
        waiting = ORDERS["Most uncertain"](bench.called(model, waiting), threshold)
        rounds.append(waiting["truth"][:25])
        waiting, model = waiting[25:], bench.taught(pd.concat(rounds))
    return model


def _gain(without: Bench, full: Bench) -> None:
    start, goal = (_figures(_lung_test(bench)) for bench in (without, full))
    header("Lung `test` cells", "AUC", "Gap closed", "Sensitivity", "Specificity")

    def show(title: str, figures: Array) -> None:
        closed = (figures[0] - start[0]) / (goal[0] - start[0])
        line(title, f"{figures[0]:.3f}", f"{closed:.0%}", *(f"{one:.0f}%" for one in figures[1:]))

    show(without.model.bundle.name, start)
    for title, chosen in (("at random", _at_random), ("most uncertain first", _in_rounds)):
        for count in (50, 100, 200):
            models = (chosen(without, count, FIRST_SEED + repeat) for repeat in range(REPEATS))
            tables = (without.called(model, _lung_test(without)) for model in models)
            show(f"{count} verdicts, {title}", np.mean([*map(_figures, tables)], axis=0))
    show(full.model.bundle.name, goal)


def run(without: str = "cervical", full: str = "lung") -> None:
    models = [sputum.load_model(name) for name in (without, full)]
    benches = [Bench.of(model, model.preset()) for model in models]
    plain = Bench.of(models[1], models[1].preset().changed(WITHOUT_EMBEDDING))
    runs = {bench.model.bundle.name: (bench, TRIALS) for bench in benches}
    runs["`rules`, with no embedding"] = plain, TRIALS // 2
    table = pd.DataFrame(
        [(title, *trial) for title, run in runs.items() for trial in _losses(*run)],
        columns=["model", "order", "loss"],
    )
    header("Trials", "Number", "Lose 5 points", "Worst loss")
    groups = [*table.groupby("model", sort=False), *table.groupby("order", sort=False)]
    for title, trials in [*groups, ("All", table)]:
        loss = trials["loss"]
        line(title, len(loss), int((loss >= 5).sum()), f"{max(loss.max(), 0):.1f}")

    _gain(*benches)
    header("Verdicts", "Fitting and testing")
    for count in (25, 200):
        verdicts = benches[1].teachable("cric")["truth"].sample(count, random_state=0)
        line(count, seconds(lambda: benches[1].taught(verdicts), 3))  # noqa: B023


if __name__ == "__main__":
    run(*sys.argv[1:])
