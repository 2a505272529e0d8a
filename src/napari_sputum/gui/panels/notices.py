"""Cautions and messages. They come and go, so they lie below the controls and move none."""

import napari

from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.teach import retrain
from napari_sputum.gui.widgets.basics import row, say, text


class NoticesPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.cautions, self.message = text(), text()
        for label in (self.cautions, self.message):
            label.setStyleSheet("border-left: 3px solid #E69F00; padding-left: 3px")
        self.refit = self.button(
            "Refit",
            lambda: retrain(self.session),
            "Fit the classifier to your verdicts, with the present settings.",
        )
        self.add(row(self.cautions, self.refit, wide=0), self.message)
        self.session.said.connect(self._say)
        self.session.live.analysed.connect(self._refresh)
        self.session.opened.connect(self._refresh)
        self._say("")
        self._refresh()

    def _say(self, message: str) -> None:
        say(self.message, message)

    def _refresh(self) -> None:
        result = self.session.result
        say(self.cautions, " ".join(result.cautions) if result else "")
        self.refit.setVisible(bool(result and result.model.departures(result.settings)))
