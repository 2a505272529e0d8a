import json
import pickle
from types import SimpleNamespace

import pytest

from napari_sputum import InputError, Settings
from napari_sputum.stages.declarations import MethodChoice, choices, setting, settings_of
from napari_sputum.stages.segmentation.clumps import ClumpSettings
from napari_sputum.stages.segmentation.stage import METHODS


def stage_with(own):
    every = METHODS | {"new": SimpleNamespace(settings=own)}

    class Stage(*settings_of(every), MethodChoice):
        methods = every
        method: str = setting("network", "Method", "", options=tuple(every))

    return Stage


def test_a_registered_method_brings_its_settings_and_only_it_reads_them():
    class Own(ClumpSettings):
        depth: float = setting(2.0, "Depth", "How deep.", (1, 3))

    stage = stage_with(Own)
    assert choices(stage.model_fields["method"])[-1] == "new"
    assert set(stage(method="new").in_use()) == {"method", "depth", *ClumpSettings.model_fields}
    assert "depth" not in stage(method="hopfield").in_use()


def test_two_methods_cannot_declare_one_name():
    class Own(ClumpSettings):
        fuzzifier: float = setting(9.0, "Fuzzifier", "Another one.", (1, 10))

    with pytest.raises(TypeError, match="fuzzifier"):
        stage_with(Own)


def test_an_unknown_method_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"detection\.method.*'otsu'.*network, bayes, threshold"):
        Settings().changed({"detection.method": "otsu"})


def test_the_key_of_a_stored_classifier_keeps_its_order():
    key = Settings.preset("paper").classification.fit_key()
    assert list(json.loads(key)) == ["method", "features", "sigma", "cost"]


def test_settings_reach_a_worker_whole():
    paper = Settings.preset("paper")
    assert pickle.loads(pickle.dumps(paper)) == paper
