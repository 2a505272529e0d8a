"""Ground truth, cell by cell."""

import numpy as np
import pytest
from studies import cell, exchange, verdict, window, write_study
from test_migration import write_old

import napari_sputum as sputum
from napari_sputum.analysis import edits, painting
from napari_sputum.analysis.pipeline import finish, no_cells
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.cells import Outline
from napari_sputum.core.geometry import Box
from napari_sputum.core.truth import cell_truth
from napari_sputum.evaluation.screening import _score_pixels
from napari_sputum.project.labelled import read_labelled, true_cells
from napari_sputum.project.project import Project

NONE, WHOLE, A = Annotations(), Box(0, 0, 64, 96), "p/0.png"
LEFT, RIGHT = Box(10, 10, 40, 40), Box(10, 40, 40, 70)
NUCLEI = Box(20, 30, 30, 40), Box(20, 40, 30, 50)
BACKGROUND, CYTOPLASM, NUCLEUS = 1, 2, 3


def stroke(notes, box, value, start=None):
    paint, mask = notes.painted(WHOLE), np.zeros(WHOLE.shape, bool)
    paint[box.slices], mask[box.slices] = value, value in (CYTOPLASM, NUCLEUS)
    return painting.stroked(notes, paint, mask, WHOLE, start and Box.of((1, 1), *start))


def touching_cells():
    notes = stroke(stroke(NONE, LEFT, CYTOPLASM, (25, 25)), RIGHT, CYTOPLASM, (25, 55))
    return stroke(stroke(notes, NUCLEI[0], NUCLEUS, (25, 35)), NUCLEI[1], NUCLEUS, (25, 45))


def areas(notes):
    truths = cell_truth(notes, [WHOLE])
    return sorted(np.bincount(truths[0].instances.ravel())[1:].tolist()) if truths else []


@pytest.fixture
def study(tmp_path):
    return write_study(tmp_path / "study", p=[1])


@pytest.fixture
def analysed(study):
    """Takes outlines for the model's cells, and gives a function from annotations to a result."""
    picture, model = Project(study).picture(A, 0.5), sputum.Model()
    settings = model.preset("paper")

    def make(*boxes):
        outlines = []
        for whole, nucleus in boxes:
            parts = np.zeros(WHOLE.shape, np.uint8)
            parts[whole.slices], parts[nucleus.slices] = 1, 2
            outlines.append(Outline.of(parts, WHOLE))
        empty = no_cells(settings, model.bundle)
        cells = finish(picture, empty, settings, model, Annotations(drawn=tuple(outlines))).cells
        cells.table["by_person"] = False
        return lambda notes: finish(picture, cells, settings, model, notes)

    return make


def test_every_field_of_annotations_survives_the_journal_and_undo(study):
    full = {
        "pixel_size": 0.3,
        "scale_source": "layer",
        "drawn": (cell(9, 9),),
        "all_drawn": True,
        "removed": ((20.0, 20.0),),
        "twins": (((9.0, 9.0), (9.0, 15.0)),),
        "verdicts": (verdict(9, 9),),
        "painting": touching_cells().painting,
        "extents": touching_cells().extents,
        "colours": (("goblet", "#009E73"),),
    }
    assert all(full[name] != getattr(NONE, name) for name in Annotations.model_fields)
    editor = window(study)
    editor.add_class("goblet", "benign")
    editor.annotate(editor.project.picture(A), Annotations(**full))
    assert editor.flush()
    signed = verdict(9, 9).replace(reader=editor.reader, order=1)
    assert dict(Project(study).annotations(A)) == full | {"verdicts": (signed,)}
    editor.undo()
    assert editor.flush()
    assert Project(study).annotations(A) == Annotations(colours=full["colours"])


