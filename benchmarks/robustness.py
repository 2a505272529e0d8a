"""How many calls change when a field is rotated, compressed, tinted or given a wrong scale."""

import io

import numpy as np
from PIL import Image

import napari_sputum as sputum
from benchmarks.common import CSF_FIELDS, CSF_PIXEL_SIZE, DATA, header, line
from napari_sputum.evaluation.matching import REACH, pair_up
from napari_sputum.io.datasets import read_dataset
from napari_sputum.io.images import open_picture


def _jpeg(rgb: np.ndarray) -> np.ndarray:
    Image.fromarray(rgb).save(stream := io.BytesIO(), "JPEG", quality=75)
    return np.array(Image.open(stream))


CHANGES = {
    "Rotation by 90°": (np.rot90, 1.0),
    "JPEG quality 75": (_jpeg, 1.0),
    "A colour cast (green −6%, blue −15%)": (
        lambda rgb: (rgb * [1, 0.94, 0.85]).round().astype(np.uint8),
        1.0,
    ),
    "Pixel size 10% too large": (np.asarray, 1.1),
    "Pixel size 10% too small": (np.asarray, 0.9),
}


def _changed(rgb: np.ndarray, size: float) -> np.ndarray:
    """For each change: all cells, those lost, those called otherwise, those crossing malignant."""
    before = sputum.analyze(rgb, size)
    calls, counts = before.table.call.to_numpy(), []
    for change, factor in CHANGES.values():
        after = sputum.analyze(change(rgb), size * factor)
        y, x = before.cells.centres.T
        centres = np.column_stack([rgb.shape[1] - 1 - x, y] if change is np.rot90 else [y, x])
        partner = pair_up(centres, after.cells.centres, REACH / size)
        found, now = partner >= 0, np.append(after.table.call, "")[partner]
        crossed = (calls == "malignant") != (now == "malignant")
        counts.append(
            [len(calls), np.sum(~found), np.sum(found & (now != calls)), np.sum(found & crossed)]
        )
    return np.array(counts)


def run() -> None:
    sets = {
        "CSF": [(open_picture(path).read(), CSF_PIXEL_SIZE) for path in CSF_FIELDS],
        "CRIC `test`": [
            (image.open().read(), 0.25) for image in read_dataset(DATA / "cric", "test")
        ],
    }
    totals = {name: sum(_changed(*one) for one in fields) for name, fields in sets.items()}
    header(
        "Change",
        *(
            f"{name}, {total[0, 0]:,} cells: lost / other call / to or from malignant"
            for name, total in totals.items()
        ),
    )
    for row, change in enumerate(CHANGES):
        line(
            change,
            *(
                " / ".join(f"{n / total[row, 0]:.1%}" for n in total[row, 1:])
                for total in totals.values()
            ),
        )
