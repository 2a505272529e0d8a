"""Patches, each with the transformer's features of it: made once, and learned from many times."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import replacing
from napari_sputum.training.architectures import Weights
from napari_sputum.training.atlas import DEVICE
from napari_sputum.training.loop import Run, predict
from napari_sputum.training.material import EVERY_FOLD, FOLDS, Example
from napari_sputum.training.patches import Patches
from napari_sputum.training.transformer import Transformer

BATCHES, BATCH = 850, 32
"""For each fold. Its patches show only that fold's cells, so that it can be left out whole."""
PLAIN_SHARE = 0.22


class Bank(NamedTuple):
    """A row for each patch."""

    rgb: Array
    """Bytes, as (patch, row, column, colour)."""
    features: Array
    labels: Array
    sources: Array
    folds: Array


def fold_path(folder: Path, fold: int) -> Path:
    return folder / f"patches-{fold}.npz"


def make_bank(examples: Sequence[Example], pretrained: Weights, run: Run, folder: Path) -> None:
    transformer = Transformer(pretrained).to(DEVICE).eval()
    for fold in range(FOLDS):
        if fold_path(folder, fold).exists():
            continue
        patches, batches = Patches([one for one in examples if one.fold in (fold, EVERY_FOLD)]), []
        torch.manual_seed(run.seed + fold)
        for number in range(run.scaled(BATCHES)):
            random = run.random(number * FOLDS + fold)
            draw = patches.plain_batch if random.random() < PLAIN_SHARE else patches.batch
            rgb, labels, sources = draw(random, run.scaled(BATCH))
            with torch.no_grad():
                features = predict(transformer, rgb).half().cpu().numpy()
            pixels = (rgb * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
            batches.append(Bank(pixels, features, labels, sources, np.full(len(labels), fold)))
        with replacing(fold_path(folder, fold)) as scratch:
            np.savez(scratch, **_joined(batches)._asdict())
        print(f"  patches: fold {fold + 1} of {FOLDS}", flush=True)


def load_bank(folder: Path) -> Bank:
    def load_fold(fold: int) -> Bank:
        with np.load(fold_path(folder, fold)) as stored:
            return Bank(**stored)

    return _joined([load_fold(fold) for fold in range(FOLDS)])


def _joined(parts: list[Bank]) -> Bank:
    return Bank(*map(np.concatenate, zip(*parts, strict=True)))
