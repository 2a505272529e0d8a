"""What follows from `quality`'s answers, which are replaced here by known ones."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_sputum as sputum
from napari_sputum.analysis import edits, pipeline
from napari_sputum.core import picture
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.cells import Areas
from napari_sputum.models import quality
from napari_sputum.models.bundle import Bundle

FIELD_MM2 = 560 * 720 * 0.25**2 / 1e6


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_cells_that_cannot_be_judged_are_unscored(blurred_left, field, preset):
    result = sputum.analyze(field.rgb, 0.25, preset)
    table = result.table
    left = table.x < 360
    assert 0 < left.sum() < len(table)
    assert (table.call == "unscored").tolist() == table.score.isna().tolist() == left.tolist()
    assert set(table.cell_type[left]) == {"other"}
    assert table["flags"][left].str.contains("blurred").all()
    assert result.areas == pytest.approx((FIELD_MM2, FIELD_MM2 / 2, 0))
    assert "50% of the image is too blurred or too thick to be judged." in result.cautions

    settings = result.settings.changed({"classification.skip_unjudgeable": False})
    anyway = dataclasses.replace(result, settings=settings).table
    assert anyway.score.notna().all()
    assert anyway["flags"][left].str.contains("blurred").all()


def test_corrections_keep_the_areas_and_a_drawn_cell_gets_its_reason(blurred_left, field):
    before = sputum.analyze(field.rgb, 0.25)
    rows = [int(before.table.x.argmin()), int(before.table.x.argmax())]
    outlines = [before.cells.outlines[row] for row in rows]
    notes = edits.replace(before, Annotations(), rows, outlines)
    after = pipeline.finish(before.picture, before.cells, before.settings, before.model, notes)
    drawn = after.table[after.table.source == "person"].sort_values("x")
    assert ((drawn.call == "unscored").tolist(), after.areas) == ([True, False], before.areas)


def test_areas_add_up_over_tiles_and_glass_and_come_back_from_the_cache(
    blurred_left, field, tmp_path, monkeypatch
):
    monkeypatch.setattr(picture, "FIELD_PIXELS", 100_000)
    monkeypatch.setattr(pipeline, "TILE_SIDE", 560)
    glass = np.full((560, 1440, 3), field.rgb.max(axis=(0, 1)))
    tifffile.imwrite(path := tmp_path / "slide.tif", np.hstack([field.rgb, glass]))
    for _ in range(2):
        out = tmp_path / "out"
        images = sputum.analyze_files(path, out, 0.25, workers=0, formats=["report"])
        for table in (images, pd.read_csv(out / "specimens.csv")):
            areas = table.loc[0, ["examined_mm2", "unjudged_mm2", "foreign_mm2"]].tolist()
            assert areas == pytest.approx([3 * FIELD_MM2, FIELD_MM2 / 2, 0])
        assert images.unscored[0] > 0
        report = (out / "report.html").read_text(encoding="utf-8")
        assert ("0.013 mm² could not be judged" in report, ">nan<" in report) == (True, False)
        monkeypatch.setattr(quality, "areas", None)


def test_workers_report_the_area(folder, tmp_path):
    images = sputum.analyze_files(folder / "a.png", tmp_path / "out", 0.25, workers=1)
    assert images.examined_mm2[0] == pytest.approx(FIELD_MM2)


def test_a_foreign_picture_is_cautioned_even_without_cells(monkeypatch):
    monkeypatch.setattr(quality, "areas", lambda *_: Areas(1, 0.9, 0.8))
    result = sputum.analyze(np.full((300, 300, 3), 230, np.uint8), 0.25)
    assert result.summary == "No cells found."
    assert result.cautions == ["80% of the image does not look like Pap-stained cytology."]


@pytest.mark.parametrize(
    ("stated", "single_cell", "doubted"),
    [(0.17, False, True), (0.18, False, False), (0.35, False, False), (0.36, False, True),
     (0.5, True, False)],
)  # fmt: skip
def test_the_doubt_follows_the_estimate(estimate_is_a_quarter, field, stated, single_cell, doubted):
    cautions = sputum.analyze(field.rgb[:200, :200], stated, single_cell=single_cell).cautions
    doubt = f"The cells suggest about 0.25 µm a pixel, not {stated}: check the pixel size."
    assert [text for text in cautions if "pixel size" in text] == [doubt] * doubted


def test_the_estimate_is_named_and_never_used_silently(estimate_is_a_quarter, folder, cli):
    assert sputum.estimate_pixel_size(folder / "a.png") == 0.2512
    with pytest.raises(sputum.InputError, match=r"pixel_size=.*suggest about 0\.25 µm"):
        sputum.analyze(folder / "a.png")
    status, printed = cli("analyze", folder, "--out", folder / "out")
    assert (status, "suggest about 0.25 µm" in printed) == (2, True)


def test_a_bundle_without_a_survey_borrows_the_defaults(new_default, field, monkeypatch):
    asked = []
    monkeypatch.setattr(quality, "estimate_pixel_size", lambda _, bundle: asked.append(bundle))
    assert sputum.estimate_pixel_size(field.rgb, model="cervical") is None
    assert asked == [new_default] != [Bundle.named("cervical")]
