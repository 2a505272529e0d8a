"""Writing one picture in the many forms that a file can declare."""

import imagecodecs
import numpy as np
import tifffile
import zarr
from PIL import Image, ImageOps
from scipy import ndimage
from skimage import color

ADOBE = imagecodecs.cms_profile("adobergb")
PRIMARIES = {"Red": "FF0000", "Green": "00FF00", "Blue": "0000FF"}


def in_adobe_rgb(rgb):
    srgb = imagecodecs.cms_profile("srgb")
    spaces = {"colorspace": "rgb", "outcolorspace": "rgb"}
    return imagecodecs.cms_transform(np.ascontiguousarray(rgb), srgb, ADOBE, **spaces)


def blurred(rgb, sigma=4):
    return ndimage.gaussian_filter(rgb, (sigma, sigma, 0))


def stored_for(rgb, orientation):
    """The pixels that Pillow shows as `rgb` under this tag."""
    image = Image.fromarray(rgb)
    image.getexif()[274] = {6: 8, 8: 6}.get(orientation, orientation)
    return np.array(ImageOps.exif_transpose(image))


def taller(rgb, times):
    size = rgb.shape[1], round(rgb.shape[0] * times)
    return np.array(Image.fromarray(rgb).resize(size, Image.Resampling.LANCZOS))


def lab(rgb):
    xyz_d50 = [[0.43607, 0.38507, 0.14308], [0.22250, 0.71688, 0.06062], [0.01393, 0.0971, 0.71417]]
    linear = color.rgb2xyz(rgb) @ np.linalg.inv(color.colorconv.xyz_from_rgb).T
    return color.xyz2lab(linear @ np.transpose(xyz_d50), "D50") * (2.55, 1, 1)


def half_transparent(rgb):
    return np.dstack([rgb, np.full(rgb.shape[:2], 255)]).astype(np.uint16) * 128


def indexed(rgb):
    colours, index = np.unique(rgb.reshape(-1, 3), axis=0, return_inverse=True)
    palette = np.zeros((3, 2**16), np.uint16)
    palette[:, : len(colours)] = colours.T.astype(np.uint16) * 257
    index = index.reshape(rgb.shape[:2]).astype(np.uint16)
    return index, {"photometric": "palette", "colormap": palette}


TIFF_COLOURS = {
    "rgb": lambda rgb: (rgb, {}),
    "12 bits": lambda rgb: (rgb.astype("u2") * 16, {}),
    "dim floats": lambda rgb: ((rgb / 65535).astype("f4"), {}),
    "adobe": lambda rgb: (in_adobe_rgb(rgb), {"iccprofile": ADOBE}),
    "adobe, 12 bits": lambda rgb: (in_adobe_rgb(rgb).astype("u2") * 16, {"iccprofile": ADOBE}),
    "ycbcr": lambda rgb: (
        np.array(Image.fromarray(rgb).convert("YCbCr")),
        {"photometric": "ycbcr"},
    ),
    "cielab": lambda rgb: (lab(rgb).round().astype("i2").astype("u1"), {"photometric": "cielab"}),
    "cielab, 16 bits": lambda rgb: (
        (lab(rgb) * 256).astype("i4").astype("u2"),
        {"photometric": "cielab"},
    ),
    "icclab": lambda rgb: (
        (lab(rgb).round() + np.array([0, 128, 128])).astype("u1"),
        {"photometric": "icclab"},
    ),
    "cmyk": lambda rgb: (np.dstack([255 - rgb, 0 * rgb[..., 0]]), {"photometric": "separated"}),
    "palette": indexed,
    "associated alpha": lambda rgb: (half_transparent(rgb), {"extrasamples": ["assocalpha"]}),
    "padding": lambda rgb: (np.dstack([rgb, 0 * rgb[..., 0]]), {"extrasamples": ["unspecified"]}),
}


