"""Cells laid out among streaks of mucus, and seen through a microscope."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from napari_sputum.core.arrays import Array
from napari_sputum.core.geometry import Box
from napari_sputum.core.vocabulary import CELL_TYPES, NEUTROPHIL, TUMOUR
from napari_sputum.synthetic import cell_drawings
from napari_sputum.synthetic.sketch import PIXEL_SIZE, bell, noise

DEFAULT_SHAPE = (960, 1280)
# Type, drawing, how many in a field of the default size, and how strongly they keep to the mucus.
# The largest come first, while there is room.
POPULATION = (
    ("squamous", cell_drawings.squamous_pair, 1, 0),
    ("squamous", cell_drawings.squamous, 7, -1),
    ("bronchial", cell_drawings.palisade, 1, 0),
    (TUMOUR, cell_drawings.carcinoma, 5, 1),
    ("macrophage", cell_drawings.macrophage, 8, 1),
    ("bronchial", cell_drawings.bronchial, 4, 1),
    (NEUTROPHIL, cell_drawings.neutrophil, 28, 4),
    ("lymphocyte", cell_drawings.lymphocyte, 4, 2),
)
FEWEST = {cell_drawings.squamous: 3, cell_drawings.carcinoma: 3}
GAP = 8  # pixels between cells
BLUE_MUCUS, LILAC_MUCUS = (0.21, 0.125, 0.075), (0.12, 0.16, 0.08)
GLASS = (243, 243, 246)


class SyntheticField(NamedTuple):
    rgb: Array
    cells: Array
    """Instance labels; row n − 1 of `truth` describes label n."""
    nuclei: Array
    truth: pd.DataFrame
    """`y`, `x`, `label` and `cell_type`."""


def _mucus(shape: tuple[int, int], turn: float, random: np.random.Generator) -> Array:
    """The thickness of bands that wander in the direction `turn`, with fine strands in them."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    y, x = y.astype(np.float32), x.astype(np.float32)
    sine, cosine = float(np.sin(turn)), float(np.cos(turn))
    across = y * cosine - x * sine + 26 * noise(shape, 35, random) + 2 * noise(shape, 7, random)
    across -= across.min()

    def streaks(width: float, drift: float) -> Array:
        """Noise that is constant along a streamline. Drift lets strands cross and part."""
        rows = (4 * abs(across + drift * noise(shape, 16, random))).astype(np.int32)
        white = random.standard_normal(max(rows.max() + 1, 500), np.float32)
        profile = ndimage.gaussian_filter1d(white, 4 * width / PIXEL_SIZE)
        return np.asarray((profile / profile.std())[rows])

    bands = bell(np.sin(across / 125 + random.uniform(0, 6.3)) + 0.2 * streaks(3, 8), 0.55)
    strands = sum(
        streaks(width, 5).clip(0) * (0.6 + 0.5 * noise(shape, 9, random)).clip(0)
        for width in (0.3, 0.8)
    )
    grain = noise(shape, 0.35, random)
    film = (bands + 0.1) * (0.6 + strands / 2) * (1 + 0.1 * grain + 0.12 * noise(shape, 2, random))
    crumbs = 3 * (grain + 0.7 * bands - 3.3).clip(0)
    return np.asarray(film + crumbs)


def _free_box(
    outline: Array, taken: Array, mucus: Array, liking: float, random: np.random.Generator
) -> Box | None:
    """Where a drawing lies wholly in the field and clear of the others, if anywhere."""
    points = np.argwhere(outline[::3, ::3]) * 3
    low, high = GAP - points.min(axis=0), taken.shape - points.max(axis=0) - GAP
    if (high <= low).any():
        return None
    corners = random.integers(low, high, (200, 2))
    middles = corners + points.mean(axis=0).astype(int)
    appeal = liking * mucus[*middles.T].clip(0, 0.8) + random.gumbel(size=len(corners))
    for corner in corners[np.argsort(-appeal)]:
        if not taken[*(points + corner).T].any():
            return Box.of(outline.shape, *corner)
    return None


def _photograph(density: Array, random: np.random.Generator) -> Array:
    light = np.exp(-ndimage.gaussian_filter(density, (0, 0.7, 0.7), truncate=3))
    light *= np.array(GLASS, np.float32)[:, None, None]
    light += 1.2 * random.standard_normal(light.shape[1:], np.float32)
    return np.stack(list(light.clip(0, 255).astype(np.uint8)), axis=-1)


def synthetic_field(seed: int = 0, shape: tuple[int, int] = DEFAULT_SHAPE) -> SyntheticField:
    """Draw a sputum smear with a few carcinoma cells, at 0.25 µm to a pixel.

    Parameters
    ----------
    seed
        The same seed and shape give the same picture.
    shape
        Rows and columns.

    Returns
    -------
    SyntheticField
        The picture in `rgb`, label images in `cells` and `nuclei`, and a table in `truth`.

    Examples
    --------
    >>> sputum.analyze(sputum.synthetic_field(seed=1).rgb, pixel_size=0.25)
    """
    random = np.random.default_rng(seed)
    canvas, turn = Box.of(shape), random.uniform(-0.6, -0.2)
    share = canvas.area / Box.of(DEFAULT_SHAPE).area
    mucus = _mucus(shape, turn, random)
    lilac = (0.35 + 0.3 * noise(shape, 30, random)).clip(0, 1)
    dyes = zip(BLUE_MUCUS, LILAC_MUCUS, strict=True)
    density = np.array([mucus * (blue + (other - blue) * lilac) for blue, other in dyes])
    cells, nuclei = np.zeros((2, *shape), np.int32)
    taken = np.zeros(shape, bool)
    rows: list[tuple[float, float, str | None, str]] = []
    for cell_type, draw, count, liking in POPULATION:
        for number in range(max(round(count * share), FEWEST.get(draw, 0))):
            sketch = draw(number, turn, random)
            outline = (sketch.cells > 0) | (sketch.density[1] > 0.05)
            whole = _free_box(outline, taken, mucus, liking, random)
            if whole is None:
                continue
            box = whole.clipped(canvas)
            part = box.within(whole)
            # A cell presses most of the mucus aside.
            density[:, *box.slices] *= 1 - 0.6 * ndimage.uniform_filter(outline * 1.0, 5)[part]
            density[:, *box.slices] += sketch.density[:, *part]
            taken[box.slices] |= ndimage.maximum_filter(outline, 2 * GAP + 1)[part]
            for labels, drawn in (cells, sketch.cells[part]), (nuclei, sketch.nuclei[part]):
                labels[box.slices][drawn > 0] = drawn[drawn > 0] + len(rows)
            for label in range(1, sketch.cells.max() + 1):
                y, x = np.argwhere(sketch.nuclei == label).mean(axis=0) + whole[:2]
                rows.append((y, x, CELL_TYPES[cell_type], cell_type))
    truth = pd.DataFrame(rows, columns=["y", "x", "label", "cell_type"])
    return SyntheticField(_photograph(density, random), cells, nuclei, truth)
