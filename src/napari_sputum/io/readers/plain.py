"""PNG, JPEG and the other formats of everyday pictures."""

from functools import partial
from numbers import Real
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.grids import Orientation
from napari_sputum.io.readers.decoding import Decoded, check_size
from napari_sputum.io.readers.scene import (
    RESOLUTION_UNITS,
    Colours,
    FocalPlane,
    Pixels,
    PixelSize,
    Scene,
    best_size,
)

Tag = ExifTags.Base


def describe(path: Path) -> Scene:
    with Image.open(path) as image:
        check_size(image.height, image.width)
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            raise InputError("it is a stack of several planes; save one RGB plane")
        # A PNG's own method would decode all its pixels, in case the tags come after them.
        exif = Image.Image.getexif(image)
        is_cmyk = image.mode == "CMYK"
        colours = Colours("cmyk" if is_cmyk else "rgb", "straight", profile=_profile(image, exif))
        return Scene(
            lambda: Pixels([FocalPlane([Decoded(path, None, partial(_decode, path))])], colours),
            pixel_size=_pixel_size(image, exif),
            orientation=Orientation.of_tag(exif.get(Tag.Orientation)),
            is_oriented_in_format_1=image.format != "PNG",
        )


def _decode(path: Path) -> Array:
    with Image.open(path) as image:
        if image.format == "PNG":  # Pillow would cut 16-bit colour down to 8
            return np.asarray(imagecodecs.png_decode(path.read_bytes()))
        if image.format == "JPEG2000":
            return np.asarray(imagecodecs.jpeg2k_decode(path.read_bytes()))
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return np.asarray(image if image.mode in (mode, "CMYK") else image.convert(mode))


def _profile(image: ImageFile.ImageFile, exif: Image.Exif) -> bytes | None:
    if profile := image.info.get("icc_profile"):
        return bytes(profile)
    if image.format == "JPEG2000" and image.fp:  # Pillow passes over a JP2's colour box
        image.fp.seek(0)
        before, found, after = image.fp.read(2**20).partition(b"colr\x02")
        return after[2 : int.from_bytes(before[-4:]) - 9] if found else None
    # Cameras embed no profile, and mark Adobe RGB like this.
    is_marked = ExifTags.IFD.Interop in exif.get_ifd(ExifTags.IFD.Exif)
    if is_marked and exif.get_ifd(ExifTags.IFD.Interop).get(1) == "R03":
        return bytes(imagecodecs.cms_profile("adobergb"))
    return None


def _pixel_size(image: Image.Image, exif: Image.Exif) -> PixelSize | None:
    def size(resolution: tuple[object, object], unit: str) -> PixelSize | None:
        across, down = (float(n) if isinstance(n, Real) else 0.0 for n in resolution)
        return PixelSize.of_resolution(across, down, unit)

    tagged = exif.get(Tag.XResolution, 0), exif.get(Tag.YResolution, 0)
    ratio = image.info.get("aspect") or image.info.get("jfif_density") or (0, 0)
    in_header = size(image.info.get("dpi", (0, 0)), "inch")
    in_exif = size(tagged, RESOLUTION_UNITS.get(exif.get(Tag.ResolutionUnit, 2), ""))
    # Where a JPEG's header has no unit, Pillow fills `dpi` from one of EXIF's two axes.
    if image.format in ("JPEG", "MPO") and not image.info.get("jfif_unit"):
        in_header = None
    return best_size(in_header, in_exif, size(ratio, ""))
