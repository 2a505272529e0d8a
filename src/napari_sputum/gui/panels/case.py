"""The case view: one specimen's most telling cells and its findings, on one screen."""

from functools import partial
from typing import Any

import napari
from qtpy.QtCore import Signal

from napari_sputum.analysis import edits
from napari_sputum.analysis.result import Result
from napari_sputum.analysis.telling import GROUPS, KINDS, MACROPHAGES, telling_cells
from napari_sputum.core.errors import InputError
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.opinion import OpinionPanel
from napari_sputum.gui.panels.review import FILLED_LAYERS
from napari_sputum.gui.panels.verdicts import ARROWS, GROUP_HELP, VerdictPanel
from napari_sputum.gui.state.jobs import analyze_all
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.state.session import Selection
from napari_sputum.gui.widgets.basics import row, text
from napari_sputum.gui.widgets.board import Board
from napari_sputum.gui.widgets.findings import Findings
from napari_sputum.gui.widgets.tiles import Tile
from napari_sputum.project.catalogue import Catalogue
from napari_sputum.project.project import Project

PER_ROW = 60
Loaded = tuple[dict[str, Result], list[list[Tile]] | None]
"""The results by name, and new rows unless the old ones still hold."""


def _rows(results: dict[str, Result], own_classes: dict[str, Any]) -> list[list[Tile]]:
    rows = []
    for kind, cells in telling_cells(results.values(), own_classes, PER_ROW).items():
        tile_of = Tile.of_cell if kind == MACROPHAGES else Tile.of_group
        rows.append([tile_of(results[cell.image], cell.cell_id - 1) for cell in cells])
    return rows


def _title(rows: list[list[Tile]], number: int) -> str:
    """Nothing is in two rows, so a count may leave out cells of its kind that are shown above."""
    kind, count = KINDS[number], len(rows[number])
    above = [tile for tiles in rows[:number] for tile in tiles if tile.is_group or kind != GROUPS]
    if count == PER_ROW:
        return f"{kind.capitalize()}: the first {count}"
    if above:
        return f"{kind.capitalize()}: {count or 'no'} more"
    return f"{kind.capitalize()}: {count or 'none'}"


