"""The one pipeline behind the dock, the command line and Python.

image -> detect -> segment -> measure -> (corrections) -> classify
"""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from napari_sputum.analysis.corrections import lost_cells, redrawn, with_restored
from napari_sputum.analysis.result import Result
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.cells import Areas, Cells
from napari_sputum.core.field import GLASS, Field
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.core.progress import Progress, no_progress, part
from napari_sputum.models import quality
from napari_sputum.models.bundle import Bundle
from napari_sputum.stages.detection.stage import Detection, detect
from napari_sputum.stages.features.stage import measure, with_embedding, with_reasons
from napari_sputum.stages.model import Model
from napari_sputum.stages.segmentation.method import Segmentation, nothing
from napari_sputum.stages.segmentation.stage import segment
from napari_sputum.stages.settings import Settings

Value = TypeVar("Value")

TILE_SIDE = 3072
TILE_WIDTH = 800.0
"""A slide's tiles are at most this many pixels, and this many µm, on a side."""
MARGIN = 56.0
"""µm read around a tile: more than the radius of the largest cell."""


def upstream_key(settings: Settings, model: Model) -> str:
    """Equal whenever the same cells would be found and measured."""
    painted = model.colours_for(settings)
    return model.bundle.digest + settings.measurement_key() + (painted.digest if painted else "")


class Stages:
    """Runs the stages on one field. A changed setting reruns its stage and those after it."""

    def __init__(self, field: Field, core: Box | None = None) -> None:
        """With a `core`, only the cells whose nucleus lies in it are kept."""
        self.field, self.core = field, core or field.box
        self._latest: dict[str, tuple[Hashable, Any]] = {}

    def _cached(self, stage: str, key: Hashable, compute: Callable[[], Value]) -> Value:
        if stage not in self._latest or self._latest[stage][0] != key:
            self._latest[stage] = key, compute()
        return cast(Value, self._latest[stage][1])

    def detect(
        self, settings: Settings, model: Model, progress: Progress = no_progress
    ) -> Detection:
        return self._cached(
            "detection",
            (settings.detection, model.bundle, model.colours),
            lambda: detect(self.field, settings.detection, model.bundle, model.colours, progress),
        )

    def segment(
        self, settings: Settings, model: Model, progress: Progress = no_progress
    ) -> Segmentation:
        def compute() -> Segmentation:
            mask = self.detect(settings, model, part(progress, 0, 0.5)).mask
            return segment(
                self.field, mask, settings.segmentation, model.bundle, part(progress, 0.5, 1)
            )

        key = settings.detection, model.bundle, model.colours, settings.segmentation
        return self._cached("segmentation", key, compute)

    def measure(self, settings: Settings, model: Model, progress: Progress = no_progress) -> Cells:
        def compute() -> Cells:
            found = self.segment(settings, model, part(progress, 0, 0.6))
            cells = measure(self.field, found, settings.features)
            cells = cells.take(self.core.holds(*cells.centres.round().T))
            areas = quality.areas(self.field, self.core, model.bundle)
            cells = dataclasses.replace(with_reasons(self.field, cells, model.bundle), areas=areas)
            if not settings.needs_embedding:
                return cells
            return with_embedding(self.field, cells, model.bundle, part(progress, 0.6, 1))

        return self._cached("measurement", upstream_key(settings, model), compute)


def tiles(picture: Picture) -> list[Box]:
    """The pieces in which an image is analysed: one, unless it is a slide."""
    if not picture.is_slide:
        return [picture.box]
    return picture.box.tiles(min(TILE_SIDE, int(TILE_WIDTH / picture.scale) // 256 * 256))


def stages_for(picture: Picture, core: Box, single_cell: bool = False) -> Stages:
    """For the cells of one region, with enough margin that none of them is cut."""
    return Stages(picture.field(core.grown(round(MARGIN / picture.scale)), single_cell), core)


def no_cells(settings: Settings, bundle: Bundle) -> Cells:
    blank = Field.whole(np.full((8, 8, 3), GLASS, np.uint8), 1.0)
    cells = measure(blank, nothing(blank.shape), settings.features)
    return with_embedding(blank, cells, bundle) if settings.needs_embedding else cells


def measure_tile(
    picture: Picture,
    tile: Box,
    settings: Settings,
    model: Model,
    single_cell: bool = False,
    progress: Progress = no_progress,
) -> Cells:
    if picture.is_slide:
        picture.check_whole_cell(single_cell)
        if picture.is_bare_glass(tile):
            glass = Areas(picture.scanned_area(tile) * picture.scale**2 / 1e6)
            return dataclasses.replace(no_cells(settings, model.bundle), areas=glass)
    return stages_for(picture, tile, single_cell).measure(settings, model, progress)


def measure_picture(
    picture: Picture,
    settings: Settings,
    model: Model,
    single_cell: bool = False,
    progress: Progress = no_progress,
) -> Cells:
    boxes = tiles(picture)
    steps = [part(progress, n / len(boxes), (n + 1) / len(boxes)) for n in range(len(boxes))]
    return Cells.joined(
        [
            measure_tile(picture, tile, settings, model, single_cell, step)
            for tile, step in zip(boxes, steps, strict=True)
        ]
    )


def finish(
    picture: Picture,
    cells: Cells,
    settings: Settings,
    model: Model,
    annotations: Annotations | None = None,
    single_cell: bool = False,
) -> Result:
    """Apply a person's corrections to measured cells, and score them."""
    annotations = annotations or Annotations()
    cells = redrawn(cells, annotations, picture, settings, model.bundle)
    lost = lost_cells(cells, annotations, picture.scale)
    cells = with_restored(cells, lost, picture, settings, model.bundle)
    return Result(picture, cells, settings, model, annotations, single_cell, frozenset(lost))
