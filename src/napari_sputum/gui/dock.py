"""The dock, and the stages as docks of their own."""

import html
from functools import partial
from pathlib import Path
from typing import Any

import napari
from qtpy.compat import isalive
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import (
    QDockWidget,
    QFileDialog,
    QLabel,
    QMainWindow,
    QMenu,
    QPushButton,
    QTabWidget,
)

from napari_sputum.core.vocabulary import NOTICE
from napari_sputum.gui.panels.base import Docked, Panel
from napari_sputum.gui.panels.cases import CasesPanel
from napari_sputum.gui.panels.correct import CorrectPanel
from napari_sputum.gui.panels.evaluate import EvaluatePanel
from napari_sputum.gui.panels.export import ExportDialog
from napari_sputum.gui.panels.notices import NoticesPanel
from napari_sputum.gui.panels.overview import OverviewMap
from napari_sputum.gui.panels.paint import PaintPanel
from napari_sputum.gui.panels.project import ProjectPanel
from napari_sputum.gui.panels.review import ReviewPanel
from napari_sputum.gui.panels.scale import ScalePanel
from napari_sputum.gui.panels.specimen import SpecimenPanel
from napari_sputum.gui.panels.status import StatusPanel
from napari_sputum.gui.panels.teach import TeachPanel
from napari_sputum.gui.panels.tune import StagePanel, TunePanel
from napari_sputum.gui.state.jobs import analyze_all, export
from napari_sputum.gui.widgets.basics import choice, row, scrolling, text
from napari_sputum.io.readers.formats import SUFFIXES

CASE_SHARE = 0.52
"""Of the window's width, which the dock takes while it shows a case."""


