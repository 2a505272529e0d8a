import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt

from napari_sputum.gui.state.jobs import export
from napari_sputum.gui.widgets.board import fit
from napari_sputum.gui.widgets.tiles import tile_size

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def study(folder, monkeypatch):
    """Two patients. The first four cells of each image are a group, whatever the model says."""
    monkeypatch.setattr(
        "napari_sputum.analysis.result.find_clusters",
        lambda cells, *_: (np.arange(len(cells)) < 4).astype(int),
    )
    for name, patient in {"a.png": "p1", "b.png": "p2", "c.png": "p2"}.items():
        (folder / patient).mkdir(exist_ok=True)
        (folder / name).rename(folder / patient / name)
    return folder


def judged(user, image):
    return np.flatnonzero(user.session.result_of(image).verdicts != "").tolist()


def test_from_the_worklist_through_a_case_to_the_table(user, study, tmp_path):
    user.open(study)
    dock, worklist, case = user.dock, user.dock.cases.worklist, user.dock.cases.case

    def lines():
        return {line.name: line for line in worklist.lines.lines}

    def click(name):
        index = worklist.lines.index(list(lines()).index(name), 0)
        place = worklist.table.visualRect(index).center()
        user.qtbot.mouseClick(worklist.table.viewport(), LEFT, pos=place)

    assert worklist.isVisible()
    assert [lines()["p2"].text(column) for column in (2, 3)] == ["incomplete", "0/2 images"]
    user.click(dock.all)
    narrow = dock.width()
    click("p1")
    user.wait()
    user.qtbot.keyClicks(case.opinion.note, "Repeat")
    user.click(case.back)
    assert dock.width() == narrow

    click("p2")  # and nothing has loaded yet
    assert (case.name.text(), case.opinion.note.toPlainText()) == ("p2", "")
    assert (list(case.board.places()), user.session.picture, user.layers.image) == ([], None, None)
    assert case.findings.result.tally.images == 2
    user.wait()
    assert {tile.result.picture.name[:2] for _, tile in case.board.places()} == {"p2"}
    assert not dock.tabs.currentWidget().verticalScrollBar().isVisible()
    place, group = next((at, tile) for at, tile in case.board.places() if tile.is_group)
    view, image = case.board.views[place[0]], group.result.picture.name
    view.scrollTo(index := view.model().index(place[1]))
    user.qtbot.mouseClick(view.viewport(), LEFT, pos=view.visualRect(index).center())
    user.wait()
    assert user.session.picture.name == image
    assert user.viewer.scene.camera.center[-2:] == pytest.approx(
        group.result.cells.centres[group.row]
    )
    user.press("m")
    assert judged(user, image) == [0, 1, 2, 3]
    assert case.board.rows[place[0]][place[1]].headline == "✓ Malignant"
    assert case.findings.result.priority == 1
    user.undo()
    assert judged(user, image) == []
    case.board.pick(place)
    user.press("o")
    user.press("m")
    assert judged(user, image) == [group.row]
    user.press("o")
    assert (case.board.current, case.board.tile.headline) == (place, "✓ 1 of 4")
    user.choose(case.opinion.category, "Suspicious")
    user.press("w")
    assert [(line.name, line.category) for line in lines().values()] == [
        ("p2", "suspicious"),
        ("p1", ""),
    ]
    worklist.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
    assert list(lines()) == ["p1", "p2"]

    export(user.session, user.session.workspace.images, tmp_path / "out", [])
    user.wait()
    for row in pd.read_csv(tmp_path / "out" / "specimens.csv").itertuples():
        shown = lines()[row.specimen].result
        assert (shown.adequacy_reason, shown.nucleated_cells) == (
            row.adequacy_reason,
            row.nucleated_cells,
        )
        assert shown.priority == pytest.approx(row.priority, abs=1e-4)

    user.tab("Review")
    review, cells = dock.review, dock.review.cells
    total = len(cells.columns["score"])
    assert len(cells) == total - 3 * 3
    groups = [at for at in range(len(cells)) if cells.tile(at).is_group]
    review.pick(at := next(at for at in groups if cells.value(at, "image") == "p1/a.png"))
    user.press("d")
    assert judged(user, "p1/a.png") == [0, 1, 2, 3]
    review.pick(at)
    user.press("o")
    assert sorted(cells.value(at + n, "cell_id") for n in range(4)) == [1, 2, 3, 4]
    user.press("0")
    assert len(judged(user, "p1/a.png")) == 3
    user.choose(review.view, "Table")
    assert len(cells) == total


@pytest.mark.parametrize("room", [(480, 440), (1080, 1100)])
@pytest.mark.parametrize("counts", [(60, 60, 60, 60), (1, 0, 0, 60), (0, 0, 0, 0)])
def test_the_rows_fit_their_room_and_none_is_left_out(room, counts):
    side, lines = fit(counts, *room)
    assert sum(lines) * tile_size(side).height() <= room[1]
    assert [bool(count) for count in lines] == [bool(count) for count in counts]