def test_touching_cells_are_true_apart_in_the_project_and_its_data_set(study, tmp_path):
    editor = window(study)
    notes = stroke(touching_cells(), Box(50, 0, 64, 96), BACKGROUND).replace(pixel_size=0.5)
    editor.annotate(editor.project.picture(A), notes)
    assert editor.flush()
    (true,) = true_cells(Project(study))
    assert np.bincount(true.cells.ravel())[1:].tolist() == [900, 900]
    assert np.bincount(true.nuclei.ravel())[1:].tolist() == [100, 100]
    assert true.known.sum() == 1800 + 14 * 96
    sputum.export(sputum.analyze(study / A, None, "paper"), tmp_path / "out", ["dataset"])
    (truth,) = read_labelled(tmp_path / "out" / "dataset")[0].pixels()
    assert np.array_equal(truth.instances, true.cells)
    assert truth.nuclei().max() == 2


def test_a_stroke_joins_the_cell_that_it_starts_in_or_begins_one():
    notes = touching_cells()
    assert areas(stroke(notes, Box(10, 35, 15, 50), CYTOPLASM, (12, 36))) == [850, 950]
    assert areas(stroke(notes, Box(10, 10, 15, 70), BACKGROUND, (12, 36))) == [750, 750]
    inner = stroke(notes, Box(12, 12, 22, 22), CYTOPLASM)
    assert areas(stroke(inner, Box(15, 15, 18, 18), NUCLEUS, (16, 16))) == [100, 800, 900]
    nucleus = stroke(NONE, NUCLEI[1], NUCLEUS, (25, 45))
    assert areas(stroke(nucleus, LEFT, CYTOPLASM, (12, 12))) == [1000]


def test_paint_without_identities_is_a_cell_only_around_one_nucleus():
    plain = stroke(touching_cells(), Box(20, 38, 30, 42), CYTOPLASM, (25, 38)).replace(extents=())
    assert areas(plain) == []
    assert not cell_truth(plain, [WHOLE])[0].known().any()
    assert areas(stroke(plain, Box(10, 39, 40, 41), BACKGROUND)) == [870, 870]


def test_two_readers_who_extend_one_cell_at_once_keep_one_cell(study):
    ann, bo = window(study), window(study, "Bo")
    ann.annotate(ann.project.picture(A), touching_cells())
    exchange(ann, bo)
    for editor, box in ((ann, Box(5, 10, 12, 40)), (bo, Box(38, 10, 45, 40))):
        notes = stroke(editor.project.annotations(A), box, CYTOPLASM, (15, 15))
        editor.annotate(editor.project.picture(A), notes)
    exchange(ann, bo)
    assert areas(ann.project.annotations(A)) == areas(bo.project.annotations(A)) == [900, 1200]


def test_corrections_are_not_truth_until_accepted(analysed):
    run = analysed((LEFT, Box(20, 20, 30, 30)))
    halves = edits.split(run(NONE), NONE, (15, 24.5), (35, 24.5))
    assert (len(run(halves).cells), cell_truth(halves, [WHOLE])) == (2, [])
    assert areas(painting.accept_cell(run(halves), halves, (25, 12))) == [450]
    accepted = painting.accept_cell(run(NONE), NONE, (25, 12))
    assert areas(accepted) == [900]
    with pytest.raises(sputum.InputError, match="already"):
        painting.accept_cell(run(accepted), accepted, (25, 12))
    again = edits.split(run(accepted), accepted, (15, 24.5), (35, 24.5))
    assert (areas(again), areas(painting.accept_draft(again, WHOLE))) == ([], [450, 450])
    first, second = (
        Outline.of(np.full((side, 9), 2), Box(20, 20, 20 + side, 29)) for side in (9, 5)
    )
    repainted = edits.repaint(run(NONE), NONE, 0, first)
    assert (areas(repainted), areas(edits.redraw(repainted, first, second))) == ([81], [45])


