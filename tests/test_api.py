import inspect
import subprocess
import sys

import pytest

import napari_sputum as sputum
from napari_sputum.core.vocabulary import EXPERIMENTS, EXPORTS
from napari_sputum.evaluation.experiments import RUNS
from napari_sputum.exports.outcomes import FORMATS


@pytest.mark.parametrize("name", sputum.__all__)
def test_each_name_is_listed_and_documents_its_parameters(name):
    assert name in dir(sputum)
    public = getattr(sputum, name)
    assert callable(public)  # and not a submodule of the same name
    text = inspect.getdoc(public)
    assert "Examples\n" in text
    if inspect.isfunction(public):
        documented = {word for line in text.splitlines() for word in line.split(", ")}
        assert set(inspect.signature(public).parameters) <= documented


def test_the_help_waits_for_no_heavy_library():
    code = "import sys, napari_sputum.cli; print(*{'numba', 'numpy', 'qtpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_the_help_names_every_export_and_experiment():
    assert (tuple(FORMATS), list(RUNS)) == (EXPORTS, list(EXPERIMENTS))


def test_one_format_needs_no_list_and_unknown_ones_are_all_named(result, tmp_path):
    sputum.export(result, tmp_path, "report")
    assert (tmp_path / "report.html").exists()
    with pytest.raises(sputum.InputError, match="no export 'pdf' or 'xls'"):
        sputum.export(result, tmp_path, "pdf,coco,xls")


def test_a_model_is_taken_by_its_files_name(field, tmp_path):
    sputum.save_model(sputum.Model("Mine"), path := tmp_path / "mine.npz")
    assert sputum.analyze(field.rgb[:200, :200], 0.25, model=str(path)).model.name == "Mine"
