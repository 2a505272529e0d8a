import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import napari_sputum as sputum

SCALE = ("--pixel-size", "0.25")


def test_analyze_writes_what_python_gives(cli, folder, tmp_path, result):
    status, printed = cli("analyze", folder, "--out", out := tmp_path / "out", *SCALE)
    assert (status, "3 of 3 images" in printed) == (0, True)
    cells, images = pd.read_csv(out / "cells.csv"), pd.read_csv(out / "images.csv")
    leading = "image,cell_id,x,y,score,call,flags,parent_id,verdict,source,"
    assert ",".join(cells).startswith(leading)
    np.testing.assert_allclose(cells.score[cells.image == "a.png"], result.table.score, rtol=1e-5)
    assert images.cells.tolist() == cells.groupby("image").size().tolist()
    assert set(zip(images.specimen, images.status, images.pixel_size_source, strict=True)) == {
        ("smear", "ok", "user")
    }
    for kind, labels in zip(("cells", "nuclei"), result.labels(), strict=True):
        assert np.array_equal(tifffile.imread(out / "labels" / f"a.png.{kind}.tif"), labels)


def test_settings_json_repeats_a_run(cli, folder, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    changes = [
        "--set",
        "detection.bins=32",
        "--set",
        "classification.features=nc_ratio,circularity",
    ]
    _, printed = cli(
        "analyze", folder / "a.png", "--out", first, *SCALE, "--preset", "paper", *changes
    )
    assert "uncalibrated" in printed
    assert (
        cli("analyze", folder / "a.png", "--out", second, "--settings", first / "settings.json")[0]
        == 0
    )
    assert (first / "cells.csv").read_bytes() == (second / "cells.csv").read_bytes()
    stored = json.loads((second / "settings.json").read_text(encoding="utf-8"))
    assert stored["detection"]["bins"] == 32
    assert "field.onnx" in stored["about"]["hashes"]
    assert pd.read_csv(second / "images.csv").calibrated.tolist() == ["no"]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_single_cell_crop_gives_one_row(cli, field, tmp_path, preset):
    y, x = field.truth.loc[field.truth.label == "malignant", ["y", "x"]].iloc[0].astype(int)
    window = np.s_[max(y - 55, 0) : y + 55, max(x - 55, 0) : x + 55]
    Image.fromarray(field.rgb[window]).save(tmp_path / "crop.png")
    cli(
        "analyze",
        tmp_path / "crop.png",
        "--out",
        tmp_path / "out",
        *SCALE,
        "--single-cell",
        "--preset",
        preset,
    )
    cells = pd.read_csv(tmp_path / "out" / "cells.csv")
    assert len(cells) == 1
    assert (cells.y[0], cells.x[0]) == pytest.approx((55, 55), abs=25)
    if preset == "default":  # the paper's equalised mean shift takes a part of a coarse nucleus
        area = np.sum(field.nuclei == field.nuclei[y, x]) / 16
        assert cells.nucleus_area_um2[0] == pytest.approx(area, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "--pixel-size"),
        (("--pixel-size", "250"), "outside 0.05 to 2"),
        ((*SCALE, "--preset", "best"), "no preset 'best'"),
        ((*SCALE, "--set", "detection.lambda=2"), "loss_ratio"),
        ((*SCALE, "--set", "detection.bins=10"), "16, 32, 64"),
        ((*SCALE, "--set", "classification.threshold=nan"), "classification.threshold"),
        ((*SCALE, "--set", "classification.features=size"), "no feature 'size'"),
        ((*SCALE, "--set", "bins"), "should look like"),
        ((*SCALE, "--export", "pdf"), "no export 'pdf'"),
        ((*SCALE, "--model", "absent.npz"), "absent.npz"),
        ((*SCALE, "absent.png"), "no file or folder absent.png"),
    ],
)
def test_a_bad_request_names_its_cause_and_writes_nothing(cli, folder, tmp_path, arguments, cause):
    status, printed = cli("analyze", folder, "--out", tmp_path / "out", *arguments)
    assert status == 2
    assert cause in printed
    assert not (tmp_path / "out").exists()


