"""Masks as valid polygons that cover exactly their pixels, and back."""

import numpy as np
import shapely

from napari_sputum.core.arrays import Mask
from napari_sputum.core.boundaries import rings_of
from napari_sputum.core.geometry import Box


def polygon_of(mask: Mask, box: Box) -> shapely.Geometry:
    """A polygon or multipolygon in (x, y), for a mask that covers `box`."""
    rings = rings_of(mask, box)
    polygon = shapely.Polygon(rings[0], rings[1:])
    # Pinches and separate parts are sorted out by the even-odd rule.
    return polygon if polygon.is_valid else shapely.make_valid(polygon)


def mask_of(polygon: shapely.Geometry, box: Box) -> Mask:
    """The pixels of `box` whose centres lie inside."""
    rows, columns = np.ogrid[box.slices]
    return np.asarray(shapely.contains_xy(polygon, columns + 0.5, rows + 0.5))
