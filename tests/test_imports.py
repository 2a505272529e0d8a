"""Label files as we and other programs write them."""

import base64
import dataclasses
import io
import json

import numpy as np
import pytest
import roifile
import shapely
import tifffile
from napari_builtins.io import napari_write_labels
from PIL import Image
from pycocotools import mask as coco_masks

import napari_sputum as sputum
from napari_sputum.core.annotations import Annotations, Verdict
from napari_sputum.core.cells import Cells, Outline, draw
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.io.imports.adoption import adopt
from napari_sputum.io.imports.files import open_labels

SHAPE = (240, 300)
CELL, NUCLEUS = (10, 20, 50, 60), (25, 35, 35, 45)
"""Left, top, right and bottom."""


def filled(*corners):
    left, top, right, bottom = corners
    mask = np.zeros(SHAPE, np.uint8)
    mask[top:bottom, left:right] = 1
    return mask


PARTS = filled(*CELL) + filled(*NUCLEUS)
OUTLINE = Outline.of(PARTS, Box.of(SHAPE))
PICTURE = Picture.from_array(np.dstack([240 - 90 * PARTS] * 3), 0.25, "a.png")


def bring(*paths, answers=None, found=None, checked=True):
    imported = open_labels(paths, PICTURE).imported(answers)
    return adopt(imported, Annotations(), PICTURE, found, checked)


def labels_in(notes):
    return [verdict.label for verdict in notes.verdicts]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.json"):
        path = tmp_path / name
        if isinstance(content, np.ndarray) and path.suffix == ".tif":
            tifffile.imwrite(path, content)
        elif isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        else:
            path.write_text(json.dumps(content, default=shapely.geometry.mapping))
        return path

    return save


def with_outlines(cells, outlines):
    rows = cells.take(np.zeros(len(outlines), int))
    y, x = np.transpose([outline.centre for outline in outlines])
    return Cells(rows.table.assign(y=y, x=x, family=range(len(y))), rows.embedding, outlines)


@pytest.mark.parametrize("seed", range(4))
def test_every_label_format_that_we_write_comes_back_unchanged(result, tmp_path, seed):
    random, outlines = np.random.default_rng(seed), []
    for box in Box(0, 0, 28, 56).tiles(14):  # they touch, and have holes and loose pixels
        parts = random.choice(3, box.shape, p=random.dirichlet([2, 2, 2]))
        parts[7, 7] = 2
        outlines.append(Outline.of(parts, box))
    names = ["malignant", "benign", "debris", "unsure", "a/b é"]
    given = dict(zip([outlines[row] for row in random.permutation(8)], names, strict=False))
    verdicts = [
        Verdict(y=one.centre[0], x=one.centre[1], label=label, outline=one)
        for one, label in given.items()
    ]
    painting = random.integers(0, 5, SHAPE, np.uint8)
    notes = Annotations(verdicts=verdicts).repainted(painting, PICTURE.box)
    cells = with_outlines(result.cells, outlines)
    ours = dataclasses.replace(result, picture=PICTURE, cells=cells, annotations=notes)
    sputum.export(ours, tmp_path, "geojson,imagej,coco,png,dataset")

    for name in ("labels/a.png.cells.tif", "png/a.png.nuclei.png"):
        assert list(bring(tmp_path / name).annotations.drawn) == outlines
    for name in ("geojson/a.png.geojson", "imagej/a.png.zip", "coco.json"):
        back, summary = bring(tmp_path / name)
        assert (list(back.drawn), back.all_drawn) == (outlines, True)
        assert {verdict.outline: verdict.label for verdict in back.verdicts} == given
        assert summary == "Imported 8 cell(s), 5 verdict(s). The image now has no other cells."
    back = bring(tmp_path / "dataset" / "masks" / "a.png.png").annotations
    assert np.array_equal(back.painted(PICTURE.box), painting)


