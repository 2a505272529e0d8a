"""Knowing what cannot be judged, and how large the pixels are, by the survey network."""

import math
import weakref

import numpy as np
from scipy import ndimage

from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Areas
from napari_sputum.core.field import Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import PIXEL_SIZES, Picture, Pyramid
from napari_sputum.core.vocabulary import UNJUDGED
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.networks.survey import BLOCK, Survey, survey

BLURRED_FROM = 1.15
"""σ in µm. Chromatin is gone well before this."""
LEAST_BLURRED, WHOLLY_BLURRED_FROM = 6, 0.75
"""So many blocks, and this share of the stained ones, make all around them count as blurred."""
OPAQUE_BELOW = 36
"""The level of the brightest colour, averaged over 48 µm, under which no nucleus can be seen."""
FOREIGN_FROM = 1.0
"""Log-odds, averaged over 112 µm."""
WHOLLY_FOREIGN_FROM = 0.3
"""The share of a field."""
STAINED_BELOW = 205

TRIAL_SIZES = (0.25, 0.7, 0.1)
"""µm. The network sees a little over three times either way from each."""
WINDOW_WIDTH, WINDOW_SIDE, WINDOWS = 320.0, 2048, 3
"""A pixel size is estimated from up to 3 windows, each of at most 320 µm and 2048 pixels."""
LEAST_EVIDENCE = 60.0

_estimates: "weakref.WeakKeyDictionary[Pyramid, dict[object, float | None]]" = (
    weakref.WeakKeyDictionary()
)


def _in_blocks(pixels: Array, shape: tuple[int, ...]) -> Array:
    """As (block row, block column, pixel)."""
    padding = [(0, count * BLOCK - side) for count, side in zip(shape, pixels.shape, strict=True)]
    blocks = np.pad(pixels, padding, "edge").reshape(shape[0], BLOCK, shape[1], BLOCK)
    return blocks.swapaxes(1, 2).reshape(*shape, -1)


def _is_stained(seen: Survey) -> Array:
    darkest = np.minimum(seen.grid.rgb[..., 0], seen.grid.rgb[..., 1])
    return np.asarray(_in_blocks(darkest, seen.blur.shape).min(axis=2) < STAINED_BELOW)


def _is_foreign(seen: Survey) -> Array:
    foreign = ndimage.uniform_filter(seen.foreign.clip(-5, 5), 7) > FOREIGN_FROM
    # Parts of any photograph could pass for a smear, seen alone.
    return np.asarray(foreign | (foreign.mean() > WHOLLY_FOREIGN_FROM))


def _is_blurred(seen: Survey) -> Array:
    """Bare glass shows no focus, so it goes with the stain around it, unless that is a speck."""
    stained = _is_stained(seen)
    blurred = stained & (seen.blur > BLURRED_FROM)
    if blurred.sum() >= LEAST_BLURRED and blurred.sum() > WHOLLY_BLURRED_FROM * stained.sum():
        return np.ones_like(blurred)
    blurred_near, stained_near = (
        ndimage.convolve(blocks.astype(int), np.ones((7, 7), int), mode="constant")
        for blocks in (blurred, stained)
    )
    mostly = (blurred_near >= LEAST_BLURRED) & (blurred_near > WHOLLY_BLURRED_FROM * stained_near)
    return np.asarray(blurred | mostly)


def _reasons(field: Field, bundle: Bundle) -> Array:
    """For each block of the survey, one of `UNJUDGED`, or ''."""

    def judge() -> Array:
        seen = survey(field, bundle)
        red, green, blue = np.moveaxis(seen.grid.rgb, 2, 0)
        light = _in_blocks(np.maximum(np.maximum(red, green), blue), seen.blur.shape).mean(axis=2)
        blurred, thick, foreign = UNJUDGED
        return np.select(
            [
                _is_foreign(seen),
                ndimage.uniform_filter(light, 3) < OPAQUE_BELOW,
                _is_blurred(seen),
            ],
            [foreign, thick, blurred],
            "",
        )

    return field.remember(("unjudged", bundle), judge)


def _reasons_at(field: Field, positions: Array, bundle: Bundle) -> Array:
    reasons = _reasons(field, bundle)
    blocks = (survey(field, bundle).grid.locate(positions) + 0.5) // BLOCK
    return np.asarray(reasons[tuple(blocks.astype(int).clip(0, np.array(reasons.shape) - 1).T)])


