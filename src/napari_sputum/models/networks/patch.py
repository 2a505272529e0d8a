"""The patch network: an embedding of each cell, from the pixels around its nucleus."""

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import GLASS, Field, Resampled
from napari_sputum.core.parallel import compiled
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.models.bundle import Bundle, Patch
from napari_sputum.models.cell_types import learned_odds

BATCH = 32
SURE = 3.0
"""Cells whose log-odds are nearer 0 are seen from further sides."""


def fovea(patch: Patch) -> Array:
    """Offsets (side, side, 2) from the nucleus, in the patch's pixels.

    They are one pixel apart in the middle, for chromatin, and several at the rim,
    for the cytoplasm and the neighbours.
    """
    offsets = np.moveaxis(np.indices((patch.side, patch.side)) - (patch.side - 1) / 2, 0, 2)
    spread = 1 + patch.stretch * (offsets**2).sum(axis=2, keepdims=True)
    return np.asarray(offsets * spread, np.float32)


@compiled
def sample(rgb: Array, centres: Array, offsets: Array) -> Array:
    """Patches (N, side, side, 3), interpolated, with glass beyond the image."""
    height, width = rgb.shape[:2]
    side = len(offsets)
    out = np.full((len(centres), side, side, 3), GLASS, np.uint8)
    for n in range(len(centres)):
        for i in range(side):
            for j in range(side):
                y, x = centres[n, 0] + offsets[i, j, 0], centres[n, 1] + offsets[i, j, 1]
                if 0 <= y < height - 1 and 0 <= x < width - 1:
                    top, left = int(y), int(x)
                    down, across = y - top, x - left
                    for c in range(3):
                        upper = rgb[top, left, c] * (1 - across) + rgb[top, left + 1, c] * across
                        lower = (
                            rgb[top + 1, left, c] * (1 - across)
                            + rgb[top + 1, left + 1, c] * across
                        )
                        out[n, i, j, c] = upper + down * (lower - upper) + 0.5
    return out


def embed(
    field: Field, centres: Array, bundle: Bundle, progress: Progress = no_progress
) -> tuple[Array, Array]:
    """For the nuclei at these field positions: the embeddings, and the manifest's `outputs`."""
    patch = bundle.manifest.patch
    # Most changes of settings leave most nuclei where they were.
    known: dict[tuple[float, ...], Array] = field.remember(("embeddings", bundle), dict)
    keys = list(map(tuple, centres.tolist()))
    if new := [key for key in keys if key not in known]:
        grid = field.resampled(patch.pixel_size)
        answers = embed_resampled(grid, np.array(new), bundle, progress)
        known.update(zip(new, np.hstack(answers), strict=True))
    size = patch.embedding_size
    rows = np.array([known[key] for key in keys], np.float32).reshape(-1, size + len(patch.outputs))
    return rows[:, :size], rows[:, size:]


def embed_resampled(
    grid: Resampled, centres: Array, bundle: Bundle, progress: Progress = no_progress
) -> tuple[Array, Array]:
    patch = bundle.manifest.patch
    centres, offsets, size = grid.locate(centres), fovea(patch), patch.embedding_size

    def look(at: Array, turns: int) -> Array:
        turned = np.ascontiguousarray(np.rot90(offsets, turns)[:: 1 - turns % 2 * 2])
        return np.hstack(bundle.run("patch", sample(grid.rgb, at, turned)))

    answers = np.empty((len(centres), size + len(patch.outputs)), np.float32)
    for start in range(0, len(centres), BATCH):
        progress(start / len(centres) / 2)
        answers[start : start + BATCH] = look(centres[start : start + BATCH], 0)
    atypia, debris = learned_odds(answers[:, size:], patch).T
    doubtful = np.flatnonzero((debris < SURE) & ((np.abs(atypia) < SURE) | (debris > -SURE / 3)))
    for start in range(0, len(doubtful), BATCH):
        progress(0.5 + start / len(doubtful) / 2)
        some = doubtful[start : start + BATCH]
        further = sum(look(centres[some], turns) for turns in range(1, patch.views))
        answers[some] = (answers[some] + further) / patch.views
    return answers[:, :size], answers[:, size:]
