"""Each image's `Tally` kept on disk, so that a worklist needs no cells. Safe to delete."""

import contextlib
from functools import cached_property

from pydantic import TypeAdapter

from napari_sputum.analysis.specimens import Tally
from napari_sputum.core.atomic import write_text
from napari_sputum.project import kinds
from napari_sputum.project.journal import derived_id
from napari_sputum.project.project import Project
from napari_sputum.project.result_store import method_key
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings

LAYOUT = 2
"""Raised when `Tally.of` counts in another way."""
MOST_FILES = 8
"""Of other thresholds and models, over the same cells. The oldest go first."""
Entries = dict[str, tuple[str, Tally]]
"""By an image's id: its `image_key`, and its tally."""
ENTRIES = TypeAdapter(Entries)


def image_key(project: Project, image: str) -> str:
    """Changes with an image's pixels, scale and annotations. Empty if no file vouches for it."""
    catalogue, journal = project.catalogue, project.journal
    file = catalogue.file_of(image)
    if file is None or not project.is_as_listed(file.name):
        return ""
    with journal.lock:
        edits = {
            edit
            for one in catalogue.ids(image)
            for slots in journal.kinds(one).values()
            for slot in slots.values()
            for edit in slot.latest
        }
        return derived_id(file.digest, catalogue.shared_scale(image), sorted(edits))


class TallyStore:
    """One file for all images, named by what they were all scored with. Use it on one thread."""

    def __init__(
        self, project: Project, settings: Settings, model: Model, single_cell: bool
    ) -> None:
        taught = project.journal.value(kinds.MODEL) if model.is_taught else None
        scoring = derived_id(
            LAYOUT,
            settings.model_dump(mode="json", exclude={"specimen"}),
            taught and taught.file,
            project.state.classes,
            project.catalogue.classes.names,
        )
        folder = project.cache_folder / method_key(settings, model, single_cell)
        self.path, self.project = folder / f"tallies-{scoring}.json", project
        self._has_news = False

    @cached_property
    def _entries(self) -> Entries:
        try:
            return ENTRIES.validate_json(self.path.read_bytes())
        except (OSError, ValueError):  # they are simply counted again
            return {}

    def get(self, image: str, key: str) -> Tally | None:
        stored_key, tally = self._entries.get(image, ("", None))
        return tally if key and key == stored_key else None

    def put(self, image: str, key: str, tally: Tally) -> None:
        """Unless the image has changed since `key` was taken, and so while it was counted."""
        if key and key == image_key(self.project, image):
            self._entries[image], self._has_news = (key, tally), True

    def save(self) -> None:
        if not (self._has_news and self.project.is_kept):
            return
        self._has_news = False
        with contextlib.suppress(OSError):
            write_text(self.path, ENTRIES.dump_json(self._entries).decode())
            files = self.path.parent.glob("tallies-*.json")
            for old in sorted(files, key=lambda path: -path.stat().st_mtime_ns)[MOST_FILES:]:
                old.unlink()
