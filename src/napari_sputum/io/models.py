"""Model files. docs/formats.md describes the layout."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_sputum import __version__
from napari_sputum.core.archives import below, check_format, prefixed, read_archive, write_archive
from napari_sputum.core.arrays import Array
from napari_sputum.core.catalogue import FEATURES, LEARNED, MEASURED
from napari_sputum.core.errors import InputError, reading
from napari_sputum.models.bundle import FIRST_BUNDLE, Bundle, installed_names
from napari_sputum.stages.classification.classifier import Classifier
from napari_sputum.stages.classification.lesson import Lesson
from napari_sputum.stages.classification.model import Model, Reference
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.settings import Settings

FORMAT = 2


def save_model(model: Model, path: Path | str) -> None:
    """Write a model for `load_model` and `--model`."""
    bundle = model.bundle
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": __version__,
        "name": model.name,
        "taught_on": model.taught_on,
        "seen": sorted(model.seen),
        "settings": model.settings and model.settings.model_dump(),
        # A bundle's own classifiers move with it.
        "bundle": "." if Path(path).resolve().parent == bundle.folder else bundle.source,
        "patch_network": bundle.hashes.get("patch.onnx"),
    }
    arrays: dict[str, Array] = {}
    if reference := model.reference:
        fitted = dict(reference.fitted)
        if model.settings:  # not every fit that was tried on the way
            chosen = reference.classifier(model.settings.classification)
            fitted = {key: fit for key, fit in reference.fitted.items() if fit is chosen}
        header["reference"] = {
            "upstream": reference.upstream,
            "trained_on": reference.trained_on,
            "bundled": reference.bundled,
            "fitted": list(fitted),
        }
        arrays |= prefixed("cells", {n: c.to_numpy(np.float32) for n, c in reference.table.items()})
        arrays |= {"malignant": reference.malignant, "groups": reference.groups}
        for number, classifier in enumerate(fitted.values()):
            arrays |= prefixed(f"fit{number}", classifier.weights)
    if lesson := model.lesson:
        header["lesson"] = {"classes": lesson.classes, "features": lesson.features}
        names = ("centre", "spread", "weights")
        arrays |= prefixed("lesson", {name: getattr(lesson, name) for name in names})
    if model.colours:
        arrays |= prefixed(
            "colours", {"codes": model.colours.codes, "counts": model.colours.counts}
        )
    write_archive(Path(path), header, arrays, precious=True)


def load_model(path: Path | str) -> Model:
    """A model, by a bundle's name or folder, or from a file that was trained or saved.

    Parameters
    ----------
    path
        `"lung"` or `"cervical"`; the folder of a bundle that was trained; or a file that
        `napari-sputum train`, `save_model` or the dock wrote.

    Raises
    ------
    InputError
        If it cannot be read, or the bundle that it was taught on is missing.
    """
    if str(path) in (names := installed_names()) and isinstance(path, str):
        return Model(bundle=Bundle.named(path))
    if Path(path).is_dir():
        return Model(bundle=Bundle.load(path))
    if not Path(path).exists():
        raise InputError(
            f"There is no model {path}. Give {', '.join(names)}, a model file or a bundle's folder."
        )
    return read_model(Path(path))


def holds_teaching(path: Path) -> bool:
    """`Model.is_taught`, from the file alone. A damaged file may have held some."""
    try:
        header, arrays = read_archive(path)
        return bool(header.get("reference") or header.get("lesson") or below("colours", arrays))
    except Exception:  # it is reported when the model is read
        return path.exists()


def _bundle_of(header: dict[str, Any], path: Path) -> Bundle:
    if header["format"] == 1:
        return Bundle.named(FIRST_BUNDLE)
    source = header["bundle"]
    return Bundle.load(path.parent) if source == "." else Bundle.recorded(source)


def read_model(path: Path, bundle: Bundle | None = None) -> Model:
    """A model file, on the bundle that it names unless one is given."""
    with reading(path, "model"):
        header, arrays = read_archive(path)
        check_format(header.get("format"), FORMAT)
        bundle = bundle or _bundle_of(header, path)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError("some of its numbers are not finite")
        reference = lesson = colours = None
        if about := header.get("reference"):
            table = pd.DataFrame(below("cells", arrays), dtype=float)
            _check_features(set(table) - {"nucleus_count", "weight"})
            for name in set(MEASURED) - set(table):
                raise InputError(f"it lacks the feature '{name}'")
            fitted = {
                k: Classifier(below(f"fit{n}", arrays)) for n, k in enumerate(about["fitted"])
            }
            reference = Reference(
                table,
                arrays["malignant"],
                arrays["groups"],
                about["upstream"],
                about["trained_on"],
                fitted,
                about["bundled"],
            )
        if about := header.get("lesson"):
            _check_features(set(about["features"]))
            lesson = Lesson(about["classes"], tuple(about["features"]), **below("lesson", arrays))
            if lesson.weights.shape != (len(lesson.centre) + 1, len(lesson.classes)):
                raise InputError("its lesson's weights do not fit its features and classes")
        if stored := below("colours", arrays):
            colours = Colours(stored["codes"].astype(np.uint32), stored["counts"].astype(np.uint32))
            if colours.counts.shape != (2, len(colours.codes)) or colours.codes.max() >> 24:
                raise InputError("its colours are damaged")
        learned = (lesson and lesson.embedding_size) or (
            reference and set(LEARNED) <= set(reference.table)
        )
        if learned and header["patch_network"] != bundle.hashes.get("patch.onnx"):
            raise InputError(
                "it needs the learned features of another patch network; train it again"
            )
        settings = header["settings"] and bundle.settings().overlaid(header["settings"])
        seen = frozenset(header["seen"])
        if reference:
            _check_reference(reference, settings)
        return Model(
            header["name"], reference, lesson, colours, settings, header["taught_on"], seen, bundle
        )


def _check_reference(reference: Reference, settings: Settings | None) -> None:
    """Try it now, so that damage is blamed on the file and not on some later image."""
    try:
        if not len(reference.table) == len(reference.groups) == len(reference.malignant):
            raise ValueError
        if settings:
            chosen = settings.classification
            reference.classifier(chosen).probability(reference.table[:2], chosen)
    except (ValueError, KeyError, IndexError) as error:
        raise InputError("its arrays do not fit together") from error


def _check_features(names: set[str]) -> None:
    if unknown := sorted(names - set(FEATURES)):
        raise InputError(f"it needs features that this version lacks: {', '.join(unknown)}")