class CasePanel(Panel):
    """It shows the specimen of the image on the canvas, and holds its cells only while on view."""

    closed = Signal()

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.specimen = ""
        self._project: Project | None = None
        self._needs_image = False
        self._results: dict[str, Result] = {}
        self._loader = self.session.new_runner()
        self.name, self.about = text(), text()
        self.name.setStyleSheet("font-size: 17px; font-weight: bold")
        for label in (self.name, self.about):
            label.setWordWrap(False)
        self.back = self.button("‹ Worklist", self.closed.emit, "All specimens.", "W")
        self.analyze = self.button("Analyze", self._analyze, "The images that have no result.")
        self.board = Board(len(KINDS), self.session.new_runner())
        self.findings, self.opinion = Findings(), OpinionPanel(napari_viewer)
        self.verdicts = VerdictPanel(napari_viewer, self.judge)
        self.group = self.button("Group (O)", self._toggle_group, GROUP_HELP, "O")
        self._side = Panel(napari_viewer)
        self._side.add(self.findings, self.analyze)
        self._side.column.addSpacing(6)
        self._side.add(self.opinion)
        self._side.column.addStretch(1)
        self.add(row(self.back, self.name, wide=1))
        self.add(row(self.board, self._side, wide=0), stretch=1)
        self.add(self.about, row(self.verdicts, self.verdicts.clear, self.group, wide=0))
        for key, step in ARROWS.items():
            self.viewport.keys.bind(key, self.board, partial(self.board.step, *step))
        self.board.picked.connect(self._go_to_tile)
        self.board.double_clicked.connect(self.guarded(self._toggle_group))
        session = self.session
        for signal in (session.opened, session.results.changed, session.project_changed):
            signal.connect(self._update)
        session.tallies.changed.connect(self._show_findings)
        session.selected.connect(self._selected)

    @property
    def _catalogue(self) -> Catalogue:
        return self.session.workspace.require_editor().project.catalogue

    def _names(self) -> list[str]:
        """Of the specimen's images that can be opened."""
        catalogue = self._catalogue
        members = catalogue.members.get(self.specimen, [])
        return [catalogue.name_of(image) for image in members if image not in catalogue.missing]

    def _specimen_on_canvas(self) -> str:
        project, picture = self.session.workspace.project, self.session.picture
        return project.catalogue.specimen_of(project.id_of(picture)) if project and picture else ""

    def open(self, specimen: str) -> None:
        """Call it before the panel is shown: another patient's image leaves the canvas at once."""
        self.specimen, session = specimen, self.session
        self._project = session.workspace.project
        session.opener.cancel()
        if self._specimen_on_canvas() != specimen:
            if (layer := self.viewport.layers.image) is not None:
                layer.visible = False  # closing leaves a layer of the user's own where it is
            session.select(None)
            session.close_image()
        session.message.emit("")
        self._needs_image = session.picture is None

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.viewport.layers.conceal("case", FILLED_LAYERS.__contains__)
        self._update()
        self.board.setFocus()

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        self.viewport.layers.conceal("case", None)
        if not event.spontaneous():
            self._empty()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._side.setFixedWidth(max(176, self.width() // 6))

    def _empty(self) -> None:
        self._loader.cancel()
        self._results = {}
        self.board.fill([[] for _ in KINDS])
        for title in self.board.titles:
            title.clear()
        self.about.setText("Loading…")

    def _update(self) -> None:
        if not self.isVisible():
            return
        now = self.session.results.snapshot()
        self.specimen = self._specimen_on_canvas() or self.specimen
        if now.project is not self._project or self.specimen not in self._catalogue.members:
            self.closed.emit()
            return
        names, shown = self._names(), self._results
        if not shown or not all(
            name in names
            and now.project.id_of(name) == now.project.id_of(result.picture)
            and now.has_scored(result)
            for name, result in shown.items()
        ):
            self._empty()
            shown = {}
        self.name.setText(self._catalogue.specimen_name(self.specimen))
        self.opinion.present(self.specimen)
        self.session.tallies.update([self.specimen])
        self._show_findings()

        def load(request: Request) -> Loaded:
            kept = {name: result for name in shown if (result := now.updated(shown[name]))}
            found = now.recall([name for name in names if name not in kept], request.progress)
            results = dict(sorted((kept | found).items()))
            is_unchanged = shown and not found and len(kept) == len(shown)
            return results, None if is_unchanged else _rows(results, now.project.state.classes)

        self._loader.submit("", load, self._take)

    def _take(self, loaded: Loaded) -> None:
        self._results, rows = loaded
        if rows is None:
            self.board.update_verdicts(self._results)
        else:
            self.board.fill(rows)
            for number, title in enumerate(self.board.titles):
                title.setText(_title(rows, number) if self._results else "")
            self._find_selected_cell()
        self._describe()
        if self._needs_image and self.session.picture is None:
            self._needs_image = False
            telling = [tile.result.picture.name for _, tile in self.board.places()]
            if names := [*telling, *self._results, *self._names()]:
                self._hand_over(names[0])
                self.session.open_image(names[0])

    def _hand_over(self, name: str) -> None:
        """So that the canvas has an image's outlines as soon as it opens."""
        if name in self._results and self.session.result_of(name) is None:
            self.session.results.take({name: self._results[name]})

    def _show_findings(self) -> None:
        if self.isVisible():
            result = self.session.tallies.counted_result(self.specimen)
            self.findings.differential.own_colours = self.session.notes.colours
            self.findings.present(result)
            can_go_on = bool(result and result.tally.images < len(self._names()))
            self.analyze.setVisible(can_go_on)

    def _analyze(self) -> None:
        analyze_all(self.session, self._names())
        if self.session.job.current:
            self.session.message.emit("Analysing this specimen…")
        else:
            self.closed.emit()  # the pixel size is asked for above the worklist

    def _describe(self) -> None:
        if tile := self.board.tile:
            self.about.setText(" · ".join(tile.description))
        elif self._cell_on_canvas():
            self.about.setText("A verdict goes to the cell that is ringed on the canvas.")
        elif self._results:
            self.about.setText("Click a cell, or press an arrow key.")
        else:
            self.about.setText("No image of this specimen has a result for these settings.")

    def _go_to_tile(self) -> None:
        if tile := self.board.tile:
            name = tile.result.picture.name
            self.viewport.take_keys()
            self.session.select(Selection(name, tile.value("y"), tile.value("x")), go_there=True)
            self._hand_over(name)
            self._describe()

    def _cell_on_canvas(self) -> Tile | None:
        selection = self.session.selection
        result = self._results.get(selection.image) if selection else None
        cell = result.row_near(*selection[1:]) if result and selection else None
        return None if result is None or cell is None else Tile.of_cell(result, cell)

    def _find_selected_cell(self, alone: bool = False) -> None:
        cell = self._cell_on_canvas()
        places = (
            place
            for place, tile in self.board.places()
            if cell and tile.result.picture is cell.result.picture and tile.row == cell.row
            if not (alone and tile.is_group)
        )
        self.board.select(next(places, None))

    def _selected(self, is_from_list: bool) -> None:
        """A click on the canvas selects that cell alone."""
        if self.isVisible() and not is_from_list:
            self._find_selected_cell(alone=True)
            self._describe()

    def judge(self, label: str | None) -> None:
        """Give the selected cell or group a verdict, and move on to the next that has none."""
        if (tile := self.board.tile or self._cell_on_canvas()) is None:
            raise InputError("Select a cell first.")
        result, current = tile.result, self.board.current
        notes = self.session.workspace.annotations(result.picture)
        self.session.edit(edits.judge(result, notes, tile.rows.tolist(), label), result.picture)
        if label and current:
            later = (at for at, one in self.board.places() if at > current and not one.verdict)
            if place := next(later, None):
                self.board.pick(place)

    def _toggle_group(self) -> None:
        tile, current = self.board.tile, self.board.current
        if tile is None or current is None or not tile.result.cluster_ids[tile.row]:
            raise InputError("Select a group first.")
        (number, position), rows = current, [list(tiles) for tiles in self.board.rows]
        result, tiles = tile.result, rows[number]
        if tile.is_group:
            by_score = sorted(tile.rows.tolist(), key=lambda cell: -result.arrays["score"][cell])
            cells = [tile.row, *(cell for cell in by_score if cell != tile.row)]
            tiles[position : position + 1] = [Tile.of_cell(result, cell) for cell in cells]
        else:
            members = set(Tile.of_group(result, tile.row).rows.tolist())
            own = [n for n, one in enumerate(tiles) if one.result is result and one.row in members]
            position = own[0]
            tiles[position] = Tile.of_group(result, tiles[position].row)
            for other in reversed(own[1:]):
                del tiles[other]
        self.board.fill(rows)
        self.board.pick((number, position))
