"""Writing files so that a crash or a full disk leaves the previous version whole."""

import itertools
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is completely written.

    `durable` also survives a power cut, at the price of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def set_aside(path: Path) -> None:
    """If there is a file here, keep it under a name like `cells.kept-1.csv`."""
    if path.exists():
        names = (path.with_name(f"{path.stem}.kept-{n}{path.suffix}") for n in itertools.count(1))
        path.rename(next(name for name in names if not name.exists()))


def write_text(path: Path, text: str, durable: bool = False) -> None:
    with replacing(path, durable) as scratch:
        scratch.write_text(text, encoding="utf-8")
