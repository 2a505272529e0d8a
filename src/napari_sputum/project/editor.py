"""A project that is open for editing: each thing that a person can do, and taking it back."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from napari_sputum.core.annotations import Annotations, Category
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture, ScaleSource, check_pixel_size
from napari_sputum.core.vocabulary import CountsAs
from napari_sputum.io.images import open_picture
from napari_sputum.models.bundle import Bundle
from napari_sputum.project import kinds, reattaching
from napari_sputum.project.discovery import join_folders
from napari_sputum.project.journal import PROJECT, Change, Edit, Kind, fresh_id
from napari_sputum.project.kinds import ModelFile, Scale, Tuning
from napari_sputum.project.markings import changes_between, relabelled, title_of
from napari_sputum.project.project import Project
from napari_sputum.project.readers import comparable, default_reader, reader_id, remember_reader
from napari_sputum.project.saving import Saver
from napari_sputum.stages.model import Model
from napari_sputum.stages.relabelling import with_class_renamed
from napari_sputum.stages.settings import PRESETS, Settings, declared

Reach = Literal["image", "folder", "project"]


class Action(NamedTuple):
    title: str
    """As it reads after "Undo"."""
    changes: list[Change]
    inverse: list[Change]
    edit: Edit
    gesture: Hashable = None
    """Successive actions of one gesture, such as a slider's drag, are one."""


