"""Measured cells kept on disk, so that work is resumed and never repeated. Safe to delete."""

import contextlib
import json
import os
import shutil
import time
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from napari_sputum import __version__
from napari_sputum.analysis.pipeline import tiles, upstream_key
from napari_sputum.core.atomic import replacing
from napari_sputum.core.cells import Areas, Cells, Outline
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.project.journal import derived_id
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

LAYOUT = 3
"""Raised when the files hold something new, so that older ones are not trusted."""
MAX_EARLIER_BYTES = 2_000_000_000
"""For the results of other settings than those in use. The longest unused go first."""
SECONDS_BETWEEN_TRIMS = 60.0
_trimmed_at: dict[Path, float] = {}


def method_key(settings: Settings, model: Model, single_cell: bool) -> str:
    """Equal whenever any image would give the same measured cells."""
    return derived_id(__version__, LAYOUT, upstream_key(settings, model), single_cell)


class ResultStore:
    """A Parquet file for each tile, named by all that it was made from."""

    def __init__(self, root: Path, settings: Settings, model: Model, single_cell: bool) -> None:
        self._folder = root / method_key(settings, model, single_cell)

    def _path(self, picture: Picture, tile: Box) -> Path:
        corners = "-".join(map(str, tile))
        return self._folder / f"{picture.digest}-{float(picture.scale)!r}-{corners}.parquet"

    def get(self, picture: Picture, tile: Box) -> Cells | None:
        if not (path := self._path(picture, tile)).exists():
            return None
        try:
            cells = _read(path)
        except Exception:  # however it is damaged, it is simply measured again
            return None
        with contextlib.suppress(OSError):
            self._folder.touch()
        return cells

    def may_hold(self, digest: str) -> bool:
        """Cheaper than opening the image to ask."""
        return digest in self._digests

    @cached_property
    def _digests(self) -> set[str]:
        return {path.name.split("-")[0] for path in self._folder.glob("*.parquet")}

    def whole(self, picture: Picture) -> Cells | None:
        """An image's cells, if every one of its tiles is here."""
        found = []
        for tile in tiles(picture):
            if (cells := self.get(picture, tile)) is None:
                return None
            found.append(cells)
        return Cells.joined(found)

    def put(self, picture: Picture, tile: Box, cells: Cells) -> None:
        with contextlib.suppress(OSError):  # a full disk must not cost the result itself
            root, now = self._folder.parent, time.monotonic()
            if now - _trimmed_at.get(root, -SECONDS_BETWEEN_TRIMS) >= SECONDS_BETWEEN_TRIMS:
                _trimmed_at[root] = now
                self._trim()
            with replacing(self._path(picture, tile)) as scratch:
                _write(cells, scratch)

    def _trim(self) -> None:
        for first_release in self._folder.parent.glob("*.npz"):
            first_release.unlink()
        others = [path for path in self._folder.parent.glob("*/") if path != self._folder]
        total = 0
        for folder in sorted(others, key=lambda path: -path.stat().st_mtime_ns):
            total += sum(entry.stat().st_size for entry in os.scandir(folder))
            if total > MAX_EARLIER_BYTES:
                shutil.rmtree(folder, ignore_errors=True)


def _write(cells: Cells, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    columns = {str(name): pa.array(values.to_numpy()) for name, values in cells.table.items()}
    columns |= {f"box_{side}": cells.boxes[:, n].copy() for n, side in enumerate(Box._fields)}
    columns["outline"] = pa.array([outline.packed for outline in cells.outlines], pa.binary())
    columns["embedding"] = pa.array([row.tobytes() for row in cells.embedding], pa.binary())
    about = {
        "areas": list(map(float, cells.areas)),
        "embedding": [cells.embedding.dtype.str, cells.embedding.shape[1]],
    }
    table = pa.table(columns, metadata={"sputum": json.dumps(about)})
    with path.open("wb") as file:
        parquet.write_table(table, file, use_dictionary=False, write_page_checksum=True)


def _read(path: Path) -> Cells:
    from pyarrow import parquet

    with path.open("rb") as file:
        table = parquet.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
    about = json.loads(table.schema.metadata[b"sputum"])
    columns = {name: table[name].to_numpy() for name in table.column_names}
    boxes = np.column_stack([columns.pop(f"box_{side}") for side in Box._fields]).tolist()
    packed = zip(boxes, columns.pop("outline"), strict=True)
    dtype, width = about["embedding"]
    embedding = np.frombuffer(bytearray().join(columns.pop("embedding")), dtype)
    return Cells(
        pd.DataFrame(columns),
        embedding.reshape(len(boxes), width),
        [Outline(Box(*box), outline) for box, outline in packed],
        Areas(*about["areas"]),
    )