def test_a_draft_is_accepted_for_one_cell_or_the_whole_cells_on_view(analysed):
    result = analysed((LEFT, NUCLEI[0]), (Box(10, 40, 40, 80), NUCLEI[1]))(NONE)
    result = result.annotated(edits.judge(result, NONE, [0, 1], "benign"))
    draft = painting.draft_painting(result, NONE, WHOLE)
    assert areas(draft) == []
    assert areas(painting.accept_cell(result, draft, (25, 60))) == [1200]
    assert areas(painting.accept_draft(draft, Box(0, 0, 64, 60))) == [900]
    (truth,) = cell_truth(painting.accept_draft(draft, WHOLE), [WHOLE])
    assert _score_pixels(result, truth)["cells_outlined"] == (2, 2)
    as_one = analysed((Box(10, 10, 40, 80), NUCLEI[0]))(NONE)
    shares = _score_pixels(as_one, truth)
    assert (shares["cell_dice"][0], shares["cells_outlined"]) == (1, (1, 2))


def test_merge_keeps_two_nuclei_unless_dragged_across_their_seam(analysed):
    run = analysed((LEFT, NUCLEI[0]), (RIGHT, NUCLEI[1]))
    one = run(edits.merge(run(NONE), NONE, (25, 35), (25, 45)))
    assert one.table.nucleus_area_um2.tolist() == [50]
    two = run(notes := edits.merge(run(NONE), NONE, (15, 20), (15, 60)))
    assert two.table.parent_id.tolist() == [1, 1]
    assert two.table["flags"].str.contains("several nuclei").all()
    two = two.annotated(edits.judge(two, notes, [0, 1], "benign"))
    assert areas(painting.accept_cell(two, notes, (15, 20))) == [1800]
    single = run(edits.delete(two, notes, (25, 45)))
    assert single.cells.table[["nucleus_count", "cell_area_um2"]].values.tolist() == [[1, 450]]


def test_deleting_a_false_nucleus_leaves_no_hole_and_a_neighbour_is_not_swallowed(analysed):
    inner, beside = Box(10, 30, 20, 40), Box(35, 40, 60, 70)
    run = analysed((LEFT, Box(25, 15, 35, 25)), (inner, inner), (beside, Box(45, 50, 50, 55)))
    result = run(NONE)
    notes = edits.judge(result, NONE, [result.row_at(15, 35)], "debris")
    notes = edits.judge(result, notes, [result.row_at(30, 20)], "malignant")
    after = run(edits.delete(result, notes, (15, 35)))
    host = after.table.iloc[after.row_at(15, 35)]
    assert (host.cell_area_um2, host.nucleus_area_um2, host.verdict) == (225, 25, "malignant")
    assert len(after.cells) == 2
    assert run(edits.delete(result, NONE, (47, 52))).row_at(47, 52) is None


@pytest.mark.parametrize("seed", range(3))
def test_extents_across_blocks_equal_a_dense_array(seed):
    random, notes, whole = np.random.default_rng(seed), NONE, Box(900, 900, 1300, 1300)
    dense = np.zeros(whole.shape, int)
    for number in range(1, 13):
        box = Box.of(random.integers(5, 99, 2).tolist(), *random.integers(950, 1100, 2).tolist())
        notes = notes.with_extents([Outline.of(np.ones(box.shape), box)])
        dense[box.within(whole)] = number
    pairs = np.unique([dense.ravel(), notes.cell_numbers(whole).ravel()], axis=1)
    assert pairs.shape[1] == len(np.unique(dense)) == len(set(pairs[1])) == len(notes.extents) + 1


def test_of_format_1_only_drawn_cells_that_were_painted_are_true(study):
    notes = painting.with_true_cell(painting.with_true_cell(NONE, cell(9, 9)), cell(9, 14))
    old = notes.replace(drawn=(cell(9, 9), cell(9, 14), cell(30, 30)), extents=())
    opened = Project(write_old(study, {A: (old, None)})).annotations(A)
    assert (set(opened.drawn), areas(opened)) == (set(old.drawn), [25, 25])
