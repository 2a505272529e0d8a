"""The journal on disk. A window appends only to a file of its own, so none needs a lock."""

import contextlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from napari_sputum.core.errors import InputError, reading
from napari_sputum.project.journal import fresh_id

SUFFIX = ".jsonl"
MAX_LINE_BYTES = 500_000_000
OVERLAP = 256
"""Bytes that are read again, to tell a file that grew from one that was replaced."""


class _Position(NamedTuple):
    stamp: tuple[int, ...] = ()
    offset: int = 0
    before: bytes = b""


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


def append_lines(path: Path, lines: Sequence[bytes]) -> None:
    with path.open("ab") as file:
        file.writelines(line + b"\n" for line in lines)
        file.flush()
        os.fsync(file.fileno())


class JournalFiles:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = folders
        self.unreadable: dict[Path, str] = {}
        self._positions: dict[Path, _Position] = {}
        self._own: Path | None = None
        self._written: list[bytes] = []
        self._size = 0
        self._lock = threading.Lock()

    def paths(self) -> list[Path]:
        """A sync tool's conflicted copies are among them, whatever it adds to the name."""
        found = (path for folder in self.folders for path in folder.glob(f"[!.]*{SUFFIX}*"))
        return sorted(found)

    def read_new(self) -> list[bytes]:
        """The whole lines that others have added. A torn last line waits for its end."""
        lines = []
        with self._lock:
            for path in self.paths():
                try:
                    with reading(path, "journal"), contextlib.suppress(FileNotFoundError):
                        lines += [] if path == self._own else self._read(path)
                    self.unreadable.pop(path, None)
                except InputError as error:
                    self.unreadable[path] = str(error)
        return lines

    def _read(self, path: Path) -> list[bytes]:
        known, stamp = self._positions.get(path, _Position()), _stamp(path)
        if stamp == known.stamp:
            return []
        lines = []
        with path.open("rb") as file:
            file.seek(known.offset - len(known.before))
            offset = known.offset if file.read(len(known.before)) == known.before else 0
            file.seek(offset)
            while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n"):
                offset += len(line)
                if not line.isspace():
                    lines.append(line)
            if len(line) == MAX_LINE_BYTES:
                raise InputError(f"a line is longer than {MAX_LINE_BYTES:,} bytes")
            file.seek(start := max(offset - OVERLAP, 0))
            self._positions[path] = _Position(stamp, offset, file.read(offset - start))
        return lines

    def _ends_cleanly(self) -> bool:
        try:
            return self._own is not None and self._own.stat().st_size == self._size
        except OSError:
            return False

    @property
    def endangered(self) -> list[bytes]:
        """All that this window saved, if its file was deleted or replaced by an older copy."""
        with self._lock:
            return [] if self._ends_cleanly() else self._written

    def append(self, folder: Path, lines: list[bytes]) -> None:
        """Raises `OSError`, and may then be called again with the same lines."""
        with self._lock:
            path, size, batch = self._own, self._size, lines
            if path is None or path.parent != folder or not self._ends_cleanly():
                path, size, batch = folder / f"{fresh_id()}{SUFFIX}", 0, [*self._written, *lines]
            try:
                append_lines(path, batch)
            except OSError:
                with contextlib.suppress(OSError):
                    os.truncate(path, size) if size else path.unlink()
                raise
            self._own, self._size = path, size + sum(map(len, batch)) + len(batch)
            self._written += lines
