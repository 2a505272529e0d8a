"""Files that hold several images, and where each image's cells lie for other programs."""

import json

import numpy as np
import pandas as pd
import pytest
import roifile
import shapely
import tifffile
from declaring import blurred, stored_for, write_leica, write_ome, write_tiff, write_zarr
from PIL import Image

import napari_sputum as sputum
from napari_sputum.core.annotations import Annotations, Verdict
from napari_sputum.core.geometry import Box
from napari_sputum.io.hashes import file_hash
from napari_sputum.io.images import content_hash, find_images, locate, open_picture
from napari_sputum.io.imports.files import open_labels
from napari_sputum.project.editor import ProjectEditor
from napari_sputum.project.project import Project


@pytest.fixture(scope="module")
def pair(field):
    return field.rgb[:192, :256].copy(), field.rgb[300:492, 400:656].copy()


def pages(path, pictures, **options):
    with tifffile.TiffWriter(path) as file:
        for rgb in pictures:
            file.write(rgb, **options)


def named(one, other):
    return {"label": [one[:64, :64]], "macrophages": [one], "second": [other]}


SEVERAL = {
    "pages.tif": lambda path, *both: pages(path, both, metadata=None),
    "appended.tif": lambda path, *both: pages(path, both),
    "thumbnails.tif": lambda path, a, b: pages(path, [a[::4, ::4], a, b, b[::4, ::4]]),
    "stack.tif": lambda path, *both: tifffile.imwrite(path, np.array(both)),
    "imagej.tif": lambda path, *both: tifffile.imwrite(
        path, np.array(both), imagej=True, metadata={"axes": "ZYXS"}
    ),
    "a.ome.tif": lambda path, *both: write_ome(path, named(*both)),
    "series.zarr": lambda path, *both: write_zarr(path, named(*both)),
    "plate.zarr": lambda path, *both: write_zarr(path, named(*both), plate=True),
    "a.scn": lambda path, a, b: write_leica(path, {(64, 64): [a], (900, 700): [blurred(b), b]}),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_each_scene_is_an_image(tmp_path, pair, name):
    SEVERAL[name](tmp_path / name, *pair)
    first, second = find_images(tmp_path)
    assert (first.name, second.name) == (f"{name}#1", f"{name}#2")
    assert content_hash(first) == file_hash(tmp_path / name) != content_hash(second)
    for address, rgb in zip((first, second), pair, strict=True):
        assert np.array_equal(open_picture(address).read(), rgb)
    with pytest.raises(sputum.InputError, match=f"2 scenes.*{name}#1"):
        sputum.analyze(tmp_path / name, 0.25)
    with pytest.raises(sputum.InputError, match="only 2 scene"):
        open_picture(tmp_path / f"{name}#3")


def test_a_smaller_field_is_no_thumbnail_and_a_stack_of_one_view_is_focal_planes(tmp_path, pair):
    one, other = pair
    pages(tmp_path / "a.tif", [one, other[::2, ::2]], metadata=None)
    stack = np.array([blurred(one), one])
    tifffile.imwrite(tmp_path / "b.tif", stack, imagej=True, metadata={"axes": "ZYXS"})
    assert [path.name for path in find_images(tmp_path)] == ["a.tif#1", "a.tif#2", "b.tif"]
    assert np.array_equal(open_picture(tmp_path / "b.tif").read(), one)


def test_a_file_may_have_a_name_like_a_scene(tmp_path, pair):
    Image.fromarray(pair[0]).save(path := tmp_path / "field #2", "PNG")
    assert locate(path) == (path, None)
    assert np.array_equal(open_picture(path).read(), pair[0])


def test_scenes_have_their_own_rows_labels_and_annotations(tmp_path, pair):
    (folder := tmp_path / "in").mkdir()
    write_ome(folder / "a.ome.tif", {"glass": [np.full_like(pair[0], 240)], "cells": [pair[1]]})
    project = Project(folder)
    assert project.images == ["a.ome.tif#1", "a.ome.tif#2"]
    cells = sputum.analyze(folder / "a.ome.tif#2", settings="paper").cells
    y, x = cells.centres[0]
    second = project.picture("a.ome.tif#2")
    (editor := ProjectEditor(project, pytest.fail)).annotate(
        second,
        Annotations(verdicts=(Verdict(y=y, x=x, label="unsure", outline=cells.outlines[0]),)),
    )
    editor.close()
    assert project.is_current(second)
    assert not Project(folder).annotations("a.ome.tif#1").verdicts
    images = sputum.analyze_files(folder / "a.ome.tif", tmp_path / "out", None, "paper", workers=1)
    assert images[["image", "status", "reviewed"]].to_numpy().tolist() == [
        ["a.ome.tif#1", "no cells", 0],
        ["a.ome.tif#2", "ok", 1],
    ]
    assert (tmp_path / "out" / "labels" / "a.ome.tif#2.cells.tif").exists()


def bounds_of(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize(("orientation", "stretch"), [(6, 1), (1, 2), (7, 2)])
def test_exports_fit_the_picture_as_each_program_shows_it(tmp_path, pair, orientation, stretch):
    write_tiff(tmp_path / "a.tif", pair[1], orientation=orientation, stretch=stretch)
    result = sputum.analyze(tmp_path / "a.tif", settings="paper")
    sputum.export(result, out := tmp_path / "out", ["geojson", "imagej", "coco"])
    nuclei = tifffile.imread(labels := out / "labels" / "a.tif.nuclei.tif")
    assert np.array_equal(nuclei, result.cells.labels(result.picture.box)[1].repeat(stretch, 0))
    table = pd.read_csv(out / "cells.csv")
    assert len(table)
    assert (nuclei[table.y.round().astype(int), table.x.round().astype(int)] == table.cell_id).all()
    coco = json.loads((out / "coco.json").read_bytes())
    assert coco["annotations"][1]["area"] == (nuclei == 1).sum()

    as_stored = bounds_of(stored_for(nuclei, orientation) == 1)
    roi = roifile.roiread(out / "imagej" / "a.tif.zip")[1]
    assert [roi.left, roi.top, roi.right, roi.bottom] == as_stored
    cell = json.loads((geojson := out / "geojson" / "a.tif.geojson").read_bytes())["features"][0]
    assert list(shapely.geometry.shape(cell["nucleusGeometry"]).bounds) == as_stored
    for path in (labels, geojson, out / "coco.json", out / "imagej" / "a.tif.zip"):
        assert open_labels([path], result.picture).imported().cells == result.cells.outlines


def test_leica_regions_lie_where_openslide_has_them(tmp_path, pair):
    openslide = pytest.importorskip("openslide")
    write_leica(tmp_path / "a.scn", {(900, 64): [pair[0]], (100, 700): [pair[1]]})
    slide = openslide.OpenSlide(tmp_path / "a.scn")
    top, left, *shape = (
        int(slide.properties[f"openslide.bounds-{key}"]) for key in ("y", "x", "height", "width")
    )
    canvas = np.array(slide.read_region((0, 0), 0, slide.dimensions))[..., 1]
    for address, rgb in zip(find_images(tmp_path), pair, strict=True):
        grids = open_picture(address).grids
        assert (grids.qupath.shape, grids.format_1.shape) == (tuple(shape), canvas.shape)
        for grid, shown in ((grids.qupath, canvas[top:, left:]), (grids.format_1, canvas)):
            pixels, box = grid.pixels(rgb[..., 1], Box.of(rgb.shape))
            assert np.array_equal(shown[box.slices], pixels)


def test_a_slide_that_openslide_reads_is_cropped_to_its_bounds(tmp_path, pair):
    pytest.importorskip("openslide")
    write_leica(tmp_path / "a.svslide", {(900, 64): [pair[0]]})
    slide = open_picture(tmp_path / "a.svslide")
    assert np.array_equal(slide.read(), pair[0])
    assert slide.grids.qupath.is_identity
    assert slide.grids.format_1.inverse.centres(np.array([[910.0, 84.0]])).tolist() == [[10, 20]]