@pytest.mark.parametrize("nuclei_are_cut_out", [False, True])
@pytest.mark.parametrize(
    "names",
    [("a.cells.tif", "a.nuclei.tif"), ("a_cyto3_cp_masks.png", "a_Nuclei_cp_masks.png")],
)
def test_cells_and_nuclei_that_are_numbered_apart_are_matched(saved, names, nuclei_are_cut_out):
    outlines = [OUTLINE._replace(box=Box.of((40, 40), 5, left)) for left in range(0, 280, 40)]
    cells = draw(outlines, np.arange(1, 8), PICTURE.box)[0].astype(np.uint16)
    nuclei = draw(outlines, np.arange(7, 0, -1) * 900, PICTURE.box)[1].astype(np.uint16)
    cells[nuclei_are_cut_out & (nuclei > 0)] = 0
    paths = [saved(cells, names[0]), saved(nuclei, names[1])]
    for chosen in (paths[:1], paths[1:], [saved(nuclei, "1.png"), saved(cells, "2.tif")]):
        assert set(bring(*chosen).annotations.drawn) == set(outlines)


def test_two_nuclei_share_a_cell_and_what_has_no_partner_is_kept(saved):
    cells = filled(0, 0, 40, 20) + 2 * filled(100, 0, 120, 20)
    nuclei = filled(5, 5, 15, 15) + 2 * filled(25, 5, 35, 15) + 3 * filled(200, 5, 210, 15)
    notes, summary = bring(saved(cells, "1.png"), saved(nuclei, "2.png"))
    assert [one.box for one in notes.drawn] == [(0, 0, 20, 20), (0, 20, 20, 40), (5, 200, 15, 210)]
    assert "1 cell(s) without a nucleus" in summary
    assert notes.checked(PICTURE.box)[10, [110, 150]].tolist() == [0, 1]  # unknown, and glass


def test_a_lone_image_of_numbered_objects_is_asked_about(saved):
    labels = sum((n + 1) * filled(10 * n, 0, 10 * n + 10, 10) for n in range(20))
    with pytest.raises(sputum.InputError, match="Say what is meant by numbered objects"):
        bring(path := saved(labels, "a_cp_masks.png"))
    assert len(bring(path, answers={"numbered objects": "nuclei"}).annotations.drawn) == 20


INSIDE = filled(*NUCLEUS)


@pytest.mark.parametrize(
    ("mask", "name", "subject"),
    [
        (INSIDE * 255, "m.png", "value 255"),
        (INSIDE > 0, "m.png", "value 1"),
        (INSIDE.astype(np.float32), "m.tif", "value 1"),
        (INSIDE[..., None] + 1, "a_Simple Segmentation.tif", "value 2"),
        (np.dstack([INSIDE * 255] * 3), "m.png", "value 255"),
        (INSIDE[..., None] * np.uint8([128, 0, 16]), "m.png", "colour #800010"),
    ],
)
def test_the_user_says_what_a_value_of_a_mask_is(saved, mask, name, subject):
    with pytest.raises(sputum.InputError, match=f"Say what is meant by {subject}"):
        bring(path := saved(mask, name))
    notes = bring(path, answers={subject: "nucleus"}).annotations
    assert np.array_equal(notes.painted(PICTURE.box), 1 + 2 * INSIDE)


def test_a_palette_mask_of_0_1_and_2_is_taken_for_glass_cytoplasm_and_nucleus(tmp_path):
    image = Image.fromarray(PARTS)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(tmp_path / "m.png")
    assert np.array_equal(bring(tmp_path / "m.png").annotations.painted(PICTURE.box), PARTS + 1)
    draft = bring(tmp_path / "m.png", checked=False).annotations
    assert np.array_equal(draft.painted(PICTURE.box), PARTS + 5)


@pytest.mark.parametrize("paints", [(1, 2, 0), (1, 2, 3), (0, 0, 3), (5, 6, 3)])
def test_our_layer_as_napari_saves_it_comes_back_as_it_was(tmp_path, paints):
    painting = np.uint8(paints)[PARTS]
    painting[40:] = 0
    napari_write_labels(str(path := tmp_path / "layer.tif"), painting, {})
    assert np.array_equal(bring(path).annotations.painted(PICTURE.box), painting)


def feature(geometry, kind="annotation", name=None, **more):
    geometry = shapely.box(*geometry) if isinstance(geometry, tuple) else geometry
    properties = {"objectType": kind, "classification": name and {"name": name}}
    return {"type": "Feature", "geometry": geometry, "properties": properties} | more


def cell_with(**more):
    return feature(CELL, nucleusGeometry=shapely.box(*NUCLEUS)) | more


