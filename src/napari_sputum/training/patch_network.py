"""The network that embeds a cell and tells its type.

The labelled cells are few. So it also learns to give a transformer's features of each patch, and
the opinion of a `teacher` that reads them: then it does as well as they, in a fraction of the time.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_sputum.core.arrays import Array
from napari_sputum.training import teacher
from napari_sputum.training.architectures import POOLED, PatchNet, Weights
from napari_sputum.training.atlas import on_device
from napari_sputum.training.augment import tinted
from napari_sputum.training.labels import TYPES
from napari_sputum.training.loop import Run, fit, predict
from napari_sputum.training.onnx_files import export
from napari_sputum.training.patch_bank import Bank
from napari_sputum.training.patches import PATCH, label_loss
from napari_sputum.training.transformer import FEATURES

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
"""The defaults that suit this network."""
STEPS, BATCH, RATE, MUON_RATE = 4000, 64, 1.5e-3, 0.008
HELD_OUT_STEPS = 800
"""The networks of the cross-validation are many, and so train for less."""
OPINION_WEIGHT, FEATURE_WEIGHT = 0.5, 1.0
TEMPERATURE = 2.0
"""Softens the teacher's opinion, so that its second choices count too."""


class Student(nn.Module):
    """The patch network, with a second head that imitates the transformer."""

    def __init__(self, pretrained: Weights) -> None:
        super().__init__()
        self.network = PatchNet(PATCH.embedding_size, len(TYPES), pretrained)
        self.imitate = nn.Linear(POOLED, FEATURES)
        for first in (self.network.encoder.conv1, self.network.encoder.bn1):
            first.requires_grad_(False)  # edges and colours are the same everywhere

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        pooled = self.network.pooled(rgb)
        return self.network.head(self.network.embed(pooled)).float(), self.imitate(pooled).float()


def train(bank: Bank, rows: Array, pretrained: Weights, run: Run, path: Path, steps: int) -> None:
    """On these rows of the bank."""
    teacher_checkpoint = run.checkpoint.with_stem(f"{run.checkpoint.stem}-teacher")
    opinion_of = teacher.train(bank, rows, run._replace(checkpoint=teacher_checkpoint))
    sample = on_device(bank.features[rows[:: len(rows) // 10_000 + 1]])
    mean, spread = sample.mean(0), sample.std(0) + 1e-6
    torch.manual_seed(run.seed)
    student = Student(pretrained)

    def loss(step: int) -> Tensor:
        some = run.random(step).choice(rows, run.scaled(BATCH))
        pixels = np.rot90(bank.rgb[some], step, (1, 2))
        pixels = np.flip(pixels, 1) if step // 4 % 2 else pixels
        logits, imitation = predict(student, tinted(on_device(pixels).permute(0, 3, 1, 2) / 255))
        features = on_device(bank.features[some])
        disagreement = functional.kl_div(
            (logits / TEMPERATURE).log_softmax(1),
            (opinion_of(features) / TEMPERATURE).softmax(1),
            reduction="batchmean",
        )
        return (
            label_loss(logits, bank.labels[some])
            + OPINION_WEIGHT * TEMPERATURE**2 * disagreement
            + FEATURE_WEIGHT * functional.mse_loss(imitation, (features - mean) / spread)
        )

    fit(student, loss, run, steps, RATE, muon_rate=MUON_RATE)
    export(student.network, path, ["embedding", "types"], side=PATCH.side)
