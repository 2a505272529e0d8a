"""Measurement: from label images to a table of cells, in physical units."""

import dataclasses

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_sputum.core.arrays import Array
from napari_sputum.core.cells import Cells, Outline
from napari_sputum.core.field import Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.core.vocabulary import MEASURED, NEUTROPHIL, UNJUDGED
from napari_sputum.models import quality
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.cell_types import learned_columns, likeliest_type
from napari_sputum.models.networks.patch import embed
from napari_sputum.stages.features.pixels import bounds, cut_out, shared_border, stain
from napari_sputum.stages.features.shape import shape
from napari_sputum.stages.segmentation.method import Segmentation
from napari_sputum.stages.settings import FeatureSettings

LARGEST_NC_RATIO = 20
_SHAPE = ["y", "x", "perimeter_um", "curvature_deg", "circularity", "eigen_ratio"]
_SHAPE += ["membrane_irregularity", "sharpness"]
_STAIN = ["nucleus_area_um2", "cell_area_um2", "density_grey", "density_red", "density_green"]
_STAIN += ["density_blue", "nucleus_od", "cytoplasm_od", "chromatin_contrast_od"]
_STAIN += ["chromatin_grain_od"]


def measure(
    field: Field,
    segmentation: Segmentation,
    settings: FeatureSettings,
    wanted: Array | None = None,
) -> Cells:
    """Measure the cells with the `wanted` labels (by default all) that have a nucleus."""
    cells, nuclei = segmentation.cells, segmentation.nuclei
    cell_boxes, nucleus_boxes = bounds(cells, int(cells.max())), bounds(nuclei, int(cells.max()))
    labels = np.flatnonzero(nucleus_boxes[:, 2] > 0)
    if wanted is not None:
        labels = wanted[np.isin(wanted, labels)]
    rows = np.empty((len(labels), len(_SHAPE) + len(_STAIN) + 1))
    outlines = []
    for row, label in zip(rows, labels.tolist(), strict=True):
        box = Box(*cell_boxes[label].tolist())
        parts = cut_out(cells, nuclei, label, *box)
        row[:] = (
            *shape(parts, field.grey, box.top, box.left, field.pixel_size, settings.curvature_step),
            *stain(parts, field.balanced, field.grey, box.top, box.left, field.pixel_size),
            shared_border(cells, label, *box),
        )
        corner = box.top + field.box.top, box.left + field.box.left
        outlines.append(Outline.tight(parts, Box.of(box.shape, *corner)))

    values = dict(zip([*_SHAPE, *_STAIN, "shared_border"], rows.T, strict=True))
    area = values["nucleus_area_um2"]
    values["nc_ratio"] = area / np.maximum(values["cell_area_um2"] - area, area / LARGEST_NC_RATIO)
    values["integrated_od_um2"] = values["nucleus_od"] * area
    corners = nucleus_boxes[labels] + np.tile(field.box[:2], 2)
    family, count = _families(segmentation.twins, corners, labels, len(cell_boxes))
    table = {
        "y": values["y"] + field.box.top,
        "x": values["x"] + field.box.left,
        "family": family,
        "nucleus_count": count,
        "at_edge": (corners == (0, 0, *field.image_shape)).any(axis=1),
        "by_person": np.zeros(len(labels), bool),
        "unjudged": np.zeros(len(labels), np.int8),
    } | {name: values[name] for name in MEASURED}
    return Cells(pd.DataFrame(table), np.zeros((len(labels), 0), np.float32), outlines)


def _families(twins: Array, corners: Array, labels: Array, size: int) -> tuple[Array, Array]:
    """A key shared by the nuclei of one cell, from position so that tiles agree; and counts."""
    links = coo_array((np.ones(len(twins)), tuple(twins.T)), shape=(size, size))
    group = connected_components(links, directed=False)[1][labels]
    keys = np.full(size, np.iinfo(np.int64).max)
    np.minimum.at(
        keys, group, (corners[:, 0] << 40) + (corners[:, 1] << 16) + corners[:, 3] % 2**16
    )
    within_one_label = np.isin(labels, twins[twins[:, 0] == twins[:, 1]])
    return keys[group], np.bincount(group, minlength=1)[group] + within_one_label


def with_embedding(
    field: Field, cells: Cells, bundle: Bundle, progress: Progress = no_progress
) -> Cells:
    """Add the patch network's embedding, its two features, and its probabilities of types."""
    embedding, outputs = embed(field, cells.centres - field.box[:2], bundle, progress)
    table = cells.table.assign(**learned_columns(outputs, bundle.manifest.patch))
    table.loc[likeliest_type(table) == NEUTROPHIL, "nucleus_count"] = 1  # it only has lobes
    return dataclasses.replace(cells, table=table, embedding=embedding)


def with_reasons(field: Field, cells: Cells, bundle: Bundle) -> Cells:
    """Mark the cells that lie where the image cannot be judged."""
    if not len(cells):
        return cells
    reasons = quality.unjudged_reasons(field, cells.centres - field.box[:2], bundle)
    codes = np.array([("", *UNJUDGED).index(reason) for reason in reasons], np.int8)
    return dataclasses.replace(cells, table=cells.table.assign(unjudged=codes))
