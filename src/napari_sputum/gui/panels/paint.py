"""Painting ground truth, with the detector and its figures following each stroke."""

import dataclasses
from functools import partial
from typing import Any

import napari
import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel

from napari_sputum.arrays import Array, Box
from napari_sputum.detection.colours import Colours
from napari_sputum.errors import InputError
from napari_sputum.evaluation.metrics import confusion, rates
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.importer import Importer
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.view.layers import label_colours
from napari_sputum.gui.widgets.basics import row, say, text
from napari_sputum.io.projects import Project
from napari_sputum.picture import Picture
from napari_sputum.pipeline import tiles
from napari_sputum.review import edits
from napari_sputum.review.annotations import PAINTS, Annotations

TRUTH, ERRORS = "ground truth", "errors"
PAINT_COLOURS = {
    "background": "#56B4E9",
    "cytoplasm": "#F0E442",
    "nucleus": "#CC79A7",
    "debris": "#999999",
}
KEYS = {"background": "G", "cytoplasm": "C", "nucleus": "N", "debris": "D"}
FIGURES = ("sensitivity", "specificity", "accuracy", "dice")


def swatch(colour: str) -> QIcon:
    pixmap = QPixmap(10, 10)
    pixmap.fill(QColor(colour))
    return QIcon(pixmap)


class PaintPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._showing: tuple[Any, Picture, Box] | None = None
        self._painting: object = None
        self._counted: dict[str, tuple[object, Colours]] = {}
        self._scorer, self._trainer = self.session.helper(), self.session.helper()
        self._soon = QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._commit)
        self._method = self.session.settings.detection.method

        self.importer = Importer(self)
        self.brushes = {}
        grid = QGridLayout()
        for index, name in enumerate(PAINTS):
            button = self.button(
                f"{name.capitalize()} ({KEYS[name]})", partial(self.paint, name), key=KEYS[name]
            )
            button.setIcon(swatch(PAINT_COLOURS[name]))
            grid.addWidget(button, index // 2, index % 2)
            self.brushes[name] = button
        self.draft = self.button(
            "Start from result",
            self._draft,
            "Fill in the model's result as a pale draft, to correct.",
        )
        self.accept = self.button(
            "Accept draft", self._accept, "You have checked the draft: it becomes ground truth."
        )
        bring = self.button(
            "Import…", self.importer.choose, "Read label images or GeoJSON as ground truth."
        )
        self.add(
            text("Pick a class and paint. What is unpainted counts as unknown."),
            grid,
            row(self.draft, self.accept, bring),
        )

        self.figures: dict[tuple[str, str], QLabel] = {}
        table = QGridLayout()
        for column, figure in enumerate(FIGURES, 1):
            table.addWidget(QLabel(figure.capitalize()), 0, column)
            for line, part in enumerate(("cell", "nucleus"), 1):
                table.addWidget(self.figures.setdefault((part, figure), QLabel("–")), line, column)
        table.addWidget(QLabel("Cell"), 1, 0)
        table.addWidget(QLabel("Nucleus"), 2, 0)
        self.errors = QCheckBox("Show errors: missed in blue, extra in orange")
        self.errors.toggled.connect(self._score)
        self.bayes = self.button(
            "Detect with my strokes (Bayes)",
            self._use_bayes,
            "Switch to the Bayes detector, which learns from each stroke.",
        )
        self.training = text()
        self.add(table, self.errors, self.bayes, self.training)
        self.session.opened.connect(self._sync)
        self.session.analysed.connect(self._sync)
        self.session.annotated.connect(self._annotated)
        self.session.settings_changed.connect(self._settings_changed)
        self.destroyed.connect(partial(self.viewport.layers.remove, TRUTH))
        self._settings_changed()

    def paint(self, name: str) -> None:
        self.session.workbook().project.claim()
        self.viewport.use_tool(None)
        layer = self._layer()
        layer.visible, layer.selected_label, layer.mode = True, PAINTS[name], "paint"
        self.viewer.layers.selection.active = layer

    def _layer(self) -> Labels:
        """The ground-truth layer, showing the stored painting of the present window."""
        book, picture, window = self.session.workbook(), self.session.picture, self.session.window
        if not picture or not window.area:
            raise InputError("Zoom in on the slide first.")
        layers, notes = self.viewport.layers, self.session.notes
        layer = layers.get(TRUTH)
        if (
            layer is None
            or self._showing != (book, picture, window)
            or self._painting is not notes.painting
        ):
            if self._soon.isActive():
                self._commit()
            self._showing, self._painting = (book, picture, window), notes.painting
            colours = [
                *PAINT_COLOURS.values(),
                *(f"{colour}70" for colour in PAINT_COLOURS.values()),
            ]
            is_new = layer is None
            layer = layers.show(
                TRUTH,
                Labels,
                notes.painted(window),
                window[:2],
                colormap=label_colours(*colours),
                opacity=0.65,
            )
            self._soon.stop()
            if is_new:
                layer.events.paint.connect(self._stroke)
                layer.events.set_data.connect(self._stroke)  # napari's own undo emits nothing else
        return layer

    def _stroke(self, event: Any) -> None:
        self._soon.start(0)

    def _commit(self) -> None:
        self._soon.stop()
        layer = self.viewport.layers.get(TRUTH)
        if layer is None or self._showing is None or self._showing[0] is not self.session.book:
            return
        book, picture, window = self._showing
        if layer.data.shape != window.shape:
            return
        layer.data[layer.data > 2 * len(PAINTS)] = 0
        before = book.project.annotations(picture)
        if before.painting is not self._painting:
            return  # the layer is about to be refreshed, and must not undo what changed
        notes = before.repainted(layer.data, window)
        if notes.painting != before.painting:
            self._painting = notes.painting
            self.guarded(partial(self.session.edit, notes, picture))()

    def _sync(self) -> None:
        if self._soon.isActive():
            self._commit()
        session, layers = self.session, self.viewport.layers
        if (
            session.picture
            and session.window.area
            and (session.notes.painting or layers.get(TRUTH) is not None)
        ):
            self._layer()
        else:
            self._showing = None
            layers.remove(TRUTH)
        self._score()

    def _annotated(self, image: str) -> None:
        self._sync()
        self._train()

    def _draft(self) -> None:
        if (result := self.session.result) is None:
            raise InputError("Analyze the image first.")
        self.session.edit(edits.draft_painting(result, self.session.notes, self.session.window))
        self.paint("nucleus")
        self.session.said.emit(
            "The pale draft is the model's. It counts as ground truth only once you accept it."
        )

    def _accept(self) -> None:
        self.session.edit(edits.accept_draft(self.session.notes, self.session.window))
        self.session.said.emit("")

    def _score(self) -> None:
        frame, notes, wanted = self.session.frame, self.session.notes, self.errors.isChecked()
        if frame is None or not notes.painting or not frame.window.area:
            self._scorer.cancel()
            self._scored(({}, None, Box(0, 0, 0, 0)))
            return

        def work(request: Request) -> tuple[Any, ...]:
            truths = notes.but(drawn=()).pixel_truth([frame.window])
            if not truths:
                return {}, None, frame.window
            found = {
                "cell": (
                    truths[0].cell,
                    frame.drawing.cells > 0 if frame.mask is None else frame.mask,
                ),
                "nucleus": (truths[0].nucleus, frame.drawing.nuclei > 0),
            }
            errors = np.zeros(frame.window.shape, np.uint8) if wanted else None
            for truth, mask in found.values() if errors is not None else ():
                errors[(truth == 1) & ~mask], errors[(truth == 0) & mask] = 1, 2  # type: ignore[index]
            return (
                {part: rates(confusion(*pair)) for part, pair in found.items()},
                errors,
                frame.window,
            )

        self._scorer.submit("", work, self._scored)

    def _scored(self, answer: tuple[dict[str, dict[str, float]], Array | None, Box]) -> None:
        figures, errors, window = answer
        for (part, figure), label in self.figures.items():
            value = figures.get(part, {}).get(figure, np.nan)
            label.setText("–" if np.isnan(value) else f"{value:.3f}")
        if errors is None:
            self.viewport.layers.remove(ERRORS)
        else:
            colours = label_colours("#0072B2", "#D55E00")
            self.viewport.layers.show(
                ERRORS, Labels, errors, window[:2], colormap=colours, opacity=0.9
            ).editable = False

    def _use_bayes(self) -> None:
        self.session.configure(self.session.settings.changed({"detection.method": "bayes"}))

    def _settings_changed(self) -> None:
        method = self.session.settings.detection.method
        self.bayes.setVisible(method != "bayes")
        if method != self._method:
            self._method = method
            say(self.training, "")
            self._train()

    def _train(self) -> None:
        if self._method == "bayes" and self.session.book and self.session.picture:
            self._trainer.submit("", partial(self._pool, self.session.book.project), self._trained)

    def _pool(self, project: Project, request: Request) -> tuple[Project, Colours | None, str]:
        """The painted colours of all the project's images. Only changed ones are counted again."""
        parts = []
        for name in project.images:
            request.progress(0)
            notes = project.annotations(name)
            if not notes.painting:
                continue
            key = project.hash_of(name)
            if key not in self._counted or self._counted[key][0] is not notes.painting:
                self._counted[key] = notes.painting, _painted_colours(project, name, notes)
            parts.append(self._counted[key][1])
        try:
            colours = Colours.pooled(parts)
        except InputError as error:
            return project, None, str(error) if parts else ""
        return (
            project,
            colours,
            f"The Bayes detector has learned {colours.counts.sum():,} painted pixels "
            f"of {len(parts)} image(s).",
        )

    def _trained(self, answer: tuple[Project, Colours | None, str]) -> None:
        project, colours, message = answer
        model, book = self.session.model, self.session.book
        say(self.training, message)
        if (
            colours
            and book
            and book.project is project
            and not (model.colours and model.colours.digest == colours.digest)
        ):
            seen = model.seen | {
                project.hash_of(name)
                for name in project.images
                if project.annotations(name).painting
            }
            taught = dataclasses.replace(model, colours=colours, seen=seen)
            self.guarded(partial(self.session.use_model, taught, way_back=model.colours is None))()


def _painted_colours(project: Project, name: str, notes: Annotations) -> Colours:
    picture = project.picture(name)
    picture = picture.scaled(picture.pixel_size or 0.25)  # colours do not depend on the scale
    return Colours.summed(
        Colours.count(
            picture.field(truth.box).balanced[truth.cell >= 0], truth.cell[truth.cell >= 0] == 1
        )
        for truth in notes.pixel_truth(tiles(picture))
    )
