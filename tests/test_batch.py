import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
import tifffile
import zarr
from sklearn.metrics import adjusted_rand_score

import napari_sputum as sputum
from napari_sputum.analysis import pipeline
from napari_sputum.batch import runs as batch
from napari_sputum.batch.jobs import jobs_for
from napari_sputum.core import picture
from napari_sputum.core.errors import Cancelled
from napari_sputum.io.images import open_picture


def cells_of(folder, out, **options):
    images = sputum.analyze_files(folder, out, 0.25, **options)
    assert set(images.status) == {"ok"}, images.message.tolist()
    return pd.read_csv(out / "cells.csv")


@pytest.fixture
def expected(folder, tmp_path):
    return cells_of(folder, tmp_path / "expected", workers=0)


@pytest.fixture
def measured(monkeypatch):
    """The names of the images that are really analysed in this process."""
    names = []

    def counting(picture, *arguments):
        names.append(picture.name)
        return pipeline.measure_tile(picture, *arguments)

    monkeypatch.setattr(batch, "measure_tile", counting)
    return names


def test_a_killed_run_resumes_and_other_settings_start_afresh(folder, tmp_path, expected, measured):
    out = tmp_path / "out"
    command = [
        sys.executable,
        "-m",
        "napari_sputum",
        "analyze",
        folder,
        "--out",
        out,
        "--pixel-size",
        "0.25",
    ]
    with subprocess.Popen(command) as process:
        while not list(out.glob(".sputum/cache/*/[!.]*.parquet")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    pd.testing.assert_frame_equal(cells_of(folder, out), expected)
    assert len(measured) < 3
    measured.clear()
    cells_of(folder, out, settings=sputum.Settings().changed({"classification.threshold": 0.9}))
    assert measured == []
    cells_of(folder, out, settings="paper")
    assert sorted(measured) == ["a.png", "b.png", "c.png"]
    pd.testing.assert_frame_equal(cells_of(folder, out), expected)
    assert len(measured) == 3


def test_a_torn_cache_file_is_measured_again(folder, tmp_path, expected, measured):
    next((tmp_path / "expected").glob(".sputum/cache/*/*.parquet")).write_bytes(b"PK")
    pd.testing.assert_frame_equal(cells_of(folder, tmp_path / "expected"), expected)
    assert len(measured) == 1


def test_a_cancelled_run_leaves_the_last_one_whole(folder, tmp_path, expected):
    def cancel(share):
        if share > 0.3:
            raise Cancelled

    with pytest.raises(Cancelled):
        sputum.analyze_files(folder, tmp_path / "expected", 0.25, "paper", progress=cancel)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "expected" / "cells.csv"), expected)
    assert len(list(tmp_path.glob("expected/labels/*.tif"))) == 9


def own_workers():
    return [
        child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())
    ]


def test_worker_processes_give_the_same_cells_even_if_one_is_killed(folder, tmp_path, expected):
    killed = []

    def kill_one(share):
        if not killed and (workers := own_workers()):
            killed.append(workers[0].kill())

    pd.testing.assert_frame_equal(
        cells_of(folder, tmp_path / "out", workers=2, progress=kill_one), expected
    )
    assert killed


def test_an_image_that_always_kills_its_worker_costs_only_itself(folder, tmp_path, monkeypatch):
    from napari_sputum.batch import workers

    def deadly(task):
        from napari_sputum.batch.workers import run_task

        return os._exit(1) if task.path.name == "b.png" else run_task(task)

    monkeypatch.setattr(workers, "run_task", deadly)
    images = sputum.analyze_files(folder, tmp_path / "out", 0.25, workers=1)
    assert images.status.tolist() == ["ok", "failed", "ok"]
    assert "died" in images.message[1]


def test_a_dask_cluster_gives_the_same_cells_even_if_a_worker_is_killed(folder, tmp_path, expected):
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        killed = []

        def kill_one(share):
            busy = [
                worker for worker in list(cluster.scheduler.workers.values()) if worker.processing
            ]
            if busy and not killed:
                killed.append(psutil.Process(busy[0].pid).kill())

        cells = cells_of(
            folder, tmp_path / "out", scheduler=cluster.scheduler_address, progress=kill_one
        )
    assert killed
    pd.testing.assert_frame_equal(cells, expected)


@pytest.fixture
def small_slides(monkeypatch):
    """Makes a field count as a slide of several tiles."""
    monkeypatch.setattr(picture, "FIELD_PIXELS", 100_000)
    monkeypatch.setattr(pipeline, "TILE_SIDE", 512)


def agreement(whole, tiled):
    """The share of cells that both have, with the same call and nearly the same area."""
    distance, partner = tiled.cells.tree.query(whole.cells.centres)
    theirs = tiled.table.iloc[partner].reset_index()
    same = (distance < 1) & (whole.table.call == theirs.call)
    same &= np.isclose(whole.table.cell_area_um2, theirs.cell_area_um2, rtol=0.05)
    return same.sum() / max(len(whole.cells), len(tiled.cells))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_tiled_and_untiled_runs_agree(request, preset):
    rgb = sputum.synthetic_field(5).rgb
    whole = sputum.analyze(rgb, 0.2528, preset)
    request.getfixturevalue("small_slides")
    tiled = sputum.analyze(rgb, 0.2528, preset)
    assert len(pipeline.tiles(tiled.picture)) == 6
    assert agreement(whole, tiled) == 1


