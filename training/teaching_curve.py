"""How fast verdicts teach a model a new laboratory: `python -m training.teaching_curve`.

The patch network and classifier are trained on Herlev alone. CRIC's `train` labels are then given
as verdicts, 25 at a time with retraining in between, and the AUC is taken on CRIC `test`; or with
`--validate`, on a quarter of `train` that gives no verdicts.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from napari_sputum.cells import Cells
from napari_sputum.classification import classify
from napari_sputum.classification.model import Model
from napari_sputum.classification.teaching import Examples, teach
from napari_sputum.errors import InputError
from napari_sputum.evaluation.metrics import auc
from napari_sputum.io.datasets import read_dataset
from napari_sputum.settings import Settings
from training import patch_network, validation
from training.loop import deal_folds
from training.references import reference_of

COUNTS = (0, 25, 50, 100, 200)
ROUND = 25


def _examples(views: list[patch_network.Seen]) -> Examples:
    cells = Cells.joined([view.cells.take(view.partner[view.partner >= 0]) for view in views])
    labels = np.hstack([view.image.marks.label[view.partner >= 0] for view in views])
    groups = np.hstack([[view.image.group] * np.sum(view.partner >= 0) for view in views])
    return Examples(cells, labels, groups, np.zeros(len(cells), bool), frozenset(), "CRIC")


def curve(start: Model, pool: Examples, check: Examples, order: str, seed: int = 0) -> list[float]:
    settings, model, judged = Settings(), start, np.zeros(len(pool.cells), bool)
    random, figures = np.random.default_rng(seed), []
    for count in range(0, COUNTS[-1] + 1, ROUND):
        if count in COUNTS:
            figures.append(
                auc(
                    check.labels == "malignant",
                    classify(check.cells, settings, model).score.to_numpy(),
                )
            )
        score = classify(pool.cells, settings, model).score.to_numpy().clip(1e-6, 1 - 1e-6)
        threshold = settings.classification.threshold
        doubt = np.abs(np.log(score / (1 - score) * (1 - threshold) / threshold))
        rank = {
            "most suspicious": -score,
            "most uncertain": doubt,
            "random": random.random(len(score)),
        }[order]
        judged[np.argsort(np.where(judged, np.inf, rank))[:ROUND]] = True
        given = Examples(
            pool.cells.take(judged), *(column[judged] for column in pool[1:4]), *pool[4:]
        )
        try:
            model = teach(start, given, settings)[0]
        except InputError:  # one class so far, so the model stays as it is
            continue
    return figures


def prepare(validate: bool) -> tuple[Model, Examples, Examples]:
    data = Path(os.environ["NAPARI_SPUTUM_DATA"])
    herlev = [patch_network.see(image) for image in read_dataset(data / "herlev", "train")]
    pool = read_dataset(data / "cric", "train")
    fold = deal_folds(pool)
    check = (
        [image for image in pool if fold[image] == 0]
        if validate
        else read_dataset(data / "cric", "test")
    )
    with tempfile.TemporaryDirectory() as scratch:
        patch_network.train(herlev, path := Path(scratch, "herlev.onnx"), 800, 0)
        herlev, *cric = (
            [validation.embedded(view, path) for view in views]
            for views in (
                herlev,
                map(patch_network.see, (i for i in pool if i not in check)),
                map(patch_network.see, check),
            )
        )
    table = pd.concat(map(validation.marked_cells, herlev))
    return Model(reference=reference_of(table, Settings(), "Herlev cells")), *map(_examples, cric)


if __name__ == "__main__":
    study = prepare("--validate" in sys.argv)
    rows = {order: curve(*study, order) for order in ("most suspicious", "most uncertain")}
    rows["random, mean of 10"] = np.mean(
        [curve(*study, "random", seed) for seed in range(10)], axis=0
    )
    print(pd.DataFrame(rows, COUNTS).T.round(3))
