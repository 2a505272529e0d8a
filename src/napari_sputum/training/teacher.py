"""A head on the transformer's features, whose opinions the patch network learns beside the labels.

The transformer is left as it was published, so it cannot learn the few cells by heart.
"""

import torch
from torch import Tensor, nn

from napari_sputum.core.arrays import Array
from napari_sputum.training.atlas import on_device
from napari_sputum.training.labels import TYPES
from napari_sputum.training.loop import Run, fit
from napari_sputum.training.patch_bank import Bank
from napari_sputum.training.patches import label_loss
from napari_sputum.training.transformer import FEATURES

STEPS, BATCH, RATE = 3000, 128, 1e-3


def train(bank: Bank, rows: Array, run: Run) -> nn.Module:
    """From features to the logits of types, fitted to these rows of the bank."""
    torch.manual_seed(run.seed)
    head = nn.Sequential(
        nn.BatchNorm1d(FEATURES, momentum=0.01),
        nn.Dropout(0.2),
        nn.Linear(FEATURES, 256),
        nn.GELU(),
        nn.Linear(256, len(TYPES)),
    )

    def loss(step: int) -> Tensor:
        some = run.random(step).choice(rows, run.scaled(BATCH))
        return label_loss(head(on_device(bank.features[some])), bank.labels[some])

    fit(head, loss, run, STEPS, RATE, decay=0.3)
    return head.requires_grad_(False)