MALIGNANT = {"objectType": "cell", "classification": {"name": "Malignant"}}
RING = shapely.box(*CELL).difference(shapely.box(*NUCLEUS))


@pytest.mark.parametrize(
    "content",
    [
        [cell_with(id="PathCellObject", properties={"classification": {"name": "Malignant"}})],
        {
            "features": [
                cell_with(properties={"object_type": "cell", "classification": "Malignant"})
            ]
        },
        cell_with(properties={"objectType": "cell", "classification": {"names": ["Malignant"]}}),
        {
            "geometry": None,
            "properties": {"objectType": "root", "childObjects": [cell_with(properties=MALIGNANT)]},
        },
        [feature(NUCLEUS, name="Nucleus"), feature(CELL, name="Malignant")],
        [feature(RING, name="Cytoplasm"), feature(NUCLEUS, name="Malignant")],
        [cell_with(), feature(shapely.MultiPoint([(12, 22)]), name="Malignant")],
    ],
)
def test_every_form_of_qupaths_geojson_gives_the_same_cell(saved, content):
    notes, summary = bring(saved(content, "a.geojson"))
    assert (notes.drawn, labels_in(notes)) == ((OUTLINE,), ["malignant"])
    assert summary == "Imported 1 cell(s), 1 verdict(s)."


def test_annotations_come_in_beside_cells_and_all_else_is_counted(saved):
    two = shapely.box(100, 100, 110, 110).union(shapely.box(120, 100, 130, 110))
    objects = [
        cell_with(properties=MALIGNANT),
        feature(two, properties={"classification": {"names": ["Tumor", "Positive"]}}),
        feature((0, 0, 70, 70)),  # where cells were searched for
        feature((150, 0, 300, 240), name="Tumor"),
        feature((0, 0, 9000, 9000), "tmaCore"),
        feature(shapely.box(60, 150, 90, 180) - shapely.box(70, 160, 80, 170), name="Background"),
        feature(shapely.LineString([(0, 0), (9, 9)])),
        feature(shapely.Point(5, 5)),
        feature((400, 0, 410, 10), name="Benign"),
    ]
    notes, summary = bring(path := saved(objects))
    assert labels_in(notes) == ["malignant", "tumor: positive", "tumor: positive"]
    assert np.sum(notes.painted(PICTURE.box) == 1) == 800
    assert summary == (
        "Imported 3 cell(s), 3 verdict(s), 1 painted area(s). Skipped: 1 TMA core(s), "
        "1 line(s) or empty object(s), 1 outside the image, 1 outline(s) of no class, "
        "1 outline(s) of 'tumor', 1 point(s) or box(es) without a class."
    )
    insisted = bring(path, answers={"'tumor'": "nuclei", "no class": "nuclei"})
    assert insisted.annotations == notes
    assert "2 region(s) too large for a nucleus" in insisted.summary


def test_an_outline_around_many_nuclei_is_not_their_cytoplasm(saved):
    nuclei = [feature((left, 5, left + 9, 14), name="Benign") for left in (5, 20, 35)]
    notes, summary = bring(saved([feature((0, 0, 60, 60)), *nuclei]))
    assert [outline.box.area for outline in notes.drawn] == [81] * 3
    assert summary.endswith("Skipped: 1 outline(s) of no class.")


def test_a_bare_geometry_is_a_bare_nucleus_even_if_it_crosses_itself(saved):
    bow = shapely.GeometryCollection([shapely.Polygon([(0, 0), (20, 20), (20, 0), (0, 20)])])
    assert np.sum(bring(saved(bow)).annotations.painted(PICTURE.box) == 3) == pytest.approx(
        200, 0.11
    )


def test_a_point_judges_the_cell_that_was_found_there_and_draws_none(saved, result):
    points = [feature(shapely.Point(xy), name="Benign") for xy in ((12, 22), (200, 100))]
    notes = bring(saved(points), found=with_outlines(result.cells, [OUTLINE])).annotations
    assert notes.verdicts[0].outline == OUTLINE
    assert (notes.verdicts[1].x, notes.verdicts[1].y) == (199.5, 99.5)
    assert not notes.drawn + notes.painting


def corners(box):
    return shapely.get_coordinates(shapely.box(*box))[:-1]


