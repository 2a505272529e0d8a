"""Muon (Jordan et al., 2024) for convolutions. PyTorch's own takes matrices only."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from napari_sputum.training.atlas import HAS_QUICK_BFLOAT16

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 4


def orthogonalised(matrix: Tensor) -> Tensor:
    """With all singular values near 1."""
    linear, cubic, quintic = NEWTON_SCHULZ
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    x = x.to(torch.bfloat16 if HAS_QUICK_BFLOAT16 else matrix.dtype)
    for _ in range(ITERATIONS):
        square = x @ x.T
        factor = torch.addmm(square, square, square, beta=cubic, alpha=quintic)
        x = torch.addmm(x, factor, x, beta=linear)
    return x.to(matrix.dtype)


class Muon(torch.optim.Optimizer):
    """Each step moves a layer by `rate` times its size, and equally far in every direction.

    Layers keep their size, which the batch normalisation after them ignores, so none needs decay.
    """

    def __init__(self, convolutions: Iterable[Tensor], rate: float) -> None:
        super().__init__(convolutions, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: object = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                change = orthogonalised(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                size = weight.norm()
                weight -= change.view(weight.shape) * (
                    group["lr"] * size / math.sqrt(min(change.shape))
                )
                weight *= size / weight.norm()