def test_a_bad_file_costs_only_itself(cli, folder, tmp_path):
    (folder / "cut.png").write_bytes((folder / "a.png").read_bytes()[:9000])
    (folder / "empty.jpg").touch()
    (folder / "text.tif").write_text("not a picture")
    (folder / ".DS_Store").write_text("x")
    Image.new("RGB", (80, 80), "white").save(folder / "white.png")
    status, printed = cli("analyze", folder, "--out", tmp_path / "out", *SCALE)
    images = pd.read_csv(tmp_path / "out" / "images.csv").set_index("image")
    assert status == 1
    assert images.status.tolist() == ["ok"] * 3 + ["failed"] * 3 + ["no cells"]
    for name in ("cut.png", "empty.jpg", "text.tif"):
        assert name in images.message[name]
        assert f"Failed: {name}" in printed


@pytest.mark.parametrize("out", [".", "results"])
def test_outputs_inside_the_input_folder_are_not_read_back(cli, folder, out):
    (folder / "deep").mkdir()
    shutil.move(folder / "b.png", folder / "deep" / "a.png")
    for _ in range(2):
        assert cli("analyze", folder, "--out", folder / out, *SCALE, "--export", "png")[0] == 0
    images = pd.read_csv(folder / out / "images.csv")
    assert dict(zip(images.image, images.specimen, strict=True)) == {
        "a.png": "smear",
        "c.png": "smear",
        "deep/a.png": "deep",
    }


def test_a_rerun_keeps_edited_outputs_and_mixes_in_no_old_ones(cli, folder, tmp_path):
    cli("analyze", folder, "--out", out := tmp_path / "out", *SCALE, "--export", "geojson")
    edited = (out / "cells.csv").read_bytes().replace(b",,model", b",benign,model", 1)
    (out / "cells.csv").write_bytes(edited)
    cli("analyze", folder / "a.png", "--out", out, *SCALE, "--preset", "paper")
    assert (out / "cells.kept-1.csv").read_bytes() == edited
    assert {
        path.name.split(".")[0] for path in out.glob("*/[!.]*.*") if ".sputum" not in path.parts
    } == {"a"}
    assert (out / "earlier" / "1" / "geojson" / "b.png.geojson").exists()
    assert "learned_atypia" not in pd.read_csv(out / "cells.csv")


@pytest.mark.parametrize("options", [(), ("--from-scratch",), ("--preset", "paper")])
def test_train_makes_a_model_that_analyze_uses(cli, dataset, folder, tmp_path, options):
    swapped = shutil.copytree(dataset, tmp_path / "swapped")
    points = pd.read_csv(swapped / "points.csv")
    points["label"] = points.label.replace({"benign": "malignant", "malignant": "benign"})
    points.loc[points.split == "test", "x"] = -1e6  # so that using `test` would show
    points.to_csv(swapped / "points.csv", index=False)
    model = tmp_path / "swapped.npz"
    assert cli("train", swapped, "--out", model, *options)[0] == 0
    assert len(sputum.load_model(model).seen) == 6
    cli("analyze", folder / "a.png", "--out", out := tmp_path / "out", *SCALE, "--model", model)
    cells = pd.read_csv(out / "cells.csv")
    assert (
        cells.score[cells.cell_area_um2 > 900].median()
        > 0.3
        > cells.score[cells.nucleus_area_um2 > 100].median()
    )
    model.unlink()
    cli(
        "analyze",
        folder / "a.png",
        "--out",
        tmp_path / "again",
        "--settings",
        out / "settings.json",
    )
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again" / "cells.csv"), cells)


def loaded_by(code, *arguments):
    script = f"import sys\ntry:\n    {code}\nexcept SystemExit as stop:\n"
    script += "    assert not stop.code\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return {name.split(".")[0] for name in done.stdout.splitlines()[-1].split()}


def test_help_imports_nothing_heavy():
    loaded = loaded_by("from napari_sputum.cli import main; main()", "--help")
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "numba"}


def test_only_the_gui_imports_napari_or_qt():
    walk = "pkgutil.walk_packages(napari_sputum.__path__, 'napari_sputum.')"
    loaded = loaded_by(
        "import pkgutil, napari_sputum; "
        f"[__import__(m.name) for m in {walk} if m.name.split('.')[1] not in ('gui', 'training')]"
    )
    assert "numba" in loaded
    assert not loaded & {"napari", "magicgui", "qtpy", "superqt", "PyQt6", "PySide6", "torch"}
