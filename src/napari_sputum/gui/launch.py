"""`napari-sputum [IMAGE or PROJECT]`."""

import gc
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import check_pixel_size

NARROWEST_WINDOW = 1200
"""Pixels. napari's first window is narrower, and the two docks would leave the image no room."""


def open_viewer(target: Path | None, pixel_size: float | None = None) -> tuple[Any, Any]:
    """The viewer and its dock, already at work on the target or the synthetic sample."""
    # The process is ours. Collecting among the libraries' objects would stall it for 200 ms
    # at a time, and by default a worker keeps the window waiting 5 ms at each of its calls.
    gc.disable()
    sys.setswitchinterval(0.001)
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer(title="napari-sputum")
    dock = viewer.window.add_plugin_dock_widget("napari-sputum", "Sputum cytology")[1]
    if (window := dock.window()).width() < NARROWEST_WINDOW:
        window.setGeometry(window.screen().availableGeometry())
        window.showMaximized()
    QApplication.processEvents()  # so that the image is fitted to the canvas as it will be
    gc.freeze()
    gc.enable()

    def freeze_once_more() -> None:
        gc.freeze()
        dock.session.live.analysed.disconnect(freeze_once_more)

    dock.session.live.analysed.connect(freeze_once_more)
    dock.session.live.is_on = True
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
