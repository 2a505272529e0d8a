"""The network that gives a second opinion on doubtful cells.

Its transformer is left as it was published. So the features of many patches are computed once,
and a head is fitted in seconds to any part of them.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import replacing
from napari_sputum.training.architectures import Weights
from napari_sputum.training.atlas import DEVICE, on_device
from napari_sputum.training.labels import TYPES
from napari_sputum.training.loop import Run, fit, predict
from napari_sputum.training.material import EVERY_FOLD, FOLDS, Example
from napari_sputum.training.onnx_files import export
from napari_sputum.training.patches import PATCH, Patches, label_loss
from napari_sputum.training.transformer import FEATURES, Transformer

BATCHES, BATCH = 600, 32
"""For each fold. Its patches show only that fold's cells, so that it can be left out whole."""
PLAIN = 0.35
STEPS, HEAD_BATCH, RATE = 2500, 128, 1e-3


def compute_features(
    examples: Sequence[Example], pretrained: Weights, run: Run, path: Path
) -> None:
    transformer = Transformer(pretrained).to(DEVICE).eval()
    folds = [path.with_name(f"{path.stem}-{fold}.npz") for fold in range(FOLDS)]
    for fold, own in enumerate(folds):
        if own.exists():
            continue
        patches, parts = Patches([one for one in examples if one.fold in (fold, EVERY_FOLD)]), []
        torch.manual_seed(run.seed + fold)
        for number in range(run.scaled(BATCHES)):
            random = run.random(number * FOLDS + fold)
            draw = patches.plain_batch if random.random() < PLAIN else patches.batch
            rgb, labels, sources = draw(random, run.scaled(BATCH))
            with torch.no_grad():
                parts.append((predict(transformer, rgb).half().cpu().numpy(), labels, sources))
        _save(own, *map(np.concatenate, zip(*parts, strict=True)))
        print(f"  {path.stem}: fold {fold + 1} of {FOLDS}", flush=True)
    stored = [_load(own) for own in folds]
    numbers = np.repeat(range(FOLDS), [len(part[0]) for part in stored])
    _save(path, *map(np.concatenate, zip(*stored, strict=True)), numbers)
    for own in folds:
        own.unlink()


def _save(path: Path, *arrays: Array) -> None:
    with replacing(path) as scratch:
        np.savez(scratch, *arrays)


def _load(path: Path) -> list[Array]:
    with np.load(path) as stored:
        return [stored[name] for name in stored.files]


def train(
    features: Path, wanted: Callable[[int, str], bool], pretrained: Weights, run: Run, path: Path
) -> None:
    """On the patches whose fold and source are `wanted`."""
    values, labels, sources, folds = _load(features)
    rows = np.flatnonzero([*map(wanted, folds, sources)])
    torch.manual_seed(run.seed)
    head = nn.Sequential(
        nn.BatchNorm1d(FEATURES, momentum=0.01),
        nn.Dropout(0.2),
        nn.Linear(FEATURES, 256),
        nn.GELU(),
        nn.Linear(256, len(TYPES)),
    )

    def loss(step: int) -> Tensor:
        some = run.random(step).choice(rows, run.scaled(HEAD_BATCH))
        return label_loss(head(on_device(values[some])), labels[some])

    fit(head, loss, run, STEPS, RATE, decay=0.3)
    export(nn.Sequential(Transformer(pretrained), head), path, ["types"], side=PATCH.side)
