import numpy as np
import pytest

import napari_sputum as sputum
from napari_sputum.analysis import edits, painting
from napari_sputum.analysis.pipeline import finish, measure_picture
from napari_sputum.core.annotations import DRAFT, Annotations
from napari_sputum.core.geometry import Box
from napari_sputum.core.truth import pixel_truth

NONE = Annotations()


def applied(result, notes, settings=None):
    cells = measure_picture(result.picture, settings, result.model) if settings else result.cells
    return finish(result.picture, cells, settings or result.settings, result.model, notes)


@pytest.fixture
def top(result):
    """The row and centre of the most suspicious cell."""
    row = int(result.table.score.idxmax())
    return row, tuple(result.cells.centres[row])


def test_a_deleted_cell_is_gone_and_a_click_brings_it_back(result, top):
    row, centre = top
    without = applied(result, notes := edits.delete(result, NONE, centre))
    assert len(without.cells) == len(result.cells) - 1
    assert without.row_at(*centre) is None
    again = applied(result, edits.replace(without, notes, [], [edits.outline_at(without, centre)]))
    cell, original = again.table.iloc[again.row_at(*centre)], result.table.iloc[row]
    assert (cell.source, cell.call) == ("person", "malignant")
    assert cell.nucleus_area_um2 == pytest.approx(original.nucleus_area_um2, rel=0.15)
    assert cell.cell_area_um2 == pytest.approx(original.cell_area_um2, rel=0.15)


@pytest.mark.parametrize("drag", [(0, 0), (30, 0), (20, 20)])
def test_split_and_merge_undo_each_other(result, top, drag):
    row, centre = top
    notes = edits.split(result, NONE, tuple(np.subtract(centre, drag)), tuple(np.add(centre, drag)))
    halves = applied(result, notes)
    drawn = halves.table[halves.table.source == "person"]
    assert drawn.nucleus_area_um2.tolist() == pytest.approx(
        [result.table.nucleus_area_um2[row] / 2] * 2, rel=0.15
    )
    notes = edits.merge(halves, notes, *map(tuple, drawn[["y", "x"]].to_numpy()))
    assert notes.drawn == (result.cells.outlines[row],)
    assert np.array_equal(applied(result, notes).labels()[0], result.labels()[0])


def test_a_drawn_cell_takes_pixels_from_its_neighbour_whose_features_follow(result):
    row = int(result.table.cell_area_um2.idxmax())
    y, x = result.cells.centres[row].astype(int)
    box = Box.of((16, 16), y + 25, x - 8)
    after = applied(
        result, edits.replace(result, NONE, [], [edits.repainted(np.full((16, 16), 2), box)])
    )
    neighbour = after.table.iloc[after.row_at(y, x)]
    assert neighbour.cell_area_um2 == pytest.approx(result.table.cell_area_um2[row] - 16)
    assert neighbour.source == "model"


@pytest.mark.parametrize(
    "changes", [{"segmentation.method": "hopfield"}, {"segmentation.smallest_nucleus": 60}]
)
def test_corrections_and_verdicts_outlast_other_settings(result, top, changes):
    small = int(result.table.nucleus_area_um2.idxmin())
    notes = edits.judge(result, edits.delete(result, NONE, top[1]), [small], "malignant")
    after = applied(result, notes, result.settings.changed(changes))
    assert after.row_near(*top[1]) is None
    assert after.table.verdict[after.row_near(*result.cells.centres[small])] == "malignant"
    assert (after.table.verdict != "").sum() == 1


def test_a_verdict_is_replaced_or_cleared_and_never_changes_the_call(result, top):
    notes = edits.judge(result, edits.judge(result, NONE, [top[0]], "unsure"), [top[0]], "benign")
    assert [verdict.label for verdict in notes.verdicts] == ["benign"]
    assert result.annotated(notes).table.loc[top[0], ["call", "verdict"]].tolist() == [
        "malignant",
        "benign",
    ]
    assert edits.judge(result, notes, [top[0]], None) == NONE


def test_impossible_edits_say_why(result, top):
    far = tuple(result.cells.centres[np.hypot(*(result.cells.centres - top[1]).T).argmax()])
    for attempt, why in [
        (lambda: edits.delete(result, NONE, (-5, -5)), "no cell here"),
        (lambda: edits.outline_at(result, top[1]), "already outlined"),
        (lambda: edits.merge(result, NONE, top[1], far), "touch"),
        (lambda: edits.repainted(np.ones((3, 3)), Box(0, 0, 3, 3)), "needs a nucleus"),
    ]:
        with pytest.raises(sputum.InputError, match=why):
            attempt()


@pytest.mark.parametrize("seed", range(4))
def test_sparse_painting_equals_a_dense_array(seed):
    random, dense, notes = np.random.default_rng(seed), np.zeros((900, 900), np.uint8), NONE
    for _ in range(8):
        window = Box.of(random.integers(1, 400, 2).tolist(), *random.integers(0, 500, 2).tolist())
        dense[window.slices] = random.integers(0, 5, window.shape) * random.integers(2)
        notes = notes.repainted(dense[window.slices], window)
    stored = Annotations.model_validate_json(notes.model_dump_json())
    assert np.array_equal(stored.painted(Box(0, 0, 900, 900)), dense)
    assert stored.repainted(dense * 0, Box(0, 0, 900, 900)).painting == ()


def test_a_draft_is_not_ground_truth_until_it_is_accepted(result):
    whole = result.picture.box
    stroke = NONE.repainted(np.full((4, 4), 3, np.uint8), Box(0, 0, 4, 4))
    draft = painting.draft_painting(result, stroke, whole)
    assert np.sum(draft.painted(whole) <= DRAFT) == 16
    assert np.sum(pixel_truth(draft, [whole])[0].cell >= 0) == 16
    accepted = pixel_truth(painting.accept_draft(draft, whole), [whole])[0]
    assert accepted.cell.min() == 0
    assert accepted.nucleus[:4, :4].all()


def test_a_window_finds_exactly_the_cells_that_reach_into_it(result):
    random = np.random.default_rng(0)
    for _ in range(200):
        window = Box.of(random.integers(1, 400, 2).tolist(), *random.integers(-99, 720, 2).tolist())
        reaching = [
            n for n, one in enumerate(result.cells.outlines) if one.box.clipped(window).area
        ]
        assert result.cells.touching(window).tolist() == reaching
