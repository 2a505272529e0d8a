"""Arrays with named axes, as TIFF and Zarr have them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from napari_sputum.core.errors import InputError

MAX_SCENES = 10_000


class Layout(NamedTuple):
    """Where one scene lies in an array."""

    axes: list[int]
    """Those of rows, columns and any colours."""
    planes: list[dict[int, int]]
    """For each focal plane, its position on the other axes."""


def layouts(names: str, shape: Sequence[int]) -> Iterator[Layout]:
    """`Y`, `X`, `Z`, `S` (samples) and `C` (channels) are known. Other axes count scenes."""
    if "Y" not in names or "X" not in names:
        raise InputError(f"it has no rows and columns (its axes are {names})")
    long = [axis for axis, length in enumerate(shape) if length > 1 and names[axis] not in "YX"]
    colours = [axis for name in "SC" for axis in long if names[axis] == name][:1]
    axes = [names.index("Y"), names.index("X"), *colours]
    if not colours:  # one refusal serves for a whole stack of grey planes
        yield Layout(axes, [{}])
        return
    depth = [axis for axis in long if names[axis] == "Z"][:1]
    others = [axis for axis in long if axis not in colours + depth]
    for count, at in enumerate(itertools.product(*(range(shape[axis]) for axis in others))):
        if count == MAX_SCENES:
            raise InputError(f"it holds more than {MAX_SCENES:,} scenes")
        position = dict(zip(others, at, strict=True))
        planes = [position | {axis: z} for axis in depth for z in range(shape[axis])]
        yield Layout(axes, planes or [position])
