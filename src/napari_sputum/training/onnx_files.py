"""Saving a network as compact ONNX."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from napari_sputum.core.atomic import replacing

SMALLEST_TO_SHRINK = 20_000


class _FromBytes(nn.Module):
    def __init__(self, network: nn.Module, finish: Callable[[Any], Any]) -> None:
        super().__init__()
        self.network, self.finish = network, finish

    def forward(self, rgb: Tensor) -> Any:
        return self.finish(self.network(rgb.permute(0, 3, 1, 2).float() / 255))


def export(
    network: nn.Module,
    path: Path,
    outputs: list[str],
    finish: Callable[[Any], Any] = lambda answer: answer,
    side: int = 64,
) -> None:
    """Save a network that takes (N, H, W, 3) bytes, with `finish` applied to its answer."""
    buffer: Any = io.BytesIO()
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _FromBytes(network, finish).eval(),
            (torch.zeros(2, side, side, 3, dtype=torch.uint8),),
            buffer,
            input_names=["rgb"],
            output_names=outputs,
            dynamic_axes={"rgb": {0: "count", 1: "rows", 2: "columns"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    shrink_convolutions(model.graph)
    for node in model.graph.node:
        node.doc_string = ""
    with replacing(path) as scratch:
        onnx.save(model, scratch)


def shrink_convolutions(graph: onnx.GraphProto) -> None:
    """Their weights are stored in 8 bits; onnxruntime restores them to floats as it loads."""
    for tensor in list(graph.initializer):
        name, weights = tensor.name, numpy_helper.to_array(tensor)
        if weights.ndim != 4 or weights.size < SMALLEST_TO_SHRINK:
            continue
        scale = np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-12) / 127
        levels = np.round(weights / scale)
        tensor.CopyFrom(numpy_helper.from_array(levels.astype(np.int8), f"{name}.levels"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.levels"], [f"{name}.float"], to=1))
