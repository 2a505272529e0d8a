"""The network that finds the cells of a field, from composed scenes and from real ones."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional

from napari_sputum.core.arrays import Array
from napari_sputum.core.geometry import Box
from napari_sputum.models.networks.field import LARGEST_REACH, PIXEL_SIZE
from napari_sputum.training.architectures import UNet, Weights
from napari_sputum.training.atlas import Atlas, on_device, square_grid, turns
from napari_sputum.training.augment import photographed, restained
from napari_sputum.training.backgrounds import Backgrounds
from napari_sputum.training.labels import is_abnormal
from napari_sputum.training.layouts import NEIGHBOURS, Cutouts, Layout
from napari_sputum.training.loop import Run, fit, known_dice, known_entropy, mean_where, predict
from napari_sputum.training.material import UNSURE, Example
from napari_sputum.training.onnx_files import export
from napari_sputum.training.scenes import Painter
from napari_sputum.training.smears import Smears, known_masks

MAPS = ("cell", "nucleus", "centre", "border", "down", "across")
SIDE, BATCH = 208, 7


class Phase(NamedTuple):
    name: str
    steps: int
    rate: float
    real: float
    """The share of a batch that is real fields."""
    drawn: float
    """The weight of fields whose nuclei people drew, beside 1 for the others."""
    pair_weight: float
    """The further weight of marked nuclei that lie close together."""


# Composed scenes teach the borders; real fields then teach what people count as one nucleus.
PHASES = (Phase("field", 2400, 3e-3, 0.4, 0.3, 0), Phase("field-real", 1600, 2e-3, 0.7, 0.6, 8))
PAIRED_WITHIN = 10.0
REUSE = 3
"""Painting costs more than a step, so each scene serves this many, in new stain and mucus."""
SQUAMOUS = {"squamous": 3, "cervical squamous": 5, "epithelial": 3, "low grade": 2, "atypical": 1}
INFLAMED = {"neutrophil": 5, "leukocyte": 6, "lymphocyte": 1, "red cell": 3, "benign": 2}
GROUPS = {
    "tumour": 30, "high grade": 14, "low grade": 3, "bronchial": 20, "columnar": 4,
    "macrophage": 10, "neutrophil": 3, "benign": 5, "cervical squamous": 8, "red cell": 3,
}  # fmt: skip
LOOK_AT = {
    "epithelial": 25, "high grade": 20, "low grade": 10, "atypical": 5, "leukocyte": 8,
    "tumour": 10, "benign": 10, "cervical squamous": 5, "unmarked negative": 5, "unknown": 10,
    "red cell": 2, "likely benign": 1,
}  # fmt: skip


class Targets(NamedTuple):
    """Each is (scene, row, column); those named `known` weigh the one before them."""

    cell: Tensor
    cell_known: Tensor
    nucleus: Tensor
    nucleus_known: Tensor
    centre: Tensor
    border: Tensor
    border_known: Tensor
    down: Tensor
    across: Tensor
    pointer_known: Tensor


def bell_width(radius: Array) -> Array:
    """µm. A large nucleus has a broad peak, so that it has only one."""
    return np.maximum(0.3 * radius, 1.3)


def _planes(example: Example) -> list[Array]:
    bells = np.zeros(example.cell.shape, np.float32)
    for y, x, radius, _ in example.points:
        width, size = float(bell_width(np.array(radius))), example.pixel_size
        box = Box.of((1, 1), int(y / size), int(x / size))
        if radius and example.nucleus[box.slices].max(initial=0) != UNSURE:
            box = box.grown(int(3 * width / size)).clipped(Box.of(bells.shape))
            rows, columns = ((at + 0.5) * size for at in np.ogrid[box.slices])
            bell = np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * width**2))
            np.maximum(bells[box.slices], bell, out=bells[box.slices])
    pairs = np.zeros(bells.shape, bool)
    for y, x, _, _ in itertools.compress(example.points, _is_paired(example)):
        near = Box.of((1, 1), int(y / example.pixel_size), int(x / example.pixel_size))
        pairs[near.grown(int(6 / example.pixel_size)).clipped(Box.of(pairs.shape)).slices] = True
    return [*known_masks(example), bells, pairs]


def _is_paired(example: Example) -> Array:
    """For each point, whether it and a close neighbour are both epithelial cells."""
    paired = np.array(
        [is_abnormal(p.label) or p.label == "epithelial" for p in example.points], bool
    )
    places = np.reshape([point[:2] for point in example.points], (-1, 2))[paired]
    paired[paired.copy()] = (cdist(places, places) < PAIRED_WITHIN).sum(axis=1) > 1
    return paired


def mixed_layout(random: np.random.Generator, cutouts: Cutouts, count: int, reach: Array) -> Layout:
    """Scenes with any of a group, some squamous cells, inflammation and loose cells."""

    def some(most: int, chance: float) -> Array:
        return np.asarray(random.integers(1, most + 1, count) * (random.random(count) < chance))

    def group(chance: float) -> Layout:
        own = cutouts.grouped(random, cutouts.draw(random, (count,), GROUPS))
        shift = random.uniform(-0.6, 0.6, (count, 1, 2)) * reach[:, None, None]
        cutout = np.where(random.random((count, 1)) < chance, own.cutout, -1)
        return own._replace(cutout=cutout, position=own.position + shift)

    return cutouts.together(
        group(0.5),
        group(0.25),
        cutouts.scattered(random, some(6, 0.45), 6, reach, SQUAMOUS),
        cutouts.scattered(random, some(14, 0.8), 14, reach, NEIGHBOURS),
        cutouts.scattered(random, some(10, 0.4), 10, reach, INFLAMED),
    )


class Scenes:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.grid = square_grid(SIDE, PIXEL_SIZE)
        self.painter = Painter(examples, [PIXEL_SIZE * 0.8])
        self.smears = Smears([one for one in examples if one.role == "field"])
        self.backgrounds = Backgrounds()
        self.atlas = Atlas(self.smears.examples, [PIXEL_SIZE * 0.9], _planes)
        by_people = np.array([one.outlined_by_people for one in self.smears.examples])
        self._drawn = by_people[self.smears.picture]
        self._chances = self.smears.weights(LOOK_AT, ~self._drawn)
        self._paired = np.hstack([_is_paired(one) for one in self.smears.examples])

    def real(self, random: np.random.Generator, count: int, phase: Phase) -> tuple[Tensor, Targets]:
        smears = self.smears
        chances = self._chances * (1 + phase.pair_weight / 2 * self._paired)
        chances = chances / chances.sum() + phase.drawn * self._drawn / max(self._drawn.sum(), 1)
        points = np.searchsorted(np.cumsum(chances), random.random(count) * chances.sum())
        extent, half = smears.extents[smears.picture[points]], SIDE * PIXEL_SIZE * 0.4
        centre = smears.position[points] + random.normal(0, 20, (count, 2))
        centre = centre.clip(np.minimum(half, extent / 2), np.maximum(extent - half, extent / 2))
        axes = turns(random, (count,), 0.08) * np.exp(random.uniform(-0.25, 0.25, (count, 1, 1)))
        planes = self.atlas.cut(smears.picture[points], centre, axes, self.grid)
        cell, cell_known, nucleus, nucleus_known, centres, pairs = planes[3:]
        none, weight = torch.zeros_like(cell), nucleus_known * (1 + phase.pair_weight * pairs)
        return planes[:3].transpose(0, 1), Targets(
            cell / cell_known.clamp(min=0.01), cell_known,
            nucleus / nucleus_known.clamp(min=0.01), weight,
            centres, none, none, none, none, none,
        )  # fmt: skip

    def composed(self, random: np.random.Generator, count: int) -> tuple[Tensor, Targets]:
        cutouts = self.painter.cutouts
        layout = mixed_layout(random, cutouts, count, np.full(count, SIDE * PIXEL_SIZE / 2))
        zoom = np.exp(random.uniform(-0.25, 0.2, count))
        painting = self.painter.paint(random, layout, self.grid, zoom)
        is_cell = (layout.cutout >= 0) & cutouts.is_cell[layout.cutout]
        has_nucleus = is_cell & (cutouts.nucleus_radius[layout.cutout] > 0)
        position = on_device(layout.position / zoom[:, None, None])

        owner = painting.claims.max(1).indices

        def of_owner(values: Tensor) -> Tensor:
            return values.gather(1, owner.flatten(1)).view_as(owner)

        cell = (painting.cells * on_device(is_cell)[..., None, None]).amax(1)
        inside = (cell > 0.5) * of_owner(on_device(is_cell))
        numbers = ((owner + 1) * inside)[:, None]
        highest, lowest = (s * functional.max_pool2d(s * numbers, 3, 1, 1) for s in (1, -1))
        offset = [of_owner(position[..., axis]) - self.grid[..., axis] for axis in (0, 1)]
        # A square root, so that the pointers are finest near the nucleus.
        squeeze = (torch.hypot(*offset).clamp(min=0.5) * LARGEST_REACH).rsqrt()
        widths = bell_width(cutouts.nucleus_radius[layout.cutout] * layout.size / zoom[:, None])
        profiles = (self.grid[:, 0, 0] - position[..., None]) / on_device(widths)[..., None, None]
        rows, columns = (-(profiles**2) / 2).exp().unbind(2)
        rows = rows * on_device(has_nucleus)[..., None]
        centres = (rows[..., :, None] * columns[..., None, :]).amax(1)

        index, centre, axes = self.smears.backdrops(random, count, 0.2)
        behind = self.atlas.cut(index, centre, axes, self.grid, beyond="mirror")
        on_glass = on_device(index < 0)[:, None, None]
        bare = (on_glass + behind[4] - behind[3]).clamp(0, 1)
        nucleus = torch.maximum(painting.nuclei.amax(1), behind[5])
        owned = inside * (1 - behind[5])
        # Small cells count for more than their area.
        care = has_nucleus * (12 / cutouts.radius[layout.cutout]).clip(0.6, 2)
        return painting.density + behind[:3].transpose(0, 1) * 0.75, Targets(
            torch.maximum(cell, behind[3]), torch.maximum(on_glass + behind[4], inside),
            nucleus, torch.maximum(on_glass + behind[6], nucleus),
            torch.maximum(centres, behind[7]),
            (highest != lowest)[:, 0].float(), torch.maximum(bare, owned),
            offset[0] * squeeze, offset[1] * squeeze, owned * of_owner(on_device(care)),
        )  # fmt: skip


def _loss(logits: Tensor, target: Targets) -> Tensor:
    cell, nucleus, centre, border, down, across = logits.unbind(1)
    miss = (down.tanh() - target.down).abs() + (across.tanh() - target.across).abs()
    in_nucleus = target.nucleus.clamp(0, 1)
    return (
        1.5 * known_entropy(cell, target.cell.clamp(0, 1), target.cell_known)
        + 3 * known_entropy(nucleus, in_nucleus, target.nucleus_known)
        + known_dice(nucleus, in_nucleus, target.nucleus_known, 200)
        + 18 * known_entropy(centre, target.centre, target.nucleus_known * (1 + in_nucleus))
        + 1.5 * known_entropy(border, target.border, target.border_known)
        + 2.5 * mean_where(miss, target.pointer_known)
    )


def _as_bytes(logits: Tensor) -> Tensor:
    # The pointers were trained through tanh, which is a sigmoid of twice the logit.
    steepness = torch.tensor([1.0, 1, 1, 1, 2, 2]).view(-1, 1, 1)
    return ((logits * steepness).sigmoid() * 255 + 0.5).to(torch.uint8)


def train(examples: Sequence[Example], pretrained: Weights, run: Run, path: Path) -> None:
    torch.manual_seed(run.seed)
    scenes, network = Scenes(examples), UNet(len(MAPS), pretrained)
    assert network.head.bias is not None
    network.head.bias.data[1:4] = -3
    for number, phase in enumerate(PHASES):
        checkpoint = run.checkpoint.with_stem(phase.name)
        _fit_phase(
            network, scenes, phase, run._replace(checkpoint=checkpoint, seed=run.seed + number)
        )
    export(network, path, ["maps"], _as_bytes)


def _fit_phase(network: UNet, scenes: Scenes, phase: Phase, run: Run) -> None:
    real = max(1, round(run.scaled(BATCH) * phase.real))
    composed = max(1, run.scaled(BATCH) - real)

    @functools.lru_cache(2 * REUSE)
    def painted(number: int) -> tuple[Tensor, Targets]:
        return scenes.composed(np.random.default_rng([run.seed, number, 1]), composed)

    def loss(step: int) -> Tensor:
        random = run.random(step)
        # The uses of one scene lie several steps apart.
        number = step // REUSE**2 * REUSE + step % REUSE
        (made, made_targets), (seen, seen_targets) = (
            painted(number),
            scenes.real(random, real, phase),
        )
        chances = np.repeat([0.7, 0.25], [composed, real])
        density = torch.cat([made, seen]) + scenes.backgrounds.density(random, chances, scenes.grid)
        targets = Targets(*map(torch.cat, zip(made_targets, seen_targets, strict=True)))
        return _loss(predict(network, photographed(restained(density), 1.3)), targets)

    fit(network, loss, run, phase.steps, phase.rate)
