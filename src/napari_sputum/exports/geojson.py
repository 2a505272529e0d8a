"""GeoJSON as QuPath reads it: a cell object for each row, with its class and measurements."""

import json
from pathlib import Path

import shapely

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.atomic import replacing
from napari_sputum.core.cells import NUCLEUS
from napari_sputum.core.polygons import polygon_of
from napari_sputum.core.vocabulary import FEATURES
from napari_sputum.exports.folder import Exporter


def write_geojson(result: Result, path: Path) -> None:
    table = result.table
    measurements = table[["score", *(name for name in FEATURES if name in table)]].round(5)
    noted = table[["call", "verdict", "flags", "source", "pixel_size_source"]]
    notes = noted.assign(cell_type=result.reviewed_types).to_dict("records")
    outlines = result.cells.mapped(result.picture.grids.qupath).outlines
    rows = zip(outlines, result.named_classes, measurements.to_dict("records"), notes, strict=True)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for index, (outline, name, values, metadata) in enumerate(rows):
            parts = outline.parts
            cell, nucleus = (
                shapely.to_geojson(shapely.orient_polygons(polygon_of(mask, outline.box)))
                for mask in (parts > 0, parts == NUCLEUS)
            )
            properties = {
                "objectType": "cell",
                "name": str(index + 1),
                "classification": {
                    "name": name,
                    "color": list(bytes.fromhex(result.colour_of(name)[1:])),
                },
                "measurements": {key: value for key, value in values.items() if value == value},
                "metadata": metadata,
            }
            file.write(
                f'{"," if index else ""}\n{{"type":"Feature","geometry":{cell},'
                f'"nucleusGeometry":{nucleus},"properties":{json.dumps(properties)}}}'
            )
        file.write("\n]}\n")


class Format(Exporter):
    @staticmethod
    def files_of(image: str) -> list[str]:
        return [f"geojson/{image}.geojson"]

    def add(self, outcome: Outcome, result: Result) -> None:
        write_geojson(result, self.folder.file(*self.files_of(outcome.name)))
