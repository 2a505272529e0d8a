"""Model files. docs/formats.md describes the layout."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from napari_sputum import __version__
from napari_sputum.core.archives import (
    below,
    check_finite,
    check_format,
    prefixed,
    read_archive,
    write_archive,
)
from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, reading
from napari_sputum.models.bundle import FIRST_BUNDLE, Bundle, installed_names
from napari_sputum.stages.classification.adapter import LinearAdapter
from napari_sputum.stages.classification.kernel_adapter import KernelAdapter
from napari_sputum.stages.classification.reference import Reference
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.examples import KeptExamples
from napari_sputum.stages.model import Model
from napari_sputum.stages.scoring import fit_adapter
from napari_sputum.stages.settings import PRESETS, Settings

FORMAT = 2


def save_model(model: Model, path: Path | str) -> None:
    """Write a model for `load_model` and `--model`.

    The file holds what was taught, and names the bundle whose networks it needs. It also
    holds a small picture of each cell taught, unless it is of `model.without_pictures()`.

    Parameters
    ----------
    model
        From `train` or `load_model`.
    path
        The file to write, by custom ending in `.npz`.

    Raises
    ------
    OSError
        If it cannot be written. An earlier file is then left whole.

    Examples
    --------
    >>> sputum.save_model(model, "mine.npz")
    """
    bundle = model.bundle
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": __version__,
        "name": model.name,
        "taught_on": model.taught_on,
        "calibrated": model.calibrated,
        "seen": sorted(model.seen),
        "settings": model.settings and model.settings.model_dump(),
        # A bundle's own classifiers move with it.
        "bundle": "." if Path(path).resolve().parent == bundle.folder else bundle.source,
        "patch_network": bundle.hashes.get("patch.onnx"),
    }
    arrays: dict[str, Array] = {}
    if model.reference:
        chosen = model.settings.classification if model.settings else None
        header["reference"], arrays = model.reference.to_archive(chosen)
    if model.adapter:
        header["lesson"], weights = model.adapter.to_archive()
        arrays |= prefixed("lesson", weights)
    if model.examples:
        header["examples"], kept = model.examples.to_archive()
        arrays |= prefixed("examples", kept)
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

    Returns
    -------
    Model
        For the `model` of `analyze` and the other functions.

    Raises
    ------
    InputError
        If it cannot be read, or the bundle that it was taught on is missing.

    Examples
    --------
    >>> sputum.analyze("field.png", 0.25, model=sputum.load_model("mine.npz"))
    """
    if str(path) in (names := installed_names()) and isinstance(path, str):
        return Model(bundle=Bundle.named(path))
    if Path(path).is_dir():
        model = Model(bundle=Bundle.load(path))
        for preset in PRESETS:  # a manifest's bad setting is refused now, and not midway
            model.preset(preset)
        return model
    if not Path(path).exists():
        raise InputError(
            f"There is no model {path}. Give {', '.join(names)}, a model file or a bundle's folder."
        )
    return read_model(Path(path))


def holds_teaching(path: Path) -> bool:
    """Whether a file holds cells, verdicts or colours. A damaged one may have held some."""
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
    """A model file, on the bundle that it names unless one is given.

    If that has another patch network than it had, the examples are taught to it afresh.
    """
    with reading(path, "model"):
        header, arrays = read_archive(path)
        check_format(header.get("format"), FORMAT)
        bundle = bundle or _bundle_of(header, path)
        check_finite(arrays)
        reference = colours = examples = None
        adapter: KernelAdapter | LinearAdapter | None = None
        if about := header.get("reference"):
            reference = Reference.from_archive(about, arrays)
        if about := header.get("lesson"):
            kind = KernelAdapter if about.get("kind") == "kernel" else LinearAdapter
            adapter = kind.from_archive(about, below("lesson", arrays))
        if about := header.get("examples"):
            examples = KeptExamples.from_archive(about, below("examples", arrays))
        if stored := below("colours", arrays):
            colours = Colours(stored["codes"].astype(np.uint32), stored["counts"].astype(np.uint32))
            if colours.counts.shape != (2, len(colours.codes)) or colours.codes.max() > 0xFFFFFF:
                raise InputError("its colours are damaged")
        reads_network = bool(adapter and adapter.embedding_size)
        if (reads_network and not examples) or (reference and reference.has_learned_features):
            bundle.check_patch_network(header["patch_network"])
        settings = header["settings"] and Settings.for_bundle(bundle).overlaid(header["settings"])
        seen = frozenset(header["seen"])
        if reference and settings:
            _check_reference(reference, settings)
        model = Model(
            header["name"], reference, adapter, colours, settings, header["taught_on"], seen,
            bundle, examples, bool(header.get("calibrated")),
        )  # fmt: skip
        if examples and reads_network and header["patch_network"] != bundle.hashes["patch.onnx"]:
            adapter = fit_adapter(examples.restored(bundle), settings, model)
            return dataclasses.replace(model, adapter=adapter, calibrated=False)
        return model


def _check_reference(reference: Reference, settings: Settings) -> None:
    """Try it now, so that damage is blamed on the file and not on some later image."""
    try:
        chosen = settings.classification
        reference.classifier(chosen).probability(reference.table[:2], chosen)
    except (ValueError, KeyError, IndexError) as error:
        raise InputError("its arrays do not fit together") from error
