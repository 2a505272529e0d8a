"""Readers and writers for napari's File menu."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

from napari_sputum import api
from napari_sputum.analysis.result import Result
from napari_sputum.core.atomic import set_aside
from napari_sputum.core.errors import InputError, NotAStain
from napari_sputum.core.vocabulary import EXPORTS
from napari_sputum.exports.coco import write_coco
from napari_sputum.exports.geojson import write_geojson
from napari_sputum.exports.imagej import write_rois
from napari_sputum.exports.labels import KINDS, write_label_tiffs
from napari_sputum.exports.png import write_label_pngs
from napari_sputum.exports.report import write_report
from napari_sputum.gui.samples import LayerData
from napari_sputum.gui.view.layer_data import OURS, layer_data
from napari_sputum.io.images import PROJECT_FOLDER, images_at, open_picture, read_labels
from napari_sputum.io.imports.files import drawn_geojson
from napari_sputum.io.imports.label_images import PAIRED
from napari_sputum.io.tables import write_table

Reader = Callable[[str], list[Any]]
MOST_LAYERS = 16


def find_reader(path: str | list[str]) -> Reader | None:
    if not isinstance(path, str):
        return None
    file = Path(path)
    if file.suffix.lower() == ".geojson":
        return _read_geojson
    if PAIRED.search(file.name):
        return _read_labels
    if file.is_dir() and file.suffix.lower() != ".zarr":
        return (
            _open_project
            if file.name == PROJECT_FOLDER or (file / PROJECT_FOLDER).exists()
            else None
        )
    return None if _is_for_other_readers(file) else _read_slide


def _is_for_other_readers(file: Path) -> bool:
    """Grey and fluorescent images are. What else is wrong with a file is said when it is read."""
    for address in images_at(file)[:MOST_LAYERS]:
        try:
            open_picture(address).check()
        except NotAStain:
            continue
        except InputError:
            pass
        return False
    return True


def _read_slide(path: str) -> LayerData:
    """A layer for each scene."""
    addresses = images_at(Path(path))
    if len(addresses) > MOST_LAYERS:
        raise InputError(f"{Path(path).name} holds {len(addresses)} scenes. Open it in the dock.")
    return [(*layer_data(open_picture(address)), "image") for address in addresses]


def _open_project(path: str) -> list[tuple[None]]:
    viewer = napari.current_viewer()
    assert viewer is not None
    viewer.window.add_plugin_dock_widget("napari-sputum", "Sputum cytology")[1].session.open_path(
        Path(path)
    )
    return [(None,)]


def _as_truth(labels: Any, path: Path) -> LayerData:
    """The dock sees the metadata, and offers to make the file the open image's ground truth."""
    return [(labels, {"name": path.name, "metadata": {OURS: {"truth": path}}}, "labels")]


def _read_labels(path: str) -> LayerData:
    return _as_truth(read_labels(Path(path)), Path(path))


def _read_geojson(path: str) -> LayerData:
    return _as_truth(drawn_geojson(Path(path)), Path(path))


def _result_of(attributes: dict[str, Any]) -> Result:
    result: Result | None = attributes["metadata"].get(OURS, {}).get("result", lambda: None)()
    if result is None:
        raise InputError("Select the 'cells', 'nuclei' or 'calls' layer of an analysed image.")
    return result


def write_file(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """The format follows the file's extension."""
    file, result = Path(path), _result_of(attributes)
    suffix = file.suffix.lower()
    if suffix in (".tif", ".png"):
        files = [file.with_suffix(f".{kind}{suffix}") for kind in KINDS]
        for other in files:  # the dialog asked only about the name that was typed
            set_aside(other)
        (write_label_tiffs if suffix == ".tif" else write_label_pngs)(result, files)
        return list(map(str, files))
    writers: dict[str, Callable[[Result, Path], None]] = {
        ".geojson": write_geojson,
        ".zip": write_rois,
        ".json": write_coco,
        ".html": write_report,
        ".csv": lambda result, file: write_table(result.table, file),
    }
    writers[suffix](result, file)
    return [path]


def write_folder(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    result = _result_of(attributes)
    formats = [name for name in EXPORTS if name != "png" or not result.picture.is_slide]
    api.export(result, Path(path).with_suffix(""), formats)
    return [str(Path(path).with_suffix(""))]
