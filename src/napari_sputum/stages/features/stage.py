"""Measurement: from label images to a table of cells, in physical units."""

import dataclasses

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_sputum.core.arrays import Array, Indices
from napari_sputum.core.cells import Cells, Outline
from napari_sputum.core.field import Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.core.vocabulary import MEASURED, NEUTROPHIL, UNJUDGED
from napari_sputum.models import quality
from napari_sputum.models.bundle import Bundle
from napari_sputum.models.cell_types import learned_columns, likeliest_type
from napari_sputum.models.networks.patch import embed
from napari_sputum.stages.declarations import SettingsGroup, setting
from napari_sputum.stages.features.pixels import Stain, bounds, cut_out, shared_border, stain
from napari_sputum.stages.features.shape import Shape, shape
from napari_sputum.stages.segmentation.method import Segmentation

LARGEST_NC_RATIO = 20


class FeatureSettings(SettingsGroup):
    """Measures each cell."""

    curvature_step: float = setting(
        2.0,
        "Curvature step",
        "The length of the contour segments whose directions are compared.",
        (0.5, 6),
        unit="µm",
        main=True,
    )


def measure(
    field: Field,
    segmentation: Segmentation,
    settings: FeatureSettings,
    wanted: Indices | None = None,
) -> Cells:
    """Measure each cell that has a nucleus.

    Parameters
    ----------
    field
        The pixels, with their size and white point.
    segmentation
        Label images of the field's shape, from any method or from a person.
    settings
        The length in µm over which curvature is measured.
    wanted
        The labels to measure, in this order. By default all.

    Returns
    -------
    Cells
        The `MEASURED` features in µm, and outlines, placed in the whole image. `with_embedding`
        adds the learned features.

    Examples
    --------
    >>> cells = measure(field, segmentation, FeatureSettings())
    >>> cells.table["nucleus_area_um2"].median()
    """
    cells, nuclei = segmentation.cells, segmentation.nuclei
    cell_boxes, nucleus_boxes = bounds(cells, int(cells.max())), bounds(nuclei, int(cells.max()))
    labels: Indices = np.flatnonzero(nucleus_boxes[:, 2] > 0)
    if wanted is not None:
        labels = wanted[np.isin(wanted, labels)]
    columns = [*Shape._fields, *Stain._fields, "shared_border"]
    rows = np.empty((len(labels), len(columns)))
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

    values = dict(zip(columns, rows.T, strict=True))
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


def _families(twins: Indices, corners: Array, labels: Indices, size: int) -> tuple[Array, Array]:
    """A key shared by the nuclei of one cell, from position so that tiles agree; and counts."""
    links = coo_array((np.ones(len(twins)), tuple(twins.T)), shape=(size, size))
    group = connected_components(links, directed=False)[1][labels]
    keys = np.full(size, np.iinfo(np.int64).max)
    top, left, _, right = corners.T
    own_keys = np.ravel_multi_index((top, left, right), (2**22, 2**24, 2**16), mode="wrap")
    np.minimum.at(keys, group, own_keys)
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
