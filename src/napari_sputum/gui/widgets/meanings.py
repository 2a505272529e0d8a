"""The dialog in which the user says what a label file's values or classes are."""

from qtpy.QtWidgets import QDialog, QDialogButtonBox, QGridLayout, QVBoxLayout, QWidget

from napari_sputum.gui.widgets.basics import choice, scrolling, text
from napari_sputum.io.imports.meanings import Question

ROW_HEIGHT, MOST_ROWS = 34, 12


class MeaningsDialog(QDialog):
    def __init__(self, parent: QWidget, file_name: str, questions: list[Question]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import labels")
        self.setMinimumWidth(480)
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Cancel)
        self.confirm = buttons.addButton("Import", QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)

        self.choices = {}
        grid = QGridLayout(rows := QWidget())
        for number, question in enumerate(questions):
            box = choice({option.capitalize(): option for option in question.options})
            box.setPlaceholderText("Choose…")
            box.setCurrentIndex(box.findData(question.suggested))
            box.currentIndexChanged.connect(self._check)
            self.choices[question.subject] = box
            for column, widget in enumerate((text(question.subject), text(question.amount), box)):
                grid.addWidget(widget, number, column)
                grid.setColumnStretch(column, 1)
        area = scrolling(rows)
        area.setMinimumHeight(ROW_HEIGHT * min(len(questions) + 1, MOST_ROWS))
        layout = QVBoxLayout(self)
        for widget in (text(f"{file_name} does not say what these are:"), area, buttons):
            layout.addWidget(widget)
        self._check()

    def _check(self) -> None:
        self.confirm.setEnabled(all(self.answers().values()))

    def answers(self) -> dict[str, str]:
        return {subject: box.currentData() for subject, box in self.choices.items()}
