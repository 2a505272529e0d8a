"""Measured cells kept on disk, so that work is resumed and never repeated. Safe to delete."""

import contextlib
import json
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from napari_sputum import __version__
from napari_sputum.analysis.pipeline import tiles, upstream_key
from napari_sputum.core.archives import below, prefixed, read_archive, write_archive
from napari_sputum.core.cells import Areas, Cells, Outline
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

LAYOUT = 2
"""Raised when the files hold something new, so that older ones are not trusted."""


class ResultStore:
    """One file for each tile of each image; it answers only for the settings that made it."""

    def __init__(self, folder: Path, settings: Settings, model: Model, single_cell: bool) -> None:
        self._folder = folder
        self._key = json.dumps([__version__, LAYOUT, upstream_key(settings, model), single_cell])

    def _path(self, image: str, tile: Box) -> Path:
        return self._folder / f"{image}-{'-'.join(map(str, tile))}.npz"

    def get(self, image: str, pixel_size: float, tile: Box) -> Cells | None:
        try:
            header, arrays = read_archive(self._path(image, tile))
        except Exception:  # missing or torn: it is simply measured again
            return None
        if header != {"key": self._key, "pixel_size": pixel_size}:
            return None
        packed, ends = arrays["packed"].tobytes(), arrays["ends"].tolist()
        spans = zip(arrays["boxes"].tolist(), [0, *ends], ends, strict=False)
        outlines = [Outline(Box(*box), packed[start:end]) for box, start, end in spans]
        table, areas = pd.DataFrame(below("table", arrays)), Areas(*arrays["areas"].tolist())
        return Cells(table, arrays["embedding"], outlines, areas)

    def may_hold(self, image: str) -> bool:
        """Cheaper than opening the image to ask."""
        return image in self._images

    @cached_property
    def _images(self) -> set[str]:
        return {path.name.split("-")[0] for path in self._folder.glob("*.npz")}

    def whole(self, picture: Picture) -> Cells | None:
        """An image's cells, if every one of its tiles is here."""
        found = []
        for tile in tiles(picture):
            if (cells := self.get(picture.digest, picture.scale, tile)) is None:
                return None
            found.append(cells)
        return Cells.joined(found)

    def put(self, image: str, pixel_size: float, tile: Box, cells: Cells) -> None:
        arrays = prefixed("table", {str(name): c.to_numpy() for name, c in cells.table.items()})
        arrays |= {
            "embedding": cells.embedding,
            "areas": np.array(cells.areas, float),
            "boxes": cells.boxes,
            "packed": np.frombuffer(b"".join(o.packed for o in cells.outlines), np.uint8),
            "ends": np.cumsum([len(o.packed) for o in cells.outlines], dtype=np.int64),
        }
        header = {"key": self._key, "pixel_size": pixel_size}
        with contextlib.suppress(OSError):  # a full disk must not cost the result itself
            write_archive(self._path(image, tile), header, arrays, precious=False)
