"""Saved presets, and comparing the results of two settings."""

import dataclasses

import numpy as np
import pytest

import napari_sputum as sputum
from napari_sputum.analysis.comparison import compare
from napari_sputum.cli import _recipe
from napari_sputum.stages.saved_presets import presets_file

CHANGE = {"detection.loss_ratio": 7, "classification.features": ("nc_ratio", "circularity")}


def test_a_saved_preset_is_known_everywhere_and_suits_each_bundle():
    (tuned := sputum.Settings.preset("paper").changed(CHANGE)).save_preset("Thick  smears")
    sputum.Settings().save_preset("plain")
    assert sputum.Settings.preset("THICK smears") == tuned
    assert _recipe([], "thick smears", None, None, None)[0].settings == tuned
    cervical = sputum.load_model("cervical")
    assert cervical.preset("thick smears") == cervical.preset("paper").changed(CHANGE)
    with pytest.raises(sputum.InputError, match="default, paper, plain, thick smears"):
        sputum.Settings.preset("thin")


@pytest.mark.parametrize("name", ["default", " Paper", ""])
def test_the_built_in_presets_cannot_be_overwritten(name):
    with pytest.raises(sputum.InputError, match="other than default or paper"):
        sputum.Settings().changed(CHANGE).save_preset(name)
    presets_file().write_text('{"presets": {"default": {"changes": {"detection.loss_ratio": 7}}}}')
    assert sputum.Settings.preset("default") == sputum.Settings()


@pytest.mark.parametrize("damage", ['{"presets": {"mine": ', '{"presets": 3}', "{}"])
def test_a_damaged_file_of_presets_is_named_and_left_alone(damage):
    presets_file().write_text(damage)
    with pytest.raises(sputum.InputError, match=r"presets\.json"):
        sputum.Settings().save_preset("other")
    assert presets_file().read_text() == damage


def test_a_comparison_finds_the_cells_that_came_went_grew_or_changed_call(result):
    def of(rows):
        return dataclasses.replace(result, cells=result.cells.take(np.array(rows, int)))

    assert str(compare([(result, result)])) == "In 1 image(s): no cell differs."
    later = of([1, 2, 3])
    later.cells.table.loc[0, "cell_area_um2"] *= 1.11
    found = compare([(of([0, 1, 2]), later)])
    assert found.table.note.tolist() == ["new", "resized"]
    assert np.array_equal(found.table[["y", "x"]], result.cells.centres[[3, 1]])
    assert (found.gone, compare([(result, of([]))]).gone) == (1, len(result.cells))
    assert set(compare([(of([]), result)]).table.note) == {"new"}
    lenient = result.settings.changed({"classification.threshold": 0.01})
    after = dataclasses.replace(result, settings=lenient)
    changed = result.table.call[result.table.call != after.table.call]
    assert len(changed)
    assert compare([(result, after)]).table.note.tolist() == [f"was {call}" for call in changed]
