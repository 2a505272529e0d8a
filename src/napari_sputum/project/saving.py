"""Writing an open project's edits within a second, and fetching those of other windows."""

import atexit
import contextlib
import errno
import json
import threading
from collections.abc import Callable
from pathlib import Path

from napari_sputum.core.atomic import replacing, write_text
from napari_sputum.core.errors import explain
from napari_sputum.io.models import read_model, save_model
from napari_sputum.project.format_1 import KEPT_HEADER
from napari_sputum.project.journal import fresh_id
from napari_sputum.project.journal_files import SUFFIX, JournalFiles, append_lines
from napari_sputum.project.project import FORMAT, Project, stored_format
from napari_sputum.project.stores import HEADER, JOURNAL, SAMPLE_SIZE
from napari_sputum.stages.model import Model

AUTOSAVE_SECONDS = 0.4
SAVES_TO_A_FETCH = 5


class Saver:
    def __init__(
        self, project: Project, report: Callable[[str], None], arrived: Callable[[], None]
    ) -> None:
        """From any thread, `report` is told when a save fails, and `arrived` of others' edits."""
        self._project, self._report, self._arrived = project, report, arrived
        self.models: dict[str, Model | None] = {}
        """Files to write below the store, or with None to delete."""
        self.failure = ""
        self._incoming: list[bytes] = []
        self._ready: Path | None = None
        self._saving, self._closed = threading.RLock(), threading.Event()
        self._rescued: list[str] = project.local.read("rescued", [])
        self._take_back_rescued()
        threading.Thread(target=self._work, name="sputum-autosave", daemon=True).start()
        atexit.register(self.close)

    def _work(self) -> None:
        rounds = 0
        while not self._closed.wait(AUTOSAVE_SECONDS):
            self.flush()
            rounds += 1
            if rounds % SAVES_TO_A_FETCH == 0 and self.fetch():
                with contextlib.suppress(RuntimeError):  # the window may be gone
                    self._arrived()

    def fetch(self) -> bool:
        lines = self._project.journal_files.read_new()
        with self._project.journal.lock:
            self._incoming += lines
            return bool(self._incoming)

    def hand_over(self) -> list[bytes]:
        with self._project.journal.lock:
            lines, self._incoming = self._incoming, []
        return lines

    def flush(self) -> bool:
        """Write all that is unsaved. What cannot be written stays, and is tried again."""
        project, journal = self._project, self._project.journal
        with self._saving:
            if not project.is_kept or self._closed.is_set():
                return True
            with journal.lock:
                lines, journal.unsaved, models = journal.unsaved, [], dict(self.models)
            try:
                if lines or models or project.journal_files.endangered:
                    self._write(lines, models)
            except (OSError, ValueError) as error:
                with journal.lock:
                    journal.unsaved[:0] = lines
                self._tell(f"Not saved yet: {explain(error)}. Keep this window open.")
                return False
            self._tell("")
        return True

    def _tell(self, failure: str) -> None:
        if failure != self.failure:
            self.failure = failure
            with contextlib.suppress(RuntimeError):  # the window may be gone
                self._report(failure or "All is saved now.")

    def _write(self, lines: list[bytes], models: dict[str, Model | None]) -> None:
        project = self._project
        try:
            self._write_to(project.store, lines, models)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS) or self._ready:
                raise
            self._write_to(project.stores[1], lines, models)
            project.store = project.stores[1]

    def _write_to(self, store: Path, lines: list[bytes], models: dict[str, Model | None]) -> None:
        project = self._project
        if not project.folder.is_dir():
            raise OSError(f"the folder {project.folder} is no longer there")
        store.mkdir(parents=True, exist_ok=True)
        (store / JOURNAL).mkdir(exist_ok=True)
        for name, model in models.items():  # ahead of the edits that name them
            save_model(model, store / name) if model else (store / name).unlink(missing_ok=True)
            with project.journal.lock:
                if self.models.get(name) is model:
                    self.models.pop(name, None)
        project.journal_files.append(store / JOURNAL, lines)
        if self._ready != store or not (store / HEADER).exists():
            self._write_header(store)
            self._ready = store
            if self._rescued:
                waiting = set(project.local.read("rescued", [])) - set(self._rescued)
                project.local.write("rescued", sorted(waiting))

    def _write_header(self, store: Path) -> None:
        """Last, so that a project stays of format 1 until its journal is safe."""
        project, found = self._project, stored_format(store)
        if found == 1:
            with replacing(store / KEPT_HEADER, durable=True) as scratch:
                scratch.write_bytes((store / HEADER).read_bytes())
        header: dict[str, object] = {"format": FORMAT}
        if is_outside := store == project.stores[1]:
            files = [file for file in project.catalogue.files.values() if file.digest]
            spread = files[:: 1 + len(files) // SAMPLE_SIZE]
            sample = {str(f.path.relative_to(project.folder)): f.digest for f in spread}
            header |= {"folder": str(project.folder), "sample": sample}
        if found != FORMAT or is_outside:
            write_text(store / HEADER, json.dumps(header), durable=True)

    def rescue(self, folder: Path) -> Path:
        """Write what could not be saved to another place, laid out as in the store."""
        project, target = self._project, folder / f"sputum-unsaved-{fresh_id()[:6]}"
        with self._saving, project.journal.lock:
            (target / JOURNAL).mkdir(parents=True)
            for name, model in self.models.items():
                if model:
                    save_model(model, target / name)
            lines = [*project.journal_files.endangered, *project.journal.unsaved]
            append_lines(target / JOURNAL / f"{fresh_id()}{SUFFIX}", lines)
            project.local.write("rescued", [*project.local.read("rescued", []), str(target)])
        return target

    def _take_back_rescued(self) -> None:
        project = self._project
        for folder in map(Path, self._rescued):
            lines = [line.rstrip() for line in JournalFiles([folder / JOURNAL]).read_new()]
            if not lines:  # its drive may not be connected now
                self._rescued = [other for other in self._rescued if Path(other) != folder]
            project.journal.take(lines)
            project.journal.unsaved += lines
            for path in folder.glob("models/*.npz"):
                self.models[f"models/{path.name}"] = read_model(path)
            project.is_kept |= bool(lines)

    def close(self) -> bool:
        """False, and still open, if there is work that could not be saved."""
        with self._saving:
            if is_saved := self.flush():
                self._stop()
        return is_saved

    def _stop(self) -> None:
        self._closed.set()
        atexit.unregister(self.close)
