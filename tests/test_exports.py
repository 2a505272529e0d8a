import csv
import dataclasses
import json
from html.parser import HTMLParser
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from roifile import roiread
from skimage.measure import grid_points_in_poly

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.analysis.pipeline import finish
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core import picture as picture_module
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.cells import Cells, Outline
from napari_sputum.core.geometry import Box
from napari_sputum.core.polygons import mask_of, polygon_of
from napari_sputum.core.truth import pixel_truth
from napari_sputum.core.vocabulary import EXPORTS
from napari_sputum.exports import png
from napari_sputum.exports.coco import Coco
from napari_sputum.exports.outcomes import write_outcomes
from napari_sputum.io.datasets import read_dataset
from napari_sputum.io.imports.adoption import adopt
from napari_sputum.io.imports.files import open_labels

NAME = "=1+1 & é.png"


@pytest.fixture(scope="module")
def corrected(result):
    """With a verdict, a deletion, a stroke, and a drawn cell that has a hole and a loose pixel."""
    parts = np.ones((12, 12), np.uint8)
    parts[2:5, 2:5], parts[7:9, 7:9], parts[10:, 10:], parts[11, 11] = 2, 0, 0, 1
    notes = edits.judge(result, Annotations(), [3], "macrophage")
    notes = edits.repaint(result, notes, 5, Outline.of(parts, Box(1, 1, 13, 13)))
    notes = notes.repainted(np.ones((5, 5), np.uint8), Box(20, 0, 25, 5))
    picture = dataclasses.replace(result.picture, name=NAME)
    return finish(picture, result.cells, result.settings, result.model, notes)


