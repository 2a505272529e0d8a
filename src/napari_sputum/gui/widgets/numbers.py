"""Number boxes that take either decimal mark, in every locale.

Qt passes over the other mark, or takes it to group thousands, so that 0,25 would become 25.
"""

import math
import re
import unicodedata
from typing import Any

from qtpy.QtCore import QEvent, QLocale, Qt
from qtpy.QtGui import QValidator
from qtpy.QtWidgets import QAbstractSpinBox, QDoubleSpinBox, QInputDialog, QLineEdit, QWidget

MARKS = ",\N{ARABIC DECIMAL SEPARATOR}\N{FULLWIDTH COMMA}\N{FULLWIDTH FULL STOP}"
READING_KEYS = {
    Qt.Key.Key_Enter, Qt.Key.Key_Return,
    Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown,
}  # fmt: skip


def _plain(text: str) -> str:
    return "".join("." if sign in MARKS else str(unicodedata.decimal(sign, sign)) for sign in text)


class _Decimal(QValidator):
    """Rewrites what is typed or pasted, before the box's own validator sees it."""

    def __init__(self, box: QAbstractSpinBox, own: QValidator) -> None:
        super().__init__(box)
        self._own = own

    def validate(self, text: str, position: int) -> Any:
        return self._own.validate(_plain(text), position)

    def fixup(self, text: str) -> Any:
        return self._own.fixup(text)


class _Whole(QValidator):
    """Lets a fraction be typed, and rounds it just before the box reads it."""

    def validate(self, text: str, position: int) -> Any:
        text, states = _plain(text), QValidator.State
        if re.fullmatch(r"-?\d{1,9}", text):
            return states.Acceptable, text, position
        is_on_the_way = re.fullmatch(r"-?\d{0,9}(\.\d*)?", text)
        return states.Intermediate if is_on_the_way else states.Invalid, text, position

    def eventFilter(self, box: Any, event: Any) -> bool:
        is_reading_key = event.type() == QEvent.Type.KeyPress and event.key() in READING_KEYS
        if is_reading_key or event.type() in (QEvent.Type.FocusOut, QEvent.Type.Close):
            field = box.findChild(QLineEdit)
            number = float(field.text()) if field.text().strip("-.") else box.value()
            field.setText(str(math.floor(number + 0.5)))
        return False


def accept_either_mark(box: QAbstractSpinBox) -> None:
    """For Qt's boxes and superqt's. They show a point, as all the dock's figures do."""
    locale = QLocale.c()
    locale.setNumberOptions(QLocale.NumberOption.OmitGroupSeparator)
    box.setLocale(locale)
    field = box.findChild(QLineEdit)
    if isinstance(box, QDoubleSpinBox):
        field.setValidator(_Decimal(box, field.validator()))
    else:
        field.setValidator(whole := _Whole(box))
        box.installEventFilter(whole)


def ask_for_number(
    parent: QWidget, title: str, question: str, start: float, limits: tuple[float, float]
) -> float | None:
    dialog = QInputDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setLabelText(question)
    dialog.setDoubleRange(*limits)
    dialog.setDoubleValue(start)
    box = dialog.findChild(QDoubleSpinBox)  # held, since its validator lives only as long as this
    accept_either_mark(box)
    number = dialog.doubleValue() if dialog.exec() else None
    dialog.deleteLater()
    return number
