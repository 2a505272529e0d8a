import dataclasses
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from studies import window

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.analysis.priority import Evidence, priority
from napari_sputum.analysis.specimens import SpecimenResult, Tally
from napari_sputum.analysis.telling import KINDS, telling_cells
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.cells import Areas
from napari_sputum.core.errors import InputError
from napari_sputum.core.truth import LabelledImage
from napari_sputum.core.vocabulary import CELL_TYPES
from napari_sputum.evaluation.experiments import run_experiment
from napari_sputum.evaluation.findings import figure_of
from napari_sputum.evaluation.specimens import views_to_first
from napari_sputum.evaluation.study import Study
from napari_sputum.exports import report
from napari_sputum.exports.outcomes import write_outcomes

TYPES = [name for name in CELL_TYPES if name != "other"]


@pytest.fixture
def smear(result, estimate_is_a_quarter):
    """Makes a result of cells whose types are beyond doubt. They touch only if given a `step`."""

    def make(step=None, areas=(1.0, 0.0), name="image", columns=None, **counts):
        types = np.repeat(list(counts), list(counts.values())).astype(str)
        cells = result.cells.take(np.zeros(len(types), int))
        place = np.arange(len(types))
        values = {f"probability_{one}": (types == one) * 1.0 for one in TYPES} | {
            "learned_atypia": np.where(types == "tumour", 60.0, -60.0),
            "learned_debris": np.array([60.0 if CELL_TYPES[t] == "debris" else -60 for t in types]),
            "y": 100.0,
            "x": 20 + place * (step or 40) / 0.25,
            "family": place,
            "nucleus_count": 1,
            "unjudged": 0,
            "nucleus_area_um2": 40.0,
            "cell_area_um2": 100.0,
            "shared_border": 0.5 if step else 0.0,
        }
        table = cells.table.assign(**values | (columns or {}))
        cells = dataclasses.replace(cells, table=table, areas=Areas(*areas))
        picture = dataclasses.replace(result.picture, name=name)
        return sputum.Result(picture, cells, result.settings, result.model)

    return make


def judged(result, rows, label):
    return result.annotated(edits.judge(result, result.annotations, rows, label))


def priority_of(*results):
    return sputum.summarize_specimen(results).priority


def test_the_differential_is_of_the_judged_cells_with_exact_intervals(smear):
    specimen = sputum.summarize_specimen(
        [
            smear(squamous=30, macrophage=12, artefact=5),
            smear(neutrophil=18),
            smear(squamous=7, areas=(1, 1), columns={"unjudged": 1}),
        ]
    )
    table = specimen.differential
    assert table["count"][["squamous", "macrophage", "other"]].tolist() == [30, 12, 0]
    assert table.share.sum() == pytest.approx(1)
    for row in table.itertuples():
        assert (row.low, row.high) == pytest.approx(binomtest(row.count, 60).proportion_ci())
    assert (specimen.nucleated_cells, specimen.cells_per_mm2) == (67, 30)
    assert specimen.areas[:2] == (3, 1)


def test_a_specimen_is_the_same_however_it_is_divided_into_images(result):
    def part(rows, share):
        areas = Areas(*np.multiply(result.areas, share))
        cells = dataclasses.replace(result.cells.take(rows), areas=areas)
        return dataclasses.replace(result, cells=cells)

    whole = sputum.summarize_specimen(result)
    parts = sputum.summarize_specimen([part(np.s_[5:], 0.75), part(np.s_[:5], 0.25)])
    assert parts.priority == pytest.approx(whole.priority)
    assert parts.cells_per_mm2 == pytest.approx(whole.cells_per_mm2)
    pd.testing.assert_frame_equal(parts.differential, whole.differential)


def test_a_tally_keeps_no_cells(smear):
    one = smear(tumour=3)
    tally, cells = Tally.of(one), weakref.ref(one.cells)
    del one
    assert (cells(), tally.types["tumour"]) == (None, 3)


