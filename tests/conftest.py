import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_sputum as sputum
from napari_sputum.cli import main
from napari_sputum.core.cells import Areas
from napari_sputum.core.geometry import Box
from napari_sputum.models import quality
from napari_sputum.models.bundle import Bundle


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two windows on one display would take the keyboard from each other."""
    for item in items:
        group = "window" if item.path.parent.name == "gui" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NAPARI_SPUTUM_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def data():
    """The folder of real, labelled images."""
    folder = os.environ.get("NAPARI_SPUTUM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("NAPARI_SPUTUM_DATA names no folder of real images")
    return Path(folder)


@pytest.fixture(scope="session")
def field():
    return sputum.synthetic_field(1, (560, 720))


@pytest.fixture(scope="session")
def result(field):
    return sputum.analyze(field.rgb, 0.25)


@pytest.fixture(scope="session")
def fields(field):
    return {"a.png": field} | {
        f"{n}.png": sputum.synthetic_field(seed, (560, 720)) for seed, n in enumerate("bc", 2)
    }


@pytest.fixture
def folder(tmp_path, fields):
    """Three fields that state no pixel size."""
    (folder := tmp_path / "smear").mkdir()
    for name, one in fields.items():
        Image.fromarray(one.rgb).save(folder / name, compress_level=1)
    return folder


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Eight synthetic fields with masks and points; the last two are `test`."""
    root = tmp_path_factory.mktemp("synthetic")
    (root / "images").mkdir()
    (root / "masks").mkdir()
    tables = []
    for seed in range(8):
        one, name = sputum.synthetic_field(10 + seed, (560, 720)), f"{seed}.png"
        Image.fromarray(one.rgb).save(root / "images" / name, compress_level=1)
        Image.fromarray((one.cells > 0).astype("uint8") + (one.nuclei > 0)).save(
            root / "masks" / name
        )
        tables.append(
            one.truth.assign(image=name, group=seed, split="test" if seed > 5 else "train")
        )
    pd.concat(tables).to_csv(root / "points.csv", index=False)
    (root / "dataset.json").write_text(
        '{"pixel_size_um": 0.25, "masks_mark": ["cytoplasm", "nucleus"]}'
    )
    return root


@pytest.fixture
def cli(capsys):
    """Runs the command line; gives its exit status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return stop.value.code or 0, printed.out + printed.err

    return run


@pytest.fixture
def other_bundle(tmp_path):
    """The cervical networks under a manifest with defaults of its own."""
    folder = shutil.copytree(Bundle.named("cervical").folder, tmp_path / "other")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    manifest |= {"name": "other", "title": "Another model", "trained_on": "<other> cells"}
    manifest["settings"] |= {"classification.threshold": 0.8, "classification.votes_needed": 5}
    manifest["presets"]["paper"]["classification.threshold"] = 0.6
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return Bundle.load(folder)


@pytest.fixture
def new_default(other_bundle, monkeypatch):
    monkeypatch.setattr(Bundle, "default", lambda: other_bundle)
    return other_bundle


@pytest.fixture
def blurred_left(monkeypatch):
    """Nothing left of column 360 can be judged, and that is half of a test field."""

    def areas(field, core, bundle):
        pixel, left = field.pixel_size**2 / 1e6, core.clipped(Box(0, 0, core.bottom, 360))
        return Areas(core.area * pixel, left.area * pixel)

    def reasons(field, centres, bundle):
        return np.where(centres[:, 1] + field.box.left < 360, "blurred", "")

    monkeypatch.setattr(quality, "areas", areas)
    monkeypatch.setattr(quality, "unjudged_reasons", reasons)


@pytest.fixture
def estimate_is_a_quarter(monkeypatch):
    monkeypatch.setattr(quality, "estimate_pixel_size", lambda picture, bundle: 0.2512)
