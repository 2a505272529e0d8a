"""The priority and the order of thumbnails, on specimens made up from labelled `test` cells.

`NAPARI_SPUTUM_MODEL` chooses another bundle. Its cells' scores are kept in the temporary folder.
"""

import hashlib
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import napari_sputum as sputum
from benchmarks.common import DATA, header, line
from napari_sputum.analysis.priority import Evidence, priority
from napari_sputum.analysis.review import usable_scores
from napari_sputum.core.arrays import Array
from napari_sputum.core.vocabulary import BENIGN, MALIGNANT
from napari_sputum.evaluation.metrics import auc
from napari_sputum.evaluation.specimens import SCREENFULS, views_to_first
from napari_sputum.evaluation.study import Study, partners
from napari_sputum.io.datasets import read_dataset

SETS = ("lung-cells", "sipakmed-cells", "herlev", "cric")
"""All that label single cells."""
SPECIMENS = 2000
"""Of each kind."""


def _marked_cells(name: str, model: sputum.Model) -> pd.DataFrame:
    """`abnormal` and `score`, which is NaN for a cell that was missed or left unscored."""
    settings = model.preset()
    key = hashlib.sha256(repr((model.bundle.hashes, settings, DATA)).encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir(), f"sputum-specimens-{name}-{key}.csv")
    if not path.exists():
        study, parts = Study(read_dataset(DATA / name, "test"), settings, model), []
        for image, picture in study.each():
            cells = study.cells_of(image, picture)
            result = sputum.Result(picture, cells, settings, model, single_cell=image.single_cell)
            rows = partners(image, cells.centres, picture.scale)
            marks = image.marks.assign(score=np.append(usable_scores(result), np.nan)[rows])
            parts.append(marks[marks["label"].isin([BENIGN, MALIGNANT])])
        table = pd.concat(parts)
        table.assign(abnormal=table["label"] == MALIGNANT)[["abnormal", "score"]].to_csv(path)
    return pd.read_csv(path, index_col=0)


def _figures(cells: pd.DataFrame) -> list[str]:
    """The AUC for 3 among 100; and for 10 among 10,000, how soon the first is met."""
    random = np.random.default_rng(0)
    tumour, benign = (cells["score"][cells["abnormal"] == side] for side in (True, False))

    def made_up(tumour_cells: int, benign_cells: int) -> Array:
        draws = (tumour, tumour_cells), (benign, benign_cells)
        return np.concatenate([random.choice(pool.to_numpy(), count) for pool, count in draws])

    positive = np.arange(2 * SPECIMENS) < SPECIMENS
    small = (made_up(3, 100) if is_positive else made_up(0, 103) for is_positive in positive)
    ranks = [priority(Evidence.of(one), np.isfinite(one).sum()) for one in small]
    is_tumour = np.arange(10_010) < 10
    large = (np.nan_to_num(made_up(10, 10_000)) for _ in range(SPECIMENS))
    views = np.array([views_to_first(one, is_tumour) for one in large])
    return [
        f"{len(tumour):,} + {len(benign):,}",
        f"{auc(positive, np.array(ranks)):.3f}",
        *(f"{np.mean(views <= limit):.1%}" for limit in SCREENFULS),
    ]


def run() -> None:
    model = sputum.load_model(os.environ.get("NAPARI_SPUTUM_MODEL", "lung"))
    sets = {name: _marked_cells(name, model) for name in SETS}
    header(
        "Made up from", "Distinct abnormal + benign cells", "3 among 100: AUC",
        *(f"10 among 10,000: in the first {limit}" for limit in SCREENFULS),
    )  # fmt: skip
    for name, cells in sets.items():
        line(f"`{name}`", *_figures(cells))
    line("All, pooled", *_figures(pd.concat(sets.values(), ignore_index=True)))
