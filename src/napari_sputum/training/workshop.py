"""The steps from data sets to a bundle. Each leaves a file, so a run goes on where it stopped."""

import dataclasses
import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_sputum.core.atomic import replacing, write_text
from napari_sputum.core.errors import InputError, reading
from napari_sputum.models.bundle import FIRST_BUNDLE, INSTALLED, Bundle, Manifest
from napari_sputum.training import field_network, patch_bank, patch_network, survey_network
from napari_sputum.training.labels import TYPES
from napari_sputum.training.loop import Run
from napari_sputum.training.material import (
    FOLDS,
    Example,
    laboratory_of,
    load_material,
    save_material,
)
from napari_sputum.training.patches import PATCH
from napari_sputum.training.pretrained import DINO, RESNET, pretrained

if TYPE_CHECKING:
    from napari_sputum.core.truth import LabelledImage

NETWORKS = {"field": field_network, "survey": survey_network}
FOLD_NAMES = [f"fold-{number}" for number in range(FOLDS)]
PARTS = ["material", "patches", "crop", *NETWORKS, "patch", *FOLD_NAMES, "classifiers"]
WITHOUT = "without-"
"""Followed by a laboratory's name: a further part, the patch network that never saw it."""


@dataclasses.dataclass
class Workshop:
    """A bundle in the making. All that is only needed on the way lies in its folder `work`."""

    out: Path
    datasets: list[Path]
    dirt: Path | None = None
    """A slide with red cells and fibres."""
    trained_on: str = ""
    seed: int = 0
    effort: float = 1.0

    @property
    def work(self) -> Path:
        return self.out / "work"

    def make(self, parts: list[str]) -> None:
        """Make those of these parts that are not there yet."""
        if unknown := [p for p in parts if p not in PARTS and not p.startswith(WITHOUT)]:
            raise InputError(f"There is no part '{unknown[0]}'; choose from {', '.join(PARTS)}.")
        self._check_folder()
        further = [part for part in parts if part not in PARTS]
        for name in (part.removeprefix(WITHOUT) for part in further):
            self._make("material")
            if not name or name not in {laboratory_of(one.source) for one in self._material}:
                raise InputError(f"No data set's name begins with '{name}'.")
        for part in [*PARTS[:-1], *further, PARTS[-1]]:
            if part in parts:
                self._make(part)

    def _make(self, part: str) -> None:
        path, run = self._product(part), Run(self.work / f"{part}.pt", self.seed, self.effort)
        # The classifiers follow whichever networks are there, and those may have changed.
        if path.exists() and not (part == "classifiers" and self._has_networks_newer_than(path)):
            return
        if part != "material":
            self._make("material")
        print(f"Making: {part}", flush=True)
        if part == "material":
            self._gather()
        elif part == "patches":
            patch_bank.make_bank(self._material, pretrained(DINO, self.work), run, self.work)
        elif part == "crop":  # it outlines lung cells as well as it does cervical ones
            with replacing(path) as scratch:
                scratch.write_bytes(Bundle.named(FIRST_BUNDLE).read(path.name))
        elif part in NETWORKS:
            NETWORKS[part].train(self._material, pretrained(RESNET, self.work), run, path)
        elif part == "classifiers":
            self._fit_classifiers()
        else:
            self._train_on_patches(part, run)

    def _has_networks_newer_than(self, path: Path) -> bool:
        return any(one.stat().st_mtime > path.stat().st_mtime for one in self.out.rglob("*.onnx"))

    def _product(self, part: str) -> Path:
        """The file that a part writes last."""
        products = {name: self.out / f"{name}.onnx" for name in ("crop", *NETWORKS, "patch")} | {
            "material": self.work / "material.zip",
            "patches": patch_bank.fold_path(self.work, FOLDS - 1),
            "classifiers": self.work / "validation.txt",
        }
        return products.get(part, self.work / part / "patch.onnx")

    @cached_property
    def _images(self) -> "list[LabelledImage]":
        from napari_sputum.project.labelled import read_labelled

        if not self.datasets:
            raise InputError("Name the data sets to train on.")
        return [image for folder in self.datasets for image in read_labelled(folder, "train")]

    @cached_property
    def _material(self) -> list[Example]:
        with reading(self._product("material"), "training material"):
            return load_material(self._product("material"))

    def _check_folder(self) -> None:
        """Networks of other data or other options must never be taken for this run's."""
        if self.out.resolve().is_relative_to(INSTALLED.parents[1].resolve()):
            raise InputError(f"{self.out} is inside the installed package; choose another folder.")
        path = self.work / "recipe.json"
        recipe: dict[str, Any] = {"--seed": self.seed, "--effort": self.effort}
        if self.datasets or not path.exists():
            recipe["data sets"] = [
                [image.open().digest, image.group, image.kind, image.marks.to_json()]
                for image in self._images
            ]
            recipe["--dirt"] = self.dirt and self.dirt.name
        if not path.exists():
            if self.out.exists() and any(self.out.iterdir()):
                raise InputError(f"{self.out} holds other files; choose an empty folder.")
            write_text(path, json.dumps(recipe))
        with reading(path, "record of the training"):
            begun = json.loads(path.read_bytes())
        if changed := [name for name, value in recipe.items() if begun[name] != value]:
            raise InputError(
                f"{self.out} was begun with other {changed[0]}; choose an empty folder."
            )

    def _gather(self) -> None:
        from napari_sputum.io.images import open_picture
        from napari_sputum.training import dirt
        from napari_sputum.training.gathering import gather

        for repository in (RESNET, DINO):
            pretrained(repository, self.work)
        random = np.random.default_rng(self.seed)
        found = dirt.from_slide(open_picture(self.dirt)) if self.dirt else []
        examples = gather(self._images, Bundle.named(FIRST_BUNDLE))
        for role, wanted in (("cutout", "single cells"), ("field", "fields with cells")):
            if len({one.fold for one in examples if one.role == role and one.points}) < 2:
                raise InputError(f"Training needs {wanted} from at least two groups.")
        examples += found + dirt.generated(random, 400) + dirt.photographs(random, 60)
        save_material(examples, self._product("material"))

    def _train_on_patches(self, part: str, run: Run) -> None:
        """Without what the part's name leaves out."""
        self._make("patches")
        bank = patch_bank.load_bank(self.work)
        laboratories = np.array([*map(laboratory_of, bank.sources)])
        left_out = np.zeros(len(bank.labels), bool)
        if part in FOLD_NAMES:
            left_out = bank.folds == FOLD_NAMES.index(part)
        elif part.startswith(WITHOUT):
            left_out = laboratories == part.removeprefix(WITHOUT)
        steps = patch_network.STEPS if part == "patch" else patch_network.HELD_OUT_STEPS
        weights, path = pretrained(RESNET, self.work), self._product(part)
        patch_network.train(bank, np.flatnonzero(~left_out), weights, run, path, steps)

    def _bundle(self, folder: Path, settings: dict[str, Any]) -> Bundle:
        names = ", ".join(dict.fromkeys(image.source for image in self._images))
        manifest = Manifest(
            name=self.out.resolve().name,
            title=f"{self.out.resolve().name.capitalize()} model",
            trained_on=self.trained_on or f"the cells of {names}",
            types=TYPES,
            settings=settings,
            field_maps=field_network.MAPS,
            patch=PATCH,
        )
        write_text(folder / "manifest.json", manifest.model_dump_json(indent=2) + "\n")
        return Bundle.load(folder)

    def _fit_classifiers(self) -> None:
        """The default methods' is fitted to every data set, and all else to the first."""
        from napari_sputum.stages.model import Model
        from napari_sputum.training import colours, references, validation
        from napari_sputum.training.gathering import deal_folds

        if missing := [part for part in PARTS[:-1] if not self._product(part).exists()]:
            raise InputError(f"The classifiers need these parts first: {', '.join(missing)}.")
        colours.train(self._material, self.out / "colours.npz", self.seed)
        bundle = self._bundle(self.out, patch_network.SETTINGS)
        without_fold, without_laboratory = validation.held_out(
            dict(zip(self._images, deal_folds(self._images), strict=True)),
            bundle,
            [self._bundle(self.work / name, {}) for name in FOLD_NAMES],
            {
                path.parent.name.removeprefix(WITHOUT): self._bundle(path.parent, {})
                for path in self.work.glob(f"{WITHOUT}*/patch.onnx")
            },
        )
        first = [view for view in without_fold if view.image.source == self._images[0].source]
        tables = references.measure_marked(first, bundle)
        rules = references.fit_rules(tables["network.network"])
        tables["network.network"] = references.marked_as_seen(without_fold)
        references.save_references(tables, self._bundle(self.out, patch_network.SETTINGS | rules))
        hashes = sorted({image.open().digest for image in self._images})
        write_text(self.out / "training-images.txt", "\n".join(hashes) + "\n")
        model = Model(bundle=Bundle.load(self.out))
        report = "\n\n".join(validation.report(without_fold, without_laboratory, model))
        write_text(self._product("classifiers"), report + "\n")
        print(report)
