"""Making a bundle: the scenes that it learns from, resuming, and the command."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import ndimage

import napari_sputum as sputum
from napari_sputum.io.datasets import read_dataset
from napari_sputum.models.bundle import INSTALLED, Bundle
from napari_sputum.models.networks.field import PIXEL_SIZE, pointer
from napari_sputum.training import field_network, gathering, labels, loop, muon, patches
from napari_sputum.training.atlas import Atlas, density, rotations, square_grid
from napari_sputum.training.cutouts import cutout
from napari_sputum.training.material import UNSURE, Example, Point, load_material, save_material
from napari_sputum.training.pretrained import DINO, RESNET, pretrained


def disc(radius, nucleus, label, level=160):
    """A cut-out at 0.25 µm, with these radii in µm."""
    side = int(8 * radius) + 5
    reach = np.hypot(*(np.indices((side, side)) - (side - 1) / 2)) / 4
    rgb = np.where(reach < nucleus, 60, level).astype(np.uint8)[..., None].repeat(3, 2)
    return cutout(rgb, 0.25, reach < radius, reach < nucleus, label)


def noise_field(shape=(200, 300)):
    rgb = np.random.default_rng(0).integers(40, 240, (*shape, 3), np.uint8)
    unsure = np.full(shape, UNSURE, np.uint8)
    return Example("field", rgb, 0.5, unsure, unsure, [Point(20.0, 30.0, 3.0, "epithelial")])


def test_the_atlas_cuts_what_scipy_does_and_gives_glass_outside():
    field = noise_field()
    atlas, grid = Atlas([noise_field((50, 40)), field], [0.5]), square_grid(16, 0.7)
    axes = rotations(np.array([0.4, 0.4, 0.4]))
    centres = np.array([[40.0, 60.0], [500.0, 60.0], [40.0, 60.0]])
    inside, outside, none = atlas.cut(np.array([1, 1, -1]), centres, axes, grid)[0].cpu().numpy()
    at = (centres[0] + grid.cpu().numpy() @ axes[0]) / 0.5 - 0.5
    expected = ndimage.map_coordinates(density(field.rgb)[..., 0], np.moveaxis(at, 2, 0), order=1)
    np.testing.assert_allclose(inside, expected, atol=1e-3)
    np.testing.assert_allclose([outside, none], 0, atol=1e-4)


def test_the_pointers_of_composed_scenes_lead_to_the_centres():
    cells = [disc(9, 4, "tumour"), disc(7, 3, "bronchial"), disc(4, 2, "neutrophil")]
    scenes = field_network.Scenes([*cells, noise_field()])
    _, targets = scenes.composed(np.random.default_rng(1), 3)
    down, across, known, centre = (
        plane.cpu().numpy()
        for plane in (targets.down, targets.across, targets.pointer_known, targets.centre)
    )
    heights = []
    for scene, y, x in np.argwhere(known > 0)[::37]:
        way = pointer(*((plane[scene, y, x] + 1) * 127.5 for plane in (down, across)))
        end = np.round(np.add((y, x), way)).astype(int)
        if end.min() >= 0 and end.max() < field_network.SIDE:
            heights.append(centre[scene, *end])
    assert len(heights) > 100
    assert min(heights) > 0.9


def test_a_group_holds_only_its_own_kind_and_no_nucleus_hides_another():
    cells = [disc(7 + n / 4, 4, label) for n in range(4) for label in ("tumour", "bronchial")]
    cutouts = field_network.Scenes([*cells, noise_field()]).painter.cutouts
    first = np.arange(200) % 8
    layout = cutouts.together(cutouts.grouped(np.random.default_rng(0), first))
    present = layout.cutout >= 0
    assert np.array_equal(layout.cutout[:, 0], first)
    assert (cutouts.labels[layout.cutout] == cutouts.labels[first, None])[present].all()
    sizes = present.sum(axis=1)
    assert sizes.max() > 12
    assert abs(sizes[::2].mean() - sizes[1::2].mean()) < 1.5
    for places, position in zip(present, layout.position, strict=True):
        gaps = np.linalg.norm(position[places, None] - position[places], axis=2)
        assert (gaps + 99 * np.eye(len(gaps))).min() > 4 + PIXEL_SIZE


def test_a_partial_label_allows_each_of_its_types_and_an_unknown_one_teaches_nothing():
    def loss(cell_type, label):
        logits = torch.tensor([[8.0 * (name == cell_type) for name in labels.TYPES]])
        return patches.label_loss(logits.to(loop.DEVICE), np.array([labels.NAMES.index(label)]))

    assert loss("macrophage", "benign") == pytest.approx(loss("bronchial", "benign").item())
    assert loss("macrophage", "benign") < 0.1
    assert min(loss("tumour", "benign"), loss("artefact", "benign")) > 5
    assert loss("macrophage", "bronchial") > 5
    assert loss("tumour", "unknown") == 0


@pytest.mark.parametrize(
    ("kind", "call", "label"),
    [
        ("macrophage", "benign", "macrophage"),
        ("adenocarcinoma", "malignant", "tumour"),
        ("lsil", "malignant", "low grade"),
        ("", "benign", "benign"),
        ("macrophage", "malignant", "tumour"),
        ("positive", "", "unknown"),
    ],
)
def test_a_class_name_never_overrules_the_call(kind, call, label):
    assert labels.label_of(kind, call) == label


def test_material_comes_back_with_its_masks_and_points(tmp_path):
    saved = [disc(9, 4, "tumour"), noise_field()]
    save_material(saved, tmp_path / "material.zip")
    for before, after in zip(
        saved, loaded := load_material(tmp_path / "material.zip"), strict=True
    ):
        assert (after.role, after.points) == (before.role, before.points)
        assert np.array_equal([after.cell, after.nucleus], [before.cell, before.nucleus])
    assert np.abs(loaded[0].rgb - saved[0].rgb.astype(int)).mean() < 2


def test_an_interrupted_fit_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)

    def fitted(name, stop_at=None):
        torch.manual_seed(0)
        network, run, steps = torch.nn.Conv2d(3, 2, 3), loop.Run(tmp_path / name), []

        def loss(step):
            if step == stop_at:
                raise KeyboardInterrupt
            steps.append(step)
            x = torch.randn(8, 3, 3, 3, device=loop.DEVICE) + run.random(step).normal()
            return (network(x)[:, 0, 0, 0] - x.sum((1, 2, 3))).square().mean()

        loop.fit(network, loss, run, 20, 0.1, muon_rate=0.1)
        return network.weight.detach(), steps

    with pytest.raises(KeyboardInterrupt):
        fitted("broken.pt", stop_at=12)
    resumed, steps = fitted("broken.pt")
    assert steps == list(range(12, 20))
    assert torch.equal(resumed, fitted("whole.pt")[0])


def test_a_muon_step_is_about_equally_long_in_every_direction():
    torch.manual_seed(0)
    gradient = torch.randn(16, 144) * torch.logspace(0, -1, 16)[:, None]
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    lengths = (left.T @ muon.orthogonalised(gradient) @ right.T).diagonal()
    assert 0.6 < lengths.min() < lengths.max() < 1.3


def test_cells_that_a_project_leaves_unmarked_are_unknown(dataset):
    whole = read_dataset(dataset, "train")[0]
    image = dataclasses.replace(whole, marks=whole.marks[:3], pixels=list, complete=False)
    points = gathering.gather([image], Bundle.named("cervical"))[0].points
    assert len(points) > 10
    assert {point.label for point in points[3:]} <= {"unknown", "red cell"}


def test_folds_keep_groups_whole_across_a_laboratorys_sets(data):
    images = [
        i for s in ("sipakmed-cells", "sipakmed-fields") for i in read_dataset(data / s, "train")
    ]
    folds = pd.Series(gathering.deal_folds(images))
    assert folds.groupby([image.group for image in images]).nunique().max() == 1
    assert folds.value_counts().min() > len(images) / 6


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Cells cut out on white, and small fields with points."""
    root, rows, points = tmp_path_factory.mktemp("sets"), [], []
    for name, single_cell in (("own-cells", True), ("own-fields", False)):
        (root / name / "images").mkdir(parents=True)
        description = {"pixel_size_um": 0.25, "single_cell": single_cell}
        (root / name / "dataset.json").write_text(json.dumps(description))
    for seed in range(4):
        field = sputum.synthetic_field(seed, (560, 720))
        Image.fromarray(field.rgb).save(root / "own-fields" / "images" / f"{seed}.png")
        points.append(field.truth[["y", "x", "label"]].assign(image=f"{seed}.png", group=seed))
        for row, window in enumerate(ndimage.find_objects(field.cells)):
            if field.truth.label.eq(label := field.truth.label[row])[:row].sum() < 3:
                alone = np.where(
                    (field.cells[window] == row + 1)[..., None], field.rgb[window], 255
                )
                alone = np.pad(alone, ((6, 6), (6, 6), (0, 0)), constant_values=255)
                Image.fromarray(alone).save(root / "own-cells" / "images" / f"{seed}-{row}.png")
                rows.append({"image": f"{seed}-{row}.png", "label": label, "group": seed})
    pd.DataFrame(rows).to_csv(root / "own-cells" / "labels.csv", index=False)
    pd.concat(points).to_csv(root / "own-fields" / "points.csv", index=False)
    return root / "own-cells", root / "own-fields"


