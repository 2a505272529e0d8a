"""One network over all the data sets, with losses that ignore what a set does not mark."""

from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from napari_sputum.networks.field import PIXEL_SIZE
from napari_sputum.truth import LabelledImage
from training.architectures import UNet
from training.augment import cut, planes_of, restain, turn
from training.composites import composite, cutout_of_crop, cutouts_of_field
from training.loop import export, fit, known_dice, known_entropy
from training.scenes import (
    BORDER,
    CELL,
    CENTRE,
    EPITHELIAL,
    NUCLEUS,
    REACH,
    Scene,
    resized,
    scenes_of,
)

SIDE = 128
BATCH = {"points": 5, "high grade": 1, "pairs": 1, "masks": 2, "composites": 3}


def gather(images: list[LabelledImage], composites: int, seed: int) -> dict[str, list[Scene]]:
    """Scenes by kind, as in `BATCH`."""
    random = np.random.default_rng(seed)
    kinds: dict[str, list[Scene]] = {kind: [] for kind in BATCH}
    crops, loners, leukocytes = [], [], []
    for image in images:
        scenes = scenes_of(image)
        if image.single_cell:
            for scene, truth in zip(scenes, image.pixels(), strict=True):
                crops.append(cutout_of_crop(scene, resized(truth.cell > 0, image.open().field())))
            continue
        if len(image.marks):
            scene = scenes.pop()
            kinds["points"].append(scene)
            rare = image.marks[image.marks.label != "debris"].high_grade.to_numpy(bool)
            if rare.any():
                kinds["high grade"].append(scene._replace(points=scene.points[rare]))
            gap = KDTree(scene.points).query(scene.points, [2])[0][:, 0] * PIXEL_SIZE
            if (paired := (gap > 2.5) & (gap < 8)).any():
                kinds["pairs"].append(scene._replace(points=scene.points[paired]))
            for cutout in cutouts_of_field(scene):
                (loners if cutout.epithelial else leukocytes).append(cutout)
        kinds["masks"] += scenes
    if crops or loners:
        kinds["composites"] = [
            composite(crops, loners, leukocytes, random) for _ in range(composites)
        ]
    return kinds


def _view(scene: Scene, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    size = np.array(scene.rgb.shape[:2])
    centre = random.uniform(0, 1, 2) * size
    if len(scene.points) and random.random() < (0.95 if len(scene.points) < 8 else 0.6):
        centre = scene.points[random.integers(len(scene.points))] + random.normal(0, 25, 2)
    centre = centre.clip(
        np.minimum(SIDE * 0.45, size / 2), np.maximum(size - SIDE * 0.45, size / 2)
    )
    zoom = np.exp(random.uniform(-0.25, 0.25))
    axes = turn(random, free=random.random() < 0.5, stretch=0.08) * SIDE / 2 / zoom
    corner = (centre - SIDE).astype(int).clip(0)
    window = np.s_[corner[0] : corner[0] + 2 * SIDE, corner[1] : corner[1] + 2 * SIDE]
    rgb = cut(planes_of(scene.rgb[window]), centre - corner, axes, SIDE, smooth=True)
    # Past the image's edge nothing is known.
    known = np.pad(scene.targets[:, *window], ((0, 0), (1, 1), (1, 1)), constant_values=-1)
    targets = cut(torch.from_numpy(known), centre - corner + 1, axes, SIDE, smooth=False)
    targets[REACH] = (targets[REACH] * zoom).clamp(max=1)
    return rgb, targets


def _loss(logits: Tensor, target: Tensor) -> Tensor:
    def entropy(plane: int, weight: Tensor | float = 1.0) -> Tensor:
        return known_entropy(logits[:, plane], target[:, plane], weight)

    # A missed epithelial nucleus costs more than a missed leukocyte.
    care = 1 + 3 * (target[:, EPITHELIAL] > 0)
    return (
        entropy(CELL)
        + 3 * entropy(NUCLEUS)
        + known_dice(logits[:, NUCLEUS], target[:, NUCLEUS], 200)
        + 12 * entropy(CENTRE, care)
        + entropy(BORDER)
        + entropy(REACH)
        + 0.4 * entropy(EPITHELIAL)
    )


class _Bytes(nn.Sequential):
    def forward(self, rgb: Tensor) -> Tensor:
        return (self[0](rgb).sigmoid() * 255 + 0.5).to(torch.uint8)


def train(kinds: dict[str, list[Scene]], path: Path, steps: int, seed: int) -> None:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    pools = [kinds[kind] for kind, count in BATCH.items() if kinds[kind] for _ in range(count)]

    def batch() -> tuple[Tensor, Tensor]:
        views = [_view(pool[random.integers(len(pool))], random) for pool in pools]
        rgb, targets = map(torch.stack, zip(*views, strict=True))
        return restain(rgb), targets

    network = UNet(6)
    network.head.bias.data[[NUCLEUS, CENTRE, BORDER]] = -3
    fit(network, batch, _loss, steps, 3e-3)
    export(_Bytes(network), path, ["maps"])
