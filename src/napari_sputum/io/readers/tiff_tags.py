"""What a TIFF's tags, and the descriptions of its many dialects, say of colours and sizes."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import (
    COMPRESSION,
    DATATYPE,
    EXTRASAMPLE,
    PHOTOMETRIC,
    PLANARCONFIG,
    TiffFile,
    TiffPage,
)

from napari_sputum.core.errors import InputError, NotAStain
from napari_sputum.core.grids import GridMap
from napari_sputum.core.pixels import GREY
from napari_sputum.io.readers.scene import (
    RESOLUTION_UNITS,
    Channel,
    Colours,
    ColourSpace,
    PixelSize,
    best_size,
)

SPACES: dict[int, ColourSpace] = {
    PHOTOMETRIC.MINISWHITE: "channels",
    PHOTOMETRIC.MINISBLACK: "channels",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.YCBCR: "ycbcr",
    PHOTOMETRIC.CIELAB: "cielab",
    PHOTOMETRIC.ICCLAB: "icclab",
    PHOTOMETRIC.ITULAB: "itulab",
}
ALPHAS: dict[int, Literal["straight", "associated"]] = {
    EXTRASAMPLE.ASSOCALPHA: "associated",
    EXTRASAMPLE.UNASSALPHA: "straight",
}
JPEG = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG}
OLYMPUS_TAG = 33560


class Declared(NamedTuple):
    """What a dialect's description adds to the tags of one series."""

    pixel_size: PixelSize | None = None
    channels: Sequence[Channel] = ()
    in_bounds: GridMap | None = None
    on_slide: GridMap | None = None


def needs_libtiff(page: TiffPage) -> bool:
    """tifffile undoes the subsampling of chroma only in JPEG."""
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    return is_ycbcr and page.is_subsampled and page.compression not in JPEG


def colours_of(page: TiffPage, channels: Sequence[Channel], has_channel_axis: bool) -> Colours:
    """Of the samples as the decoder gives them."""
    space = SPACES.get(page.photometric)
    if space is None:
        name = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"its colour space, {name}, cannot be read; save it as RGB")
    if space == "cmyk" and page.tags.valueof("InkSet", 1) != 1:
        raise InputError("its inks are not cyan, magenta, yellow and black; save it as RGB")
    is_jpeg = page.compression in JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    if space == "ycbcr" and (is_jpeg or needs_libtiff(page)):
        space = "rgb"
    names_samples = len(channels) == page.samplesperpixel and any(channels[0])
    if has_channel_axis or (space == "rgb" and names_samples):
        space = "channels"
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        raise NotAStain(GREY)
    palette = None
    if space == "palette" and page.colormap is not None:
        # The entries should have 16 bits, but some programs write 8.
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    alpha = ALPHAS.get(page.extrasamples[0]) if page.extrasamples else None
    luma = _numbers(page, "YCbCrCoefficients") or Colours.luma
    reference = _numbers(page, "ReferenceBlackWhite") or Colours.reference
    return Colours(space, alpha, channels, page.iccprofile, palette, luma, reference)


def _numbers(page: TiffPage, name: str) -> list[float]:
    """A tag's values, be they fractions or not."""
    tag = page.tags.get(name)
    values = np.ravel(tag.value).tolist() if tag else []
    if tag and tag.dtype in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL):
        return [top / (bottom or 1) for top, bottom in zip(values[::2], values[1::2], strict=True)]
    return values


