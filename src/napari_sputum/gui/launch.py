"""`napari-sputum [IMAGE or PROJECT]`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from napari_sputum.errors import InputError
from napari_sputum.picture import check_pixel_size


def open_viewer(target: Path | None, pixel_size: float | None = None) -> tuple[Any, Any]:
    """The viewer and its dock, already at work on the target or the synthetic sample."""
    import napari

    viewer = napari.Viewer(title="napari-sputum")
    dock = viewer.window.add_plugin_dock_widget("napari-sputum", "Sputum cytology")[1]
    dock.session.live = True
    if target:
        dock.session.open_path(target, pixel_size)
    else:
        viewer.open_sample("napari-sputum", "synthetic")
    return viewer, dock


def launch(target: Path | None, pixel_size: float | None) -> None:
    if pixel_size is not None:
        check_pixel_size(pixel_size)
    if not any(map(find_spec, ("PyQt6", "PySide6"))):
        raise InputError("The window needs Qt: install napari-sputum with its 'all' extra.")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & set(
        os.environ
    ):
        raise InputError(
            "There is no display to open a window on. 'napari-sputum analyze' needs none."
        )
    import napari

    _kept_alive = open_viewer(target, pixel_size)
    napari.run()