class ProjectEditor:
    def __init__(
        self,
        project: Project,
        report: Callable[[str], None],
        arrived: Callable[[], None] = lambda: None,
        reader: str = "",
    ) -> None:
        """From any thread, `report` is told when a save fails, and `arrived` to call `take_in`."""
        self.project, self._catalogue = project, project.catalogue
        self.saver = Saver(project, report, arrived)
        self.reader = self._reader_named(name := reader or default_reader())
        self._first_name = name
        self._done: list[Action] = []
        self._undone: list[Action] = []
        self._own_edits: set[str] = set()
        self._touched: set[str] = set()
        self._models: dict[ModelFile, Model] = {}
        self._passing_model = ""
        self.model_problem = ""
        self.model = self._load_model()

    def _load_model(self) -> Model:
        project, self.model_problem = self.project, ""
        stored = project.journal.value(kinds.MODEL) or ModelFile(bundle=project.state.bundle)
        try:
            return self._model(stored)
        except InputError as error:  # the annotations must not be held hostage
            self.model_problem = f"{error}. The bundled model is used instead."
        with contextlib.suppress(InputError):  # the one that the settings suit, if it is here
            return self._model(ModelFile(bundle=stored.bundle))
        return self._model(ModelFile(bundle=Bundle.default().source))

    def _model(self, stored: ModelFile) -> Model:
        if stored not in self._models:
            self._models[stored] = self.saver.models.get(stored.file) or self.project.model(stored)
        return self._models[stored]

    def _record(
        self, changes: Sequence[Change], title: str, instead_of: Edit | None = None
    ) -> Edit:
        journal = self.project.journal
        with journal.lock:
            if not journal.value(kinds.READER, self.reader):
                journal.note([Change(kinds.READER, self.reader, self._first_name)], "Reader")
            self.keep()
            edit = self._catalogue.record(changes, self.reader, title, instead_of)
        self._own_edits.add(edit.id)
        self._touched.update(change.image for change in changes)
        if any(change.kind in (kinds.MODEL, kinds.TUNING) for change in changes):
            self.model = self._load_model()
        return edit

    def keep(self) -> None:
        """From now on the project is stored, even if nothing is edited."""
        if not self.project.is_kept:
            subfolders = Change(kinds.SUBFOLDERS, "", self.project.state.subfolders)
            self.project.journal.note([subfolders], "Found")
            self.project.is_kept = True

    def _now(self, change: Change) -> Change:
        return change._replace(value=self._catalogue.value(change.kind, change.key, change.image))

    def apply(self, title: str, changes: Iterable[Change], gesture: Hashable = None) -> None:
        """One action, which Undo takes back. What would change nothing is left out."""
        with self.project.journal.lock:
            changes = [change for change in changes if self._would_alter(change)]
            if not changes:
                return
            inverse, last = list(map(self._now, changes)), self._done[-1] if self._done else None
            goes_on = last and gesture is not None and last.gesture == gesture and not self._undone
            edit = self._record(changes, title, last.edit if last and goes_on else None)
            if goes_on:
                inverse = self._done.pop().inverse
            self._done.append(Action(title, changes, inverse, edit, gesture))
            self._undone.clear()

    def _would_alter(self, change: Change) -> bool:
        slot = self._catalogue.slot(change.kind, change.key, change.image)
        return len(slot.heads) > 1 or self._now(change).value != change.value

    @property
    def next_undo(self) -> str:
        return self._done[-1].title if self._done else ""

    @property
    def next_redo(self) -> str:
        return self._undone[-1].title if self._undone else ""

    def undo(self) -> Action:
        """Take back this window's last action, and return it."""
        return self._retrace(self._done, self._undone, "undo")

    def redo(self) -> Action:
        return self._retrace(self._undone, self._done, "redo")

    def _retrace(self, source: list[Action], target: list[Action], verb: str) -> Action:
        if not source:
            raise InputError(f"There is nothing to {verb}.")
        action = source.pop()
        with self.project.journal.lock:
            for change in action.changes:
                heads = self._catalogue.slot(change.kind, change.key, change.image).heads
                others = [w.edit for w in heads if w.edit.id not in self._own_edits]
                if others and change.kind.title and self._would_alter(change):
                    name = self._catalogue.reader_name(others[0].reader)
                    raise InputError(f"Cannot {verb} the {action.title}: {name} has changed it.")
            edit = self._record(action.inverse, f"{verb} {action.title}")
        target.append(Action(action.title, action.inverse, action.changes, edit))
        return action

    def touched(self) -> set[str]:
        """The ids of the images whose annotations changed since the last call, and `PROJECT`."""
        subjects, self._touched = self._touched, set()
        return {self._catalogue.ids(subject)[0] for subject in subjects}

    def take_in(self) -> None:
        """Merge the edits that have arrived.

        Call it on the thread that edits, so that none arrives between reading and editing.
        """
        journal = self.project.journal
        with journal.lock:
            places = journal.revision(kinds.PLACE)
            subjects = journal.take(self.saver.hand_over())
            if journal.revision(kinds.PLACE) != places:
                join_folders(self._catalogue)
        if PROJECT in subjects or self.model_problem:
            self.model = self._load_model()
        self._touched |= subjects

    def flush(self) -> bool:
        return self.saver.flush()

    def close(self) -> bool:
        """False, and still open, if there is work that could not be saved."""
        return self.saver.close()

    def annotate(self, picture: Picture, annotations: Annotations) -> None:
        """Make an image's annotations these, which were made from those that it has now."""
        self.annotate_together({picture: annotations})

    def annotate_together(self, edits: Mapping[Picture, Annotations]) -> None:
        """Edits of several images, which one undo takes back."""
        changes = []
        for picture, annotations in edits.items():
            self.project.note_appearance(picture)
            image = self.project.id_of(picture)
            order = 1 + max(map(self.project.journal.version, self._catalogue.ids(image)))
            old = self.project.markings(image)
            changes += changes_between(old, annotations, image, self.reader, order)
        if names := {self._catalogue.name_of(change.image) for change in changes}:
            about = min(names) if len(names) == 1 else f"{len(names)} images"
            self.apply(title_of(changes, about), map(self._with_class_key, changes))

    def _with_class_key(self, change: Change) -> Change:
        if change.kind is not kinds.VERDICT or change.value is None:
            return change
        return change._replace(value=relabelled(change.value, self._catalogue.classes.stored))

    def set_pixel_size(
        self, picture: Picture, size: float, source: ScaleSource, reach: Reach
    ) -> None:
        """Beyond this image, it holds for those that have no size of their own."""
        scale, image = Scale(check_pixel_size(size), source), self.project.id_of(picture)
        place = self._catalogue.places.get(image)
        changes, about = [Change(kinds.OWN_SCALE, "", scale, image)], picture.name
        if reach != "image" and picture.path and place:
            if open_picture(picture.path).pixel_size is None:
                changes = [Change(kinds.OWN_SCALE, "", None, image)]
            in_folder, about = scale if reach == "folder" else None, f"the {reach}"
            changes += [Change(kinds.SHARED_SCALE, image, None)]
            changes += [Change(kinds.SHARED_SCALE, place.folder, in_folder)]
            changes += [Change(kinds.SHARED_SCALE, "", scale)] if reach == "project" else []
        self.apply(f"pixel size of {about}", changes)

    def _tuning(self, settings: Settings, single_cell: bool, bundle: Bundle) -> Change:
        values = settings.model_dump(mode="json")
        tuning = Tuning(bundle=bundle.source, settings=values, single_cell=single_cell)
        return Change(kinds.TUNING, "", tuning)

    def start_from(self, settings: Settings, single_cell: bool) -> None:
        """Give a new project the settings that were in use, without storing it yet."""
        self.project.journal.note([self._tuning(settings, single_cell, self.model.bundle)], "Found")

    def configure(self, settings: Settings, single_cell: bool | None = None) -> None:
        state = self.project.state
        single_cell = state.single_cell if single_cell is None else single_cell
        keys = list(settings.changes_from(state.settings))
        if not keys and single_cell == state.single_cell:
            return
        presets = [name for name in PRESETS if settings == self.model.preset(name)]
        title, gesture = "change of settings", None
        if len(keys) == 1:
            title, gesture = f"change of “{declared(keys[0]).title}”", keys[0]
        elif keys and presets:
            title = f"change to the preset {presets[0]}"
        self.apply(title, [self._tuning(settings, single_cell, self.model.bundle)], gesture)

    def _store(self, model: Model) -> ModelFile:
        file = f"models/{fresh_id()}.npz" if model.is_taught else ""
        self._models[stored := ModelFile(bundle=model.bundle.source, file=file)] = model
        with self.project.journal.lock:
            self.saver.models |= {file: model} if file else {}
        return stored

    def use_model(self, model: Model, way_back: bool = True, is_action: bool = True) -> None:
        """If it has another bundle, the settings move to that one.

        `way_back` keeps the last one for `earlier_model`. A model that only follows from another
        action, such as a stroke, is no action itself: Undo takes back that one.
        """
        state, earlier = self.project.state, self.project.journal.value(kinds.MODEL)
        changes = [Change(kinds.MODEL, "", stored := self._store(model))]
        if model.bundle.source != state.bundle or not self.project.journal.value(kinds.TUNING):
            settings = state.settings.carried_over(self.model.bundle, model.bundle)
            changes.append(self._tuning(settings, state.single_cell, model.bundle))
        with self.project.journal.lock:
            # The bundled model is always at hand, so it never takes a trained one's place.
            if way_back and earlier and self.model.is_taught:
                changes.append(Change(kinds.EARLIER_MODEL, "", earlier))
            if is_action:
                self.apply("change of model", changes)
            else:
                self._record(changes, "change of model")
                if not way_back and earlier and earlier.file == self._passing_model != "":
                    self.saver.models[earlier.file] = None
                    del self._models[earlier]
        self._passing_model, self.model = "" if is_action else stored.file, self._load_model()

    def earlier_model(self) -> Model:
        stored = self.project.journal.value(kinds.EARLIER_MODEL)
        return self._model(stored or ModelFile(bundle=self.project.state.bundle))

    def add_class(self, name: str, counts_as: CountsAs) -> None:
        """Undo leaves it, since other readers' verdicts may bear its name by then."""
        classes = self._catalogue.classes
        key = classes.free_key(name := classes.free_name(name))
        naming = [Change(kinds.CLASS_NAME, key, name)] if key != name else []
        self._record([Change(kinds.CLASS, key, counts_as), *naming], f"class {name}")

    def rename_class(self, old: str, name: str) -> None:
        name = self._catalogue.classes.free_name(name)
        changes = self._of_class(old, kinds.CLASS_NAME, name) + self._relabelled_models(old, name)
        self.apply(f"renaming of the class {old} to {name}", changes)

    def recolour_class(self, name: str, colour: str) -> None:
        """`colour` is like `#009E73`."""
        self.apply(f"colour of the class {name}", self._of_class(name, kinds.CLASS_COLOUR, colour))

    def merge_class(self, old: str, into: str) -> None:
        """Only those that count as the same call, since no call may change untested."""
        classes = self._catalogue.classes
        changes = self._of_class(old, kinds.MERGED_INTO, classes.keys_of(into)[0])
        if old == into or classes.calls[old] != classes.calls[into]:
            raise InputError(
                f"The class {old} can only be merged into another that counts as "
                f"{classes.calls[old]}."
            )
        changes += self._relabelled_models(old, into)
        self.apply(f"merging of the class {old} into {into}", changes)

    def delete_class(self, name: str) -> None:
        """Its verdicts become the call that it counts as."""
        call = self._catalogue.classes.calls.get(name, "")
        changes = self._of_class(name, kinds.MERGED_INTO, call)
        self.apply(f"deletion of the class {name}", changes + self._relabelled_models(name, call))

    def _of_class(self, name: str, kind: Kind[str], value: str) -> list[Change]:
        return [Change(kind, key, value) for key in self._catalogue.classes.keys_of(name)]

    def _relabelled_models(self, old: str, new: str) -> list[Change]:
        changes = []
        for kind in (kinds.MODEL, kinds.EARLIER_MODEL):
            if (stored := self.project.journal.value(kind)) and stored.file:
                model = self._model(stored)
                if (renamed := with_class_renamed(model, old, new)) is not model:
                    changes.append(Change(kind, "", self._store(renamed)))
        return changes

    def _check_name(self, name: str, specimen: str = "") -> str:
        if not (name := name.strip()):
            raise InputError("A specimen needs a name.")
        for other, taken in self._catalogue.specimen_names.items():
            if other != specimen and comparable(taken) == comparable(name):
                raise InputError(
                    f"There is already a specimen named {taken}. To put images in it, use Move."
                )
        return name

    def rename_specimen(self, specimen: str, name: str) -> None:
        """All its images, its category and its note stay with it."""
        old, name = self._catalogue.specimen_name(specimen), self._check_name(name, specimen)
        if name != old:
            self.apply(
                f"renaming of {old} to {name}", [Change(kinds.SPECIMEN_NAME, specimen, name)]
            )

    def set_category(self, specimen: str, category: Category) -> None:
        name = self._catalogue.specimen_name(specimen)
        self.apply(f"category of {name}", [Change(kinds.CATEGORY, specimen, category or None)])

    def set_note(self, specimen: str, note: str) -> None:
        title = f"note on {self._catalogue.specimen_name(specimen)}"
        self.apply(title, [Change(kinds.NOTE, specimen, note or None)], gesture=specimen)

    def move_images(self, images: Sequence[str], specimen_name: str) -> None:
        """Only the images move, by their ids. A name that no specimen has makes a new one."""
        catalogue, wanted = self._catalogue, comparable(specimen_name)
        known = (i for i, name in catalogue.specimen_names.items() if comparable(name) == wanted)
        changes = []
        if (specimen := next(known, None)) is None:
            specimen = fresh_id()
            changes.append(Change(kinds.SPECIMEN_NAME, specimen, self._check_name(specimen_name)))
        for image in images:
            is_default = specimen == catalogue.default_specimen(image)
            changes.append(Change(kinds.SPECIMEN, image, None if is_default else specimen))
        what = catalogue.name_of(images[0]) if len(images) == 1 else f"{len(images)} images"
        self.apply(f"move of {what} to {specimen_name.strip()}", changes)

    def reattach(self, missing: str, name: str) -> None:
        """Say that the file of this name is the missing image of this id."""
        changes = reattaching.changes_for(self._catalogue, missing, self.project.picture(name))
        self.apply(f"reattaching of {name}", changes)

    def forget(self, missing: Sequence[str]) -> None:
        """They no longer count as missing. Their work stays, and returns if they do."""
        changes = [Change(kinds.FORGOTTEN, image, True) for image in missing]
        self.apply(f"forgetting of {len(missing)} image(s)", changes)

    def _reader_named(self, name: str) -> str:
        readers = self.project.journal.values(kinds.READER)
        known = [one for one in readers if comparable(readers[one]) == comparable(name)]
        return min(known, default=reader_id(name))

    @property
    def reader_name(self) -> str:
        return self.project.journal.value(kinds.READER, self.reader) or self._first_name

    def change_reader(self, name: str) -> None:
        """Somebody else goes on, and cannot undo what was done so far."""
        if not (name := name.strip()):
            raise InputError("A reader needs a name.")
        if (reader := self._reader_named(name)) != self.reader:
            self._done, self._undone = [], []
        self.reader, self._first_name = reader, name
        remember_reader(name)

    def rename_reader(self, name: str) -> None:
        """The same person goes on, and all their edits bear the new name."""
        if not (name := name.strip()):
            raise InputError("A reader needs a name.")
        other = self._reader_named(name)
        if other != self.reader and other in self.project.journal.slots(kinds.READER):
            raise InputError(f"There is already a reader named {name}.")
        self._record([Change(kinds.READER, self.reader, name)], "reader's name")
        remember_reader(name)
