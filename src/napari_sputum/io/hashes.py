"""Knowing a file by its content."""

import hashlib
from functools import lru_cache
from pathlib import Path

CLUTTER = ".DS_Store", "._", "Thumbs.db", "desktop.ini"


def file_hash(path: Path) -> str:
    """Of a file or a Zarr folder. Evenly spread parts of a large one stand for the whole."""
    status = path.stat()
    return _hash(path, status.st_size, (status.st_mtime_ns, status.st_ino))


@lru_cache(100_000)
def _hash(path: Path, size: int, version: object) -> str:
    digest = hashlib.sha256()
    if path.is_dir():
        found = (file for file in path.rglob("*") if not file.name.startswith(CLUTTER))
        # By parts, since Windows would sort paths without regard to case.
        files = sorted(filter(Path.is_file, found), key=lambda file: file.parts)
        for file in files[:: 1 + len(files) // 200]:
            digest.update(file_hash(file).encode())
    else:
        with path.open("rb") as stream:
            for start in range(0, size, max(2**20, size // 64)):
                stream.seek(start)
                digest.update(stream.read(2**20))
    return digest.hexdigest()[:20]
