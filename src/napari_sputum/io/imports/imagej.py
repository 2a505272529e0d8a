"""ImageJ's ROI sets, and single ROIs."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from roifile import ROI_TYPE, ImagejRoi

from napari_sputum.core.errors import InputError
from napari_sputum.core.polygons import polygon_within
from napari_sputum.core.vocabulary import CALLS
from napari_sputum.io.imports.shapes import Shape, Shapes, class_name, is_unchanged_call

OUR_NAME = re.compile(r"(\d+) (cell|nucleus) (.+)")
NUMBERING = "0123456789-_ "
"""ImageJ names a ROI by its position, and numbers a repeated name."""
OUTLINES = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)


def _rois(path: Path, most_bytes: int) -> list[ImagejRoi]:
    if path.suffix.lower() == ".roi":
        return [ImagejRoi.frombytes(path.read_bytes())]
    with zipfile.ZipFile(path) as archive:
        entries = [
            entry
            for entry in archive.infolist()
            if entry.filename.endswith(".roi") and not entry.filename.startswith("__MACOSX")
        ]
        if not entries:
            raise InputError("it holds no ImageJ ROIs")
        if sum(entry.file_size for entry in entries) > most_bytes:
            raise InputError(f"it unpacks to more than {most_bytes:,} bytes")
        return [ImagejRoi.frombytes(archive.read(entry)) for entry in entries]


def _area(roi: ImagejRoi) -> shapely.Geometry | None:
    if roi.roitype == ROI_TYPE.OVAL:
        centre = shapely.Point((roi.left + roi.right) / 2, (roi.top + roi.bottom) / 2)
        return shapely.affinity.scale(
            centre.buffer(0.5), roi.right - roi.left, roi.bottom - roi.top
        )
    if roi.composite or roi.roitype in OUTLINES:
        try:
            return polygon_within(list(roi.coordinates(multi=True)))
        except NotImplementedError:  # a path with curves
            return None
    return None


def _exported(area: shapely.Geometry, named: re.Match[str], noted: dict[str, Any]) -> Shape:
    number, part, name = named[1], named[2], class_name(named[3])
    if part == "nucleus":
        return Shape(area, part, group=number)
    if name == re.sub(r"[/\\]", "-", noted.get("verdict", "")):  # a file's name has no slash
        name = noted["verdict"]
    # The first release's ROIs do not say whether a person gave the class.
    is_call = is_unchanged_call(name, noted) if "call" in noted else name in CALLS
    return Shape(area, name, group=number, is_models_call=is_call)


def read_rois(path: Path, most_bytes: int) -> Shapes:
    found = Shapes()
    for roi in _rois(path, most_bytes):
        name, area = class_name(roi.name.strip(NUMBERING)), _area(roi)
        if area and (named := OUR_NAME.fullmatch(roi.name)):
            lines = (line.partition(": ") for line in roi.props.splitlines())
            found.shapes.append(_exported(area, named, {key: text for key, _, text in lines}))
            found.is_ours = True
        elif area:
            found.shapes += [Shape(part, name) for part in shapely.get_parts(area)]
        elif roi.roitype == ROI_TYPE.POINT:
            middles = np.floor(roi.coordinates()) + 0.5
            found.shapes += [Shape(point, name, "point") for point in shapely.points(middles)]
        elif roi.roitype == ROI_TYPE.RECT and not roi.composite:
            box = shapely.box(roi.left, roi.top, roi.right, roi.bottom)
            found.shapes.append(Shape(box, name, "box"))
        else:
            found.skipped["line(s), curved or empty ROI(s)"] += 1
    return found
