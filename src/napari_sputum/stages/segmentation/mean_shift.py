"""Mean shift segmentation, after Taher et al. (2015), section 3.2.

Gaussian mean shift climbs the gradient of the kernel density estimate. Here that estimate is
computed once, on a grid of half a bandwidth, and a climb ends as soon as it meets an earlier
one. The time is therefore linear in the number of pixels.
"""

from typing import Any, Literal

import numpy as np

from napari_sputum.core.arrays import Array, GreyImage, LabelImage, Mask
from napari_sputum.core.parallel import compiled
from napari_sputum.stages.declarations import setting
from napari_sputum.stages.segmentation import merge_rules
from napari_sputum.stages.segmentation.clumps import (
    Cell,
    Division,
    cell_by_cell,
)


class MeanShiftSettings(merge_rules.MergeSettings):
    variant: Literal["grey", "grey_and_position"] = setting(
        "grey_and_position", "Variant", "The space in which modes are sought.", main=True
    )
    contrast: Literal["equalise", "stretch"] = setting(
        "stretch",
        "Contrast",
        "Equalise each cell's grey levels, or stretch them linearly.",
        main=True,
    )
    range_bandwidth: float = setting(
        12.0,
        "Range bandwidth",
        "The Gaussian kernel's σ in grey level.",
        (4, 64),
        unit="levels",
        main=True,
    )
    spatial_bandwidth: float = setting(
        4.5,
        "Spatial bandwidth",
        "The Gaussian kernel's σ in position.",
        (1, 15),
        unit="µm",
        main=True,
    )


def _divide(cell: Cell, settings: MeanShiftSettings) -> Division:
    grey = enhance(cell.grey, cell.mask, settings.contrast)
    spatial = settings.spatial_bandwidth / cell.pixel_size if settings.variant != "grey" else None
    modes = find_modes(grey, cell.mask, settings.range_bandwidth, spatial)
    # Equalised levels are only ranks, so the rules compare stretched ones in either case.
    stretched = grey if settings.contrast == "stretch" else enhance(cell.grey, cell.mask, "stretch")
    nuclei = merge_rules.nuclei_of_modes(cell._replace(grey=stretched), modes, settings)
    return Division(nuclei, modes)


def enhance(grey: GreyImage, mask: Mask, contrast: str) -> GreyImage:
    """Spread the cell's grey levels over 0..255, by `equalise` or by a linear `stretch`."""
    below = np.cumsum(np.bincount(grey[mask], minlength=256)) / mask.sum()
    if contrast == "stretch":
        low, high = np.searchsorted(below, [0.002, 0.99])
        below = ((np.arange(256) - low) / max(high - low, 1)).clip(0, 1)
    return np.asarray((below * 255).round().astype(np.uint8)[grey])


def find_modes(
    grey: GreyImage, mask: Mask, range_bandwidth: float, spatial_bandwidth: float | None
) -> LabelImage:
    """Number each pixel of the mask, from 1, by the mode that it shifts to.

    Bandwidths are the kernel's σ, in grey levels and in pixels. Without a spatial one, modes are
    sought in grey level alone.
    """
    spatial = spatial_bandwidth or 0.0
    step = max(1, round(spatial / 2)) if spatial else max(grey.shape)
    grey_step = max(1, round(range_bandwidth / 2))
    kernels = _kernel(spatial / step), _kernel(range_bandwidth / grey_step)
    grey, mask = np.ascontiguousarray(grey), np.ascontiguousarray(mask)
    return _shift(
        grey,
        mask,
        step,
        grey_step,
        *kernels,
        (grey_step / range_bandwidth) ** 2,
        (step / (spatial or 1)) ** 2,
    )


def _kernel(sigma: float) -> Array:
    variance = max(sigma**2 - 1 / 12, 1e-6)  # binning has already blurred a little
    offsets = np.arange(-round(3 * sigma), round(3 * sigma) + 1)
    return np.asarray(np.exp(-(offsets**2) / (2 * variance)), np.float32)


@compiled
def _blur(values: Array, kernel: Array, stride: int) -> Array:
    """Convolve a flattened grid along one axis; padding keeps its rows apart."""
    out = np.zeros(values.size, np.float32)
    for start in range(0, values.size, 2048):
        for tap in range(kernel.size):
            shift = (tap - kernel.size // 2) * stride
            low, high = max(start, -shift), min(start + 2048, values.size, values.size - shift)
            if low < high:
                source, target, weight = (
                    values[low + shift : high + shift],
                    out[low:high],
                    kernel[tap],
                )
                for i in range(target.size):
                    target[i] += weight * source[i]
    return out


@compiled
def _steepest_neighbour(density: Array, node: Any, strides: Array) -> Any:
    best, steepest = node, 0.0
    for i in range(-1, 2):
        for j in range(-1, 2):
            for k in range(-1, 2):
                other = node + i * strides[0] + j * strides[1] + k
                if 0 <= other < density.size and density[other] > density[node]:
                    slope = (density[other] - density[node]) / np.sqrt(i * i + j * j + k * k)
                    if slope > steepest:
                        best, steepest = other, slope
    return best


@compiled
def _shift(
    grey: GreyImage, mask: Mask, step: int, grey_step: int, kernel: Array, grey_kernel: Array,
    grey_metric: float, spatial_metric: float,
) -> LabelImage:  # fmt: skip
    height, width = grey.shape
    depth = 255 // grey_step + grey_kernel.size // 2 + 3
    strides = np.array([((width - 1) // step + kernel.size // 2 + 3) * depth, depth, 1])
    density = np.zeros(((height - 1) // step + 3) * strides[0], np.float32)
    across, level = (np.arange(width) // step + 1) * depth, np.arange(256) // grey_step + 1
    out = np.zeros(grey.shape, np.int32)
    for y in range(height):
        row = (y // step + 1) * strides[0]
        for x in range(width):
            if mask[y, x]:
                out[y, x] = node = row + across[x] + level[grey[y, x]]
                density[node] += 1
    occupied = np.flatnonzero(density)
    density = _blur(_blur(_blur(density, grey_kernel, 1), kernel, depth), kernel, strides[0])

    mode = np.zeros(density.size, np.int32)
    path = np.empty(density.size, np.int32)
    metric = np.array([spatial_metric, spatial_metric, grey_metric])
    slope, drift = np.zeros(3), np.zeros(3)
    modes = 0
    for node in occupied:
        length = 0
        drift[:] = 0
        while mode[node] == 0:
            path[length] = node
            length += 1
            for axis in range(3):
                ahead, behind = (
                    min(node + strides[axis], density.size - 1),
                    max(node - strides[axis], 0),
                )
                slope[axis] = (density[ahead] - density[behind]) / metric[axis]
            # Move by whole nodes, and carry over what that falls short of the true direction.
            steepest = max(abs(slope[0]), abs(slope[1]), abs(slope[2]), 1e-20)
            following = node
            for axis in range(3):
                drift[axis] += slope[axis] / steepest
                move = round(drift[axis])
                drift[axis] -= move
                following += move * strides[axis]
            if not 0 <= following < density.size or density[following] <= density[node]:
                following = _steepest_neighbour(density, node, strides)
                drift[:] = 0
            if following == node:
                modes += 1
                mode[node] = modes
            node = following
        for i in range(length):
            mode[path[i]] = mode[node]
    for y in range(height):
        for x in range(width):
            if mask[y, x]:
                out[y, x] = mode[out[y, x]]
    return out


METHOD = cell_by_cell(MeanShiftSettings, _divide)
