"""Having napari compile its layers' code before they are needed."""

from functools import cache

import numpy as np
from napari.layers import Image, Labels, Points, Shapes
from napari.utils.colormaps import CyclicLabelColormap


@cache
def warm_up() -> None:
    """Call off the UI thread: napari compiles as it makes its first layers, for several seconds."""
    Shapes(ndim=2).add_polygons([np.eye(3, 2)])
    Points(np.eye(2))
    Image(np.eye(4, dtype=np.float32), colormap="I Orange")
    for kind in (np.uint8, np.uint16, np.int32):
        colours = CyclicLabelColormap(colors=["transparent", "white"])
        Labels(np.eye(4, dtype=kind), colormap=colours).contour = 1