def pixel_size_of(tiff: TiffFile, page: TiffPage) -> PixelSize | None:
    """From whichever of the descriptions and tags holds a calibration."""
    description, sizes = tiff.pages.first.description, []
    # Aperio writes a decimal comma in some locales. Ventana has its size in XMP.
    vendors = description + repr(page.tags.valueof("XMP", ""))
    if found := re.search(r"(?:\|\s*MPP\s*=\s*|\bScanRes=\")(\d*[.,]?\d+)", vendors):
        sizes.append(PixelSize.stated(None, float(found[1].replace(",", ".")), "um"))
    if tiff.is_philips:
        spacing = "Attribute[@Name='DICOM_PIXEL_SPACING']"
        root = ElementTree.fromstring(description)
        finest = root.findtext(f".//DataObject[@ObjectType='PixelDataRepresentation']/{spacing}")
        if text := finest or root.findtext(f".//{spacing}"):
            height, width = map(float, text.replace('"', " ").split())
            sizes.append(PixelSize.stated(height, width, "mm"))
    if olympus := page.tags.valueof(OLYMPUS_TAG):
        sizes.append(PixelSize.stated(olympus.get("pixelsizey"), olympus.get("pixelsizex"), "m"))
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit") or RESOLUTION_UNITS.get(page.resolutionunit, "")
    across, down = ((_numbers(page, f"{a}Resolution") or [0])[0] for a in "XY")
    return best_size(*sizes, PixelSize.of_resolution(across, down, str(unit), imagej.get("yunit")))


def declared_by_series(tiff: TiffFile) -> list[Declared]:
    """One for each of `tiff.series`."""
    kind = tiff.series[0].kind
    if kind == "ome":
        return _ome(tiff)
    if kind == "scn":
        return _leica(tiff.pages.first.description)
    tables = (tiff.imagej_metadata or {}).get("LUTs", [])
    channels = [Channel("", tuple(table[:, -1].tolist())) for table in tables if table.ndim == 2]
    return [Declared(channels=channels)] * len(tiff.series)


def _ome(tiff: TiffFile) -> list[Declared]:
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")
    if len(images) != len(tiff.series):  # an image whose pixels are missing is no series
        by_name = {image.get("Name", ""): image for image in images}
        images = [by_name.get(series.name, images[0]) for series in tiff.series]
    return [_ome_image(image) for image in images]


def _ome_image(image: ElementTree.Element) -> Declared:
    pixels: Any = image.find("{*}Pixels")
    size = PixelSize.stated(
        float(pixels.get("PhysicalSizeY", 0)),
        float(pixels.get("PhysicalSizeX", 0)),
        pixels.get("PhysicalSizeXUnit", "µm"),
        pixels.get("PhysicalSizeYUnit", "µm"),
    )
    channels = []
    for channel in pixels.findall("{*}Channel"):
        rgba = channel.get("Color")
        colour = tuple((int(rgba) % 2**32).to_bytes(4)[:3]) if rgba else None
        channels.append(Channel(channel.get("Name", ""), colour))
    return Declared(size, channels)


def _leica(description: str) -> list[Declared]:
    """Each scanned region has a place on the slide, in nm."""

    def pair(element: Any, name: str) -> Any:
        return np.array([float(element.get(f"{name}{axis}", 0)) for axis in "YX"])

    def whole(numbers: Any) -> tuple[int, int]:
        return int(numbers[0]), int(numbers[1])

    collection: Any = ElementTree.fromstring(description).find("{*}collection")
    images = collection.findall("{*}image")
    shapes = np.array([pair(image.find("{*}pixels"), "size") for image in images])
    sizes, offsets = (
        np.array([pair(image.find("{*}view"), name) for image in images])
        for name in ("size", "offset")
    )
    slide, steps = pair(collection, "size"), sizes / shapes
    is_region = (sizes != slide).any(axis=1) | offsets.any(axis=1)
    if not is_region.any():
        return [Declared(PixelSize.stated(down, across, "nm")) for down, across in steps]
    step = steps[is_region, 1].min()  # OpenSlide takes the finest width for both axes
    corners = offsets // step
    start, end = corners[is_region].min(axis=0), (corners + shapes)[is_region].max(axis=0)
    return [
        Declared(
            PixelSize.stated(own[0], own[1], "nm"),
            in_bounds=GridMap.shifting(whole(shape), whole(corner - start), whole(end - start)),
            on_slide=GridMap.shifting(whole(shape), whole(corner), whole(np.ceil(slide / step))),
        )
        for shape, corner, own in zip(shapes, corners, steps, strict=True)
    ]
