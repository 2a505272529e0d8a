"""Two readers on two computers edit, rename, move, copy, sync and get killed, at random."""

import dataclasses
import itertools
import random
import shutil

import pytest
from studies import judge, labels, specimen, window, write_image

from napari_sputum.project.project import Project


@dataclasses.dataclass(eq=False)
class Image:
    seed: int
    name: str
    verdicts: dict = dataclasses.field(default_factory=dict)
    undone: dict = dataclasses.field(default_factory=dict)
    """A verdict may arrive ahead of its undoing."""


@dataclasses.dataclass(eq=False)
class Patient:
    """Its first image is its own, and stays. All the others may move, or be copies."""

    folder: str
    images: list
    notes: set = dataclasses.field(default_factory=set)


class World:
    """The truth, and two folders. Files reach both at once; journals only by `sync`."""

    def __init__(self, root, seed, monkeypatch):
        self.root, self.random, self.monkeypatch = root, random.Random(seed), monkeypatch
        self.numbers, self.patients, self.windows = itertools.count(), [], {}
        self.spots = [(y, x) for y in range(3, 60, 6) for x in range(3, 90, 6)]
        self.folders = {reader: root / reader / "study" for reader in ("Ann", "Bo")}
        for _ in range(3):
            self.add_patient()

    def at(self, reader):
        self.monkeypatch.setenv("NAPARI_SPUTUM_HOME", str(self.root / reader / "home"))
        if reader not in self.windows:
            self.windows[reader] = window(self.folders[reader], reader)
            self.windows[reader].keep()
        return self.windows[reader]

    def look(self):
        for reader in self.folders:
            self.at(reader).project.rescan()
            assert self.at(reader).flush()

    def pick(self):
        patient = self.random.choice(self.patients)
        return patient, self.random.choice(patient.images)

    def add_image(self, patient=None, seed=None):
        patient, number = patient or self.pick()[0], next(self.numbers)
        taken = {image.name for image in patient.images}
        name = next(f"{n}.png" for n in itertools.count() if f"{n}.png" not in taken)
        patient.images.append(image := Image(number if seed is None else seed, name))
        for folder in self.folders.values():
            write_image(folder / patient.folder / name, image.seed)
        self.look()

    def free_folder(self):
        taken = {patient.folder for patient in self.patients}
        return next(f"p{n}" for n in itertools.count() if f"p{n}" not in taken)

    def add_patient(self):
        self.patients.append(patient := Patient(self.free_folder(), []))
        self.add_image(patient)

    def rename(self, old, new):
        for folder in self.folders.values():
            (folder / old).rename(folder / new)

    def rename_folder(self):
        patient, new = self.pick()[0], self.free_folder()
        self.rename(patient.folder, new)
        patient.folder = new

    def swap_folders(self):
        one, other = self.random.sample(self.patients, 2)
        for old, new in ((one.folder, "x"), (other.folder, one.folder), ("x", other.folder)):
            self.rename(old, new)
        one.folder, other.folder = other.folder, one.folder

    def lacking(self, image):
        return [p for p in self.patients if image.seed not in {one.seed for one in p.images}]

    def move_file(self):
        patient, image = self.pick()
        others = self.lacking(image) if image is not patient.images[0] else []
        target, name = self.random.choice([patient, *others]), f"m{next(self.numbers)}.png"
        self.rename(f"{patient.folder}/{image.name}", f"{target.folder}/{name}")
        image.name = name
        if target is not patient:
            patient.images.remove(image)
            target.images.append(image)
            self.look()

    def copy_file(self):
        patient, image = self.pick()
        if image is not patient.images[0] and (others := self.lacking(image)):
            self.look()
            self.add_image(self.random.choice(others), image.seed)

    def give_verdict(self):
        (patient, image), editor = self.pick(), self.at(self.random.choice(list(self.folders)))
        spot, label = self.spots.pop(), self.random.choice(["benign", "malignant"])
        judge(editor, f"{patient.folder}/{image.name}", *spot, label)
        if self.random.random() < 0.2:
            editor.undo()
            image.undone[spot] = label
        else:
            image.verdicts[spot] = label

    def write_note(self):
        (patient, image), editor = self.pick(), self.at(self.random.choice(list(self.folders)))
        editor.project.picture(name := f"{patient.folder}/{image.name}")
        patient.notes.add(note := f"note {next(self.numbers)}")
        editor.set_note(specimen(editor, name), note)
        editor.rename_specimen(specimen(editor, name), note)

    def sync(self, is_whole=False):
        tearing = random.Random(self.random.random())  # so that the files do not steer the walk
        for source, target in itertools.permutations(self.folders):
            assert self.at(source).flush()
            for path in sorted(self.folders[source].glob("sputum-project/journal/*")):
                content = path.read_bytes()
                content = content[: None if is_whole else tearing.randint(0, 2 * len(content))]
                copy = self.folders[target] / path.relative_to(self.folders[source])
                if not is_whole and tearing.random() < 0.2:
                    copy = copy.with_stem(f"{tearing.getrandbits(32)} (conflicted copy)")
                if not copy.exists() or copy.stat().st_size < len(content):
                    copy.write_bytes(content)
            self.at(target).saver.fetch()
            self.at(target).take_in()

    def kill(self):
        """A second after the last edit, and in the middle of writing another."""
        editor = self.at(reader := self.random.choice(list(self.folders)))
        assert editor.flush()
        editor.saver._stop()
        if own := editor.project.journal_files._own:
            own.write_bytes(own.read_bytes() + b'{"image":"","id":"12')
        del self.windows[reader]

    def check(self, project, is_synced):
        for patient in self.patients:
            names = [f"{patient.folder}/{image.name}" for image in patient.images]
            for name, image in zip(names, patient.images, strict=True):
                found = labels(project, name)
                assert found.items() <= (image.verdicts | image.undone).items()
                assert found == image.verdicts or not is_synced
                note = project.opinion_of(name).note
                assert note in patient.notes or not (note or (is_synced and patient.notes))
            assert len(set(map(project.specimen_of, names))) == 1
        assert len(project.catalogue.members) == len(self.patients)
        assert not project.catalogue.missing


@pytest.mark.parametrize("seed", range(6))
def test_no_edit_is_lost_or_reaches_another_patient(tmp_path, monkeypatch, seed):
    world = World(tmp_path, seed, monkeypatch)
    steps = [world.give_verdict] * 4 + [world.add_image, world.move_file, world.sync] * 2
    steps += [world.add_patient, world.rename_folder, world.swap_folders, world.copy_file]
    steps += [world.write_note, world.kill]
    for _ in range(60):
        world.random.choice(steps)()
    world.look()
    for reader in world.folders:
        world.check(world.at(reader).project, is_synced=False)
    world.sync(is_whole=True)
    for reader in world.folders:
        world.at(reader).project.rescan()
        world.check(world.at(reader).project, is_synced=True)
        assert world.at(reader).close()
    monkeypatch.setenv("NAPARI_SPUTUM_HOME", str(tmp_path / "third"))
    world.check(Project(shutil.copytree(world.folders["Bo"], tmp_path / "copy")), is_synced=True)
