"""An output folder that never mixes two runs, and loses neither a run nor a person's edits."""

import contextlib
import itertools
import json
import shutil
import time
import uuid
import weakref
from pathlib import Path

import filelock
import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.atomic import set_aside, write_text
from napari_sputum.core.picture import Picture
from napari_sputum.io.images import OUTPUT_MARKER, content_hash

WORK_FOLDER = ".sputum"
EARLIER = "earlier"
ABANDONED_AFTER = 24 * 3600.0
"""Seconds. No sooner, since the run may be going on at another computer."""


class OutputFolder:
    """Files are written aside, and take the last run's place only once all are complete."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._work = root / WORK_FOLDER
        self._staging = self._work / f"staging-{uuid.uuid4().hex[:8]}"
        self._staging.mkdir(parents=True)
        weakref.finalize(self, shutil.rmtree, self._staging, ignore_errors=True)
        for other in self._work.glob("staging*"):
            with contextlib.suppress(OSError):
                changed = max(path.stat().st_mtime for path in (other, *other.glob("*")))
                if time.time() - changed > ABANDONED_AFTER:
                    shutil.rmtree(other)
        self._found = self._read("written.json")
        self._images: dict[str, str] = {}

    def _read(self, name: str) -> dict[str, str]:
        with contextlib.suppress(OSError, ValueError, TypeError):  # then nothing is removed
            return dict(json.loads((self._work / name).read_bytes()))
        return {}

    def file(self, name: str) -> Path:
        """The path to write a file to."""
        path = self._staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def covers(self, picture: Picture) -> None:
        """Say that this run has results for an image."""
        self._images[f"{picture.name} {picture.path and picture.path.absolute()}"] = picture.digest

    def commit(self) -> None:
        """Move our files in. The last run's are deleted only if this one repeats all of it."""
        staged = (path for path in self._staging.rglob("*") if path.is_file())
        new = {path.relative_to(self._staging).as_posix(): content_hash(path) for path in staged}
        with filelock.FileLock(self._work / "lock"):
            old, images = self._read("written.json"), self._read("images.json")
            repeats = old.keys() <= new.keys() and images.items() <= self._images.items()
            self._clear(old, new, None if repeats and old == self._found else self._next_earlier())
            write_text(self._work / "written.json", json.dumps(new))
            write_text(self._work / "images.json", json.dumps(self._images))
            for name in new:
                if "/" in name and not (top := self.root / name.split("/")[0]).exists():
                    write_text(top / OUTPUT_MARKER, "")
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self._staging / name).replace(self.root / name)
        shutil.rmtree(self._staging)

    def _next_earlier(self) -> Path:
        folders = (self.root / EARLIER / str(number) for number in itertools.count(1))
        return next(folder for folder in folders if not folder.exists())

    def _clear(self, old: dict[str, str], new: dict[str, str], keep_in: Path | None) -> None:
        # Tables first: if one is open in a spreadsheet, Windows stops us before anything is gone.
        for name in sorted(old | new, key=lambda name: (not name.endswith(".csv"), name)):
            path = self.root / name
            if not path.is_file() or ".." in Path(name).parts or Path(name).is_absolute():
                continue
            if content_hash(path) != old.get(name):
                set_aside(path)
            elif keep_in:
                if not keep_in.exists():
                    write_text(keep_in / OUTPUT_MARKER, "")
                (keep_in / name).parent.mkdir(parents=True, exist_ok=True)
                path.replace(keep_in / name)
            else:
                path.unlink()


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

    def add_failed(self, outcome: Outcome) -> None:
        """Take one that could not be analysed. These come after all the others."""

    def close(self, images: pd.DataFrame) -> None:
        """Write whatever covers the whole run."""