@pytest.mark.parametrize(
    ("counts", "adequacy"),
    [
        ({"macrophage": 10}, "adequate"),
        ({"macrophage": 9, "bronchial": 100}, "inadequate"),
        ({"macrophage": 40, "squamous": 3000}, "inadequate"),
        ({"macrophage": 200, "squamous": 3000, "neutrophil": 3000}, "adequate"),
        ({"squamous": 0}, "inadequate"),
    ],
)
def test_adequacy_needs_more_macrophages_than_mistyping_explains(smear, counts, adequacy):
    assert sputum.summarize_specimen(smear(**counts)).adequacy == adequacy


def test_adequacy_follows_the_setting_and_the_verdicts(smear):
    def adequacy(result):
        return sputum.summarize_specimen(result).adequacy

    ten = smear(macrophage=10)
    stricter = ten.settings.changed({"specimen.min_macrophages": 11})
    assert adequacy(dataclasses.replace(ten, settings=stricter)) == "inadequate"
    assert stricter.measurement_key() == ten.settings.measurement_key()
    assert adequacy(judged(ten, [0], "debris")) == "inadequate"
    assert adequacy(smear(macrophage=30, columns={"probability_macrophage": 0.5})) == "inadequate"
    assert adequacy(judged(smear(squamous=500), range(10), "macrophage")) == "adequate"


def test_real_squamous_fields_are_not_adequate_however_many(data):
    path = data / "sipakmed-fields" / "images" / "metaplastic-223.jpg"
    tally = Tally.of(result := sputum.analyze(path, 0.32))
    many = SpecimenResult(sum([tally] * 100, Tally()), result.settings.specimen)
    assert (many.nucleated_cells > 5000, many.adequacy) == (True, "inadequate")


def test_what_could_not_be_judged_is_never_reassuring(smear):
    clean = smear(macrophage=300)
    blurred = smear(macrophage=300, columns={"unjudged": 1})
    assert priority_of(clean) < 0.05
    for nothing in ([], [None], [blurred], [smear(artefact=20)], [smear(squamous=0)]):
        specimen = sputum.summarize_specimen(nothing)
        assert (specimen.priority, specimen.adequacy != "adequate") == (0.5, True)
    for half in ([clean, None], [clean, blurred], [smear(macrophage=300, areas=(1, 0.5))]):
        assert 0.25 < priority_of(*half) < 0.3
    assert priority_of(dataclasses.replace(clean, picture=clean.picture.scaled(0.125))) == 0.5
    assert priority_of(smear(macrophage=3)) > 0.35
    assert sputum.summarize_specimen([clean, None]).adequacy == "incomplete"


def test_the_priority_allows_for_the_number_of_cells():
    def rank(scores):
        return priority(Evidence.of(scores), len(scores))

    benign = np.random.default_rng(0).beta(0.5, 5, 20_000)
    positive = np.r_[benign[:100], 0.97, 0.97, 0.97]
    assert (benign > 0.5).sum() > (positive > 0.5).sum()  # a count would have it the wrong way
    assert rank(positive) > 2 * rank(benign)
    assert rank(benign) == pytest.approx(rank(benign[:2000]), abs=0.02)
    assert rank(np.r_[positive, np.full(10_000, 1e-5)]) > 0.95 * rank(positive)


def test_verdicts_override_the_priority(smear):
    one = smear(tumour=3, macrophage=200)
    assert priority_of(one) > 0.9
    cleared = judged(one, range(3), "benign")
    assert priority_of(cleared) < 0.05
    assert priority_of(judged(cleared, [9], "unsure")) == 0.5
    assert priority_of(judged(cleared, [9], "malignant")) == 1
    own = judged(cleared, [9], "small cell")
    tally = Tally.of(own, {"small cell": "malignant"})
    assert SpecimenResult(tally, own.settings.specimen).priority == 1


