"""The network that embeds a cell, trained to tell abnormal from normal and cell from debris."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor, nn

from napari_sputum.arrays import Array
from napari_sputum.cells import Cells
from napari_sputum.detection import detect
from napari_sputum.evaluation.matching import REACH
from napari_sputum.evaluation.study import partners
from napari_sputum.features import measure
from napari_sputum.field import GLASS, Field, Resampled
from napari_sputum.networks import patch
from napari_sputum.networks.field import field_maps
from napari_sputum.segmentation import segment
from napari_sputum.settings import Settings
from napari_sputum.truth import UNKNOWN, LabelledImage
from training.architectures import PatchNet
from training.augment import planes_of, restain, turn
from training.loop import export, fit, known_entropy

# What a batch is drawn from, and how many of each.
BATCH = {
    "benign": 14, "low grade": 9, "high grade": 7, "unmarked": 3, "leukocyte": 8, "doubtful": 3,
    "benign crop": 7, "abnormal crop": 9, "pasted benign": 1, "pasted abnormal": 3,
}  # fmt: skip
# Whether each kind is abnormal, is debris, and is high-grade.
TARGETS = {
    "benign": (0, 0, 0), "low grade": (1, 0, 0), "high grade": (1, 0, 1),
    "unmarked": (0, UNKNOWN, 0), "leukocyte": (UNKNOWN, 1, UNKNOWN),
    "doubtful": (UNKNOWN, 1, UNKNOWN),
    "benign crop": (0, 0, 0), "abnormal crop": (1, 0, UNKNOWN),
    "pasted benign": (0, 0, 0), "pasted abnormal": (1, 0, UNKNOWN),
}  # fmt: skip


class Seen(NamedTuple):
    """An image as the default detection and segmentation see it."""

    image: LabelledImage
    grid: Resampled
    cells: Cells
    partner: Array
    """The row of `cells` for each mark, or -1."""
    points: pd.DataFrame
    """`y`, `x` and `kind` of the patches to train on."""


def see(image: LabelledImage) -> Seen:
    settings = Settings()
    field = image.open().field(single_cell=image.single_cell)
    found = segment(field, detect(field, settings.detection).mask, settings.segmentation)
    cells, marks = measure(field, found, settings.features), image.marks
    partner, abnormal = partners(image, cells.centres, field.pixel_size), marks.label == "malignant"
    points = marks[["y", "x"]].astype(float)
    points.loc[partner >= 0] = cells.centres[partner[partner >= 0]]
    if image.single_cell:
        points["kind"] = np.where(abnormal, "abnormal crop", "benign crop")
    else:
        conditions = [marks.high_grade.astype(bool), abnormal, marks.label == "debris"]
        points["kind"] = np.select(conditions, ["high grade", "low grade", "leukocyte"], "benign")
        if image.complete:
            points = pd.concat([points, _unmarked(field, cells, points, not abnormal.any())])
    return Seen(image, field.resampled(patch.PIXEL_SIZE), cells, partner, points.dropna())


def _unmarked(field: Field, cells: Cells, marked: pd.DataFrame, negative: bool) -> pd.DataFrame:
    """Model labels for the nuclei that nobody marked.

    Those that the field network takes for leukocytes are debris. The rest are not abnormal if
    the field is negative, and are unknown otherwise.
    """
    maps = field_maps(field)
    at = maps.grid.locate(cells.centres).round().astype(int).clip(0, np.array(maps.cell.shape) - 1)
    epithelial = maps.epithelial[tuple(at.T)] / 255
    small = cells.table.nucleus_area_um2.to_numpy() < 70
    apart = KDTree(marked[["y", "x"]]).query(cells.centres)[0] * field.pixel_size > REACH + 1
    kind = np.select(
        [(epithelial < 0.08) & small, (epithelial < 0.35) & (small | negative), np.bool_(negative)],
        ["leukocyte", "doubtful", "unmarked"],
        "",
    )
    return cells.table[["y", "x"]].assign(kind=kind)[apart & (kind != "")]


def _on_glass(seen: Seen) -> Array:
    """A crop's cell as transmittance, so that it can be laid on any background."""
    cell = ndimage.zoom(
        seen.cells.outlines[0].over(seen.image.open().box).clip(0, 1).astype(np.float32),
        np.divide(seen.grid.rgb.shape[:2], seen.image.open().box.shape),
        order=1,
    )
    alpha = ndimage.gaussian_filter(cell, 0.8, mode="constant")[..., None]
    return (GLASS + (seen.grid.rgb * 0.88 - GLASS) * alpha).astype(np.uint8)


class _Odds(nn.Sequential):
    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        embedding, logits = self[0](rgb)
        return embedding, logits[:, :2]


def train(views: list[Seen], path: Path, steps: int, seed: int) -> None:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    pools: dict[str, list[tuple[Array, Array]]] = {kind: [] for kind in BATCH}
    for seen in views:
        centres = seen.grid.locate(seen.points[["y", "x"]].to_numpy(float))
        for kind, centre in zip(seen.points.kind, centres, strict=True):
            pools[kind].append((seen.grid.rgb, centre))
            if seen.image.single_cell:
                pools[f"pasted {kind.split()[0]}"].append((_on_glass(seen), centre))
    kinds = [kind for kind, count in BATCH.items() if pools[kind] for _ in range(count)]
    targets = torch.tensor([TARGETS[kind] for kind in kinds], dtype=torch.float32)
    targets = torch.where(targets < 0, targets, targets * 0.98 + 0.01)
    fovea = patch.fovea()

    def view(kind: str) -> Array:
        rgb, centre = pools[kind][random.integers(len(pools[kind]))]
        pasted = kind.startswith("pasted")
        # Herlev's nuclei are larger than those of other laboratories' smears.
        scale = np.exp(random.uniform(-0.05, 0.45) if pasted else random.normal(0, 0.07))
        offsets = (fovea @ (turn(random, stretch=0.06) * scale)).astype(np.float32)
        pixels = patch.sample(rgb, (centre + random.normal(0, 1.3, 2))[None], offsets)[0]
        if pasted:  # with neighbours of its own kind, edge to edge
            for _ in range(random.choice([0, 0, 2, 5])):
                other, at = pools[kind][random.integers(len(pools[kind]))]
                aside = at + turn(random)[0] * random.uniform(0.6, 1.1) * np.mean(
                    rgb.shape[:2] + other.shape[:2]
                )
                pixels = np.minimum(pixels, patch.sample(other, aside[None], offsets)[0])
        elif random.random() < 0.12:  # as if near the image's edge
            pixels[fovea @ turn(random)[0] > random.uniform(10, 45)] = GLASS
        return pixels

    def batch() -> tuple[Tensor, Tensor]:
        return restain(planes_of(np.stack([view(kind) for kind in kinds])), 0.7), targets

    def loss(output: tuple[Tensor, Tensor], target: Tensor) -> Tensor:
        weights = 1, 0.7, 0.3
        return sum(w * known_entropy(output[1][:, k], target[:, k]) for k, w in enumerate(weights))

    network = PatchNet(patch.EMBEDDING_SIZE, 3)
    fit(network, batch, loss, steps, 4e-3)
    export(_Odds(network), path, ["embedding", "odds"])
