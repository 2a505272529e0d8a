"""A bundle: networks, the classifiers fitted after them, and a manifest that describes both."""

import dataclasses
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_sputum.core.archives import check_format
from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, check_known, reading
from napari_sputum.core.json_files import read_json_object
from napari_sputum.core.vocabulary import CELL_TYPES, LOG_ODDS, TUMOUR
from napari_sputum.models.inference import run_network

DEFAULT_BUNDLE = "lung"
FIRST_BUNDLE = "cervical"
"""The one that files of format 1 were made with."""
INSTALLED = Path(__file__).parent / "bundled"
FORMAT = 1


class Patch(BaseModel):
    """What the patch network sees and answers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    side: int = Field(gt=0)
    pixel_size: float = Field(gt=0)
    """µm, in the middle of the patch."""
    stretch: float = Field(ge=0)
    """How quickly its pixels move apart toward the rim."""
    views: int = Field(default=4, ge=1, le=4)
    """From how many sides a doubtful cell is seen."""
    embedding_size: int = Field(gt=0)
    outputs: tuple[str, ...]
    """`LOG_ODDS`, or the names of cell types, whose softmax logits it then gives."""

    @property
    def gives_types(self) -> bool:
        return self.outputs != LOG_ODDS


class Manifest(BaseModel):
    """The content of `manifest.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    name: str
    title: str
    trained_on: str
    """Completes "trained on ...", for users."""
    types: tuple[str, ...]
    settings: dict[str, Any] = {}
    """Its own defaults, keyed like `classification.threshold`. `Settings.for_bundle` reads them."""
    presets: dict[str, dict[str, Any]] = {}
    """Its own values for a preset, which overrule the preset's."""
    field_maps: tuple[str, ...]
    """The names of the field network's output planes."""
    patch: Patch

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := [name for name in self.types if name not in CELL_TYPES]:
            raise ValueError(f"there are no cell types {', '.join(unknown)}")
        if TUMOUR not in self.types:
            raise ValueError(f"the types must include {TUMOUR}")
        if self.patch.gives_types and sorted(self.patch.outputs) != sorted(self.types):
            raise ValueError(f"the patch outputs must be {' and '.join(LOG_ODDS)}, or the types")
        return self


@dataclasses.dataclass(frozen=True)
class Bundle:
    """A folder as it was when it was loaded. Bundles with the same content are equal."""

    source: str = dataclasses.field(compare=False)
    """An installed bundle's name, which holds on any machine, or else an absolute path."""
    manifest: Manifest = dataclasses.field(compare=False, repr=False)
    hashes: dict[str, str] = dataclasses.field(compare=False, repr=False)
    """Of its networks and arrays, by file name."""
    digest: str

    @staticmethod
    def default() -> "Bundle":
        return Bundle.named(DEFAULT_BUNDLE)

    @staticmethod
    @cache
    def named(name: str) -> "Bundle":
        """One of those that are installed."""
        check_known([name], installed_names(), "bundle")
        return Bundle.load(INSTALLED / name)

    @staticmethod
    def load(folder: Path | str) -> "Bundle":
        """Only the manifest must be there: a file that is missing is an error when it is needed."""
        folder = Path(folder).resolve()
        with reading(folder, "bundle"):
            if not (folder / "manifest.json").is_file():
                raise InputError("there is no manifest.json in it")
            content = read_json_object(folder / "manifest.json")
            check_format(content.get("format"), FORMAT)
            manifest = Manifest.model_validate(content)
            files = [*sorted(folder.glob("*.onnx")), *sorted(folder.glob("*.npz"))]
            hashes = {file.name: _short_hash(file.read_bytes()) for file in files}
        source = folder.name if folder.parent == INSTALLED.resolve() else str(folder)
        digest = _short_hash(json.dumps([content, hashes], sort_keys=True).encode())
        return Bundle(source, manifest, hashes, digest)

    @staticmethod
    def recorded(source: str) -> "Bundle":
        """The bundle whose `source` a file has stored."""
        if source in installed_names():
            return Bundle.named(source)
        if not Path(source).is_absolute() or not Path(source).is_dir():
            raise InputError(f"it needs the bundle {source}, which is not on this computer")
        return Bundle.load(source)

    @property
    def folder(self) -> Path:
        return INSTALLED / self.source  # an absolute source stands for itself

    @property
    def name(self) -> str:
        return self.manifest.name

    def has(self, network: str) -> bool:
        return f"{network}.onnx" in self.hashes

    def check_patch_network(self, content_hash: str | None) -> None:
        """Raise `InputError` unless this is the patch network that something was fitted after."""
        if content_hash != self.hashes.get("patch.onnx"):
            raise InputError(
                "it needs the learned features of another patch network; train it again"
            )

    def read(self, name: str) -> bytes:
        """The content of one of its networks or arrays."""
        if name not in self.hashes:
            raise InputError(f"The bundle {self.source} has no {name}.")
        with reading(self.folder / name, "bundle's file"):
            content = (self.folder / name).read_bytes()
            if _short_hash(content) != self.hashes[name]:
                raise InputError("it has changed since the bundle was loaded")
        return content

    def run(self, network: str, rgb: Array) -> list[Array]:
        """The outputs of a network for (count, rows, columns, 3) white-balanced bytes."""
        name = f"{network}.onnx"
        return run_network(self.hashes.get(name, ""), lambda: self.read(name), rgb)


def installed_names() -> list[str]:
    """The default comes first."""
    names = [path.parent.name for path in INSTALLED.glob("*/manifest.json")]
    return sorted(names, key=lambda name: (name != DEFAULT_BUNDLE, name))


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
