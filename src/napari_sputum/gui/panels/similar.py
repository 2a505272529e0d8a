"""Listing the cells that look most like the selected one."""

import pandas as pd

from napari_sputum.analysis.similar import most_similar
from napari_sputum.core.errors import InputError
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.state.session import Session


def find_similar(session: Session) -> None:
    """Among all the images that have been analysed."""
    if (selected := session.selected_cell()) is None:
        raise InputError("Select a cell first.")
    (result, row), stored = selected, session.results.snapshot()
    if not stored.has_scored(result):
        raise InputError("Wait until the analysis has caught up with the settings.")

    def work(request: Request) -> pd.DataFrame:
        results = stored.recall(stored.project.images, request.progress)
        results.setdefault(result.picture.name, result)
        return most_similar(result, row, results.values()).assign(note="")

    session.start_job("Searching", work, lambda cells: session.listed.emit("Similar cells", cells))
