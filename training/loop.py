"""Fitting a network on the CPU, and saving it as compact ONNX."""

import io
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from napari_sputum.arrays import Array
from napari_sputum.truth import LabelledImage

FOLDS = 4


def deal_folds(images: list[LabelledImage]) -> dict[LabelledImage, int]:
    """Deal each source's groups out to the folds, richest in high-grade cells first."""
    fold = {}
    for source in {image.source for image in images}:
        worth: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        for image in images:
            if image.source == source:
                worth[image.group] += image.marks.high_grade.sum(), len(image.marks)
        for rank, group in enumerate(sorted(worth, key=lambda g: (*-worth[g], g))):
            fold[source, group] = min(rank % (2 * FOLDS), (-1 - rank) % (2 * FOLDS))
    return {image: fold[image.source, image.group] for image in images}


def fit(
    network: nn.Module,
    batch: Callable[[], tuple[Tensor, Tensor]],
    loss: Callable[..., Tensor],
    steps: int,
    rate: float,
) -> None:
    """AdamW with one warm-up and cool-down, in bfloat16 where the processor has it."""
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    half_precision = torch.ops.mkldnn._is_mkldnn_bf16_supported()
    start, recent = time.perf_counter(), []
    for step in range(1, steps + 1):
        rgb, target = batch()
        with torch.autocast("cpu", torch.bfloat16, enabled=half_precision):
            output = network(rgb.contiguous(memory_format=torch.channels_last))
        error = loss(output, target)
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
        schedule.step()
        recent.append(error.item())
        if step % 200 == 0:
            elapsed = time.perf_counter() - start
            print(
                f"  {step}/{steps}: loss {np.mean(recent[-200:]):.4f}, {elapsed:.0f} s", flush=True
            )
    network.eval()


def known_entropy(logits: Tensor, target: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """Binary cross-entropy over the pixels whose target is not negative."""
    known = (target >= 0).float()
    each = functional.binary_cross_entropy_with_logits(logits, target.relu(), reduction="none")
    return (each * known * weight).sum() / known.sum().clamp(min=1)


def known_dice(logits: Tensor, target: Tensor, smoothing: float) -> Tensor:
    """One minus the mean soft Dice of the batch's images, over the same pixels."""
    found, target = logits.sigmoid() * (target >= 0), target.relu()
    overlap, total = (found * target).sum((1, 2)), (found + target).sum((1, 2))
    return 1 - ((2 * overlap + smoothing) / (total + smoothing)).mean()


class _FromBytes(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor) -> Tensor:
        return self.network(rgb.permute(0, 3, 1, 2).float() / 255)


def export(network: nn.Module, path: Path, outputs: list[str]) -> None:
    """Save a network that takes (N, H, W, 3) bytes.

    Weights are stored in 8 bits; onnxruntime restores them to floats as it loads.
    """
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _FromBytes(network.to(memory_format=torch.contiguous_format)).eval(),
            (torch.zeros(2, 64, 64, 3, dtype=torch.uint8),),
            buffer,
            input_names=["rgb"],
            output_names=outputs,
            dynamic_axes={"rgb": {0: "count", 1: "rows", 2: "columns"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    graph = model.graph
    for tensor in list(graph.initializer):
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.ndim != 4 or weights.size < 20_000:
            continue
        scale = np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-12) / 127
        levels = np.round(weights / scale).astype(np.int8)
        tensor.CopyFrom(numpy_helper.from_array(levels, f"{name}.levels"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.levels"], [f"{name}.float"], to=1))
    for node in graph.node:
        node.doc_string = ""
    onnx.save(model, path)