def test_tiled_and_untiled_runs_agree_on_a_real_field(request, data):
    whole = sputum.analyze(data / "csf" / "field-1.jpg", 0.2528)
    request.getfixturevalue("small_slides")
    tiled = sputum.analyze(data / "csf" / "field-1.jpg", 0.2528)
    assert agreement(whole, tiled) >= 0.995
    groups = tiled.cluster_ids[tiled.cells.tree.query(whole.cells.centres)[1]]
    assert whole.clusters.nuclei.max() > 10
    assert adjusted_rand_score(whole.cluster_ids, groups) > 0.98


def write_slide(path, rgb, version=None):
    levels = [np.ascontiguousarray(rgb[::step, ::step]) for step in (1, 2, 4)]
    if version:
        group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
        for number, level in enumerate(levels):
            group.create_array(
                str(number),
                data=np.moveaxis(level, 2, 0)[None, :, None],
                chunks=(1, 1, 1, 256, 256),
            )
        pyramid = {
            "axes": [
                {"name": name} | ({"unit": "micrometer"} if name in "zyx" else {})
                for name in "tczyx"
            ],
            "datasets": [
                {
                    "path": str(n),
                    "coordinateTransformations": [
                        {"type": "scale", "scale": [1, 1, 1, 0.25 * 2**n, 0.25 * 2**n]}
                    ],
                }
                for n in range(3)
            ],
        }
        if version == "0.6":
            pyramid["coordinateSystems"] = [{"name": "glass", "axes": pyramid.pop("axes")}]
            for level in pyramid["datasets"]:
                steps = {"type": "sequence", "transformations": level["coordinateTransformations"]}
                level["coordinateTransformations"] = [steps | {"output": {"name": "glass"}}]
        described = {"multiscales": [pyramid], "version": version}
        group.attrs.update(described if version == "0.4" else {"ome": described})
        return
    aperio = path.suffix == ".svs"
    with tifffile.TiffWriter(path, ome=not aperio) as file:
        for number, level in enumerate(levels):
            if aperio:
                options = {"description": "Aperio Image Library|MPP = 0.25", "metadata": None}
            else:
                options = (
                    {"subfiletype": 1}
                    if number
                    else {"subifds": 2, "metadata": {"PhysicalSizeX": 0.25}}
                )
            file.write(level, tile=(128, 128), compression="zlib", photometric="rgb", **options)


@pytest.mark.usefixtures("small_slides")
@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("s.ome.tif", None),
        ("s.svs", None),
        ("s.ome.zarr", "0.4"),
        ("s.zarr", "0.5"),
        ("s.zarr", "0.6"),
    ],
)
def test_slides_open_lazily_with_their_pixel_size(tmp_path, field, result, name, version):
    if name.endswith(".svs"):
        pytest.importorskip("openslide")
    write_slide(tmp_path / name, field.rgb, version)
    slide = open_picture(tmp_path / name)
    assert (slide.pixel_size, slide.scale_source, len(slide.pyramid.levels)) == (0.25, "file", 3)
    assert np.array_equal(slide.read(), field.rgb)
    images = sputum.analyze_files(tmp_path, tmp_path / "out", formats=["report"])
    assert images[["image", "specimen", "cells"]].to_numpy().tolist() == [
        [name, name, len(result.cells)]
    ]


@pytest.mark.usefixtures("small_slides")
def test_bare_glass_is_skipped_and_no_cell_with_it(tmp_path, field, monkeypatch):
    rgb = np.full((1536, 1536, 3), (238, 240, 244), np.uint8)
    rgb[:500, :500] = field.rgb[:500, :500]
    write_slide(tmp_path / "s.ome.tif", rgb)
    analysed, original = [], pipeline.stages_for
    monkeypatch.setattr(pipeline, "stages_for", lambda *a: analysed.append(a[1]) or original(*a))
    result = sputum.analyze(tmp_path / "s.ome.tif")
    assert analysed == [(0, 0, 512, 512)]
    assert len(result.cells) >= np.sum((field.truth.y < 490) & (field.truth.x < 490))


def test_a_batch_opens_only_a_few_images_ahead(folder, tmp_path, monkeypatch):
    opened, open_job = [], batch.open_job
    monkeypatch.setattr(batch, "open_job", lambda *job: opened.append(job) or open_job(*job))
    run = batch.Batch(sputum.Settings(), sputum.Model(), tmp_path / "cache", 0.25, workers=0)
    outcomes = run.run(jobs_for([folder]) * 4)
    assert next(outcomes).result
    assert len(opened) == 4
    assert len(list(outcomes)) == 11
