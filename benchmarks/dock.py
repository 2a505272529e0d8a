"""The dock: the delay from each action to the updated layer, and how long the window is blocked."""

import dataclasses
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QDialog

from benchmarks.common import CROP, CROWDED, FIELD, SLIDE, header, line
from benchmarks.window import Window
from napari_sputum import Settings
from napari_sputum.analysis import edits
from napari_sputum.gui.panels.export import FORMATS
from napari_sputum.gui.panels.tune import HELPFUL_LAYER
from napari_sputum.gui.state.jobs import export

START = """
import time, napari
viewer = napari.Viewer()
start = time.perf_counter()
viewer.window.add_plugin_dock_widget("napari-sputum", "Sputum cytology")
print(time.perf_counter() - start)
"""
# Values that never repeat, so that no cache flatters the result.
CONTROLS = [
    ("paper", "detection.loss_ratio", itertools.count(2.2, 0.2)),
    ("paper", "detection.colour_space", itertools.cycle(["hsv", "lab", "ycbcr", "rgb"])),
    ("paper", "segmentation.range_bandwidth", itertools.count(12.5, 0.5)),
    ("paper", "classification.sigma", itertools.count(0.62, 0.02)),
    ("default", "detection.cell_threshold", itertools.count(0.3, 0.011)),
    ("default", "segmentation.nucleus_threshold", itertools.count(0.41, 0.02)),
    ("default", "features.curvature_step", itertools.count(2.1, 0.1)),
    ("default", "classification.threshold", itertools.count(0.2, 0.05)),
]
LAUNCH = """
import time
start = time.perf_counter()
from benchmarks.window import Window
window = Window(None)
print(time.perf_counter() - start - 0.5, window.longest_block)  # less the two pauses of settling
"""


def _median(
    window: Window, action: Callable[[], object], done: Callable[[], bool] | None = None
) -> np.ndarray:
    return np.median([window.time(action, done) for _ in range(4)][1:], axis=0)


def _controls(window: Window) -> dict[str, np.ndarray]:
    session, dock, layers = window.session, window.dock, window.dock.viewport.layers
    times = {}
    for preset, key, values in CONTROLS:
        session.configure(Settings.preset(preset))
        stage = key.split(".")[0]
        dock.tune.sections[stage].expand()
        window.settle()
        mask, before = layers.get(HELPFUL_LAYER.get(stage, "cells")), []

        def move(key=key, values=values, mask=mask, before=before) -> None:
            before[:] = [mask.data]
            session.configure(session.settings.changed({key: next(values)}))

        if stage in HELPFUL_LAYER:
            times[f"`{key}`, to the mask"] = _median(
                window, move, lambda mask=mask, before=before: mask.data is not before[0]
            )
        times[f"`{key}`, to the calls"] = _median(window, move)
        dock.tune.sections[stage].collapse()
    return times


def _edits(window: Window) -> dict[str, np.ndarray]:
    session, dock, layers = window.session, window.dock, window.dock.viewport.layers
    times = {}
    dock.show_tab(dock.correct)
    dock.paint.paint("nucleus")
    spots = iter(range(50, 900, 20))
    times["A stroke, stored and scored"] = _median(
        window, lambda: layers.get("ground truth").paint((next(spots), 50), 3)
    )
    times["Deleting a cell"] = _median(
        window, lambda: dock.correct._delete(*[tuple(session.result.cells.centres[0])] * 2)
    )
    dock.show_tab(dock.review)
    window.settle()
    dock.review.pick(0)
    labels = itertools.cycle(["benign", "malignant"])
    times["A verdict, to the next cell"] = _median(window, lambda: dock.review.judge(next(labels)))
    for label, rows in (("benign", range(0, 40, 2)), ("malignant", range(1, 40, 2))):
        session.edit(edits.judge(session.result, session.notes, list(rows), label))
    times["Saving"] = _median(
        window,
        lambda: (
            session.workspace.editor.annotate(
                session.picture, edits.judge(session.result, session.notes, [0], next(labels))
            ),
            session.workspace.flush(),
        ),
    )
    times["Retraining, to the proposal"] = _median(window, dock.review.retrain.click)
    dock.teach.bundled.click()
    window.settle()
    times["Evaluating"] = _median(window, dock.evaluate.run.click)
    assert dock.evaluate.window_of_findings.isVisible(), dock.notices.message.text()
    for dialog in dock.findChildren(QDialog):
        dialog.close()
    times["Exporting every format"] = _export(window, list(FORMATS))
    dock.show_tab(dock.tune)
    return times


