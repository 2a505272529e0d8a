"""Masks as valid polygons that cover exactly their pixels, and back."""

from collections.abc import Sequence

import numpy as np
import shapely

from napari_sputum.core.arrays import Array, Mask
from napari_sputum.core.boundaries import rings_of
from napari_sputum.core.geometry import Box


def polygon_of(mask: Mask, box: Box) -> shapely.Geometry:
    """A polygon or multipolygon in (x, y), for a mask that covers `box`."""
    return polygon_within(rings_of(mask, box))


def polygon_within(rings: Sequence[Array]) -> shapely.Geometry:
    """What lies inside an odd number of these rings of (x, y); it may be empty."""
    rings = [ring for ring in rings if len(ring) > 2]
    return area_of(shapely.Polygon(rings[0], rings[1:]) if rings else None)


def area_of(geometry: shapely.Geometry | None) -> shapely.Geometry:
    """A valid polygon or multipolygon, without any points and lines; it may be empty."""
    # Pinches, crossings and separate parts are sorted out by the even-odd rule.
    if geometry is not None and not geometry.is_valid:
        geometry = shapely.make_valid(geometry)
    if isinstance(geometry, shapely.Polygon | shapely.MultiPolygon):
        return geometry
    areas = [part for part in shapely.get_parts(geometry) if part.area]
    return shapely.union_all(areas) if areas else shapely.Polygon()


def mask_of(polygon: shapely.Geometry, box: Box) -> Mask:
    """The pixels of `box` whose centres lie inside."""
    rows, columns = np.ogrid[box.slices]
    return np.asarray(shapely.contains_xy(polygon, columns + 0.5, rows + 0.5))
