"""What in a picture is not the smear: captions, margins, bars and an eyepiece's surround.

They are found once, in a thinned-out copy of the whole picture, so that all its fields agree.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from napari_sputum.core.arrays import Array
from napari_sputum.core.field import Colour
from napari_sputum.core.geometry import Box

SMALLEST_SIDE = 200
"""A smaller picture is a crop, in which one cell's border can pass for a frame."""
SCAN_STEP = 32
"""A picture thinned out by more than this is a scan, in which a speck may be a group of cells."""
RUN = 12
"""The shortest edge that counts as straight, in thinned-out pixels."""
TOLERANCE = 7
"""Levels by which compression moves a flat colour."""
INK = 0.1
"""Black text is darker than this share of the glass, in every channel."""


@dataclasses.dataclass(frozen=True, eq=False)
class Framing:
    """Where the smear lies in a picture, and how it is lit."""

    step: float
    """Pixels of the picture to one of the thinned-out copy."""
    outside: Array
    """The pixels of the copy that are not smear."""
    fills: list[Array] = dataclasses.field(default_factory=list)
    """The flat colours of boxes, margins and bars."""
    lettering: int | None = None
    """Pixels above this level in every channel are white text."""
    light: Array | None = None
    """The share of the full light that reaches each pixel of the copy."""
    inked: bool = False
    """Whether there may be black text."""

    @classmethod
    def of(cls, rgb: Array, step: float, transparent: Array) -> "Framing":
        """From a copy that holds every `step`th pixel."""
        if min(rgb.shape[:2]) * step < SMALLEST_SIDE or min(rgb.shape[:2]) < 2 * RUN:
            return cls(step, transparent)
        planes = np.ascontiguousarray(np.moveaxis(rgb, 2, 0), np.int16)
        outside, fills, light = transparent.copy(), [], None
        for colour in _ruled_colours(planes):
            if (drawn := _drawn(planes, colour, outside)).any():
                outside |= drawn
                fills.append(colour)
        if outside.all():
            return cls(step, transparent)
        if step > SCAN_STEP:
            return cls(step, outside, fills)
        if eyepiece := _eyepiece(planes, outside):
            outside, light = outside | eyepiece[0], eyepiece[1]
        lettering = _lettering(planes, outside)
        return cls(step, outside, fills, lettering, light, _is_inked(planes, outside))

    def smear_pixels(self, rgb: Array) -> Array:
        """Of the thinned-out copy, evenly lit: the copy itself, or one row of pixels."""
        outside = self.outside
        if self.lettering is not None:
            outside = outside | _grown(rgb.min(axis=2) > self.lettering, 1)
        if self.light is not None:
            rgb = _evenly_lit(rgb, self.light)
        return rgb[~outside][None] if outside.any() and not outside.all() else rgb

    def cleared(self, rgb: Array, box: Box, white: Colour) -> tuple[Array, Array | None]:
        """A field, evenly lit and with glass for what is not smear; and the smear, unless all."""
        if not (self.fills or self.lettering or self.inked) and self.light is None:
            return rgb, None
        rows, columns = (
            (np.arange(box[axis], box[axis + 2]) / self.step).round().astype(int) for axis in (0, 1)
        )
        # An edge lies somewhere between two pixels of the copy, and may have an outline.
        outside = _grown(self.outside, 1).take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        if self.step > SCAN_STEP and outside.any():
            outside &= np.any([_matches(rgb, colour) for colour in self.fills], axis=0)
        if self.lettering is not None:
            palest = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
            outside |= _grown(palest > self.lettering, 3)
        if self.inked:
            outside |= _black_strokes(rgb, max(white), 3 * self.step)
        if self.light is not None:
            scale, corner = np.full(2, 1 / self.step), np.divide(box[:2], self.step)
            light = ndimage.affine_transform(
                self.light, np.diag(scale), corner, box.shape, order=1, mode="nearest"
            )
            rgb = _evenly_lit(rgb, light)
        if not outside.any():
            return rgb, None
        rgb = rgb.copy()
        rgb[outside] = np.round(white)
        return rgb, ~outside


def _matches(rgb: Array, colour: Array) -> Array:
    near = np.abs(np.arange(256) - colour[:, None]) <= TOLERANCE
    return np.asarray(near[0][rgb[..., 0]] & near[1][rgb[..., 1]] & near[2][rgb[..., 2]])


def _evenly_lit(rgb: Array, light: Array) -> Array:
    return np.asarray(np.minimum(rgb / light[..., None] + 0.5, 255).astype(np.uint8))


def _grown(mask: Array, reach: int) -> Array:
    return np.asarray(ndimage.maximum_filter(mask, 2 * reach + 1))


