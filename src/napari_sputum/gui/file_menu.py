"""Readers and writers for napari's File menu."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import npe2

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
from napari_sputum.gui.view.reader_choice import BUILT_IN, other_readers
from napari_sputum.gui.view.saved_layers import result_in
from napari_sputum.io.images import PROJECT_FOLDER, images_at, open_picture, read_labels
from napari_sputum.io.imports.files import drawn_geojson
from napari_sputum.io.imports.label_images import PAIRED
from napari_sputum.io.tables import write_table

Reader = Callable[[str], list[Any]]
MOST_LAYERS = 16
WRITERS: dict[str, Callable[[Result, Path], None]] = {
    ".geojson": write_geojson,
    ".zip": write_rois,
    ".json": write_coco,
    ".html": write_report,
    ".csv": lambda result, file: write_table(result.table, file),
}
LABEL_WRITERS = {".tif": write_label_tiffs, ".png": write_label_pngs}
NO_RESULT = (
    "Select the 'cells', 'nuclei' or 'calls' layer of an analysed image, or an unchanged copy. "
    "Other labels can be saved as .tif, and other shapes as .csv."
)


def find_reader(path: str | list[str]) -> Reader | None:
    """What is not for us goes to napari's own reader, unless there is a third to choose from."""
    if isinstance(path, str) and (reader := _own_reader(Path(path))):
        return reader
    return _read_with_napari if other_readers(path) == {BUILT_IN} else None


def _read_with_napari(path: str | list[str]) -> list[Any]:
    paths = [path] if isinstance(path, str) else path
    return npe2.read(list(paths), stack=not isinstance(path, str), plugin_name=BUILT_IN)


def _own_reader(file: Path) -> Reader | None:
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


def write_file(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """The format follows the file's extension; without one that we know, it is GeoJSON."""
    file, result = Path(path), result_in(data, attributes)
    suffix = file.suffix.lower()
    if result is None:
        return _write_with_napari(file, data, attributes)
    if suffix in LABEL_WRITERS:
        files = [file.with_suffix(f".{kind}{suffix}") for kind in KINDS]
        for other in files:  # the dialog asked only about the name that was typed
            set_aside(other)
        LABEL_WRITERS[suffix](result, files)
        return list(map(str, files))
    if suffix not in WRITERS:
        set_aside(file := Path(f"{path}.geojson"))
    WRITERS[file.suffix.lower()](result, file)
    return [str(file)]


def _write_with_napari(file: Path, data: Any, attributes: dict[str, Any]) -> list[str]:
    """napari may pick our writer for any layer, which must then be saved as it is."""
    kind, suffix = ("shapes", ".csv") if "shape_type" in attributes else ("labels", ".tif")
    if file.suffix.lower() not in (suffix, ""):
        raise InputError(NO_RESULT)
    writers = npe2.PluginManager.instance().iter_compatible_writers([kind])
    writer = next(one for one in writers if one.plugin_name == BUILT_IN)
    return [str(writer.exec(args=(str(file), data, attributes)))]


def write_folder(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    if (result := result_in(data, attributes)) is None:
        raise InputError(NO_RESULT)
    formats = [name for name in EXPORTS if name != "png" or not result.picture.is_slide]
    api.export(result, Path(path).with_suffix(""), formats)
    return [str(Path(path).with_suffix(""))]
