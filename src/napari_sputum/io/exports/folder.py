"""An output folder that never mixes two runs, and never overwrites what a person has edited."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from napari_sputum.batch import Outcome
from napari_sputum.io.images import OUTPUT_MARKER, content_hash
from napari_sputum.result import Result

WORK_FOLDER = ".sputum"


class OutputFolder:
    """Keeps a journal of the files that it wrote, with their hashes."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._journal = root / WORK_FOLDER / "written.jsonl"
        self._journal.parent.mkdir(parents=True, exist_ok=True)

    def clear(self) -> None:
        """Remove the last run's files. Those that have been edited since are set aside."""
        lines = self._journal.read_bytes().splitlines() if self._journal.exists() else []
        for line in lines:
            with contextlib.suppress(ValueError):  # a killed run may have torn its last line
                name, written = json.loads(line)
                path = self.root / name
                if path.resolve().is_relative_to(self.root.resolve()) and path.is_file():
                    path.unlink() if content_hash(path) == written else _set_aside(path)
        self._journal.unlink(missing_ok=True)

    @contextlib.contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """The path to write a file to."""
        path = self.root / name
        if "/" in name and not (top := self.root / name.split("/")[0]).exists():
            top.mkdir()
            (top / OUTPUT_MARKER).touch()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            _set_aside(path)
        yield path
        with self._journal.open("a", encoding="utf-8") as journal:
            journal.write(json.dumps([name, content_hash(path)]) + "\n")


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.stem}.kept-{n}{path.suffix}") for n in itertools.count(1))
    path.rename(next(name for name in names if not name.exists()))


class Exporter:
    """One export format."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder = folder

    def add(self, outcome: Outcome, result: Result) -> None:
        """Take one analysed image."""

    def close(self, images: pd.DataFrame) -> None:
        """Write whatever covers the whole run."""
