"""The network that embeds a cell and tells its type."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from napari_sputum.training.architectures import PatchNet, Weights
from napari_sputum.training.labels import TYPES
from napari_sputum.training.loop import Run, fit, predict
from napari_sputum.training.material import Example
from napari_sputum.training.onnx_files import export
from napari_sputum.training.patches import PATCH, Patches, label_loss

SETTINGS: dict[str, Any] = {
    "segmentation.centre_threshold": 0.4,
    "segmentation.smallest_nucleus": 7.0,
    "classification.features": [
        "nc_ratio",
        "nucleus_area_um2",
        "integrated_od_um2",
        "chromatin_contrast_od",
        "learned_atypia",
    ],
    "classification.threshold": 0.5,
    "classification.borderline_from": 0.2,
    "classification.debris_threshold": 0.7,
}
"""The defaults that suit this network, chosen by cross-validation."""
STEPS, BATCH, RATE = 4000, 64, 1.5e-3
HELD_OUT_STEPS = 1000
"""The networks of the cross-validation are many, and so train for less."""


def train(
    examples: Sequence[Example], pretrained: Weights, run: Run, path: Path, steps: int
) -> None:
    torch.manual_seed(run.seed)
    patches, network = Patches(examples), PatchNet(PATCH.embedding_size, len(TYPES), pretrained)

    def loss(step: int) -> Tensor:
        rgb, labels, _ = patches.batch(run.random(step), run.scaled(BATCH))
        return label_loss(predict(network, rgb)[1], labels)

    fit(network, loss, run, steps, RATE)
    export(network, path, ["embedding", "types"], side=PATCH.side)
