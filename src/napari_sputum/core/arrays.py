"""Names for arrays, by what they hold. Positions are (row, column), in pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""Any other array; its docstring gives its shape."""
RGBImage = NDArray[np.uint8]
"""(rows, columns, 3)."""
GreyImage = NDArray[np.uint8]
"""(rows, columns)."""
ProbabilityMap = NDArray[np.uint16]
"""(rows, columns), where 65535 is certainty."""
Mask = NDArray[np.bool_]
"""True for the chosen pixels of an image, or the chosen rows of a table."""
LabelImage = NDArray[np.integer[Any]]
"""(rows, columns): 0 for the background, and a number for each object."""
PartsImage = NDArray[np.uint8]
"""(rows, columns) around one cell: 0, `CYTOPLASM` or `NUCLEUS`."""
Points = NDArray[Any]
"""(N, 2) positions, whole or not."""
Indices = NDArray[np.integer[Any]]
"""Positions in a table, or label numbers."""