def _export(window: Window, formats: list[str]) -> tuple[float, float]:
    session = window.session
    with tempfile.TemporaryDirectory() as out:
        times = window.time(lambda: export(session, [session.picture.name], Path(out), formats))
    assert "Exported 1 " in window.dock.notices.message.text(), window.dock.notices.message.text()
    return times


def _gallery(window: Window) -> None:
    review, result = window.dock.review, window.session.result
    window.dock.show_tab(window.dock.review)
    window.settle()
    copies = result.cells.take(np.arange(50_000) % len(result.cells))
    copies.table["shared_border"] = 0.0  # copies lie on one another, but are no group
    many = dataclasses.replace(result, cells=copies).scored()
    line("Listing 50,000 cells", *window.time(lambda: review.cells.load([many]), lambda: True))
    bar = review.gallery.verticalScrollBar()
    line(
        "Scrolling them by a page",
        *_median(window, lambda: bar.setValue(bar.value() + bar.pageStep()), lambda: True),
    )
    review.view.setCurrentIndex(2)
    line("Plotting them", *_median(window, review.scatter.plot.repaint))
    review.view.setCurrentIndex(0)


def run() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NAPARI_SPUTUM_HOME"] = scratch
        for path in (CROP, FIELD, CROWDED, SLIDE):
            shutil.copyfile(path, Path(scratch, path.name))
        starts = [
            float(subprocess.check_output([sys.executable, "-c", START]).split()[-1])
            for _ in range(2)
        ]
        launches = [
            subprocess.check_output([sys.executable, "-c", LAUNCH], env=os.environ | cache).split()[
                -2:
            ]
            for cache in [{"NUMBA_CACHE_DIR": str(Path(scratch, "compiled"))}] * 2
        ]
        window = Window(Path(scratch, FIELD.name), 0.25)
        plain = _controls(window) | _edits(window)
        opening = window.time(lambda: window.session.open_image(CROWDED.name))
        crowded = _controls(window) | _edits(window)
        window.session.configure(Settings(), single_cell=True)
        window.session.open_path(Path(scratch, CROP.name), 0.201)
        window.settle()
        crop = _controls(window)
        window.session.configure(Settings(), single_cell=False)
        window.session.open_image(CROWDED.name)
        header("In the dock", "Crop", "Field", "Longest block", "Crowded field", "Longest block")
        for action in plain:
            line(action, crop.get(action, [""])[0], *plain[action], *crowded[action])
        header("In the dock", "Time", "Longest block")
        line("First launch, which compiles, to the analysed sample", *map(float, launches[0]))
        line("A later launch", *map(float, launches[1]))
        line("Added to napari's start", min(starts), "")
        line("Opening and analysing the crowded field", *opening)
        _gallery(window)
        line("Opening the slide", *window.time(lambda: window.session.open_image(SLIDE.name)))
        line("Previewing a region of it", *window.time(window.dock.status.analyze.click))
        line("Analysing all of it", *window.time(window.dock.slide.click))
        cells = iter(range(1, 99))
        shown = window.dock.viewport.layers

        def arrived() -> bool:
            _, y, x = window.session.selection
            return bool(shown.get("cells").get_value((y, x), world=True)) and window.is_idle()

        line(
            "Going to one of its cells",
            *_median(window, lambda: window.dock.review.pick(next(cells)), arrived),
        )
        line("A verdict on it", *_median(window, lambda: window.dock.review.judge("benign")))
        for name in ("report", "geojson", "imagej", "coco"):
            line(f"Exporting it, with `{name}`", *_export(window, [name]))
        window.session.close()
        window.viewer.close()
