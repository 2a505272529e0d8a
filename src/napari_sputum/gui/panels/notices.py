"""Cautions and messages. They come and go, so they lie below the controls and move none."""

import napari

from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.panels.proposal import ProposalPanel
from napari_sputum.gui.panels.teach import retrain
from napari_sputum.gui.widgets.basics import row, say, text
from napari_sputum.models.bundle import FIRST_BUNDLE, Bundle


class NoticesPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.cautions, self.message = text(), text()
        for label in (self.cautions, self.message):
            label.setStyleSheet("border-left: 3px solid #E69F00; padding-left: 3px")
        self.refit = self.button(
            "Refit",
            lambda: retrain(self.session),
            "Teach your verdicts under the present settings, and test the calibration.",
        )
        self.move_on = self.button(
            f"Teach your verdicts to the {Bundle.default().name} model",
            lambda: retrain(self.session, Bundle.default()),
            "Your model was taught on the cervical networks. The Project tab has the way back.",
        )
        self.proposal = ProposalPanel(napari_viewer)
        self.add(row(self.cautions, self.refit, wide=0), self.move_on, self.message, self.proposal)
        self.session.settings_changed.connect(self._offer)
        self.session.message.connect(self._say)
        self.session.live.analysed.connect(self._refresh)
        self.session.opened.connect(self._refresh)
        self._say("")
        self._refresh()
        self._offer()

    def _offer(self) -> None:
        model = self.session.model
        is_outdated = model.bundle.source == FIRST_BUNDLE != Bundle.default().source
        self.move_on.setVisible(is_outdated and model.is_taught)

    def _say(self, message: str) -> None:
        say(self.message, message)

    def _refresh(self) -> None:
        result = self.session.result
        say(self.cautions, " ".join(result.cautions) if result else "")
        self.refit.setVisible(bool(result and result.model.changed_since_fit(result.settings)))
