"""A generated, Pap-like field whose truth is known. It shows no real cells."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from napari_sputum.arrays import Array, Box
from napari_sputum.catalogue import BENIGN, DEBRIS, MALIGNANT

PIXEL_SIZE = 0.25
# Optical densities in red, green and blue.
BLUE_GREEN, PINK, ORANGE = (0.62, 0.32, 0.24), (0.16, 0.5, 0.38), (0.12, 0.42, 0.66)
HAEMATOXYLIN = np.array([1.0, 1.15, 0.62])


class SyntheticField(NamedTuple):
    rgb: Array
    cells: Array
    """Instance labels; row n − 1 of `truth` describes label n."""
    nuclei: Array
    truth: pd.DataFrame
    """`y`, `x` and `label`."""


def _blob(
    side: int, radius: float, roughness: float, random: np.random.Generator, at: Array
) -> Array:
    """Distance from `at`, as a share of the way to a wavy outline."""
    y, x = np.indices((side, side)) - at[:, None, None]
    angle = np.arctan2(y, x)
    waves = sum(
        random.normal(0, roughness / order) * np.cos(order * angle + random.uniform(0, 6.3))
        for order in range(2, 9)
    )
    return np.asarray(np.hypot(y, x) * PIXEL_SIZE / (radius * (1 + waves)))


def _noise(shape: tuple[int, ...], scale: float, random: np.random.Generator) -> Array:
    noise = ndimage.gaussian_filter(
        random.standard_normal(shape, np.float32), scale / PIXEL_SIZE, truncate=2
    )
    return np.asarray(noise / noise.std())


def _cell(label: str, radius: float, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """Optical density, cell mask and nucleus mask."""
    side = int(2.7 * radius / PIXEL_SIZE)
    middle = np.full(2, side / 2)
    extent = _blob(side, radius, 0.12 if label == BENIGN else 0.08, random, middle)
    cell = extent < 1
    if label == DEBRIS:  # a neutrophil's lobes
        turns = random.uniform(0, 6.3) + np.array([0, 1.7, 3.4])
        lobes = middle + np.column_stack([np.sin(turns), np.cos(turns)]) * 1.6 / PIXEL_SIZE
        nucleus = np.any([_blob(side, 1.7, 0.1, random, lobe) < 1 for lobe in lobes], axis=0)
    else:
        size = radius * random.uniform(0.6, 0.7) if label == MALIGNANT else random.uniform(3.1, 4)
        at = middle + random.normal(0, 0.04 * radius / PIXEL_SIZE, 2)
        nucleus = (_blob(side, size, 0.15 if label == MALIGNANT else 0.08, random, at) < 1) & cell
    dye = (
        random.choice([BLUE_GREEN, BLUE_GREEN, PINK, PINK, ORANGE])
        if label == BENIGN
        else BLUE_GREEN
    )
    thickness = {BENIGN: 0.85, MALIGNANT: 1.5, DEBRIS: 0.7}[label] * (
        1.1 - 0.25 * extent.clip(0, 1) ** 2
    )
    folds = np.exp(-((_noise(cell.shape, 5, random) / 0.07) ** 2)) * (label == BENIGN)
    thickness = (
        thickness + 0.04 * _noise(cell.shape, 0.4, random) + 0.16 * folds + 0.25 * (extent > 0.98)
    )
    darkness, grain = {BENIGN: (0.95, 0.07), MALIGNANT: (1.15, 0.22), DEBRIS: (1.9, 0.15)}[label]
    chromatin = (
        darkness
        + grain * _noise(cell.shape, 0.45, random)
        + 0.3 * ~ndimage.binary_erosion(nucleus, iterations=2)
    )
    return (
        np.multiply.outer(thickness * cell, dye)
        + np.multiply.outer(chromatin * nucleus, HAEMATOXYLIN),
        cell,
        nucleus,
    )


def synthetic_field(seed: int = 0, shape: tuple[int, int] = (960, 1280)) -> SyntheticField:
    """Squamous cells, a few malignant cells and neutrophils, at `PIXEL_SIZE` µm to a pixel."""
    random = np.random.default_rng(seed)
    canvas, share = Box.of(shape), shape[0] * shape[1] / (960 * 1280)
    density = np.zeros((*shape, 3), np.float32)
    cells, nuclei = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    plan = [(BENIGN, 19, 25)] * round(14 * share) + [(MALIGNANT, 9.5, 12)] * round(7 * share)
    placed = np.zeros((0, 3))
    rows: list[tuple[float, float, str]] = []
    for label, smallest, largest in plan + [(DEBRIS, 4.2, 5)] * round(24 * share):
        radius = random.uniform(smallest, largest)
        reach = radius / PIXEL_SIZE
        spots = random.uniform(
            0.9 * reach, np.maximum(np.array(shape) - 0.9 * reach, reach), (60, 2)
        )
        gaps = np.linalg.norm(spots[:, None] - placed[:, :2], axis=2) / (placed[:, 2] + reach)
        free = spots[gaps.min(axis=1, initial=9) > (0.97 if label == BENIGN else 1.15)]
        if not len(free):
            continue
        placed = np.vstack([placed, [*free[0], reach]])
        stain, cell, nucleus = _cell(label, radius, random)
        whole = Box.of(cell.shape, *(free[0] - len(cell) / 2).astype(int))
        box = whole.clipped(canvas)
        part = box.within(whole)
        y, x = np.argwhere(nucleus).mean(axis=0) + whole[:2]
        rows.append((y, x, label))
        density[box.slices] += stain[part]
        cells[box.slices][cell[part]] = nuclei[box.slices][nucleus[part]] = len(rows)
    light = np.exp(-ndimage.gaussian_filter(density, (0.9, 0.9, 0))) * np.array(
        [238, 240, 244], np.float32
    )
    rgb = (
        (light + random.standard_normal(light.shape, np.float32) * 1.5)
        .clip(0, 255)
        .astype(np.uint8)
    )
    return SyntheticField(rgb, cells, nuclei, pd.DataFrame(rows, columns=["y", "x", "label"]))
