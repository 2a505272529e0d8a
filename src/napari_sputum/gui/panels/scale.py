"""The pixel size: asked for once, typed, measured or estimated, and always on view."""

import math
from functools import partial

import napari
from qtpy.QtWidgets import QDoubleSpinBox, QLabel

from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import GUESSED, PIXEL_SIZES, ScaleSource, is_plausible
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.view.placement import Point
from napari_sputum.gui.widgets.basics import choice, row, text
from napari_sputum.gui.widgets.numbers import accept_either_mark, ask_for_number
from napari_sputum.models.scale import estimated_size, rounded
from napari_sputum.project.editor import Reach

TYPICAL = {"20×": 0.5, "40×": 0.25}
REACHES = {
    "For the whole project": "project",
    "For this folder": "folder",
    "For this image only": "image",
}
SOURCES = {
    "user": "",
    "file": "from the file",
    "layer": "from the layer",
    "assumed": "assumed",
    "estimated": "estimated",
}


class ScalePanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.size_box = QDoubleSpinBox()
        self.size_box.setDecimals(4)
        accept_either_mark(self.size_box)
        self.size_box.setRange(0, PIXEL_SIZES[1])
        self.size_box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.size_box.setToolTip("The width of one pixel on the slide. Type it, and press Enter.")
        self.size_box.editingFinished.connect(self.guarded(self._typed))
        self.source = QLabel()
        measure = self.button("Measure", self._measure, "Drag along something of known length.")
        self.add(row(QLabel("Pixel size (µm)"), self.size_box, self.source, measure, wide=1))

        self.question = Panel(napari_viewer)
        self.reach = choice(REACHES, "Images that have a pixel size already keep it.")
        self.guesses = {
            name: self.button(f"Assume {name} ({size:g} µm)", partial(self._set, size, "assumed"))
            for name, size in TYPICAL.items()
        }
        self._estimator, self._estimate = self.session.new_runner(), 0.0
        self.estimate = self.button(
            "",
            lambda: self._set(self._estimate, "estimated"),
            "From the size of the cells. A calibration is better, if you can get one.",
        )
        why = "Nuclear size decides most calls, and this image does not state its scale. "
        why += "Type it above, measure it, or to get started:"
        self.question.add(text(why), self.estimate, row(*self.guesses.values()), self.reach)
        self.share = self.button("Use it for the folder's other images too", self._share)
        self.add(self.question, self.share)
        self.session.opened.connect(self._refresh)
        self.session.settings_changed.connect(self._refresh)
        self.session.live.scale_needed.connect(self._ask)
        self._refresh()

    def _refresh(self) -> None:
        picture = self.session.picture
        size = picture.pixel_size if picture else None
        self.setEnabled(picture is not None)
        self.share.hide()
        self.size_box.setSpecialValueText("unknown")
        self.size_box.setValue(size or 0)
        self.source.setText(SOURCES[picture.scale_source] if picture and size else "")
        self.question.setVisible(picture is not None and size is None)
        self.estimate.hide()
        self._estimator.cancel()
        if picture and size is None:
            bundle = self.session.model.bundle
            self._estimator.submit("", lambda _: estimated_size(picture, bundle), self._offer)

    def _offer(self, estimate: float | None) -> None:
        if estimate is not None and is_plausible(estimate):
            self._estimate = rounded(estimate)
            self.estimate.setText(f"Use the estimate from the cells ({self._estimate:g} µm)")
            self.estimate.show()

    def _ask(self) -> None:
        self.size_box.setFocus()
        self.size_box.selectAll()

    def _typed(self) -> None:
        picture, size = self.session.picture, self.size_box.value()
        if picture and size and abs(size - (picture.pixel_size or 0)) > 6e-5:
            try:
                self._set(size, "user")
            except InputError:
                self._refresh()
                raise

    def _set(self, size: float, source: ScaleSource) -> None:
        self.session.message.emit("")
        picture = self.session.picture
        assert picture
        # A correction to one image must not silently rescale the others, unless they only guess.
        open_question = picture.pixel_size is None or picture.scale_source in GUESSED
        reach: Reach = self.reach.currentData() if open_question else "image"
        self.session.set_pixel_size(size, source, reach)
        self.size_box.clearFocus()  # or the next shortcut key would be typed into it
        self.share.setVisible(reach == "image" and picture.path is not None)

    def _share(self) -> None:
        if picture := self.session.picture:
            self.session.set_pixel_size(picture.scale, picture.scale_source, "folder")

    def _measure(self) -> None:
        self.viewport.pointer.use_tool(self._measured)
        self.session.message.emit("Drag along something of known length, such as a scale bar.")

    def _measured(self, start: Point, end: Point) -> None:
        pixels = math.dist(start, end)
        if pixels < 5:
            raise InputError("Drag a longer line.")
        self.viewport.pointer.use_tool(None)
        question = f"The line is {pixels:.0f} pixels long. How many µm is that?"
        if length := ask_for_number(self, "Pixel size", question, 10, (0.1, 1e5)):
            self._set(round(length / pixels, 4), "user")
