"""Crowded fields with known outlines, pasted together from cells that were seen alone."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import regionprops

from napari_sputum.arrays import Array, Box
from napari_sputum.field import GLASS
from napari_sputum.networks.field import LARGEST_REACH, PIXEL_SIZE
from training.augment import cut, turn
from training.scenes import (
    BORDER,
    CELL,
    EPITHELIAL,
    NUCLEUS,
    REACH,
    Scene,
    blank_targets,
    centres_of,
    density,
)

SIDE = 224


class Cutout(NamedTuple):
    planes: torch.Tensor
    """Optical density in red, green and blue, then the cell and nucleus masks."""
    epithelial: bool


def _cutout(rgb: Array, cell: Array, nucleus: Array, epithelial: bool) -> Cutout:
    planes = np.concatenate([np.moveaxis(density(rgb), 2, 0), [cell, nucleus]]).astype(np.float32)
    return Cutout(torch.from_numpy(np.pad(planes, ((0, 0), (1, 1), (1, 1)))), epithelial)


def cutout_of_crop(scene: Scene, cell: Array) -> Cutout:
    return _cutout(scene.rgb, cell, scene.targets[NUCLEUS] > 0.5, epithelial=True)


def cutouts_of_field(scene: Scene) -> list[Cutout]:
    """The cells that lie alone on the glass, with one nucleus."""
    stained = ndimage.gaussian_filter(density(scene.rgb).max(axis=2), 1) > 0.14
    islands = ndimage.label(
        ndimage.binary_fill_holes(ndimage.binary_opening(stained, iterations=2))
    )
    inner = Box.of(stained.shape).grown(-1)
    cutouts = []
    for island in regionprops(islands[0]):
        nucleus = (scene.targets[NUCLEUS][island.slice] > 0.5) & island.image
        epithelial = bool(scene.nuclei[island.slice][island.image].any())
        box, area = Box(*island.bbox), island.area * PIXEL_SIZE**2
        alone = ndimage.label(nucleus)[1] == 1 and island.solidity > 0.88
        if alone and box.clipped(inner) == box and area < (4000 if epithelial else 110):
            cutouts.append(_cutout(scene.rgb[island.slice], island.image, nucleus, epithelial))
    return cutouts


def _placed(cutout: Cutout, random: np.random.Generator, scale: float) -> Array:
    shape = np.array(cutout.planes.shape[1:])
    side = int(np.hypot(*shape) * scale) + 2
    axes = turn(random, stretch=0.1) * side / 2 / scale
    return cut(cutout.planes, (shape - 1) / 2, axes, side, smooth=True).numpy()


def composite(
    crops: list[Cutout], loners: list[Cutout], leukocytes: list[Cutout], random: np.random.Generator
) -> Scene:
    """Cells that overlap as translucent sheets, or that are packed edge to edge in clusters."""
    canvas = Box(0, 0, SIDE, SIDE)
    stain = np.zeros((3, SIDE, SIDE), np.float32)
    nuclei, covered = np.zeros(canvas.shape, np.int32), np.zeros(canvas.shape, np.int32)
    border = np.zeros(canvas.shape, bool)
    reach, epithelial = [0.0], [False]
    packed = random.random() < 0.45
    small = [cutout for cutout in crops if cutout.planes[3].sum() * PIXEL_SIZE**2 < 600] or crops
    pools = [small] * 90 if packed else [crops] * random.integers(3, 9) + [loners] * 5
    pools += [leukocytes] * int(random.choice([0, 6, 30]))
    size, darkness, haze = (
        random.uniform(0.6, 1.1),
        random.uniform(0.6, 1.3),
        random.uniform(0, 0.65) ** 2,
    )
    hub = random.uniform(0.2, 0.8, 2) * SIDE
    for pool in filter(None, pools):
        cutout = pool[random.integers(len(pool))]
        from_crop = pool is crops or pool is small
        planes = _placed(cutout, random, (size if from_crop else 1) * random.uniform(0.85, 1.15))
        at = random.normal(hub, 45) if packed and from_crop else random.uniform(0, SIDE, 2)
        whole = Box.of(planes.shape[1:], *(at - planes.shape[1] / 2).astype(int))
        box = whole.clipped(canvas)
        if box.area == 0:
            continue
        radius = np.sqrt(planes[3].sum() / np.pi) * PIXEL_SIZE
        planes = planes[:, *box.within(whole)]
        cell, nucleus = planes[3] > 0.5, planes[4] > 0.5
        under = covered[box.slices] > 0
        if (nuclei[box.slices][nucleus] > 0).sum() > 0.1 * nucleus.sum():
            continue
        if packed and (under[nucleus].any() or (under & cell).sum() > 0.3 * cell.sum()):
            continue
        if covered[box.slices][nucleus].max(initial=0) > 2:
            continue
        alpha, own = planes[3], planes[:3]
        if from_crop:  # a tight crop shows no glass, so its own stain is underestimated
            own = own * darkness + haze * random.uniform(0.6, 1.2) + 0.06
        if packed:
            taken = ndimage.binary_dilation(under) if random.random() < 0.5 else under
            cell, alpha = cell & ~taken, alpha * ~taken
        stain[:, *box.slices] += own * alpha
        border[box.slices] |= cell & ~ndimage.binary_erosion(cell, iterations=2, border_value=1)
        covered[box.slices] += cell
        nuclei[box.slices][nucleus] = len(reach)
        reach.append(min(radius / LARGEST_REACH, 1))
        epithelial.append(cutout.epithelial)
        if cutout.epithelial and nucleus.any() and random.random() < 0.15:  # a second nucleus
            step = turn(random)[0] * np.sqrt(nucleus.sum() / np.pi) * random.uniform(1.1, 1.9)
            twin = ndimage.shift(planes[4], step, order=1) * cell
            if twin.sum() > 0.9 * nucleus.sum():
                extra = own[:, nucleus].mean(axis=1) - np.median(own[:, cell], axis=1)
                stain[:, *box.slices] += extra[:, None, None] * twin * (1 - 0.6 * planes[4])
                nuclei[box.slices][(twin > 0.5) & ~nucleus] = len(reach)
                reach.append(reach[-1])
                epithelial.append(True)

    # Out-of-focus smudges are not cells.
    noise = ndimage.gaussian_filter(random.normal(size=(SIDE // 8, SIDE // 8)), 2.5)
    smudge = ndimage.zoom((noise / noise.std() - 0.5).clip(0, 1), 8, order=1) * random.uniform(
        -0.2, 0.3
    )
    stain = ndimage.gaussian_filter(stain, (0, 0.5, 0.5)) + smudge.clip(0)
    rgb = (np.exp(-np.moveaxis(stain, 0, 2)) * (GLASS + 10) - 10).clip(0, 255).astype(np.uint8)
    centres = centres_of(nuclei)
    targets = blank_targets(rgb.shape, nuclei, centres)
    targets[CELL], targets[BORDER] = covered > 0, border
    targets[REACH, nuclei > 0] = np.array(reach)[nuclei[nuclei > 0]]
    targets[EPITHELIAL, nuclei > 0] = np.array(epithelial)[nuclei[nuclei > 0]]
    return Scene(rgb, targets, nuclei, centres)
