"""Adding, renaming, merging, recolouring and deleting the user's own classes."""

from collections.abc import Callable
from typing import cast, get_args

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QColorDialog,
    QDialog,
    QInputDialog,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_sputum.core.errors import REFUSALS, InputError, explain
from napari_sputum.core.vocabulary import CountsAs
from napari_sputum.gui.state.session import Session
from napari_sputum.gui.widgets.basics import row, swatch, text

HELP = "Each change reaches all verdicts and the taught model. Undo takes it back."


def ask_for_call(parent: QWidget, name: str) -> str:
    question = "In calls and scores, it counts as:"
    call, accepted = QInputDialog.getItem(
        parent, f"New class: {name}", question, list(get_args(CountsAs)), 0, False
    )
    if not accepted:
        raise InputError(f"Cancelled: the class {name} was not added.")
    return str(call)


def add_class(session: Session, name: str, counts_as: str) -> None:
    session.act(lambda editor: editor.add_class(name, cast(CountsAs, counts_as)))


def edit_classes(parent: QWidget, session: Session) -> None:
    dialog = ClassesDialog(parent, session)
    dialog.exec()
    dialog.deleteLater()


class ClassesDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session) -> None:
        self._catalogue = session.require_editor().project.catalogue
        super().__init__(parent)
        self.setWindowTitle("Your classes")
        self._session, self.list, self.message = session, QListWidget(), text(HELP)
        actions = {
            "New…": self._new,
            "Rename…": self._rename,
            "Merge…": self._merge,
            "Colour…": self._recolour,
            "Delete": self._delete,
            "Close": self.accept,
        }
        self.buttons = {title: self._button(title, action) for title, action in actions.items()}
        layout = QVBoxLayout(self)
        layout.addWidget(self.list)
        layout.addWidget(self.message)
        layout.addLayout(row(*self.buttons.values()))
        self._refresh()

    def _button(self, title: str, action: Callable[[], str | None]) -> QPushButton:
        def act() -> None:
            try:
                self.message.setText(action() or HELP)
            except REFUSALS as error:
                self.message.setText(explain(error))
            self._refresh()

        button = QPushButton(title)
        button.setAutoDefault(False)
        button.clicked.connect(act)
        return button

    def _refresh(self) -> None:
        classes, position = self._catalogue.classes, self.list.currentRow()
        self.list.clear()
        for name, colour in classes.colours:
            item = QListWidgetItem(swatch(colour), f"{name} (counts as {classes.calls[name]})")
            item.setData(Qt.ItemDataRole.UserRole, name)
            self.list.addItem(item)
        self.list.setCurrentRow(min(max(position, 0), self.list.count() - 1))

    def _selected(self) -> str:
        if (item := self.list.currentItem()) is None:
            raise InputError("Make a class with New first.")
        name = str(item.data(Qt.ItemDataRole.UserRole))
        self._catalogue.classes.keys_of(name)  # another reader may have changed it meanwhile
        return name

    def _new(self) -> None:
        name, accepted = QInputDialog.getText(self, "New class", "Name, such as eosinophil:")
        if accepted:
            name = self._catalogue.classes.free_name(name)
            add_class(self._session, name, ask_for_call(self, name))

    def _rename(self) -> None:
        old = self._selected()
        name, accepted = QInputDialog.getText(self, "Rename class", "New name:", text=old)
        if accepted and name != old:
            self._session.act(lambda editor: editor.rename_class(old, name))

    def _merge(self) -> None:
        old, calls = self._selected(), self._catalogue.classes.calls
        if not (alike := [name for name in calls if name != old and calls[name] == calls[old]]):
            raise InputError(f"No other class counts as {calls[old]}, as {old} does.")
        into, accepted = QInputDialog.getItem(self, f"Merge {old}", "Into:", alike, 0, False)
        if accepted:
            self._session.act(lambda editor: editor.merge_class(old, into))

    def _recolour(self) -> None:
        name = self._selected()
        colour = QColorDialog.getColor(QColor(dict(self._catalogue.classes.colours)[name]), self)
        if colour.isValid():
            self._session.act(lambda editor: editor.recolour_class(name, colour.name()))

    def _delete(self) -> str:
        call = self._catalogue.classes.calls[name := self._selected()]
        self._session.act(lambda editor: editor.delete_class(name))
        return f"The verdicts of {name} are now {call}. Undo takes that back."