def unjudged_reasons(field: Field, centres: Array, bundle: Bundle) -> Array:
    """For each of these field positions, one of `vocabulary.UNJUDGED`, or ''."""
    if not bundle.has("survey") or not len(centres):
        return np.full(len(centres), "")
    return _reasons_at(field, centres, bundle)


def areas(field: Field, core: Box, bundle: Bundle) -> Areas:
    """Of the part of a field that lies in `core`, which is in the whole image's pixels."""
    core = core.clipped(field.box)
    whole = core.area * field.pixel_size**2 / 1e6
    if not core.area:
        return Areas()
    # Shares are counted at points a quarter of a block apart.
    rows, columns = (
        np.linspace(part.start, part.stop, 2 * math.ceil(side * field.pixel_size / 4) + 1)[1::2]
        for part, side in zip(core.within(field.box), core.shape, strict=True)
    )
    points = np.stack(np.meshgrid(rows, columns), axis=2).reshape(-1, 2)
    share = whole / len(points)
    if field.smear is not None:
        points = points[field.smear[tuple(points.astype(int).T)]]
        whole = share * len(points)
    reasons = unjudged_reasons(field, points, bundle)
    unjudged, foreign = np.sum(reasons != ""), np.sum(reasons == UNJUDGED[2])
    return Areas(whole, float(share * unjudged), float(share * foreign))


def estimate_pixel_size(picture: Picture, bundle: Bundle) -> float | None:
    """µm, from the cells and whatever size the picture states. None if there are too few."""
    known, key = _estimates.setdefault(picture.pyramid, {}), (picture.pixel_size, bundle)
    if key not in known:
        known[key] = _estimate(picture, bundle) if bundle.has("survey") else None
    return known[key]


def _estimate(picture: Picture, bundle: Bundle) -> float | None:
    trials = []
    for size in (picture.pixel_size, *TRIAL_SIZES) if picture.pixel_size else TRIAL_SIZES:
        estimate, evidence = _look_at_size(picture, size, bundle)
        if evidence >= LEAST_EVIDENCE and abs(math.log2(estimate / size)) < 0.35:
            return estimate
        trials.append((evidence, estimate))
        if evidence >= LEAST_EVIDENCE and abs(math.log2(estimate / size)) < 1.25:
            break
    # The network is surest near the true size, so the best guess gets a second look.
    estimate, evidence = _look_at_size(picture, max(trials)[1], bundle)
    return estimate if evidence >= LEAST_EVIDENCE else None


def _look_at_size(picture: Picture, size: float, bundle: Bundle) -> tuple[float, float]:
    """The size that the cells suggest when this one is assumed, and the weight of the evidence."""
    octaves, weights = [], []
    for box in _richest_windows(picture, min(WINDOW_SIDE, round(WINDOW_WIDTH / size))):
        seen = survey(picture.scaled(size).field(box), bundle)
        usable = _is_stained(seen) & ~_is_foreign(seen)
        octaves.append(seen.octaves[usable])
        weights.append(np.exp(2 * seen.sureness[usable].clip(max=2.5)))
    evidence = float(np.hstack(weights).sum())
    if not evidence:
        return size, 0.0
    middle = np.quantile(np.hstack(octaves), 0.5, weights=np.hstack(weights), method="inverted_cdf")
    return float(np.clip(size * 2 ** float(middle), *PIXEL_SIZES)), evidence


def _richest_windows(picture: Picture, side: int) -> list[Box]:
    """Those with most detail, which is where the cells are."""
    if picture.box.area <= 2 * side**2:
        return [picture.box]
    green = picture.overview(512)[..., 1].astype(np.float32)
    shrink = picture.box.right / green.shape[1]
    detail = np.abs(green - ndimage.uniform_filter(green, 3))
    detail = ndimage.uniform_filter(detail, max(1, round(side / shrink)), mode="constant")
    boxes = []
    for _ in range(min(WINDOWS, picture.box.area // (2 * side**2))):
        row, column = (int(at) for at in np.unravel_index(detail.argmax(), detail.shape))
        near = Box.of((1, 1), row, column).grown(round(side / shrink)).clipped(Box.of(green.shape))
        detail[near.slices] = -1
        middle = Box.of((1, 1), int(row * shrink), int(column * shrink))
        boxes.append(middle.grown(side // 2).clipped(picture.box))
    return boxes