def write_tiff(
    path, rgb, colours="rgb", orientation=1, stretch=1, planar=False, extra=(), **options
):
    """At 0.25 µm. `extra` names the pages that come before it."""
    pixels, own = TIFF_COLOURS[colours](stored_for(taller(rgb, stretch), orientation))
    if planar and pixels.ndim == 3:
        pixels, own = np.moveaxis(pixels, 2, 0), own | {"planarconfig": "separate"}
    resolution = (4e4, 4e4 * stretch)[:: -1 if orientation > 4 else 1]
    options |= {"resolution": resolution, "resolutionunit": "centimeter", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        if "thumbnail" in extra:
            file.write(rgb[::4, ::4], subfiletype=1, metadata=None)
        if "label" in extra:
            file.write(rgb[:50, :90], description="label", metadata=None)
        tags = [(274, "H", 1, orientation)]
        file.write(pixels, extratags=tags, **{"photometric": "rgb"} | own | options)


def write_ome(path, scenes, order=("Red", "Green", "Blue"), stretch=1, by="Name"):
    """`scenes` are lists of focal planes, by name. Channels are declared `by` name or colour."""
    values = {"Name": list(order), "Color": [_signed(PRIMARIES[name]) for name in order]}
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, planes in scenes.items():
            about = {"axes": "ZCYX", "Name": name, "Channel": {by: values[by]}}
            about |= {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25 / stretch}
            file.write(_channels(planes, order, stretch), photometric="minisblack", metadata=about)


def _signed(colour):
    return int.from_bytes(bytes.fromhex(colour + "FF"), signed=True)


def _channels(planes, order, stretch):
    picks = [list(PRIMARIES).index(name) for name in order]
    return np.array([np.moveaxis(taller(rgb, stretch)[..., picks], 2, 0) for rgb in planes])


def write_zarr(
    path, scenes, order=("Red", "Green", "Blue"), stretch=1, by="Name", plate=False, **how
):
    """As `write_ome`: a series as from bioformats2raw, or a plate with a well for each scene."""
    root = zarr.open_group(path, mode="w")
    wells = [f"A/{number}" for number in range(len(scenes))]
    layout = {"plate": {"wells": [{"path": well} for well in wells]}}
    root.attrs["ome"] = layout if plate else {"bioformats2raw.layout": 3}
    for number, (name, planes) in enumerate(scenes.items()):
        if plate:
            root.require_group(wells[number]).attrs["ome"] = {"well": {"images": [{"path": "0"}]}}
        group = root.require_group(f"{wells[number]}/0" if plate else str(number))
        group.create_array(
            "0", data=_channels(planes, order, stretch), chunks=(1, 1, 64, 64), **how
        )
        scale = {"type": "scale", "scale": [1, 1, 0.25 / stretch, 0.25]}
        pyramid = {
            "name": name,
            "axes": [{"name": axis, "unit": "micrometer"} for axis in "zcyx"],
            "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
        }
        channels = [{"label": one} if by == "Name" else {"color": PRIMARIES[one]} for one in order]
        group.attrs["ome"] = {"multiscales": [pyramid], "omero": {"channels": channels}}


def write_leica(path, regions):
    """`regions` are lists of focal planes, by their (top, left) on a slide of 2000 × 3000."""
    light = (
        "<scanSettings><objectiveSettings><objective>40</objective></objectiveSettings>"
        "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings>"
    )
    pages, images = [], ""
    overview = [np.full((20, 30, 3), 200, np.uint8)]
    for (top, left), planes in {(0, 0): overview, **regions}.items():
        height, width = planes[0].shape[:2]
        size, step = f'sizeX="{width}" sizeY="{height}"', 25_000 if planes is overview else 250
        dimensions = "".join(
            f'<dimension {size} r="0" z="{z}" ifd="{len(pages) + z}"/>' for z in range(len(planes))
        )
        images += (
            f'<image name="image {len(pages)}"><pixels {size}>{dimensions}</pixels>'
            f'<view sizeX="{width * step}" sizeY="{height * step}" offsetX="{left * 250}" '
            f'offsetY="{top * 250}"/>{light}</image>'
        )
        pages += planes
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="750000" sizeY="500000"><barcode>QQ==</barcode>'
        f"{images}</collection></scn>"
    )
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page, tile=(64, 64), description=xml, metadata=None)


def write_dicom(path, planes, series, kind="VOLUME", spacing=0.25, profile=ADOBE, side=64):
    """One level of a slide, whose sides are multiples of `side`."""
    from pydicom import Dataset, uid

    def dataset(**fields):
        made = Dataset()
        made.update(fields)
        return made

    height, width = planes[0].shape[:2]
    tiles = (
        np.array(planes).reshape(-1, height // side, side, width // side, side, 3).swapaxes(2, 3)
    )
    code = {"CodeValue": "111744", "CodingSchemeDesignator": "DCM", "CodeMeaning": "Brightfield"}
    light = dataset(
        OpticalPathIdentifier="1",
        ICCProfile=profile,
        IlluminationTypeCodeSequence=[dataset(**code)],
        IlluminationWaveLength=550,
    )
    measures = dataset(
        PixelSpacing=[spacing / 1000] * 2, SliceThickness=0.001, SpacingBetweenSlices=0.001
    )
    origin = dataset(XOffsetInSlideCoordinateSystem=0, YOffsetInSlideCoordinateSystem=0)
    slide = dataset(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage, SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID="1.2", SeriesInstanceUID=series, FrameOfReferenceUID="1.3", Modality="SM",
        ImageType=["ORIGINAL", "PRIMARY", kind, "NONE"], DimensionOrganizationType="TILED_FULL",
        Rows=side, Columns=side, NumberOfFrames=tiles.size // (3 * side * side), InstanceNumber=1,
        TotalPixelMatrixRows=height, TotalPixelMatrixColumns=width, NumberOfOpticalPaths=1,
        TotalPixelMatrixFocalPlanes=len(planes), TotalPixelMatrixOriginSequence=[origin],
        ImageOrientationSlide=[0, 1, 0, 1, 0, 0], ImagedVolumeDepth=1, FocusMethod="AUTO",
        ImagedVolumeWidth=width * spacing / 1000, ImagedVolumeHeight=height * spacing / 1000,
        SamplesPerPixel=3, PhotometricInterpretation="RGB", PlanarConfiguration=0, BitsStored=8,
        BitsAllocated=8, HighBit=7, PixelRepresentation=0, ExtendedDepthOfField="NO",
        OpticalPathSequence=[light], PixelData=tiles.tobytes(),
        SharedFunctionalGroupsSequence=[dataset(PixelMeasuresSequence=[measures])],
    )  # fmt: skip
    slide.ensure_file_meta()
    slide.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    slide.save_as(path, enforce_file_format=True)
