"""Laying a person's corrections and verdicts over the model's cells."""

import dataclasses

import numpy as np
from scipy.spatial import KDTree

from napari_sputum.core.annotations import Annotations
from napari_sputum.core.arrays import Array, Indices, Mask, Points
from napari_sputum.core.cells import NUCLEUS, Cells, Outline, draw
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.features.stage import measure, with_embedding, with_reasons
from napari_sputum.stages.segmentation.method import Segmentation
from napari_sputum.stages.settings import Settings

SAME_NUCLEUS = 3.0
"""µm. Other settings move a nucleus's centre a little; within this it is the same nucleus."""
CONTEXT = 32.0
"""µm around a cell that its measurement and embedding look at."""


def cells_at(cells: Cells, points: Points, pixel_size: float) -> Indices:
    """For each point, the position of the cell whose nucleus is there, or -1."""
    if not len(points) or not len(cells):
        return np.full(len(points), -1)
    distance, nearest = cells.tree.query(points)
    radius = np.sqrt(cells.table["nucleus_area_um2"].to_numpy()[nearest] / np.pi)
    return np.where(distance * pixel_size <= np.maximum(radius, SAME_NUCLEUS), nearest, -1)


def _lie_at(cells: Cells, points: Points, pixel_size: float) -> Mask:
    """A mask of the cells at these points; of both parts, if other settings have split one."""
    found = np.isin(np.arange(len(cells)), cells_at(cells, points, pixel_size))
    radius = np.sqrt(cells.table["nucleus_area_um2"].to_numpy() / np.pi)
    return np.asarray(found | (KDTree(points).query(cells.centres)[0] * pixel_size < radius))


def verdict_rows(cells: Cells, annotations: Annotations, pixel_size: float) -> Indices:
    """The cell of each verdict, or -1. Of two verdicts on one cell, the nearer has it."""
    points = np.array([(verdict.y, verdict.x) for verdict in annotations.verdicts]).reshape(-1, 2)
    rows = cells_at(cells, points, pixel_size)
    matched = np.flatnonzero(rows >= 0)
    by_distance = matched[np.argsort(np.hypot(*(cells.centres[rows[matched]] - points[matched]).T))]
    nearest = by_distance[np.unique(rows[by_distance], return_index=True)[1]]
    return np.where(np.isin(np.arange(len(rows)), nearest), rows, -1)


def corrected(
    cells: Cells, annotations: Annotations, picture: Picture, settings: Settings, bundle: Bundle
) -> Cells:
    """The model's cells without the removed ones and with the drawn ones, top to bottom."""
    cells = redrawn(cells, annotations, picture, settings, bundle)
    lost = lost_cells(cells, annotations, picture.scale)
    return with_restored(cells, lost, picture, settings, bundle)


def redrawn(
    cells: Cells, annotations: Annotations, picture: Picture, settings: Settings, bundle: Bundle
) -> Cells:
    found = cells
    if annotations.all_drawn:
        cells = cells.take(np.zeros(len(cells), bool))
    elif annotations.removed:
        cells = cells.take(~_lie_at(cells, np.array(annotations.removed), picture.scale))
    if annotations.drawn:
        cells = _insert(cells, list(annotations.drawn), picture, settings, bundle, by_person=True)
    if cells is found and not annotations.twins:
        return cells
    return _with_families(cells, found, twin_rows(cells, annotations, picture.scale))


def twin_rows(cells: Cells, annotations: Annotations, pixel_size: float) -> Indices:
    """For each pair of nuclei that a person put in one cell, their two rows; -1 for a lost one."""
    return cells_at(cells, np.reshape(annotations.twins, (-1, 2)), pixel_size).reshape(-1, 2)


def _with_families(cells: Cells, found: Cells, twins: Indices) -> Cells:
    """Join the twins, and count again the nuclei of each cell that has gained or lost one."""
    family = cells.table["family"].to_numpy().copy()
    for one, other in twins[(twins >= 0).all(axis=1)]:
        family[family == family[other]] = family[one]
    table = cells.table.assign(family=family)
    now, before = (
        table["family"].map(one["family"].value_counts()) for one in (table, found.table)
    )
    counts = table["nucleus_count"].where(now == before.fillna(1), now)
    return dataclasses.replace(cells, table=table.assign(nucleus_count=counts))


def lost_cells(cells: Cells, annotations: Annotations, pixel_size: float) -> list[Outline]:
    """The outlines of the verdicts that have none of these cells."""
    rows = verdict_rows(cells, annotations, pixel_size)
    return [annotations.verdicts[number].outline for number in np.flatnonzero(rows < 0)]


def with_restored(
    cells: Cells, lost: list[Outline], picture: Picture, settings: Settings, bundle: Bundle
) -> Cells:
    if lost:
        cells = _insert(cells, lost, picture, settings, bundle, by_person=False)
    return cells.take(np.lexsort(cells.centres.T[::-1]))


def _insert(
    cells: Cells,
    outlines: list[Outline],
    picture: Picture,
    settings: Settings,
    bundle: Bundle,
    by_person: bool,
) -> Cells:
    """Add outlines on top, and measure them and the neighbours that lose pixels to them."""
    kept = np.ones(len(cells), bool)
    trimmed: dict[int, Array] = {}
    for outline in outlines:
        for row in cells.touching(outline.box):
            if cells.table["by_person"].iat[row] and not by_person:
                continue
            parts = trimmed.get(row, cells.outlines[row].parts)
            cover = outline.over(cells.outlines[row].box)
            nucleus = parts == NUCLEUS
            if by_person and 2 * (nucleus & (cover == NUCLEUS)).sum() >= nucleus.sum():
                kept[row] = False
            elif (lost := (cover > nucleus) & (parts > 0)).any():
                trimmed[row] = parts * ~lost
                kept[row] &= (trimmed[row] == NUCLEUS).any()
    shapes = list(cells.outlines)
    changed = [row for row in trimmed if kept[row]]
    for row in changed:
        shapes[row] = Outline.of(trimmed[row], shapes[row].box)
    shapes += outlines
    present = np.append(kept, np.ones(len(outlines), bool))
    boxes = np.vstack([cells.boxes, [outline.box for outline in outlines]])

    redone = np.array([*changed, *range(len(cells), len(shapes))])
    kept[changed] = False
    parts_measured = [cells.take(kept)]
    # Nearby cells share one window; on a slide, far ones get their own.
    blocks = boxes[redone, :2] // 1024
    for rows in (redone[(blocks == block).all(axis=1)] for block in np.unique(blocks, axis=0)):
        span = Box(*boxes[rows, :2].min(axis=0).tolist(), *boxes[rows, 2:].max(axis=0).tolist())
        field = picture.field(span.grown(round(CONTEXT / picture.scale)))
        near = field.box.touched_by(boxes)
        near = near[present[near]]
        labels = draw([shapes[row] for row in near], near + 1, field.box)
        rows = rows[np.isin(rows + 1, labels[1][labels[1] > 0])]
        fresh = measure(
            field, Segmentation(*labels, np.zeros((0, 2), int)), settings.features, rows + 1
        )
        fresh = with_reasons(field, fresh, bundle)
        old = rows < len(cells)
        fresh.table["by_person"] = ~old & by_person
        for column in ("family", "nucleus_count", "unjudged"):
            fresh.table.loc[old, column] = cells.table[column].to_numpy()[rows[old]]
        parts_measured.append(
            with_embedding(field, fresh, bundle) if settings.needs_embedding else fresh
        )
    return Cells.joined(parts_measured)