def _runs(mask: Array) -> Array:
    """Where `RUN` true pixels start along a row."""
    for shift in (1, 2, 4, RUN - 8):
        mask = mask[:, shift:] & mask[:, :-shift]
    return mask


def _ruled_colours(planes: Array) -> Iterator[Array]:
    """The commonest colours that run flat beside a straight, level or upright edge."""
    found = []
    for view in (planes, planes.transpose(0, 2, 1)):
        level = view.sum(axis=0, dtype=np.int16)
        flat = np.abs(np.diff(level)) <= 2 * TOLERANCE
        edge = np.abs(level[2:, 1:] - level[:-2, 1:]) > 4 * TOLERANCE
        for side in (slice(2, None), slice(None, -2)):
            rows, columns = np.nonzero(_runs(flat[side] & edge))
            found.append(view[:, side][:, rows, columns + RUN // 2].T)
    colours = np.vstack(found)
    for _ in range(4):
        bins = (colours // 16) @ [256, 16, 1]
        counts = np.bincount(bins, minlength=1)
        if counts.max() < RUN:
            return
        colour = np.median(colours[bins == counts.argmax()], axis=0).astype(np.int16)
        yield colour
        colours = colours[np.abs(colours - colour).max(axis=1) > TOLERANCE]


def _large_parts(mask: Array, share: float) -> Array:
    labels = ndimage.label(mask)[0]
    return np.asarray(mask & (np.bincount(labels.ravel()) >= share * mask.size)[labels])


def _drawn(planes: Array, colour: Array, taken: Array) -> Array:
    """The patches of one colour that have straight sides, with whatever is written on them."""
    difference = np.abs(planes - colour[:, None, None]).max(axis=0)
    labels = ndimage.label((difference <= TOLERANCE) & ~taken)[0]
    sizes = np.bincount(labels.ravel())[1:]
    # Slivers of any stain's colour follow the borders of cells; a black one is a scale bar.
    smallest = 2 * RUN if colour.max() <= TOLERANCE else 0.004 * labels.size
    stained = np.ptp(planes, axis=0) > 24
    drawn = np.zeros_like(taken)
    for index in np.argsort(-sizes)[: min(np.count_nonzero(sizes >= smallest), 8)]:
        patch = labels == index + 1
        if _straight_length(patch) < 2 * RUN:
            continue
        region = ~_large_parts(_grown(~_grown(patch, 2), 2), 0.015)
        outline = np.count_nonzero(np.diff(region)) + np.count_nonzero(np.diff(region, axis=0))
        if not outline or _straight_length(region) < 0.7 * outline:
            continue
        if np.median(difference[_grown(region, 2) & ~region]) < 1.5 * TOLERANCE:
            continue
        # Glass between margins has straight sides too, but it is broad and it holds the stain.
        broad = ndimage.minimum_filter(region, min(region.shape) // 4, mode="constant").any()
        if not broad or stained[region].sum() < 0.05 * stained.sum():
            drawn |= region
    return drawn


def _straight_length(mask: Array) -> int:
    """How much of an outline lies in level or upright runs."""
    length = 0
    for view in (mask, mask.T):
        for edge in (view[1:] & ~view[:-1], view[:-1] & ~view[1:]):
            starts = _runs(edge)
            runs = np.count_nonzero(starts[:, 1:] & ~starts[:, :-1]) + starts[:, 0].sum()
            length += int(np.count_nonzero(starts) + (RUN - 1) * runs)
    return length


def _eyepiece(planes: Array, drawn: Array) -> tuple[Array, Array] | None:
    """The dark surround of a convex field of view, and the light within it."""
    level = planes.max(axis=0)
    floor, top = np.quantile(level[~drawn], [0.01, 0.9])
    lit = (level > floor + 0.3 * (top - floor)) & ~drawn
    corners = [0, 0, -1, -1], [0, -1, 0, -1]
    if floor > 0.55 * top or lit[corners].all():
        return None
    # Glass is pale under any lamp; a patch of fluorescence is not.
    if np.median(planes.min(axis=0)[(level >= top) & ~drawn]) < 0.4 * top:
        return None
    # Text on the surround is lit too, but thin.
    body = _large_parts(_grown(~_grown(~lit, 1), 1), 0.01)
    if body.mean() < 0.15:
        return None
    lit = ndimage.binary_propagation(body, mask=lit)
    points = np.argwhere(lit & ~ndimage.binary_erosion(lit))[:, ::-1]
    hull = Image.new("1", level.shape[::-1])
    ImageDraw.Draw(hull).polygon(points[ConvexHull(points).vertices].ravel().tolist(), 1)
    view = np.array(hull)
    surround = ~_grown(view, 2) & ~drawn
    if surround.mean() < 0.005:
        return None
    # Dark stain is coloured and uneven; the inside of a tube is neither.
    low, middle, high = np.quantile(planes[:, surround], [0.25, 0.5, 0.75], axis=1)
    if max(np.ptp(middle), *(high - low)) > 0.1 * top:
        return None
    depth = ndimage.distance_transform_edt(view)
    rim = np.argwhere((depth == 1) & ~_grown(drawn, 2))
    if len(rim) < 4 * RUN or lit[(depth > 1) & (depth < 5)].mean() < 0.6:
        return None
    # The frame may cut the circle, and the light falls from its centre all the same.
    fit = np.linalg.lstsq(np.c_[2 * rim, np.ones(len(rim))], (rim**2).sum(axis=1))[0]
    distance = np.hypot(*(np.indices(level.shape) - fit[:2, None, None]))
    radii = distance[tuple(rim.T)]
    if radii.std() < 0.035 * radii.mean() and radii.mean() < max(level.shape):
        depth = np.where(view, np.maximum(radii.mean() - distance, 0), 0)
    elif view[corners].sum() > 2 or np.median(level[surround]) > 0.2 * top:
        return None
    usable = view & ~drawn
    profile = _light_profile(planes.sum(axis=0)[usable], depth[usable].astype(int))
    # A soft edge is too dim and too steep to be corrected.
    sound = (profile > 0.5) & (np.r_[profile[3:], 1, 1, 1] < 1.06 * profile)
    first = max(int(sound.argmax()), 1)
    light = np.interp(depth - 0.5, np.arange(first, len(profile) + 1), np.r_[profile[first:], 1])
    return depth < first, light.astype(np.float32)


def _light_profile(brightness: Array, rings: Array) -> Array:
    """For each ring from the rim inward, how bright its glass is; at most 1, and never falling."""
    glass = [
        np.quantile(brightness[rings == ring], 0.9) if count >= 2 * RUN else 1.0
        for ring, count in enumerate(np.bincount(rings))
    ]
    profile = np.maximum.accumulate(ndimage.median_filter(glass, 5, mode="nearest"))
    return np.asarray(profile / profile[-1])


def _lettering(planes: Array, outside: Array) -> int | None:
    """The level that parts white text from dimmer glass, if there is such text."""
    palest = planes.min(axis=0)
    white = (palest >= 240) & ~outside
    if not 4 <= np.count_nonzero(white) <= 0.1 * white.size:
        return None
    rest = palest[~outside & ~_grown(white, 2)]
    if not rest.size or (glass := np.quantile(rest, 0.98)) > 220:
        return None
    level = int(glass + 0.4 * (255 - glass))
    # Gaps in a thick smear shade into it, so that more is nearly white than white.
    nearly = (palest > level) & ~white & ~outside
    return level if np.count_nonzero(nearly) < 1.5 * np.count_nonzero(white) else None


def _is_inked(planes: Array, outside: Array) -> bool:
    """Whether black lies right beside something bright; it spares most fields a closer look."""
    level = np.where(outside, 0, planes.max(axis=0))
    top = np.quantile(level[::3, ::3], 0.95)
    black = (level < INK * top) & ~outside
    if (count := np.count_nonzero(black)) < RUN:
        return False
    # In a thick smear some black always lies beside glass, but most lies within the stain.
    beside = np.count_nonzero(black & _grown(level > 0.75 * top, 1))
    return bool(beside >= max(2 * RUN, 0.15 * count))


def _black_strokes(rgb: Array, glass: float, width: float) -> Array:
    """Thin black marks with edges sharper than a microscope gives."""
    level = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    labels, count = ndimage.label(level < INK * glass, np.ones((3, 3)))
    rows, columns = np.nonzero(labels)
    padded, owner = np.pad(level, 2, "edge"), labels[rows, columns]

    def brightest(reach: int) -> Array:
        steps = (-reach, 0, reach)
        around = [padded[rows + 2 + down, columns + 2 + right] for down in steps for right in steps]
        return np.asarray(np.max(around, axis=0))

    on_rim = brightest(1) >= INK * glass
    area, rim, sharp = (
        np.bincount(owner, pixels, count + 1)
        for pixels in (None, on_rim, on_rim & (brightest(2) > 0.55 * glass))
    )
    # A shrunken nucleus can be as black and as sharp, but it is compact.
    strokes = (rim**2 > 28 * area) & (2 * area <= rim * width) & (sharp > 0.5 * rim)
    # Letters come several together, and dirt alone.
    return _grown(strokes[labels], 3) if strokes.sum() >= 3 else np.zeros(level.shape, bool)