@pytest.fixture(scope="module")
def out(corrected, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    write_outcomes([Outcome(NAME, "<b>one</b>", corrected)], folder, EXPORTS)
    return folder


def masks(result):
    """Cell, nucleus, cell, nucleus, ..."""
    cells, nuclei = result.labels()
    return [labels == number for number in result.table.cell_id for labels in (cells, nuclei)]


@pytest.mark.parametrize("seed", range(40))
def test_any_mask_gives_a_valid_polygon_of_exactly_its_pixels(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(1, 14, 2)) < random.uniform(0.3, 0.9)
    mask[0, 0] = True
    polygon = polygon_of(mask, box := Box.of(mask.shape, 7, 70_000))
    assert polygon.is_valid
    assert polygon.geom_type in ("Polygon", "MultiPolygon")
    assert polygon.area == mask.sum()
    assert np.array_equal(mask_of(polygon, box), mask)


def test_tables_hold_the_corrections_and_keep_text_as_text(out, corrected):
    with (out / "cells.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["image"] for row in rows} == {"'" + NAME}
    assert [row["verdict"] for row in rows if row["verdict"]] == ["macrophage"]
    assert [row["source"] for row in rows].count("person") == 1
    assert pd.read_csv(out / "specimens.csv").macrophage.tolist() == [1]


def test_label_images_carry_their_scale_and_classes(out, corrected):
    for kind, expected in zip(("cells", "nuclei"), corrected.labels(), strict=True):
        for path in (f"labels/{NAME}.{kind}.tif", f"png/{NAME}.{kind}.png"):
            with Image.open(out / path) as image:
                assert np.array_equal(image, expected)
    with tifffile.TiffFile(out / "labels" / f"{NAME}.classes.tif") as file:
        classes, ome = file.asarray(), ElementTree.fromstring(file.ome_metadata)
    assert float(ome.find(".//{*}Pixels").get("PhysicalSizeX")) == 0.25
    names = json.loads(ome.find(".//{*}Description").text)["classes"]
    assert [names[classes[mask][0] - 1] for mask in masks(corrected)[::2]] == list(
        corrected.classes
    )


def test_geojson_has_what_qupath_and_the_rfc_ask(out, corrected):
    collection = json.loads(
        (out / "geojson" / f"{NAME}.geojson").read_text(), parse_constant=pytest.fail
    )
    assert collection["type"] == "FeatureCollection"
    for feature, cell in zip(collection["features"], corrected.table.itertuples(), strict=True):
        outer, inner = (
            shapely.geometry.shape(feature[key]) for key in ("geometry", "nucleusGeometry")
        )
        assert outer.is_valid
        assert outer.covers(inner)
        assert all(part.exterior.is_ccw for part in shapely.get_parts(outer))
        assert (outer.area / 16, inner.area / 16) == (cell.cell_area_um2, cell.nucleus_area_um2)
        properties = feature["properties"]
        assert (properties["objectType"], properties["classification"]["name"]) == (
            "cell",
            cell.verdict or cell.call,
        )
        assert properties["measurements"]["score"] == pytest.approx(cell.score, abs=1e-5)


def test_imagej_rois_cover_the_same_pixels(out, corrected):
    rois = roiread(out / "imagej" / f"{NAME}.zip")
    for roi, expected in list(zip(rois, masks(corrected), strict=True))[:10]:
        rings = [
            grid_points_in_poly(expected.shape, ring[:, ::-1] - 0.5)
            for ring in roi.coordinates(multi=True)
        ]
        assert np.array_equal(np.logical_xor.reduce(rings), expected)
    assert rois[0].composite


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_pycocotools_reads_the_same_pixels(out, corrected):
    coco = COCO(out / "coco.json")
    for annotation, expected in zip(coco.dataset["annotations"], masks(corrected), strict=True):
        assert np.array_equal(coco.annToMask(annotation), expected)
        assert coco_masks.toBbox(coco.annToRLE(annotation)).tolist() == annotation["bbox"]
    assert "macrophage" in {category["name"] for category in coco.cats.values()}


def test_the_data_set_holds_only_what_a_person_did(out, corrected):
    described = out / "dataset" / "dataset.json"
    described.write_text(
        json.dumps(json.loads(described.read_text()) | {"classes": {"Macrophage": "benign"}})
    )
    (image,) = read_dataset(out / "dataset")
    assert image.marks.given.tolist() == ["macrophage"]
    assert image.open().pixel_size == 0.25
    assert np.array_equal(image.open().read(), corrected.picture.read())
    truth = image.pixels()[0]
    assert (np.sum(truth.cell == 0), np.sum(truth.cell == 1), np.sum(truth.nucleus == 1)) == (
        25,
        137,
        9,
    )


def test_the_report_stands_alone_and_keeps_text_as_text(out):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((out / "report.html").read_text(encoding="utf-8"))
    assert {"<b>one</b>", NAME} <= set(texts)
    assert not {tag for tag, _ in tags} & {"b", "script", "link", "a"}
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) > 5
    assert all(source.startswith("data:image/jpeg") for source in sources)
    assert "Not validated on sputum" in "".join(texts)


def test_a_whole_images_labels_stay_its_only_cells_whatever_the_model_finds(out, corrected, result):
    imported = open_labels([out / "geojson" / f"{NAME}.geojson"], result.picture).imported()
    notes = adopt(imported, Annotations(), result.picture, None, checked=True).annotations
    back = finish(result.picture, result.cells, result.settings, result.model, notes)
    assert np.array_equal(back.labels(), corrected.labels())  # without the deleted cell
    assert [verdict.label for verdict in notes.verdicts] == ["macrophage"]
    (truth,) = pixel_truth(notes, [result.picture.box])
    assert np.array_equal(truth.nucleus == 1, corrected.labels()[1] > 0)


def test_a_name_too_long_costs_only_the_outputs_that_bear_it(cli, field, tmp_path, caplog):
    Image.fromarray(field.rgb[:200, :200]).save(image := tmp_path / f"{'é' * 124}.png")
    options = ["--pixel-size", 0.25, "--preset", "paper", "--export", ",".join(EXPORTS)]
    status, printed = cli("analyze", image, "--out", out := tmp_path / "out", *options)
    assert (status, "No labels output" in printed, len(caplog.messages)) == (1, True, 4)
    (row,) = pd.read_csv(out / "images.csv").itertuples()
    assert row.not_written == "labels,geojson,imagej,png"
    assert row.status != "failed"
    assert len(pd.read_csv(out / "cells.csv")) == row.cells
    assert {"coco.json", "report.html"} <= {path.name for path in out.iterdir()}


def test_png_of_a_slide_is_refused_before_the_work_and_the_report_is_written(
    field, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(png, "MAX_PLAIN_PIXELS", 30_000)
    monkeypatch.setattr(picture_module, "FIELD_PIXELS", 30_000)
    tifffile.imwrite(slide := tmp_path / "a.tif", field.rgb[:200, :200], tile=(64, 64))
    warned, out = [], tmp_path / "out"
    images = sputum.analyze_files(
        slide,
        out,
        0.25,
        "paper",
        formats="png,report",
        progress=lambda _: warned.append(caplog.text),
    )
    assert "too large for PNG" in warned[0]
    assert images["not_written"].tolist() == ["png"]
    assert "a.tif" in (out / "report.html").read_text(encoding="utf-8")
    assert (out / "labels" / "a.tif.cells.tif").exists()


def test_an_output_that_fails_at_the_end_costs_no_other(result, tmp_path, monkeypatch):
    monkeypatch.setattr(Coco, "write", Mock(side_effect=MemoryError))
    with pytest.raises(sputum.InputError, match="No coco output: there is not enough memory"):
        sputum.export(result, tmp_path, "coco,geojson")
    assert pd.read_csv(tmp_path / "images.csv").not_written.tolist() == ["coco"]
    assert (tmp_path / "geojson" / "image.geojson").exists()


def test_more_than_65535_cells_keep_their_numbers(result, tmp_path):
    count, dot = 66_000, Outline.of(np.full((1, 1), 2), Box(0, 0, 1, 1))
    y, x = np.divmod(np.arange(count), 700)
    many = result.cells.take(np.zeros(count, int))
    outlines = [
        dot._replace(box=Box.of((1, 1), *at)) for at in zip(y.tolist(), x.tolist(), strict=True)
    ]
    table = many.table.assign(y=y * 1.0, x=x * 1.0, family=range(count), nucleus_area_um2=1.0)
    crowded = dataclasses.replace(result, cells=Cells(table, many.embedding, outlines))
    sputum.export(crowded, tmp_path)
    labels = tifffile.imread(tmp_path / "labels" / "image.nuclei.tif")
    assert np.array_equal(labels[y, x], pd.read_csv(tmp_path / "cells.csv").cell_id)
    assert labels.max() == count