class SputumDock(Docked):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.column.setContentsMargins(4, 2, 4, 2)
        self.setMinimumWidth(372)
        self.setStyleSheet("QTabBar::tab { min-width: 0; padding: 3px 6px }")
        opener = QPushButton("Open")
        opener.setMenu(menu := QMenu(opener))
        menu.addAction("Folder or project…", self._open_folder)
        menu.addAction("Image or slide…", self._open_file)
        self.images = choice({}, "The project's images.")
        self.images.activated.connect(self.guarded(partial(self.step, 0)))
        self.previous = self.button("‹", partial(self.step, -1), "Previous image.", ",")
        self.next = self.button("›", partial(self.step, 1), "Next image.", ".")
        self.scale, self.status = ScalePanel(napari_viewer), StatusPanel(napari_viewer)
        self.slide = self.button(
            "Analyze slide", self._analyze_slide, "The whole slide, in the background."
        )
        self.all = self.button(
            "Analyze all", self._analyze_all, "Every image of the project, in the background."
        )
        self.export = self.button("Export…", self._export, "Write tables, labels and a report.")
        for button in (self.slide, self.all, self.export):
            self.status.actions_row.addWidget(button)

        self.tune, self.review = TunePanel(napari_viewer), ReviewPanel(napari_viewer)
        self.paint, self.correct = PaintPanel(napari_viewer), CorrectPanel(napari_viewer)
        self.specimen, self.teach = SpecimenPanel(napari_viewer), TeachPanel(napari_viewer)
        self.project, self.evaluate = ProjectPanel(napari_viewer), EvaluatePanel(napari_viewer)
        self.cases, self.overview = CasesPanel(napari_viewer), OverviewMap(napari_viewer)
        self.destroyed.connect(self.overview.deleteLater)
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        pages = {
            "Cases": self.cases,
            "Tune": self.tune,
            "Review": self.review,
            "Annotate": self._sections(
                {"Correct cells": self.correct, "Paint ground truth": self.paint}
            ),
            "Project": self._sections(
                {"Specimen": self.specimen, "Project": self.project, "Model": self.teach}
            ),
            "Evaluate": self.evaluate,
        }
        for title, page in pages.items():
            page.column.setContentsMargins(2, 4, 2, 2)
            self.tabs.addTab(scrolling(page), title)
        notice = text(NOTICE)
        notice.setStyleSheet("font-size: 10px")
        self.undo = self.button("Undo", partial(self._retrace, "undo"), key="Ctrl+Z")
        self.redo = self.button("Redo", partial(self._retrace, "redo"), key="Ctrl+Shift+Z")
        self.header = Panel(napari_viewer)
        self.header.add(
            row(opener, self.previous, self.images, self.next, wide=2), self.scale, self.status
        )
        self.add(self.header)
        self.add(self.tabs, stretch=1)
        self.notices = NoticesPanel(napari_viewer)
        self.add(self.notices, row(notice, self.undo, self.redo, wide=0))
        self._listed: object = None
        self.session.opened.connect(self._refresh)
        self.session.project_changed.connect(self._follow_project)
        self.session.listed.connect(self._show_review)
        self._project: object = None
        self._usual_width = 0
        """That which returns after a case view; 0 outside one."""
        self.show_tab(self.tune)
        self.tabs.currentChanged.connect(self._make_room)
        self.cases.changed.connect(self._make_room)
        self.session.opened.connect(self._go_home)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(384, 2000)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.overview.set_wanted(True)

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        if isalive(self.overview):
            self.overview.set_wanted(False)

    def show_tab(self, panel: Panel) -> None:
        pages = (self.tabs.widget(index) for index in range(self.tabs.count()))
        self.tabs.setCurrentWidget(next(p for p in pages if p and p.isAncestorOf(panel)))

    def _show_review(self) -> None:
        self.show_tab(self.review)

    @property
    def _has_several_specimens(self) -> bool:
        project = self.session.workspace.project
        return bool(project and len(project.catalogue.members) > 1)

    def _go_home(self) -> None:
        """A project of several specimens opens on its worklist."""
        if self.session.workspace.project is not self._project:
            self._project = self.session.workspace.project
            if self._has_several_specimens:
                self.show_tab(self.cases)

    def _make_room(self) -> None:
        """A case view takes the place of the image's controls, and a part of the canvas."""
        is_case, window, frame = self.cases.case.isVisible(), self.window(), self.parentWidget()
        self.header.setVisible(not is_case)
        is_docked = isinstance(window, QMainWindow) and isinstance(frame, QDockWidget)
        if is_docked and is_case != bool(self._usual_width):
            wide = max(frame.width(), round(CASE_SHARE * window.width()))
            width = wide if is_case else self._usual_width
            self._usual_width = frame.width() if is_case else 0
            window.resizeDocks([frame], [width], Qt.Orientation.Horizontal)

    def _sections(self, panels: dict[str, Panel]) -> Panel:
        page = Panel(self.viewer)
        for title, panel in panels.items():
            page.add(QLabel(f"<b>{title}</b>"), panel)
            page.column.addSpacing(8)
        page.column.addStretch()
        return page

    def _follow_project(self) -> None:
        if editor := self.session.workspace.editor:
            for button, title, key in (
                (self.undo, editor.next_undo, "Ctrl+Z"),
                (self.redo, editor.next_redo, "Ctrl+Shift+Z"),
            ):
                what = f"{button.text()} the {title}. " if title else ""
                button.setToolTip(f"<p>{html.escape(what)}Key: {key}</p>")
            if self._listed is not editor.project.catalogue.present:
                self._listed = editor.project.catalogue.present
                self._refresh()

    def _refresh(self) -> None:
        names, picture = self.session.workspace.images, self.session.picture
        if names != [self.images.itemText(index) for index in range(self.images.count())]:
            self.images.clear()
            self.images.addItems(names)
        if picture:
            self.images.setCurrentIndex(self.images.findText(picture.name))
        self.slide.setVisible(bool(picture and picture.is_slide))
        self.all.setVisible(len(names) > 1)
        for widget in (self.previous, self.next, self.images):
            widget.setEnabled(bool(names))
        self.export.setEnabled(picture is not None)

    def step(self, by: int) -> None:
        self.images.setCurrentIndex((self.images.currentIndex() + by) % self.images.count())
        self.session.select(None)
        self.session.open_image(self.images.currentText())

    def _open_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a folder of images"):
            self.session.open_path(Path(folder))

    def _open_file(self) -> None:
        kinds = f"Images ({' '.join(f'*{s} *{s.upper()}' for s in sorted(SUFFIXES))})"
        if name := QFileDialog.getOpenFileName(self, "Open an image or slide", "", kinds)[0]:
            self.session.open_path(Path(name))

    def _analyze_slide(self) -> None:
        analyze_all(self.session, [self.session.picture.name] if self.session.picture else [])
        self.show_tab(self.review)

    def _analyze_all(self) -> None:
        analyze_all(self.session, self.session.workspace.images)
        self.review.scope.setCurrentIndex(1)
        if self._has_several_specimens:
            self.cases.show_worklist()
        self.show_tab(self.cases if self._has_several_specimens else self.review)

    def _export(self) -> None:
        dialog = ExportDialog(self, self.session)
        if dialog.exec():
            export(self.session, *dialog.request())

    def _retrace(self, direction: str) -> None:
        """The key is ours in the whole window, so pass it on to a layer of the user's own."""
        active: Any = self.viewer.layers.selection.active
        theirs = hasattr(active, direction) and not self.viewport.layers.owns(active)
        getattr(active if theirs else self.session, direction)()


class _StageDock(Docked):
    stage: str

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.setMinimumWidth(340)
        self.panel = StagePanel(napari_viewer, self.stage)
        self.panel.column.addStretch()
        self.add(ScalePanel(napari_viewer), StatusPanel(napari_viewer))
        self.add(scrolling(self.panel), stretch=1)
        self.add(NoticesPanel(napari_viewer))


class DetectionDock(_StageDock):
    stage = "detection"


class SegmentationDock(_StageDock):
    stage = "segmentation"


class FeaturesDock(_StageDock):
    stage = "features"


class ClassificationDock(_StageDock):
    stage = "classification"
