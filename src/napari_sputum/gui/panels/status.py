"""The Analyze button, and what it came to: a summary, cautions, messages and progress."""

import time

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar

from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.teach import retrain
from napari_sputum.gui.state.runner import Runner
from napari_sputum.gui.widgets.basics import row, say, text

SHOW_AFTER = 0.3
"""Seconds. Work that is quicker than this shows no bar, which would only flicker."""


class StatusPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.analyze = self.button(
            "Analyze",
            self.viewport.analyze,
            "Find and score the cells. From then on, every change updates them.",
        )
        self.analyze.setStyleSheet("font-weight: bold")
        self.actions_row = row(self.analyze, wide=0)
        self.summary, self.cautions, self.message = text(), text(), text()
        for label in (self.cautions, self.message):
            label.setStyleSheet("border-left: 3px solid #E69F00; padding-left: 3px")
        self.refit = self.button(
            "Refit",
            lambda: retrain(self.session),
            "Fit the classifier to your verdicts, with the present settings.",
        )
        self.bar = QProgressBar()
        self.bar.setRange(0, 100)
        self.cancel = self.button("Cancel", self._cancel)
        self.add(
            self.actions_row,
            self.summary,
            row(self.cautions, self.refit, wide=0),
            self.message,
            row(self.bar, self.cancel, wide=0),
        )
        self._ticker = QTimer(self)
        self._ticker.timeout.connect(self._tick)
        self._ticker.start(100)
        self.session.said.connect(self._say)
        self.session.analysed.connect(self._refresh)
        self.session.opened.connect(self._refresh)
        self._say("")
        self._refresh()
        self._tick()

    def _say(self, message: str) -> None:
        say(self.message, message)

    def _refresh(self) -> None:
        result, picture = self.session.result, self.session.picture
        is_slide = bool(picture and picture.is_slide)
        self.analyze.setText("Preview" if is_slide else "Analyze")
        frame = self.session.frame
        part = "Part of the slide. " if frame and not frame.is_whole else ""
        waiting = (
            "Not analysed yet."
            if picture
            else "Open an image or a folder, or drop one on the window."
        )
        self.summary.setText(part + result.summary if result else waiting)
        say(self.cautions, " ".join(result.cautions) if result else "")
        self.refit.setVisible(bool(result and result.model.departures(result.settings)))

    def _busiest(self) -> Runner | None:
        runners = self.session.job, self.session.opener, self.session.analysis
        return next((runner for runner in runners if runner.current), None)

    def _cancel(self) -> None:
        if runner := self._busiest():
            runner.cancel()
            self._say(
                "Cancelled. The analysis so far is kept."
                if runner is self.session.job
                else "Cancelled. Press Analyze to bring the result up to date."
            )

    def _tick(self) -> None:
        request = runner.current if (runner := self._busiest()) else None
        elapsed = time.monotonic() - request.started if request else 0
        self.bar.setVisible(elapsed > SHOW_AFTER)
        self.cancel.setVisible(elapsed > SHOW_AFTER)
        if request:
            left = (
                elapsed * (1 - request.share) / request.share
                if elapsed > 3 and request.share > 0.02
                else 0
            )
            estimate = (
                ""
                if not left
                else f", {left:.0f} s left"
                if left < 120
                else f", {left / 60:.0f} min left"
            )
            self.bar.setFormat(f"{request.title} %p%{estimate}")
            self.bar.setValue(int(100 * request.share))