@pytest.mark.parametrize(
    ("cells", "sizes"),
    [
        ({"step": 10, "bronchial": 6}, [6]),
        ({"step": 10, "tumour": 4, "macrophage": 1}, [5]),
        ({"step": 10, "tumour": 3, "neutrophil": 1, "bronchial": 4, "artefact": 1}, [3, 4]),
        ({"step": 10, "tumour": 2}, []),
        ({"step": 20, "tumour": 6}, []),
        ({"step": 10, "neutrophil": 20}, []),
        ({"step": 10, "lymphocyte": 20}, []),
        ({"step": 10, "macrophage": 20, "columns": {"nc_ratio": 0.4}}, []),
        ({"step": 10, "macrophage": 20, "columns": {"nc_ratio": 0.9}}, [20]),
        ({"step": 10, "tumour": 4, "columns": {"family": 1}}, []),
        ({"step": 10, "tumour": 4, "columns": {"shared_border": 0.0}}, []),
        ({"step": 10, "squamous": 9, "columns": {"cell_area_um2": 900.0}}, []),
        ({"step": 10, "bronchial": 9, "columns": {"unjudged": 2}}, [9]),
        ({"step": 10, "bronchial": 9, "columns": {"unjudged": 3}}, []),
    ],
)
def test_only_cohesive_cells_are_a_group(smear, cells, sizes):
    result = smear(**cells)
    assert result.clusters.nuclei.tolist() == sizes
    assert result.table.cluster_id.count() == sum(sizes)


def test_a_sheet_that_is_typed_as_macrophages_makes_nothing_adequate(smear):
    sheet = smear(step=10, macrophage=20, columns={"nc_ratio": 0.9})
    assert sputum.summarize_specimen([sheet]).adequacy == "inadequate"


def test_a_group_is_measured(smear):
    result = smear(step=10, tumour=3, columns={"nucleus_area_um2": [20.0, 40, 60]})
    (group,) = result.clusters.itertuples()
    assert (group.x, group.area_um2, group.crowding, group.nucleus_area_cv) == (60, 300, 0.4, 0.5)


def test_a_group_takes_one_place_and_nothing_is_shown_twice(smear):
    ball, sheet = smear(step=10, tumour=50), smear(step=10, bronchial=20, name="sheet")
    dark = {"nc_ratio": 2.0, "nucleus_od": 0.6, "circularity": 0.9}
    small = smear(lymphocyte=2, neutrophil=5, name="small", columns=dark)
    loose = smear(tumour=3, macrophage=9, columns={"nucleus_od": 0.2})
    loose = judged(judged(loose, [0], "benign"), [11], "malignant")
    rows = telling_cells(iter([ball, sheet, small, loose]), per_row=5)
    suspicious, groups, small_dark, macrophages = (rows[kind] for kind in KINDS)
    assert (suspicious[0].cell_id, suspicious[0].verdict) == (12, "malignant")
    assert sorted(cell.cluster_size for cell in suspicious) == [1, 1, 1, 50]
    assert [(cell.image, cell.cluster_size) for cell in groups] == [("sheet", 20)]
    assert [cell.cell_type for cell in small_dark] == ["lymphocyte"] * 2
    assert [cell.cell_id for cell in macrophages] == [4, 5, 6, 7, 8]
    assert telling_cells([smear(squamous=0)]) == {kind: [] for kind in KINDS}


def test_the_tables_agree_with_python_and_list_failed_specimens(smear, tmp_path):
    first, second = smear(step=10, tumour=4, name="a"), smear(macrophage=12, name="b")
    second = judged(second, [0], "priority")
    outcomes = [Outcome("c", "two", None), Outcome("d", "three", None)]
    outcomes += [Outcome("a", "one", first), Outcome("b", "two", second)]
    write_outcomes(outcomes, tmp_path)
    table = pd.read_csv(tmp_path / "specimens.csv", index_col="specimen")
    for name, results in {"one": [first], "two": [second, None], "three": [None]}.items():
        specimen, row = sputum.summarize_specimen(results), table.loc[name]
        assert (row.priority, row.adequacy) == (pytest.approx(specimen.priority), specimen.adequacy)
        assert row.low_tumour == pytest.approx(specimen.differential.low["tumour"], nan_ok=True)
    assert table.adequacy.tolist() == ["inadequate", "incomplete", "incomplete"]
    assert np.isnan(table.malignant["three"])
    cells = pd.read_csv(tmp_path / "cells.csv", dtype=str, keep_default_na=False)
    assert cells.cluster_id.tolist() == ["1"] * 4 + [""] * 12
    groups = pd.read_csv(tmp_path / "clusters.csv")
    assert groups[["image", "cluster_id", "nuclei"]].to_numpy().tolist() == [["a", 1, 4]]


