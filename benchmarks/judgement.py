"""Whether the model knows a wrong scale, a blurred field and a picture that is not cytology.

`NAPARI_SPUTUM_SPLIT` and `NAPARI_SPUTUM_MODEL` choose another split or model, for tuning.
"""

import os

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_sample_images

import napari_sputum as sputum
from benchmarks.common import CSF_FIELDS, CSF_PIXEL_SIZE, DATA, header, line
from napari_sputum.core.picture import Picture
from napari_sputum.io.datasets import read_dataset
from napari_sputum.io.images import open_picture
from napari_sputum.models import quality, scale

SPLIT = os.environ.get("NAPARI_SPUTUM_SPLIT", "test")
STEP = 1 if SPLIT == "test" else 5
BUNDLE = sputum.load_model(os.environ.get("NAPARI_SPUTUM_MODEL", "lung")).bundle


def _unjudged(picture: Picture) -> float:
    """The share of the stained area, which is where cells would be."""
    field = picture.field()
    stained = np.argwhere(field.grey[::8, ::8] < 150) * 8
    return float(np.mean(quality.unjudged_reasons(field, stained, BUNDLE) != ""))


def _row(picture: Picture) -> list[float]:
    size = picture.scale
    doubted = [
        bool(scale.doubt_about(stated, scale.estimated_size(picture.scaled(stated), BUNDLE)))
        for stated in (size, size / 2, size * 2)
    ]
    offered = scale.estimated_size(Picture(picture.name, picture.pyramid), BUNDLE)
    is_near = offered is not None and max(offered / size, size / offered) < 1.25
    blurred = ndimage.gaussian_filter(picture.read(), 2 / size, axes=(0, 1))
    return [*doubted, is_near, _unjudged(picture), _unjudged(Picture.from_array(blurred, size))]


def run() -> None:
    sets = {
        name: [image.open() for image in read_dataset(DATA / name, SPLIT)]
        for name in ("lung-fields", "cric", "sipakmed-fields", "bttfa")
    }
    sets = {name: some[:: STEP if len(some) > 10 else 1] for name, some in sets.items()}
    sets["csf"] = [open_picture(path).scaled(CSF_PIXEL_SIZE) for path in CSF_FIELDS]
    header(
        "Set", "Fields", "Doubted: true size", "Half", "Twice", "Offer within 25%",
        "Stain not judged", "The same, blurred by 2 µm",
    )  # fmt: skip
    rows = {name: np.array([*map(_row, pictures)]) for name, pictures in sets.items()}
    for name, table in (rows | {"All": np.vstack([*rows.values()])}).items():
        line(name, len(table), *(f"{share:.0%}" for share in table.mean(axis=0)))
    header("Photograph", "µm a pixel", "Not judged", "Called malignant")
    for number, rgb in enumerate(load_sample_images().images, 1):
        for size in (0.25, 0.5, 0.9):
            result = sputum.analyze(rgb, size, model=sputum.Model(bundle=BUNDLE))
            share = result.areas.unjudged_mm2 / result.areas.examined_mm2
            line(number, str(size), f"{share:.0%}", result.counts["malignant"])
