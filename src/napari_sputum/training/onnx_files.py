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

from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import replacing

SMALLEST_TO_SHRINK = 20_000
RUNTIME_OPERATORS = "com.microsoft"
BLOCK = 128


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
    if quicken_products(model.graph):
        model.opset_import.append(helper.make_opsetid(RUNTIME_OPERATORS, 1))
    for node in model.graph.node:
        node.doc_string = ""
    with replacing(path) as scratch:
        onnx.save(model, scratch)


def _large_weights(graph: onnx.GraphProto, dimensions: int) -> dict[str, onnx.TensorProto]:
    return {
        tensor.name: tensor
        for tensor in graph.initializer
        if len(tensor.dims) == dimensions and np.prod(tensor.dims) >= SMALLEST_TO_SHRINK
    }


def _in_eight_bits(weights: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    scale = np.maximum(np.abs(weights).max(axis=axes, keepdims=True), 1e-12) / 127
    return np.round(weights / scale), scale


def shrink_convolutions(graph: onnx.GraphProto) -> None:
    """Their weights are stored in 8 bits; onnxruntime restores them to floats as it loads."""
    for name, tensor in _large_weights(graph, 4).items():
        levels, scale = _in_eight_bits(numpy_helper.to_array(tensor), (1, 2, 3))
        tensor.CopyFrom(numpy_helper.from_array(levels.astype(np.int8), f"{name}.levels"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}.levels"], [f"{name}.float"], to=1))


def quicken_products(graph: onnx.GraphProto) -> bool:
    """Matrix products run in 8 bits. Each row has its own scales, so a batch changes no answer."""
    weights = _large_weights(graph, 2)
    nodes = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    for node in nodes:
        tensor = weights[node.input[1]]
        name, (inputs, outputs) = tensor.name, tensor.dims
        blocks = numpy_helper.to_array(tensor).T.reshape(outputs, -1, BLOCK)
        levels, scale = _in_eight_bits(blocks, (2,))
        tensor.CopyFrom(numpy_helper.from_array((levels + 128).astype(np.uint8), name))
        graph.initializer.append(numpy_helper.from_array(scale[..., 0], f"{name}.scale"))
        quick = helper.make_node(
            "MatMulNBits", [*node.input, f"{name}.scale"], node.output, domain=RUNTIME_OPERATORS,
            K=inputs, N=outputs, bits=8, block_size=BLOCK, accuracy_level=4,
        )  # fmt: skip
        node.CopyFrom(quick)
    return bool(nodes)