def coco(cell, nucleus):
    return {
        "images": [{"id": 7, "file_name": "b.png"}, {"id": 8, "file_name": "..\\all\\A.jpg"}],
        "categories": [{"id": 0, "name": "Malignant"}, {"id": 1, "name": "nuclei"}],
        "annotations": [
            {"image_id": 7, "category_id": 0, "bbox": [1, 1, 5, 5]},
            {"image_id": 8, "category_id": 1, "segmentation": nucleus},
            {"image_id": 8, "category_id": 0, "segmentation": cell},
        ],
    }


def compressed(mask):
    encoded = coco_masks.encode(np.asfortranarray(mask))
    return encoded | {"counts": encoded["counts"].decode()}


@pytest.mark.parametrize(
    "encode", [lambda box: [corners(box).ravel().tolist()], lambda box: compressed(filled(*box))]
)
def test_coco_gives_this_images_cells(saved, encode):
    notes, summary = bring(saved(coco(encode(CELL), encode(NUCLEUS))))
    assert (notes.drawn, labels_in(notes)) == ((OUTLINE,), ["malignant"])
    assert summary.endswith("Skipped: 1 of other images.")


def test_run_lengths_are_read_as_pycocotools_wrote_them(saved):
    mask = (np.random.default_rng(0).random(SHAPE) < 0.6) * filled(3, 0, 9, 240)
    notes = bring(saved(coco([], compressed(mask)))).annotations
    assert np.array_equal(notes.drawn[0].over(PICTURE.box), 2 * mask)


def test_labelme_gives_cells_from_polygons_masks_and_circles_and_verdicts_from_boxes(saved):
    Image.new("L", (10, 10), 1).save(png := io.BytesIO(), "png")
    mask = base64.b64encode(png.getvalue()).decode()
    shapes = [
        {"label": "cell", "points": corners(CELL).tolist(), "group_id": 1},
        {"label": "nucleus", "shape_type": "mask", "points": [[25, 35], [34, 44]], "mask": mask},
        {"label": "nucleus", "shape_type": "circle", "points": [[100, 100], [103, 104]]},
        {"label": "HSIL", "shape_type": "rectangle", "points": [[55, 65], [5, 15]]},
        {"label": "size", "shape_type": "line", "points": [[0, 0], [9, 9]]},
    ]
    notes, summary = bring(saved({"shapes": shapes, "imageHeight": 240, "imageWidth": 300}))
    assert (notes.drawn[0], notes.drawn[1].box) == (OUTLINE, (95, 95, 105, 105))
    assert (labels_in(notes), notes.verdicts[0].outline) == (["hsil"], OUTLINE)
    assert "Skipped: 1 line" in summary


def test_rois_drawn_in_imagej_are_paired_by_where_they_lie(tmp_path):
    rois = [
        roifile.ImagejRoi.frompoints(corners(NUCLEUS), name="0040-0030"),
        roifile.ImagejRoi.frompoints(corners(CELL), name="Benign-1"),
        roifile.ImagejRoi(roitype=roifile.ROI_TYPE.OVAL, top=90, left=80, bottom=100, right=100),
    ]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois, name=["a", "b", "c"])
    notes = bring(tmp_path / "RoiSet.zip").annotations
    assert (notes.drawn[0], notes.drawn[1].box) == (OUTLINE, (90, 80, 100, 100))
    assert labels_in(notes) == ["benign"]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (np.zeros((100, 100), np.uint8), "a.png", r"\(100, 100\).*\(240, 300\)"),
        (PARTS / 4, "a.tif", "fractions"),
        (PARTS, "a.jpg", "must end in one of"),
        ([feature((400, 0, 410, 10))] * 2 + [cell_with()], "a.geojson", "2 of its 3 objects"),
        ([feature((0, 0, 300, 240), name="Tumor")], "a.geojson", "nothing to import. Skipped: 1"),
        ({"shapes": [], "imageHeight": 9, "imageWidth": 8}, "a.json", "8 × 9"),
        (coco([], []) | {"images": [{"file_name": "b"}] * 2}, "a.json", "none of its 2 images"),
        ({"detection": {}}, "a.json", "neither GeoJSON nor"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_cause(saved, content, name, cause):
    with pytest.raises(sputum.InputError, match=cause):
        bring(saved(content, name))
