"""Where a project's files lie: in its folder, or if that is read-only, with the user's data."""

import contextlib
import hashlib
import itertools
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from napari_sputum.core.atomic import write_text
from napari_sputum.core.home import data_home
from napari_sputum.io.images import PROJECT_FOLDER, content_hash

HEADER = "project.json"
JOURNAL = "journal"
SAMPLE_SIZE = 8
"""How many images must be the same before a moved read-only folder is taken for the old one."""


class Origin(NamedTuple):
    """Of a store among the user's data."""

    folder: str
    """The one that it serves. Format 1 did not record it."""
    sample: dict[str, str]
    """The hashes of some images there, by name."""


UNKNOWN = Origin("", {})


def layers_folder() -> Path:
    """The project of the images that have no file."""
    return data_home() / "layers"


def _path_hash(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]


def is_store(store: Path) -> bool:
    """A sync tool may bring the journal ahead of the header."""
    return os.path.exists(store / HEADER) or os.path.isdir(store / JOURNAL)  # noqa: PTH110, PTH112


def outside_store(folder: Path) -> Path:
    """The store among the user's data; that of a folder which has moved here, if there is one."""
    root = data_home() / "read-only"
    origins = {store: _origin_of(store) for store in sorted(root.glob("*"))}
    # The store that is named after this path may have gone with a folder that moved away.
    names = (_path_hash(folder) + (f"-{n}" if n else "") for n in itertools.count())
    own = next(root / name for name in names if not origins.get(root / name, UNKNOWN).folder)
    here = [store for store, origin in origins.items() if origin.folder == str(folder)]
    if here or is_store(own):
        return [*here, own][0]
    return next((store for store, origin in origins.items() if _has_moved(origin, folder)), own)


def stores_of(folder: Path) -> list[Path]:
    """Those that exist, of the project in this very folder."""
    return [store for store in (folder / PROJECT_FOLDER, outside_store(folder)) if is_store(store)]


def _has_moved(origin: Origin, folder: Path) -> bool:
    try:
        if not origin.sample or any(
            content_hash(folder / n) != d for n, d in origin.sample.items()
        ):
            return False
    except OSError:
        return False
    return not Path(origin.folder).exists() if origin.folder else not os.access(folder, os.W_OK)


def _origin_of(store: Path) -> Origin:
    try:
        return _read_origin(store, (store / HEADER).stat().st_mtime_ns)
    except (OSError, ValueError, KeyError, TypeError):
        return UNKNOWN


@lru_cache(1000)
def _read_origin(store: Path, modified: int) -> Origin:
    header = json.loads((store / HEADER).read_bytes())
    if "folder" in header:
        return Origin(header["folder"], dict(header["sample"]))
    records = sorted(store.glob("annotations/[!.]*.json"))[:SAMPLE_SIZE]
    return Origin("", {json.loads(path.read_bytes())["image"]: path.stem for path in records})


class LocalNotes:
    """What only this computer needs to know about a project. Losing it loses no work."""

    def __init__(self, folder: Path) -> None:
        self._folder = data_home() / "seen" / _path_hash(folder)

    def read(self, name: str, default: Any) -> Any:
        with contextlib.suppress(OSError, ValueError):
            stored = json.loads((self._folder / f"{name}.json").read_bytes())
            if isinstance(stored, type(default)):
                return stored
        return default

    def write(self, name: str, content: object) -> None:
        with contextlib.suppress(OSError):
            write_text(self._folder / f"{name}.json", json.dumps(content))
