"""DICOM: whole slides, which are a series of files, and single photographs."""

import weakref
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import pixel_array

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.levels import BoxLevel
from napari_sputum.io.readers.decoding import Decoded, check_size
from napari_sputum.io.readers.scene import Colours, FocalPlane, Pixels, PixelSize, Scene

WHOLE_SLIDE = pydicom.uid.VLWholeSlideMicroscopyImageStorage


class _Member(NamedTuple):
    """One file of a slide."""

    series: str
    rank: tuple[bool, int]
    """Least for the finest level."""


def _member(path: Path) -> _Member | None:
    try:
        status = path.stat()
        return _read_member(path, status.st_size, status.st_mtime_ns)
    except Exception:  # a damaged file stands alone, and fails by name when it is opened
        return None


@lru_cache(10_000)
def _read_member(path: Path, size: int, modified: int) -> _Member | None:
    wanted = ["SOPClassUID", "SeriesInstanceUID", "ImageType", "TotalPixelMatrixColumns"]
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=wanted)
    if header.SOPClassUID != WHOLE_SLIDE:
        return None
    rank = header.ImageType[2] != "VOLUME", -header.TotalPixelMatrixColumns
    return _Member(header.SeriesInstanceUID, rank)


def series_among(paths: list[Path]) -> dict[Path, list[Path]]:
    """For each file, those of its series, the finest first. A photograph stands alone."""
    members = {path: member for path in paths if (member := _member(path))}
    series: dict[str, list[Path]] = {}
    for path in sorted(members, key=lambda path: (members[path].rank, path.name)):
        series.setdefault(members[path].series, []).append(path)
    return {path: series[members[path].series] if path in members else [path] for path in paths}


def describe(files: list[Path]) -> list[Scene]:
    """`files` are one series."""
    if _member(files[0]) is None:
        return _photographs(files[0])
    from wsidicom import WsiDicom

    slide = _Slide(WsiDicom.open(files))
    return [
        Scene(
            partial(_slide_pixels, slide, index, light),
            pixel_size=PixelSize.stated(pyramid.mpp.height, pyramid.mpp.width, "um"),
        )
        for index, pyramid in enumerate(slide.dicom.pyramids)
        for light in sorted(pyramid.base_level.optical_paths)
    ]


class _Slide:
    """Its files stay open for as long as a level may read them."""

    def __init__(self, dicom: Any) -> None:
        self.dicom = dicom
        weakref.finalize(self, dicom.close)


def _slide_pixels(slide: _Slide, index: int, light: str) -> Pixels:
    pyramid = slide.dicom.pyramids[index]
    depths = sorted(pyramid.base_level.focal_planes)
    # Coarse levels often have only one of the planes, which then stands for them all.
    planes = [
        FocalPlane([_SlideLevel(slide, index, level, z, light) for level in pyramid.levels])
        for z in depths
    ]
    profiles = {path.identifier: path.icc_profile for path in pyramid.metadata.optical_paths}
    return Pixels(planes, Colours(profile=profiles.get(light)))


class _SlideLevel(BoxLevel):
    def __init__(self, slide: _Slide, pyramid: int, level: Any, z: float, light: str) -> None:
        self._slide, self._level = slide, level.level
        nearest = min(level.focal_planes, key=lambda depth: abs(depth - z))
        self._where = {"z": nearest, "path": light, "pyramid": pyramid}
        stored = level.default_instance.image_data
        super().__init__(
            (level.size.height, level.size.width, stored.samples_per_pixel), stored.dtype
        )

    def read_box(self, box: Box) -> Array:
        pixels = self._slide.dicom.read_region(
            (box.left, box.top), self._level, box.shape[::-1], **self._where, as_array=True
        )
        return np.atleast_3d(pixels)


def _photographs(path: Path) -> list[Scene]:
    header = pydicom.dcmread(path, stop_before_pixels=True)
    if "Rows" not in header:
        raise InputError("it is a DICOM file that holds no picture")
    check_size(header.Rows, header.Columns)
    height, width = header.get("PixelSpacing") or header.get("ImagerPixelSpacing") or (0, 0)
    light = (header.get("OpticalPathSequence") or [header])[0]
    colours = Colours(profile=header.get("ICCProfile") or light.get("ICCProfile"))
    is_indexed = header.PhotometricInterpretation == "PALETTE COLOR"

    def decode(frame: int) -> Array:
        pixels = pixel_array(path, index=frame)
        return np.asarray(apply_color_lut(pixels, header) if is_indexed else pixels)

    def pixels(frame: int) -> Pixels:
        return Pixels([FocalPlane([Decoded(path, frame, partial(decode, frame))])], colours)

    is_grey = header.SamplesPerPixel == 1 and not is_indexed
    frames = 1 if is_grey else int(header.get("NumberOfFrames") or 1)
    size = PixelSize.stated(float(height), float(width), "mm")
    return [Scene(partial(pixels, frame), pixel_size=size) for frame in range(frames)]