def test_training_never_writes_over_anything(cli, sets, tmp_path):
    status, printed = cli("train-bundle", *sets, "--out", INSTALLED / "lung")
    assert (status, "inside the installed package" in printed) == (2, True)
    (tmp_path / "thesis.txt").write_text("mine")
    status, printed = cli("train-bundle", *sets, "--out", tmp_path)
    assert (status, "holds other files" in printed) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
    assert "no part 'pach'" in cli("train-bundle", *sets, "--out", tmp_path, "--only", "pach")[1]


def test_one_command_makes_a_bundle_in_parts_and_only_from_its_own_data(cli, sets, tmp_path):
    try:
        for repository in (RESNET, DINO):
            pretrained(repository, tmp_path)
    except sputum.InputError as error:
        pytest.skip(str(error))
    out, lung = tmp_path / "mine", Bundle.named("lung")
    command = "train-bundle", "--out", out, "--effort", 1e-6
    assert cli(*command, *sets, "--only", "crop,field,survey,patch,fold-0")[0] == 0

    # A few steps give networks that run, though they know nothing.
    grey = np.full((2, 80, 80, 3), 128, np.uint8)
    (out / "manifest.json").write_bytes((lung.folder / "manifest.json").read_bytes())
    for name in ("crop", "field", "survey", "patch"):
        made, shipped = Bundle.load(out).run(name, grey), lung.run(name, grey)
        assert [(a.shape, a.dtype) for a in made] == [(a.shape, a.dtype) for a in shipped]
        (out / f"{name}.onnx").write_bytes(lung.read(f"{name}.onnx"))

    assert "other data sets" in cli(*command, sets[0])[1]
    assert "begins with 'other'" in cli(*command, "--only", "without-other")[1]
    assert "other --seed" in cli(*command, *sets, "--seed", 1)[1]
    assert "first: fold-1, fold-2, fold-3" in cli(*command, *sets, "--only", "classifiers")[1]
    for fold in range(4):
        (folder := out / "work" / f"fold-{fold}").mkdir(exist_ok=True)
        (folder / "patch.onnx").write_bytes(lung.read("patch.onnx"))
    status, printed = cli(*command, *sets)
    assert status == 0
    assert printed.count("Making:") == 1
    assert "own-fields" in (out / "work" / "validation.txt").read_text()

    model = sputum.load_model(out)
    assert model.has_seen(read_dataset(sets[1])[0].open().digest)
    field = sputum.synthetic_field(9, (560, 720))
    table = sputum.analyze(field.rgb, 0.25, model=model).table
    top = table.nlargest(1, "score").iloc[0]
    assert field.truth.label[field.cells[round(top.y), round(top.x)] - 1] == "malignant"
