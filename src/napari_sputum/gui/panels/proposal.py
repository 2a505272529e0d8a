"""A taught model that waits, until the user has seen which calls it would change."""

import napari

from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.widgets.basics import row
from napari_sputum.stages.model import Model
from napari_sputum.training.gain import Changes

ADOPTED = "The taught model is in use. The Project tab has the way back."


class ProposalPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._waiting: tuple[Model, Changes] | None = None
        self._replaces = self.session.model
        self.see = self.button("", self._see, "List them in the gallery.")
        self.adopt = self.button("Adopt", self._adopt, "Use the taught model.", "Y")
        self.discard = self.button("Discard", self._discard, "Your verdicts are kept.")
        self.add(row(self.see, self.adopt, self.discard, wide=0))
        self.session.proposed.connect(self._offer)
        self.session.settings_changed.connect(self._drop_if_stale)
        self.hide()

    def _offer(self, model: Model, changes: Changes) -> None:
        self._waiting, self._replaces = (model, changes), self.session.model
        self.see.setText(f"See the {len(changes.table):,} changed call(s)")
        self.show()

    def _see(self) -> None:
        if self._waiting:
            table = self._waiting[1].table
            self.session.message.emit(str(self._waiting[1]))  # shorter, to leave the gallery room
            self.session.listed.emit("Changed calls", table.assign(note="→ " + table["after"]))

    def _adopt(self) -> None:
        if self._waiting:
            self.session.use_model(self._waiting[0])
            self.session.message.emit(ADOPTED)

    def _discard(self) -> None:
        self._waiting = None
        self.hide()
        self.session.message.emit("")

    def _drop_if_stale(self) -> None:
        if self._waiting and not self.session.is_using(self._replaces, self._waiting[0].settings):
            self._discard()
