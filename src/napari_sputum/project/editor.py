"""A project that is open for editing: undo, and saving in the background."""

import atexit
import contextlib
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.atomic import set_aside
from napari_sputum.core.errors import InputError, explain
from napari_sputum.core.picture import Picture
from napari_sputum.models.bundle import Bundle
from napari_sputum.project.project import Project
from napari_sputum.stages.model import Model

AUTOSAVE_SECONDS = 0.4


class Step(NamedTuple):
    picture: Picture
    before: Annotations
    after: Annotations


class ProjectEditor:
    def __init__(self, project: Project, report: Callable[[str], None]) -> None:
        """`report` is told, from any thread, when a save fails."""
        self.project = project
        self.model, self.model_problem = Model(), ""
        try:
            self.model = project.model()
        except InputError as error:  # the annotations must not be held hostage
            self.model_problem = f"{error}. The bundled model is used instead."
            with contextlib.suppress(InputError):  # the one that the settings suit, if it is here
                self.model = Model(bundle=Bundle.recorded(project.state.bundle))
        self._earlier_model: Model | None = None
        self._report = report
        self._done: list[list[Step]] = []
        self._undone: list[list[Step]] = []
        self._unsaved: dict[str, Callable[[], None]] = {}
        self._saving = threading.Lock()
        self._closed = threading.Event()
        self.refusal = ""
        """Why this window may only view the project, if so."""
        if not project.is_new:
            self.try_to_claim()
        threading.Thread(target=self._autosave, name="sputum-autosave", daemon=True).start()
        atexit.register(self.close)

    def try_to_claim(self) -> bool:
        try:
            self.project.claim()
        except InputError as error:
            self.refusal = str(error)
        else:
            self.refusal = ""
        return not self.refusal

    def annotate(self, picture: Picture, annotations: Annotations) -> Step:
        """An edit that can be undone. Raises `InputError` if this window may not write."""
        return self.annotate_together({picture: annotations})[0]

    def annotate_together(self, edits: Mapping[Picture, Annotations]) -> list[Step]:
        """Edits of several images, which one undo takes back."""
        self.project.claim()
        steps = [Step(one, self.project.annotations(one), notes) for one, notes in edits.items()]
        self._done.append(steps)
        self._undone.clear()
        for step in steps:
            self._store(step.picture, step.after)
        return steps

    def undo(self) -> list[Step]:
        """The steps that took the last action back, if there was one."""
        return self._move(self._done, self._undone)

    def redo(self) -> list[Step]:
        return self._move(self._undone, self._done)

    def _move(self, source: list[list[Step]], target: list[list[Step]]) -> list[Step]:
        if not source:
            return []
        target.append(steps := [Step(one, after, before) for one, before, after in source.pop()])
        for step in steps:
            self._store(step.picture, step.after)
        return steps

    def _store(self, picture: Picture, annotations: Annotations) -> None:
        self.project.annotate(picture, annotations)
        self._unsaved[picture.digest] = partial(self.project.save_annotations, picture.digest)

    def update(self, **changes: Any) -> None:
        """Change the project's state. In a window that only views, the change is not saved."""
        self.project.state = self.project.state.replace(**changes)
        if self.try_to_claim():
            self._unsaved["state"] = self.project.save_state

    def use_model(self, model: Model, way_back: bool = True) -> None:
        """If it has another bundle, the settings move to that one."""
        self.project.claim()
        if self.model_problem and (unusable := self.project.store / "model.npz").exists():
            set_aside(unusable)
        self.model_problem = ""
        # The bundled model is always at hand, so it never takes a trained one's place here.
        if way_back and self.model.is_taught:
            self._earlier_model = self.model
            self._unsaved["earlier"] = partial(
                self.project.save_model, self.model, "previous-model"
            )
        settings = self.project.state.settings.carried_over(self.model.bundle, model.bundle)
        self.model = model
        self._unsaved["model"] = partial(self.project.save_model, model)
        self.update(bundle=model.bundle.source, settings=settings)

    def earlier_model(self) -> Model:
        return self._earlier_model or self.project.model("previous-model")

    def flush(self) -> bool:
        """Write all that is unsaved. What cannot be written stays, and is tried again."""
        with self._saving:
            while self._unsaved:
                key = next(iter(self._unsaved.copy()))
                save = self._unsaved.pop(key)
                try:
                    save()
                except (OSError, InputError) as error:
                    self._unsaved.setdefault(key, save)
                    with contextlib.suppress(RuntimeError):  # the window may be gone
                        self._report(f"Not saved yet: {explain(error)}. Keep this window open.")
                    return False
        return True

    def _autosave(self) -> None:
        while not self._closed.wait(AUTOSAVE_SECONDS):
            self.flush()

    def close(self) -> bool:
        """False, and still open, if there is work that could not be saved."""
        if not self.flush():
            return False
        self._closed.set()
        self.project.release()
        atexit.unregister(self.close)
        return True
