import functools
import hashlib
import http.server
import threading

import numpy as np
import pooch
import pytest

from napari_sputum import InputError, synthetic_field
from napari_sputum.gui import samples


@pytest.fixture
def server(folder, tmp_path, monkeypatch):
    """Serves the folder on loopback in place of the samples' real address."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(samples, "CRIC_ADDRESS", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.mark.usefixtures("server")
def test_a_sample_is_downloaded_checked_and_kept(folder, field, monkeypatch):
    digest = hashlib.sha256((folder / "a.png").read_bytes()).hexdigest()
    monkeypatch.setattr(
        samples, "CRIC_FILES", {"carcinoma": ("a.png", digest), "negative": ("b.png", digest)}
    )
    assert np.array_equal(samples.carcinoma()[0][0], field.rgb)
    (folder / "a.png").unlink()
    assert samples.carcinoma()[0][1]["scale"] == (0.25, 0.25)
    with pytest.raises(InputError, match=r"could not be downloaded.*SHA256"):
        samples.negative()


def test_the_real_samples_hashes_are_those_of_the_files(data):
    for name, digest in samples.CRIC_FILES.values():
        assert hashlib.sha256((data / "samples" / name).read_bytes()).hexdigest() == digest


def test_the_synthetic_field_is_seeded_and_its_truth_fits_its_labels(field):
    assert np.array_equal(synthetic_field(1, (560, 720)).rgb, field.rgb)
    y, x = field.truth[["y", "x"]].round().astype(int).to_numpy().T
    assert np.array_equal(field.cells[y, x], field.truth.index + 1)
    assert np.array_equal(field.cells[field.nuclei > 0], field.nuclei[field.nuclei > 0])
    assert (field.truth.label.value_counts()[["benign", "malignant", "debris"]] >= 3).all()
    assert set(zip(field.truth.cell_type, field.truth.label, strict=True)) == {
        ("squamous", "benign"),
        ("macrophage", "benign"),
        ("bronchial", "benign"),
        ("neutrophil", "debris"),
        ("lymphocyte", "debris"),
        ("tumour", "malignant"),
    }


@pytest.mark.parametrize("shape", [(1, 1), (40, 900), (301, 203)])
def test_the_synthetic_field_takes_any_shape(shape):
    field = synthetic_field(0, shape)
    assert field.rgb.shape == (*shape, 3)
    assert field.cells.max() == len(field.truth)
