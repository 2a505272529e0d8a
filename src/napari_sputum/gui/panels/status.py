"""The Analyze button, and below it the summary or, while there is work, its progress."""

import time

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar

from napari_sputum.analysis.result import Result, listed
from napari_sputum.core.vocabulary import ARTEFACT, OTHER, TUMOUR
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.state.runner import Runner
from napari_sputum.gui.widgets.basics import row, text

LINE_HEIGHT, DETAILS_HEIGHT = 34, 24
"""Two lines each, so that a slider does not move from under the pointer as the text changes."""
SHOW_AFTER = 0.5
"""Seconds. Work that is quicker than this shows no bar, which would only flicker."""


def time_left(elapsed: float, share: float) -> str:
    if elapsed < 3 or share < 0.02:
        return ""
    left = elapsed * (1 - share) / share
    return f", {left:.0f} s left" if left < 120 else f", {left / 60:.0f} min left"


def _details(result: Result) -> str:
    """The types that the summary's calls do not tell, and the areas."""
    types = {n: c for n, c in result.type_counts.items() if n not in (TUMOUR, ARTEFACT, OTHER)}
    return f"{listed(types)}. {result.area_summary}" if any(types.values()) else result.area_summary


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
        self.summary, self.bar = text(), QProgressBar()
        self.bar.setRange(0, 100)
        self.cancel = self.button("Cancel", self._cancel)
        self._progress = Panel(napari_viewer)
        self._progress.add(row(self.bar, self.cancel, wide=0))
        self._progress.hide()
        for line in (self.summary, self._progress):  # so that swapping them moves nothing
            line.setMinimumHeight(LINE_HEIGHT)
        self.details = text()
        self.details.setStyleSheet("font-size: 10px")
        self.details.setMinimumHeight(DETAILS_HEIGHT)
        self.add(self.actions_row, self.summary, self._progress, self.details)
        self._ticker = QTimer(self)
        self._ticker.timeout.connect(self._tick)
        self._ticker.start(100)
        self.session.live.analysed.connect(self._refresh)
        self.session.opened.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        frame, picture = self.session.live.frame, self.session.picture
        self.analyze.setText("Preview" if picture and picture.is_slide else "Analyze")
        self.details.setText(_details(frame.result) if frame else "")
        if frame:
            part = "" if frame.is_whole else "Part of the slide. "
            self.summary.setText(part + frame.result.summary)
        elif picture:
            self.summary.setText("Not analysed yet.")
        else:
            self.summary.setText("Open an image or a folder, or drop one on the window.")

    def _busiest(self) -> Runner | None:
        runners = self.session.job, self.session.opener, self.session.live.runner
        return next((runner for runner in runners if runner.current), None)

    def _cancel(self) -> None:
        if runner := self._busiest():
            runner.cancel()
            self.session.message.emit(
                "Cancelled. The analysis so far is kept."
                if runner is self.session.job
                else "Cancelled. Press Analyze to bring the result up to date."
            )

    def _tick(self) -> None:
        request = runner.current if (runner := self._busiest()) else None
        elapsed = time.monotonic() - request.started if request else 0
        self.summary.setVisible(elapsed <= SHOW_AFTER)
        self._progress.setVisible(elapsed > SHOW_AFTER)
        if request and elapsed > SHOW_AFTER:
            self.bar.setUpdatesEnabled(False)  # or it paints the whole window, there and then
            self.bar.setFormat(f"{request.title} %p%{time_left(elapsed, request.share)}")
            self.bar.setValue(int(100 * request.share))
            self.bar.setUpdatesEnabled(True)
