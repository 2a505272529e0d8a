"""Measurements along the contour of a nucleus."""

from typing import NamedTuple

import numpy as np

from napari_sputum.core.arrays import Array, GreyImage, PartsImage, Points
from napari_sputum.core.boundaries import longest_loop
from napari_sputum.core.cells import NUCLEUS
from napari_sputum.core.parallel import compiled

SMOOTHING = 0.35
"""µm. Unsmoothed, pixel steps would lengthen a contour by 5% and turn only by 45°."""


@compiled
def contour(parts: PartsImage, pixel_size: float) -> tuple[Array, float]:
    """The smoothed contour as evenly spaced (row, column) points, and its length in pixels."""
    corners = longest_loop(parts == NUCLEUS)
    rough = (corners + np.vstack((corners[1:], corners[:1]))) / 2 - 0.5
    count = len(rough)
    sigma = min(max(1.3, 1.27 * SMOOTHING / pixel_size), count / 16)
    reach = int(3 * sigma)
    weights = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * sigma**2))
    weights /= weights.sum()
    smooth, along = np.zeros((count + 1, 2)), np.zeros(count + 1)
    for i in range(count + 1):
        for tap in range(weights.size):
            for axis in range(2):
                smooth[i, axis] += weights[tap] * rough[(i + tap - reach) % count, axis]
        if i:
            step = np.hypot(smooth[i, 0] - smooth[i - 1, 0], smooth[i, 1] - smooth[i - 1, 1])
            along[i] = along[i - 1] + step
    points, j = np.empty((count, 2)), 0
    for i in range(count):
        at = i * along[count] / count
        while along[j + 1] <= at:
            j += 1
        share = (at - along[j]) / (along[j + 1] - along[j])
        for axis in range(2):
            points[i, axis] = smooth[j, axis] + share * (smooth[j + 1, axis] - smooth[j, axis])
    return points, along[count]


@compiled
def turning(points: Points, length: float, step: float) -> Array:
    """At each point of `contour`, the degrees between the segments of `step` pixels that meet."""
    count = len(points)
    span = min(max(step / length * count, 1), count / 3)
    whole, share = int(span), span - int(span)
    turns, segments = np.empty(count), np.empty((2, 2))
    for i in range(count):
        for side, sign in enumerate((-1, 1)):
            near, far = (i + sign * whole) % count, (i + sign * (whole + 1)) % count
            for axis in range(2):
                end = points[near, axis] * (1 - share) + points[far, axis] * share
                segments[side, axis] = sign * (end - points[i, axis])
        cross = segments[0, 0] * segments[1, 1] - segments[0, 1] * segments[1, 0]
        dot = segments[0, 0] * segments[1, 0] + segments[0, 1] * segments[1, 1]
        turns[i] = abs(np.degrees(np.arctan2(cross, dot)))
    return turns


@compiled
def _grey_at(grey: GreyImage, y: float, x: float) -> float:
    y, x = min(max(y, 0), grey.shape[0] - 1), min(max(x, 0), grey.shape[1] - 1)
    top, left = int(y), int(x)
    bottom, right = min(top + 1, grey.shape[0] - 1), min(left + 1, grey.shape[1] - 1)
    upper = grey[top, left] * (left + 1 - x) + grey[top, right] * (x - left)
    lower = grey[bottom, left] * (left + 1 - x) + grey[bottom, right] * (x - left)
    return float(upper + (y - top) * (lower - upper))


class Shape(NamedTuple):
    """A nucleus's centre, and the `MEASURED` features of its contour."""

    y: float
    x: float
    perimeter_um: float
    curvature_deg: float
    circularity: float
    eigen_ratio: float
    membrane_irregularity: float
    sharpness: float


@compiled
def shape(
    parts: PartsImage, grey: GreyImage, top: int, left: int, pixel_size: float, step: float
) -> Shape:
    n = cy = cx = yy = xx = xy = 0.0
    for y in range(parts.shape[0]):
        for x in range(parts.shape[1]):
            if parts[y, x] == NUCLEUS:
                n, cy, cx, yy, xx, xy = n + 1, cy + y, cx + x, yy + y * y, xx + x * x, xy + x * y
    cy, cx = cy / n, cx / n
    # A pixel's own spread, 1/12, keeps a line of pixels from having a zero eigenvalue.
    yy, xx, xy = yy / n - cy**2 + 1 / 12, xx / n - cx**2 + 1 / 12, xy / n - cx * cy
    determinant = yy * xx - xy**2

    points, length = contour(parts, pixel_size)
    radii, rises = np.empty(len(points)), np.zeros(2)
    area = 0.0
    for i in range(len(points)):
        y, x = points[i, 0] - cy, points[i, 1] - cx
        down, across = points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1]
        area += (x * down - y * across) / 2
        radii[i] = np.sqrt((xx * y * y - 2 * xy * x * y + yy * x * x) / determinant)
        for k, half_width in enumerate((0.5, 2.0)):
            scale = half_width / pixel_size / max(np.hypot(down, across), 1e-9)
            v, u = top + points[i, 0], left + points[i, 1]
            outside = _grey_at(grey, v - across * scale, u + down * scale)
            rises[k] += outside - _grey_at(grey, v + across * scale, u - down * scale)
    return Shape(
        y=top + cy,
        x=left + cx,
        perimeter_um=length * pixel_size,
        curvature_deg=turning(points, length, step / pixel_size).max(),
        circularity=4 * np.pi * abs(area) / length**2,
        eigen_ratio=(yy + xx) ** 2 / determinant / 2 - 1,
        membrane_irregularity=radii.std() / radii.mean(),
        sharpness=min(abs(rises[0]) / max(abs(rises[1]), 1e-9), 1.0),
    )
