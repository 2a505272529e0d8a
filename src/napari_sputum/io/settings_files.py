"""`settings.json`: all that is needed to repeat a run."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from napari_sputum import __version__
from napari_sputum.core.archives import check_format
from napari_sputum.core.atomic import write_text
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.json_files import read_json_object
from napari_sputum.core.picture import check_pixel_size
from napari_sputum.io.models import read_model
from napari_sputum.models.bundle import FIRST_BUNDLE, Bundle
from napari_sputum.stages.settings import Settings

FORMAT = 2


class Recipe(NamedTuple):
    settings: Settings
    pixel_size: float | None = None
    single_cell: bool = False
    model: Path | None = None
    bundle: Bundle | None = None
    """The one that the settings suit; by default, the default."""


def save_recipe(recipe: Recipe, path: Path, notes: dict[str, Any] | None = None) -> None:
    """`notes` are for people. The model must lie beside the file."""
    content = {
        "format": FORMAT,
        **recipe.settings.model_dump(),
        "pixel_size_um": recipe.pixel_size,
        "single_cell": recipe.single_cell,
        "model": recipe.model and recipe.model.name,
        "bundle": (recipe.bundle or Bundle.default()).source,
        "about": {"version": __version__, **(notes or {})},
    }
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def load_recipe(path: Path, given: Bundle | None = None, otherwise: Bundle | None = None) -> Recipe:
    """For the bundle `given`, else the file's own, else `otherwise`, else the default.

    Settings that the file leaves out keep the bundle's defaults.
    """
    with reading(path, "settings file"):
        content = read_json_object(path)
        check_format(version := content.pop("format", FORMAT), FORMAT)
        about, source = content.pop("about", None), content.pop("bundle", None)
        size, model = content.pop("pixel_size_um", None), content.pop("model", None)
        single_cell = content.pop("single_cell", False)
        if not isinstance(single_cell, bool):
            raise InputError("single_cell must be true or false")
        try:
            own = Bundle.recorded(source) if source else None
        except InputError:
            if not given:
                raise
            own = None
        if version == 1 and (model or _names_first_networks(about)):
            own = Bundle.named(FIRST_BUNDLE)
        elif model and not own and not given:
            own = read_model(path.parent / model).bundle
        bundle = given or own or otherwise or Bundle.default()
        origin = Bundle.named(FIRST_BUNDLE) if version == 1 else own or bundle
        return Recipe(
            Settings.for_bundle(origin).overlaid(content).carried_over(origin, bundle),
            _pixel_size(size),
            single_cell,
            model and path.parent / model,
            bundle,
        )


def _pixel_size(stated: object) -> float | None:
    if stated is None:
        return None
    try:
        size = float(str(stated))
    except ValueError as error:
        raise InputError(f"pixel_size_um must be a number such as 0.25, not {stated}") from error
    return check_pixel_size(size)


def _names_first_networks(about: Any) -> bool:
    hashes = about.get("hashes", {}) if isinstance(about, dict) else {}
    return bool(hashes.get("patch.onnx") == Bundle.named(FIRST_BUNDLE).hashes["patch.onnx"])
