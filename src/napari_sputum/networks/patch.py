"""The patch network: an embedding of each cell, from the pixels around its nucleus."""

import numpy as np

from napari_sputum.arrays import Array, Progress, compiled, no_progress
from napari_sputum.field import GLASS, Field, Resampled
from napari_sputum.networks import run

SIDE = 64
PIXEL_SIZE = 0.35
EMBEDDING_SIZE = 48
BATCH = 32
SURE = 3.0
"""Cells whose log-odds are nearer to 0 than this are seen from three more sides."""


def fovea() -> Array:
    """Offsets (SIDE, SIDE, 2) from the nucleus, in pixels of `PIXEL_SIZE`.

    They are one pixel apart in the middle, for chromatin, and three at the rim, 20 µm away,
    for the cytoplasm and the neighbours.
    """
    offsets = np.moveaxis(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2, 0, 2)
    return np.asarray(offsets * (1 + 7.7e-4 * (offsets**2).sum(axis=2, keepdims=True)), np.float32)


@compiled
def sample(rgb: Array, centres: Array, offsets: Array) -> Array:
    """Patches (N, SIDE, SIDE, 3), interpolated, with glass beyond the image."""
    height, width = rgb.shape[:2]
    out = np.full((len(centres), SIDE, SIDE, 3), GLASS, np.uint8)
    for n in range(len(centres)):
        for i in range(SIDE):
            for j in range(SIDE):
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


def embed(field: Field, centres: Array, progress: Progress = no_progress) -> tuple[Array, Array]:
    """For the nuclei at these field positions: the embeddings, and the two `LEARNED` log-odds."""
    # Most changes of settings leave most nuclei where they were.
    known: dict[tuple[float, ...], Array] = field.remember("embeddings", dict)
    keys = list(map(tuple, centres.tolist()))
    if new := [key for key in keys if key not in known]:
        answers = embed_resampled(field.resampled(PIXEL_SIZE), np.array(new), progress)
        known.update(zip(new, np.hstack(answers), strict=True))
    rows = np.array([known[key] for key in keys], np.float32).reshape(-1, EMBEDDING_SIZE + 2)
    return rows[:, :-2], rows[:, -2:]


def embed_resampled(
    grid: Resampled, centres: Array, progress: Progress = no_progress, network: str = "patch"
) -> tuple[Array, Array]:
    centres, offsets = grid.locate(centres), fovea()

    def look(at: Array, turns: int) -> Array:
        turned = np.ascontiguousarray(np.rot90(offsets, turns)[:: 1 - turns % 2 * 2])
        return np.hstack(run(network, sample(grid.rgb, at, turned)))

    answers = np.empty((len(centres), EMBEDDING_SIZE + 2), np.float32)
    for start in range(0, len(centres), BATCH):
        progress(start / len(centres) / 2)
        answers[start : start + BATCH] = look(centres[start : start + BATCH], 0)
    atypia, debris = answers[:, -2:].T
    doubtful = np.flatnonzero((debris < SURE) & ((np.abs(atypia) < SURE) | (debris > -SURE / 3)))
    for start in range(0, len(doubtful), BATCH):
        progress(0.5 + start / len(doubtful) / 2)
        some = doubtful[start : start + BATCH]
        answers[some] = (answers[some] + sum(look(centres[some], n) for n in (1, 2, 3))) / 4
    return answers[:, :-2], answers[:, -2:]
