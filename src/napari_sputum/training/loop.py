"""Fitting a network, on a GPU if there is one, with checkpoints to resume from."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_sputum.core.atomic import replacing
from napari_sputum.training.atlas import DEVICE, HAS_QUICK_BFLOAT16
from napari_sputum.training.muon import Muon

CHECKPOINT_SECONDS = 60
WARM_UP = 0.06

Output = TypeVar("Output")


class Run(NamedTuple):
    """One network's training."""

    checkpoint: Path
    seed: int = 0
    effort: float = 1.0
    """Scales the work: its square root scales both the steps and their batches."""

    def scaled(self, count: int) -> int:
        return max(2, round(count * math.sqrt(self.effort)))

    def random(self, step: int) -> np.random.Generator:
        """Each step has chances of its own, so that a resumed run draws the same batches."""
        return np.random.default_rng([self.seed, step])


def predict(network: Callable[[Tensor], Output], rgb: Tensor) -> Output:
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=HAS_QUICK_BFLOAT16):
        return network(rgb.contiguous(memory_format=torch.channels_last))


def fit(
    network: nn.Module,
    loss: Callable[[int], Tensor],
    run: Run,
    steps: int,
    rate: float,
    decay: float = 0.05,
    muon_rate: float = 0.0,
) -> None:
    """AdamW with one warm-up and cool-down. `loss` runs the network on the batch of a step.

    With a `muon_rate`, Muon takes the 3 × 3 convolutions, which then need far fewer steps.
    Batch normalisation must follow each of them.
    """
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimisers = _optimisers(network, rate, decay, muon_rate)
    steps, done = run.scaled(steps), 0
    if run.checkpoint.exists():
        saved = torch.load(run.checkpoint, DEVICE, weights_only=True)
        network.load_state_dict(saved["network"])
        for name, optimiser in optimisers.items():
            optimiser.load_state_dict(saved[name])
        done = saved["step"]
    saved_at, recent = time.monotonic(), []
    for step in range(done, steps):
        share = (step + 0.5) / steps
        pace = min(share / WARM_UP, 1) * (1 + math.cos(math.pi * share)) / 2
        torch.manual_seed(run.seed * 1_000_003 + step)
        error = loss(step)
        network.zero_grad()
        error.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        for optimiser in optimisers.values():
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * pace
            optimiser.step()
        recent.append(error.detach())
        if step + 1 == steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            state = {name: part.state_dict() for name, part in optimisers.items()}
            with replacing(run.checkpoint) as scratch, scratch.open("wb") as file:
                torch.save(state | {"network": network.state_dict(), "step": step + 1}, file)
            mean = torch.stack(recent).mean().item()
            print(f"  {run.checkpoint.stem}: {step + 1} of {steps}, loss {mean:.4f}", flush=True)
            saved_at, recent = time.monotonic(), []
    network.eval()


def _optimisers(
    network: nn.Module, rate: float, decay: float, muon_rate: float
) -> dict[str, torch.optim.Optimizer]:
    learning = [weight for weight in network.parameters() if weight.requires_grad]
    if not muon_rate:
        return {"adam": torch.optim.AdamW(learning, rate, weight_decay=decay, fused=True)}
    convolutions = [weight for weight in learning if weight.shape[2:] == (3, 3)]
    others = [weight for weight in learning if weight.shape[2:] != (3, 3)]
    return {
        "adam": torch.optim.AdamW(others, rate, weight_decay=decay, fused=True),
        "muon": Muon(convolutions, muon_rate),
    }


def mean_where(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum() / known.sum().clamp(min=1)


def known_entropy(logits: Tensor, target: Tensor, known: Tensor) -> Tensor:
    each = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return mean_where(each, known)


def known_dice(logits: Tensor, target: Tensor, known: Tensor, smoothing: float) -> Tensor:
    """One minus the mean soft Dice of the batch's pictures."""
    found, target = logits.sigmoid() * known, target * known
    overlap, total = (found * target).sum((1, 2)), (found + target).sum((1, 2))
    return 1 - ((2 * overlap + smoothing) / (total + smoothing)).mean()
