"""Keeping the settings as a snapshot, flipping to it and back, and what differs."""

from typing import Any

import napari
from pydantic import ValidationError

from napari_sputum.analysis.comparison import Comparison, compare
from napari_sputum.analysis.result import Result
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.widgets.basics import row, say, text
from napari_sputum.stages.settings import Settings

NOTES = "snapshot"


class SnapshotPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._comparer = self.session.new_runner()
        self._sides: list[Settings] = []
        """The snapshot; then the last settings that differed from it, once there are any."""
        self._results: dict[Settings, dict[str, Result]] = {}
        self._owner: object = None
        self._comparison: Comparison | None = None
        self.keep = self.button("Snapshot", self._keep, "Keep these settings, to compare with.")
        self.flip = self.button("Flip (X)", self._flip, "To the snapshot, or back.", "X")
        self.see = self.button("See cells", self._see, "List those that differ in the gallery.")
        self.summary = text()
        self.add(row(self.keep, self.flip, self.see), self.summary)
        self.session.settings_changed.connect(self._follow)
        self.session.opened.connect(self._follow)
        self.session.results.changed.connect(self._compare)
        self._follow()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._compare()

    @property
    def _other(self) -> Settings | None:
        """The side that is not in use."""
        return next((side for side in self._sides if side != self.session.settings), None)

    def _keep(self) -> None:
        self.session.require_picture()
        self._hold([self.session.settings])
        self._follow()

    def _hold(self, sides: list[Settings]) -> None:
        """On disk too, so that closing the window on the snapshot's side loses no tuning."""
        self._sides = sides
        stored = [side.model_dump(mode="json") for side in sides]
        notes = {"bundle": self.session.model.bundle.source, "sides": stored}
        self.session.workspace.require_editor().project.local.write(NOTES, notes)

    def _stored_sides(self) -> list[Settings]:
        project = self.session.workspace.project
        notes = project.local.read(NOTES, {}) if project else {}
        try:
            sides = [Settings().overlaid(side) for side in notes.get("sides", ())]
        except ValidationError:
            return []
        return sides if notes.get("bundle") == self.session.model.bundle.source else []

    def _follow(self) -> None:
        session = self.session
        if self._owner != (owner := (session.workspace.project, session.model.bundle)):
            self._owner, self._sides, self._results = owner, self._stored_sides(), {}
        if self._sides and session.settings not in self._sides:
            self._hold([self._sides[0], session.settings])
        self.flip.setEnabled(self._other is not None)
        self._compare()

    def _flip(self) -> None:
        if other := self._other:
            self.session.configure(other)

    def _compare(self) -> None:
        """The open image, and those others that both sides have results for."""
        self._comparer.cancel()
        self._present(None)
        session, other = self.session, self._other
        if not (self._sides and self.isVisible() and session.picture):
            return
        now = {result.picture.name: result for result in session.results.current()}
        self._results = {side: self._results.get(side, {}) for side in self._sides}
        self._results.get(session.settings, {}).update(now)
        if other is None or not now:
            return
        held, picture = self._results[other], session.picture
        then = session.results.snapshot()._replace(settings=other, known=now | held)

        def work(request: Request) -> tuple[dict[str, Result], Comparison]:
            found = then.recall(list(now), request.progress)
            if picture.name in now.keys() - found.keys() and not picture.is_slide:
                found[picture.name] = then.finish(picture, then.measure(picture))
            return found, compare((found[name], now[name]) for name in found)

        def done(answer: tuple[dict[str, Result], Comparison]) -> None:
            held.update(answer[0])
            self._present(answer[1] if answer[0] else None)

        self._comparer.submit("", work, done)

    def _present(self, comparison: Comparison | None) -> None:
        self._comparison = comparison
        self.see.setEnabled(comparison is not None and len(comparison.table) > 0)
        if self._other is None:
            side = "Snapshot kept. Change a setting to compare." if self._sides else ""
        elif self.session.settings == self._sides[0]:
            side = "Showing the snapshot, against your settings."
        else:
            side = "Showing your settings, against the snapshot."
        say(self.summary, f"{side} {comparison}" if comparison else side)

    def _see(self) -> None:
        if self._comparison:
            self.session.listed.emit("Changed by tuning", self._comparison.table)
