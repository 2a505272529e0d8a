"""Types, with the patch network's answers replaced by known ones."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from roifile import roiread

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.vocabulary import CELL_TYPES
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.classification.stage import ClassificationSettings
from napari_sputum.stages.features import stage as features

TYPES = list(CELL_TYPES)[:7]


@pytest.fixture
def analysed(other_bundle, field, monkeypatch):
    """Analyses the field as if the network gave these probabilities, in turn, to its cells."""
    manifest = json.loads((path := other_bundle.folder / "manifest.json").read_bytes())
    manifest["types"] = manifest["patch"]["outputs"] = TYPES
    path.write_text(json.dumps(manifest))
    model = sputum.Model(bundle=Bundle.load(path.parent))

    def run(opinions, **changes):
        logits = np.log([[opinion.get(name, 1e-9) for name in TYPES] for opinion in opinions])

        def embed(field, centres, *_):
            place = np.argsort(np.lexsort(centres.T[::-1]))
            return np.zeros((len(centres), 48), np.float32), logits[place % len(logits)]

        monkeypatch.setattr(features, "embed", embed)
        changes = {"features": ["learned_atypia"], "debris_threshold": 0.5} | changes
        settings = model.preset().changed(
            {f"classification.{name}": value for name, value in changes.items()}
        )
        return sputum.analyze(field.rgb, 0.25, settings, model=model)

    return run


@pytest.fixture
def each_type(analysed):
    return analysed([{name: 1} for name in TYPES])


def test_each_type_goes_with_its_call(each_type):
    table = each_type.table
    assert table.cell_type.tolist() == np.resize(TYPES, len(table)).tolist()
    assert table.call.tolist() == table.cell_type.map(CELL_TYPES).tolist()
    assert each_type.type_probabilities.idxmax(axis=1).tolist() == table.cell_type.tolist()
    assert not any("probability" in name for name in table)


def test_the_learned_features_and_the_matrix_follow_the_probabilities(analysed):
    result = analysed([{"tumour": 0.2, "squamous": 0.1, "macrophage": 0.3, "lymphocyte": 0.4}])
    cell, matrix = result.table.iloc[0], result.type_probabilities
    assert (cell.learned_atypia, cell.learned_debris) == pytest.approx(np.log([1 / 2, 4 / 6]))
    assert (cell.call, cell.cell_type) == ("benign", "macrophage")
    assert list(matrix) == TYPES
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    np.testing.assert_allclose(matrix.tumour, result.table.score)
    np.testing.assert_allclose(matrix.macrophage, 3 * matrix.squamous)


def test_a_likely_artefact_is_never_malignant_and_no_nucleated_cell(analysed):
    opinions = [{"artefact": 0.51, "tumour": 0.49}, {"artefact": 0.49, "tumour": 0.51}]
    result = analysed(opinions, threshold=0.01, debris_threshold=0.95)
    assert result.table.call[:2].tolist() == ["debris", "malignant"]
    assert result.table["flags"].str.contains("borderline")[:2].tolist() == [True, False]
    cells = len(result.cells) // 2
    artefacts = len(result.cells) - cells
    assert result.summary == f"{cells} cells: {cells} malignant. {artefacts} artefact(s)."


def test_borderline_starts_at_its_setting(analysed):
    opinion = [{"tumour": 0.45, "neutrophil": 0.55}]
    for start, expected in ((0.44, True), (0.46, False)):
        table = analysed(opinion, threshold=0.999, borderline_from=start).table
        assert (table.call[0], "borderline" in table["flags"][0]) == ("debris", expected)


def test_a_neutrophil_has_lobes_and_not_several_nuclei(analysed, monkeypatch):
    monkeypatch.setattr(features, "_families", lambda _, __, labels, ___: (labels, labels * 0 + 2))
    table = analysed([{"neutrophil": 1}, {"macrophage": 1}], mitosis_is_malignant=True).table
    assert table["flags"].str.contains("several nuclei")[:2].tolist() == [False, True]
    assert table.cell_type[:2].tolist() == ["neutrophil", "tumour"]


@pytest.mark.parametrize(("model", "preset"), [("cervical", "default"), (None, "paper")])
def test_without_a_networks_opinion_the_types_are_tumour_and_other(field, model, preset):
    table = sputum.analyze(field.rgb, 0.25, preset, model=model).table
    assert (
        table.cell_type.tolist() == np.where(table.call == "malignant", "tumour", "other").tolist()
    )


@pytest.mark.parametrize("method", ClassificationSettings.methods)
@pytest.mark.parametrize("feature", ["nc_ratio", "density_grey", "learned_debris"])
def test_a_feature_that_is_nan_gives_unscored(result, method, feature):
    table = result.cells.table.copy()
    table.loc[0, feature] = np.nan
    cells = dataclasses.replace(result.cells, table=table)
    settings = result.settings.changed({"classification.method": method})
    scored = dataclasses.replace(result, cells=cells, settings=settings).table
    assert (scored.call[0], scored.cell_type[0]) == ("unscored", "other")
    assert scored.score.isna().tolist() == [True] + [False] * (len(table) - 1)


def test_every_export_has_the_type_and_it_follows_the_verdict(analysed, tmp_path):
    result = analysed([{"tumour": 0.999, "bronchial": 0.001}, {"macrophage": 1}, {"artefact": 1}])
    notes = Annotations()
    for row, label in ((0, "benign"), (1, "malignant"), (3, "=goblet"), (4, "unsure")):
        notes = edits.judge(result, notes, [row], label)
    sputum.export(result.annotated(notes), tmp_path, ["geojson", "coco", "imagej", "dataset"])
    model = np.resize(["tumour", "macrophage", "artefact"], len(result.cells)).tolist()
    reviewed = ["bronchial", "tumour", "artefact", "=goblet", "other", *model[5:]]

    cells = pd.read_csv(tmp_path / "cells.csv", keep_default_na=False)
    assert cells.cell_type.tolist() == model
    assert cells.verdict_type[:6].tolist() == ["bronchial", "tumour", "", "'=goblet", "other", ""]
    objects = json.loads((tmp_path / "geojson" / "image.geojson").read_bytes())["features"]
    assert [one["properties"]["metadata"]["cell_type"] for one in objects] == reviewed
    coco = json.loads((tmp_path / "coco.json").read_bytes())["annotations"]
    assert [one["attributes"]["cell_type"] for one in coco[::2]] == reviewed
    rois = roiread(tmp_path / "imagej" / "image.zip")
    assert [roi.props.splitlines()[-1] for roi in rois[::2]] == [
        f"cell_type: {name}" for name in reviewed
    ]
    points = pd.read_csv(tmp_path / "dataset" / "points.csv")
    assert points.cell_type.tolist() == ["other", "tumour", "'=goblet"]

    image, specimen = (pd.read_csv(tmp_path / f"{n}.csv").iloc[0] for n in ("images", "specimens"))
    for name in CELL_TYPES:
        assert image[f"type_{name}"] == result.type_counts[name] == model.count(name)
        assert specimen[f"type_{name}"] == reviewed.count(name)
    assert (specimen["'=goblet"], specimen.type_tumour) == (1, specimen.malignant)
    assert image.nucleated_cells == image.cells - model.count("artefact")
