"""Adding a class of the user's own to the project."""

from typing import get_args

from qtpy.QtWidgets import QInputDialog, QWidget

from napari_sputum.core.errors import InputError
from napari_sputum.core.vocabulary import CALLS, UNSURE, CountsAs
from napari_sputum.gui.state.session import Session

MOST_CLASSES = 9
RESERVED = (*CALLS, UNSURE, "nucleus")


def ask_for_call(parent: QWidget, name: str) -> str:
    question = "In calls and scores, it counts as:"
    call, accepted = QInputDialog.getItem(
        parent, f"New class: {name}", question, list(get_args(CountsAs)), 0, False
    )
    if not accepted:
        raise InputError(f"Cancelled: the class {name} was not added.")
    return str(call)


def add_class(session: Session, name: str, counts_as: str) -> None:
    classes, name = session.workspace.classes, name.strip().lower()
    if name in (*RESERVED, *classes):
        raise InputError(f"There is already a class named {name}.")
    if len(classes) >= MOST_CLASSES:
        raise InputError(f"A project can have {MOST_CLASSES} classes of its own.")
    session.workspace.add_class(name, counts_as)
    session.settings_changed.emit()