def test_a_failed_thumbnail_is_never_filled_from_another_image(smear, tmp_path, monkeypatch):
    def thumbnail(picture, y, x, side):
        if picture.name == "first":
            raise InputError("the file has gone")
        return np.zeros((side, side, 3), np.uint8)

    monkeypatch.setattr(report, "thumbnail", thumbnail)
    results = smear(tumour=2, name="first"), smear(squamous=3, name="second")
    outcomes = [Outcome(one.picture.name, one.picture.name, one) for one in results]
    images = write_outcomes(outcomes, tmp_path, "report")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("first, cell"), page.count("second, cell")) == (0, 3)
    assert images.not_written.tolist() == ["report", ""]


def test_analyze_ends_with_the_specimens_by_priority(cli, folder, tmp_path):
    (folder / "c.png").unlink()
    (folder / "007").mkdir()
    (folder / "007" / "broken.png").write_bytes(b"no image")
    _, printed = cli("analyze", folder, "--out", tmp_path / "out", "--pixel-size", 0.25)
    table = pd.read_csv(tmp_path / "out" / "specimens.csv").sort_values("priority")[::-1]
    lines = printed[printed.index("Specimen") :].splitlines()[1:3]
    assert [line.split()[:3] for line in lines] == [
        [row.specimen, f"{row.priority:.2f}", row.adequacy] for row in table.itertuples()
    ]
    assert "007 0.50 incomplete" in " ".join(printed.split())


def test_part_of_a_projects_specimen_is_incomplete_and_its_classes_count(folder, result, tmp_path):
    editor = window(folder)
    editor.add_class("small cell", "malignant")
    notes = edits.judge(result, Annotations(pixel_size=0.25), [0], "small cell")
    editor.annotate(editor.project.picture("a.png"), notes)
    assert editor.close()
    sputum.export(one := sputum.analyze(folder / "a.png"), tmp_path / "out")
    (row,) = pd.read_csv(tmp_path / "out" / "specimens.csv").itertuples()
    assert (row.adequacy, row.images_missing) == ("incomplete", 2)
    assert row.priority == priority_of(one) == 1


def test_the_first_tumour_cell_is_met_after_all_that_tie_with_it():
    merit = np.array([0.9, 0.5, 0.5, 0.4, 0.1])
    assert views_to_first(merit, np.array([0, 1, 0, 1, 0], bool)) == 3
    assert views_to_first(merit, np.zeros(5, bool)) == np.inf


def test_evaluation_ranks_known_specimens_and_counts_thumbnails(smear):
    def labelled(group, result, tumour_rows, complete=True):
        marks = result.table[["y", "x"]].assign(label="benign")
        marks.loc[tumour_rows, "label"] = "malignant"
        cells[group] = result.cells
        return LabelledImage(
            group, "set", group, "", False, lambda: result.picture, list, marks, complete
        )

    cells = {}
    images = [
        labelled("a", smear(step=10, tumour=9, name="a"), [8]),
        labelled("b", smear(tumour=2, squamous=1, name="b"), [2]),
        labelled("c", one := smear(squamous=50, name="c"), []),
        labelled("d", smear(tumour=50, name="d"), [], complete=False),
    ]
    study = Study(images, one.settings, one.model, recall=lambda picture: cells[picture.name])
    summary, each = run_experiment("specimens", study)
    assert each.table.truth.tolist() == ["positive", "positive", "negative", "unknown"]
    assert each.table.cells_to_view[:2].tolist() == [1, 3]
    assert summary.table.value.tolist() == [1, 2, 1, 1]
    assert summary.table.low.max() < 0.5  # three specimens prove little
    assert len(figure_of(summary).axes) == 1
