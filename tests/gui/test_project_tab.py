import errno
import os

import pytest
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox
from studies import specimen, window

from napari_sputum.analysis import edits
from napari_sputum.gui.panels.closing import CloseGuard
from napari_sputum.project.project import Project


@pytest.fixture
def study(folder):
    for name, patient in {"a.png": "p1", "b.png": "p1", "c.png": "p2"}.items():
        (folder / patient).mkdir(exist_ok=True)
        (folder / name).rename(folder / patient / name)
    return folder


def test_the_whole_project_is_never_a_silent_part_and_undo_says_what_it_does(user, study):
    result, review, shown = user.open(study), user.dock.review, []
    user.session.edit(edits.judge(result, user.session.notes, [0], "unsure"))
    before = user.session.settings
    for value in (0.31, 0.32):
        user.set("classification.threshold", value)
    user.undo()
    assert user.message.startswith("Undid the change of")
    assert (user.session.settings, len(user.session.notes.verdicts)) == (before, 1)
    assert user.control("classification.threshold").value == before.classification.threshold
    user.tab("Review")
    user.session.results.changed.connect(lambda: shown.append(review.coverage.text()))
    user.choose(review.scope, "Whole project")
    assert shown[0] == "1 of 3 analysed. The rest follow."
    assert list(review.cells.results) == ["p1/a.png", "p1/b.png", "p2/c.png"]
    assert not review.coverage.isVisible()
    (study / "p2/c.png").unlink()
    user.session.look_for_images()
    user.wait()
    assert review.coverage.text() == "2 of 3 analysed. 1 missing: see the Project tab."
    assert user.dock.images.count() == 2


def test_two_windows_specimens_and_a_full_disk(user, study, monkeypatch, tmp_path):
    result, dock = user.open(study), user.dock
    user.tab("Project")
    user.choose(dock.specimen.opinion.category, "Atypical")
    dock.specimen.name.selectAll()
    user.qtbot.keyClicks(dock.specimen.name, "C27")
    user.qtbot.keyClick(dock.specimen.name, Qt.Key.Key_Enter)
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("p2", True))
    user.click(dock.specimen.move_one)
    assert (dock.specimen.name.text(), dock.specimen.opinion.category.currentData()) == ("p2", "")
    user.click(dock.undo)
    assert (dock.specimen.name.text(), user.message) == ("C27", "Undid the move of p1/a.png to p2.")

    user.session.workspace.flush()
    other = window(study, "Bo")
    user.qtbot.keyClicks(dock.specimen.opinion.note, "Repeat")
    other.set_note(specimen(other, "p1/b.png"), "Urgent")
    picture = other.project.picture("p1/a.png")
    other.annotate(picture, edits.judge(result, other.project.annotations(picture), [0], "debris"))
    other.close()
    user.qtbot.waitUntil(dock.project.conflict.isVisible, timeout=10_000)
    assert user.wait().table.verdict[0] == "debris"
    choices = dock.project.choices
    choices.setCurrentIndex(choices.findText("Urgent (Bo", Qt.MatchFlag.MatchStartsWith))
    user.click(dock.project.keep)
    assert (dock.specimen.opinion.note.toPlainText(), dock.project.conflict.isVisible()) == (
        "Urgent",
        False,
    )
    user.tab("Review")
    dock.review.pick(dock.review.cells.position_of("p1/a.png", 0))
    assert dock.review.history.text().startswith("Debris (Bo, ")

    fsync, user_store = os.fsync, Project(study).store

    def full(descriptor):
        journals = [path.stat() for path in user_store.glob("journal/*")]
        if any(os.path.samestat(os.fstat(descriptor), one) for one in journals):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    answers = [QMessageBox.StandardButton.Save, QMessageBox.StandardButton.Cancel]
    monkeypatch.setattr(QMessageBox, "warning", lambda *_: answers.pop())
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        dock.review.judge("malignant")
        assert not dock.window().close()
        assert dock.window().isVisible()
        guard = dock.window().findChild(CloseGuard)
        assert not guard.eventFilter(dock.window(), QCloseEvent())
    (rescued,) = tmp_path.glob("sputum-unsaved-*/journal/*")
    assert b'"malignant"' in rescued.read_bytes()


def test_reattaching_asks_before_it_crosses_specimens(user, study, monkeypatch):
    result, answers = user.open(study), QMessageBox.StandardButton
    user.session.edit(edits.judge(result, user.session.notes, [0], "unsure"))
    Image.open(study / "p1/a.png").save(study / "p2/a.jpg", quality=60)
    (study / "p1/a.png").unlink()
    user.tab("Project")
    user.click(user.dock.project.look)
    catalogue = user.session.workspace.require_editor().project.catalogue
    for name, answer in (("p2/c.png", answers.Yes), ("p2/a.jpg", answers.No)):
        monkeypatch.setattr(QInputDialog, "getItem", lambda *_, name=name: (name, True))
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        user.click(user.dock.project.reattach)
        assert len(catalogue.missing) == 1
    assert any("another picture" in message for message in user.heard)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: answers.Yes)
    user.click(user.dock.project.reattach)
    assert (user.session.picture.name, len(user.session.notes.verdicts)) == ("p2/a.jpg", 1)
    assert not catalogue.missing
