"""The Review tab: ranked cells as gallery, table or plot, and a verdict with one key."""

import html
from functools import partial
from typing import Any

import napari
import numpy as np
import pandas as pd
from qtpy.QtCore import QItemSelectionModel, Qt, QTimer
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QSizePolicy, QStackedWidget, QTableView

from napari_sputum.analysis import edits
from napari_sputum.analysis.result import Result
from napari_sputum.core.arrays import Indices
from napari_sputum.core.errors import InputError
from napari_sputum.core.vocabulary import CALLS, CELL_TYPES, FLAGS, PAPER_FEATURES
from napari_sputum.gui.panels.agreement import ERRORS
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.classes import edit_classes
from napari_sputum.gui.panels.paint import TRUTH
from napari_sputum.gui.panels.similar import find_similar
from napari_sputum.gui.panels.teach import retrain
from napari_sputum.gui.panels.verdicts import ARROWS, GROUP_HELP, VerdictPanel
from napari_sputum.gui.state.jobs import catch_up
from napari_sputum.gui.view.stages import STYLES
from napari_sputum.gui.widgets.basics import choice, row, say, text
from napari_sputum.gui.widgets.cell_list import GIVEN, ORDERS, CellList
from napari_sputum.gui.widgets.drawings import Curve, Ranges
from napari_sputum.gui.widgets.gallery import Gallery
from napari_sputum.gui.widgets.scatter import Scatter
from napari_sputum.gui.widgets.selection import SelectionLink
from napari_sputum.gui.widgets.tiles import score_text
from napari_sputum.project.history import cell_history
from napari_sputum.stages.features.shape import contour, turning

FILTERS = (
    {"All cells": "", "Not reviewed": "reviewed:no", "Reviewed": "reviewed:yes"}
    | {f"Called {call}": f"call:{call}" for call in CALLS}
    | {f"Type: {name}": f"type:{name}" for name in CELL_TYPES}
    | {f"Flag: {name}": f"flag:{name}" for name in FLAGS}
)
PAPER_CURVATURE = 50
FILLED_LAYERS = {*STYLES, TRUTH, ERRORS}
"""They would hide the chromatin that a verdict goes by."""
MOST_AT_ONCE = 10_000
"""Cells that one key can give a verdict, or one lasso catch."""


class ReviewPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.cells = CellList(self)
        self._recaller = self.session.new_runner()
        self._stale = True
        self._failures: dict[str, str] | None = None
        """Of the last catching up; None while that goes on."""
        self.coverage, self.history = text(), text()
        self.coverage.setStyleSheet("border-left: 3px solid #E69F00; padding-left: 3px")
        self.coverage.hide()
        self.history.setStyleSheet("font-size: 10px")
        self.history.setWordWrap(False)
        self.scope = choice({"This image": False, "Whole project": True}, "Whose cells to list.")
        self.order = choice(ORDERS, "Which cells come first.")
        self.filter = choice(FILTERS, "Which cells to list.")
        self.view = choice({"Gallery": 0, "Table": 1, "Scatter plot": 2})
        self.scope.currentIndexChanged.connect(self._recall)
        self.order.activated.connect(self._arrange)
        self.filter.currentIndexChanged.connect(self._arrange)

        self.gallery, self.scatter = (
            Gallery(self.cells, self.session.new_runner()),
            Scatter(self.cells),
        )
        self.table = QTableView()
        self.table.setModel(self.cells)
        self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.DescendingOrder)
        self.table.setSortingEnabled(True)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(20)
        # With the table's selection, the header would go through all its rows at each paint.
        self.table.horizontalHeader().setSelectionModel(QItemSelectionModel(self.cells, self))
        self.pages = QStackedWidget()
        # It shrinks before the tab would scroll.
        self.pages.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.pages.setMinimumHeight(self.gallery.minimumHeight())
        for page in (self.gallery, self.table, self.scatter):
            self.pages.addWidget(page)
        self.view.currentIndexChanged.connect(self._show_page)
        self.gallery.doubleClicked.connect(self.guarded(self._toggle_group))
        self._links = [SelectionLink(view, self.cells) for view in (self.gallery, self.table)]
        for link in self._links:
            link.picked.connect(self._go_to_current)
        self.scatter.plot.picked.connect(self._pick_many)
        for key, step in ARROWS.items():
            self.viewport.keys.bind(key, self.gallery, partial(self._move, *step))
        select_all = QShortcut(QKeySequence.StandardKey.SelectAll, self, self._select_all)
        select_all.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)

        self.about = text()
        self.about.setWordWrap(False)
        self.ranges = Ranges(["nucleus_area_um2", *PAPER_FEATURES[:1], *PAPER_FEATURES[2:]])
        self.curvature = Curve("Curvature", PAPER_CURVATURE)
        self.curvature.setToolTip(
            "Curvature along the nucleus's contour. The dotted line is the paper's 50°."
        )
        self.details = Panel(napari_viewer)
        self.details.add(self.about, row(self.ranges, self.curvature, wide=0), self.history)
        self.verdicts = VerdictPanel(napari_viewer, self.judge)
        self.group = self.button("Group", self._toggle_group, GROUP_HELP, "O")
        self._own_classes: list[str] = []
        self.retrain = self.button(
            "Retrain", partial(retrain, self.session), "Teach the model your verdicts.", "T"
        )
        self.similar = self.button(
            "Similar",
            partial(find_similar, self.session),
            "List the project's cells that look most like this one.",
            "F",
        )
        new = self.button(
            "Classes…", partial(edit_classes, self, self.session), "Your own, such as eosinophil."
        )
        self.add(row(self.scope, self.order), row(self.filter, self.view), self.coverage)
        self.add(self.pages, stretch=1)
        self.add(
            self.details,
            self.verdicts,
            row(self.verdicts.clear, self.group, new, self.similar, self.retrain),
        )

        self.cells.modelReset.connect(self._find_current)
        self.cells.selection_changed.connect(self._show_selection)
        self.session.results.changed.connect(self._reload)
        self.session.opened.connect(self._opened)
        self.session.settings_changed.connect(self._recall)
        self.session.annotated.connect(self._annotated)
        self.session.selected.connect(self._selected)
        self.session.listed.connect(self._list)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        QTimer.singleShot(0, self.gallery.setFocus)  # after the tab has handed focus on
        self.viewport.layers.conceal("review", FILLED_LAYERS.__contains__)
        if self._stale:
            self._recall()

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self.viewport.layers.conceal("review", None)
        if self._recaller.current and not event.spontaneous():
            self._recaller.cancel()
            self._stale = True

    def _recall(self) -> None:
        """Bring the other images' results up to date, as far as that needs no new analysis."""
        self._stale = not (self.isVisible() and self.session.picture)
        self._add_own_classes()
        if self.isVisible() and self.scope.currentData() and self.session.picture:
            catch_up(self.session, self._recaller, self._caught_up)
        else:
            self._recaller.cancel()
            self._reload()
        self._failures = None
        self._show_coverage()

    def _opened(self) -> None:
        if self._stale and self.isVisible():
            self._recall()
        self._reload()

    def _caught_up(self, failures: dict[str, str]) -> None:
        self._failures = failures
        self._show_coverage()

    def _show_coverage(self) -> None:
        """A part of the project must never pass for the whole."""
        project, message = self.session.workspace.project, ""
        if project and self.scope.currentData():
            done, missing = len(self.session.results.current()), len(project.catalogue.missing)
            if done < (total := len(project.images) + missing):
                message = f"{done:,} of {total:,} analysed."
                message += f" {missing:,} missing: see the Project tab." if missing else ""
                if self._failures is None or self.session.job.current:
                    message += " The rest follow."
                elif failed := [
                    m for n, m in self._failures.items() if n in project.catalogue.present
                ]:
                    message += f" {len(failed):,} failed. The first: {failed[0]}"
        say(self.coverage, message)

    def _reload(self) -> None:
        if not self.isVisible():
            self._stale = True
            return
        self._show_coverage()
        session = self.session
        results = dict(sorted(session.results.latest.items())) if self.scope.currentData() else {}
        if session.result and session.result.picture.name not in results:
            results[session.result.picture.name] = session.result
        listed = self.cells.results
        if results.keys() != listed.keys() or not all(
            result.shares_scores_with(listed[name]) for name, result in results.items()
        ):
            self.cells.load(list(results.values()))

    def _show_page(self, index: int) -> None:
        """The table and the plot show every cell."""
        self.pages.setCurrentIndex(index)
        self.cells.folds_groups = self.pages.currentWidget() is self.gallery
        self.group.setEnabled(self.cells.folds_groups)
        self.cells.arrange()

    def _toggle_group(self) -> None:
        tile = None if self.cells.current is None else self.cells.tile(self.cells.current)
        if tile is None or not tile.result.cluster_ids[tile.row]:
            raise InputError("Select a group first.")
        if (position := self.cells.toggle_group(tile.result.picture.name, tile.row)) is not None:
            self.pick(position)

    def _arrange(self) -> None:
        self.cells.arrange(self.order.currentData(), self.filter.currentData())
        self.gallery.verticalScrollBar().setValue(0)
        self.pages.currentWidget().setFocus()

    def _list(self, title: str, cells: pd.DataFrame) -> None:
        """Show these cells alone, under a filter of their own."""
        self.cells.given = cells
        if (index := self.filter.findData(GIVEN)) < 0:
            self.filter.addItem(title, GIVEN)
            index = self.filter.count() - 1
        self.filter.setItemText(index, title)
        self.filter.setCurrentIndex(index)
        self.scope.setCurrentIndex(self.scope.findData(True))
        self._arrange()

    def _annotated(self, images: list[str]) -> None:
        for result in filter(None, map(self.session.result_of, images)):
            self.cells.update_verdicts(result)
        is_behind = any(self.session.result_of(image) is None for image in images)
        if is_behind and self.scope.currentData() and not self._recaller.current:
            self._recall()
        self._show_selection()

    def pick(self, position: int) -> None:
        self.cells.select([position])
        self._go_to_current()

    def _pick_many(self, positions: Indices) -> None:
        if len(positions) > MOST_AT_ONCE:
            self.session.message.emit(f"Draw around at most {MOST_AT_ONCE:,} cells.")
        else:
            self.cells.select(positions)
            self._go_to_current()

    def _select_all(self) -> None:
        self.cells.select(np.arange(len(self.cells)), self.cells.current)
        if self.session.selected_cell() is None:
            self._go_to_current()

    def _move(self, down: int, right: int) -> None:
        if len(self.cells):
            current = self.cells.current
            position = 0 if current is None else current + down * self.gallery.across + right
            self.pick(min(max(position, 0), len(self.cells) - 1))

    def _go_to_current(self) -> None:
        current = self.cells.current
        selection = None if current is None else self.cells.selection_at(current)
        self.viewport.take_keys()
        self.session.select(selection, go_there=selection is not None)

    def _position_of_selected_cell(self) -> int | None:
        found = self.session.selected_cell()
        return self.cells.position_of(found[0].picture.name, found[1]) if found else None

    def _selected(self, is_from_list: bool) -> None:
        """A click on the canvas selects that cell alone."""
        found = None if is_from_list else self.session.selected_cell()
        if found and self.cells.is_folded(found[0].picture.name, found[1]):
            self.cells.toggle_group(found[0].picture.name, found[1])
        if is_from_list and self.cells.selected_count > 1:
            self._show_selection()
        else:
            position = self._position_of_selected_cell()
            self.cells.select([] if position is None else [position])
        for link in self._links:
            link.reveal()

    def _find_current(self) -> None:
        """After the list has been sorted, filtered or loaded again."""
        position, many = self._position_of_selected_cell(), np.flatnonzero(self.cells.is_selected)
        alone = [] if position is None else [position]
        self.cells.select(many if len(many) > 1 else alone, position)

    def _show_selection(self) -> None:
        if found := self.session.selected_cell():
            self._describe(*found)
        else:
            hint = f"{len(self.cells):,} listed. Click one, or press an arrow key."
            self.about.setText(hint if len(self.cells) else "")
            self.history.clear()
            self.ranges.plot({}, np.zeros(0))
            self.curvature.plot(np.zeros(0))
        if (count := self.cells.reached_count) > 1:
            self.about.setText(f"{count:,} cells selected. A verdict goes to them all.")

    def _describe(self, result: Result, number: int) -> None:
        cell = {name: values[number] for name, values in result.arrays.items()}
        note = self.cells.note(result.picture.name, number)
        headline = f"{score_text(cell['score'])} {cell['call']} {note}".strip()
        reasons = [cell["cell_type"], cell.get("rules_fired", ""), cell["flags"]]
        self.about.setText(" · ".join(filter(None, [headline, *reasons])))
        self.about.setToolTip(
            " ".join(
                [cell.get("rules_fired", ""), *(FLAGS[f] for f in cell["flags"].split("; ") if f)]
            )
        )
        project = self.session.workspace.require_editor().project
        image = project.id_of(result.picture)
        events = cell_history(project.catalogue, image, result.cells.outlines[number])
        self.history.setText(" ← ".join(map(str, events[::-1])))
        self.history.setToolTip("<br>".join(html.escape(str(event)) for event in events))
        names = self.ranges.names
        self.ranges.plot(
            {name: cell[name] for name in names},
            result.model.reference_for(result.settings).ranges(names),
        )
        scale = result.picture.scale
        outline = contour(result.cells.outlines[number].parts.copy(), scale)
        self.curvature.plot(turning(*outline, result.settings.features.curvature_step / scale))

    def judge(self, label: str | None) -> None:
        """Give the selected cells a verdict, and move on to the next that has none."""
        notes = self.session.workspace.annotations
        self.session.edit_together(
            {
                result.picture: edits.judge(result, notes(result.picture), rows, label)
                for result, rows in self._to_judge()
            }
        )
        if label and (position := self.cells.current) is not None:
            waiting = np.flatnonzero(
                self.cells.columns["verdict"][self.cells.order[position:]] == ""
            )
            if len(waiting):
                self.pick(position + int(waiting[0]))

    def _to_judge(self) -> list[tuple[Result, list[int]]]:
        if self.cells.reached_count > MOST_AT_ONCE:
            raise InputError(f"One verdict can go to at most {MOST_AT_ONCE:,} cells.")
        if selected := self.cells.selected_rows():
            return selected
        if found := self.session.selected_cell():  # on the canvas, though the filter hides it
            return [(found[0], [found[1]])]
        raise InputError("Select a cell first.")

    def _add_own_classes(self) -> None:
        wanted = list(self.session.workspace.classes)
        if wanted == self._own_classes:
            return
        self._own_classes = wanted
        while self.filter.count() > len(FILTERS):
            self.filter.removeItem(len(FILTERS))
        for name in wanted:
            if name not in CELL_TYPES:
                self.filter.addItem(f"Type: {name}", f"type:{name}")
