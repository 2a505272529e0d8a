"""An output folder that never mixes two runs, and never overwrites what a person has edited."""

import contextlib
import json
import shutil
from pathlib import Path

import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.runs import Outcome
from napari_sputum.core.atomic import set_aside, write_text
from napari_sputum.io.images import OUTPUT_MARKER, content_hash

WORK_FOLDER = ".sputum"


class OutputFolder:
    """Files are written aside, and take the last run's place only once all are complete."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._record = root / WORK_FOLDER / "written.json"
        self._staging = root / WORK_FOLDER / "staging"
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir(parents=True)

    def file(self, name: str) -> Path:
        """The path to write a file to."""
        path = self._staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def commit(self) -> None:
        """Remove the last run's files, except those edited since, and move ours in."""
        staged = (path for path in self._staging.rglob("*") if path.is_file())
        new = {path.relative_to(self._staging).as_posix(): content_hash(path) for path in staged}
        old: dict[str, str] = {}
        with contextlib.suppress(OSError, ValueError):  # with no record, nothing is removed
            old = dict(json.loads(self._record.read_bytes()))
        # Tables first: if one is open in a spreadsheet, Windows stops us before anything is gone.
        for name in sorted(old | new, key=lambda name: (not name.endswith(".csv"), name)):
            path = self.root / name
            if path.is_file() and ".." not in Path(name).parts and not Path(name).is_absolute():
                path.unlink() if content_hash(path) == old.get(name) else set_aside(path)
        write_text(self._record, json.dumps(new))
        for name in new:
            if "/" in name and not (top := self.root / name.split("/")[0]).exists():
                write_text(top / OUTPUT_MARKER, "")
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self._staging / name).replace(self.root / name)
        shutil.rmtree(self._staging)


class Exporter:
    """One export format."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder = folder

    @staticmethod
    def files_of(image: str) -> list[str]:
        """The names of the files that it writes for each image."""
        return []

    def add(self, outcome: Outcome, result: Result) -> None:
        """Take one analysed image."""

    def close(self, images: pd.DataFrame) -> None:
        """Write whatever covers the whole run."""
