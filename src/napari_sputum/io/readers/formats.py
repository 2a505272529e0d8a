"""Which files are images, and which reader describes each."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from tifffile import COMPRESSION, TiffFile

from napari_sputum.core.errors import InputError
from napari_sputum.io.readers import plain, tiff
from napari_sputum.io.readers.scene import Scene, without_side_pictures
from napari_sputum.io.readers.tiff_pages import is_plane_of

PLAIN = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp", ".avif", ".gif", ".ppm"}
PLAIN |= {".jp2", ".j2k", ".jpf", ".jpx"}
TIFF = {".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".scn"}
SCANNER = {".svs", ".ndpi", ".mrxs", ".vms", ".vmu", ".bif", ".svslide", ".czi"}
DICOM = {".dcm", ".dicom"}
SUFFIXES = PLAIN | TIFF | SCANNER | DICOM | {".zarr"}
UNREADABLE = {
    ".isyntax", ".i2syntax", ".vsi", ".kfb", ".sdpc", ".tmap", ".mdsx", ".ibl", ".nd2", ".lif",
    ".lsm", ".zvi", ".oib", ".oif", ".oir", ".ims", ".heic", ".heif", ".jxl", ".jxr", ".psd",
    ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2",
}  # fmt: skip
"""Images all the same: in a folder they are named, and not passed over."""


def is_dicom(path: Path) -> bool:
    """Its files often have no extension, or one that is the end of a long number."""
    if path.suffix.lower() in DICOM:
        return True
    if path.suffix[1:].strip("0123456789") or path.name == "DICOMDIR" or not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES | UNREADABLE or is_dicom(path)


def _require(module: str, what: str) -> None:
    if not find_spec(module):
        raise InputError(f"{what} need {module}: install napari-sputum with its 'slides' extra")


def _dicom_series(folder: Path) -> dict[Path, list[Path]]:
    from napari_sputum.io.readers import dicom

    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return dicom.series_among([path for path in visible if is_dicom(path)])


def main_files(paths: list[Path]) -> dict[Path, Path]:
    """For files of one folder, the file that stands for each: for DICOM, its series' finest."""
    has_series = any(map(is_dicom, paths)) and find_spec("wsidicom")
    series = _dicom_series(paths[0].parent) if has_series else {}
    return {path: series.get(path, [path])[0] for path in paths}


def _needs_openslide(file: TiffFile, suffix: str) -> bool:
    """OpenSlide knows the scanners' quirks, but gives only one focal plane."""
    first = file.pages.first
    # Ventana's tiles overlap, and this JPEG 2000 does not say that it holds YCbCr.
    if file.is_bif or first.compression == COMPRESSION.APERIO_JP2000_YCBC:
        return True
    return suffix in SCANNER and _plane_count(file) == 1


def _plane_count(file: TiffFile) -> int:
    return sum(is_plane_of(page.aspage(), file.pages.first) for page in file.pages)


@contextlib.contextmanager
def scenes_of(path: Path) -> Iterator[Sequence[Scene]]:
    """The pictures in a file that are to be analysed. Open one before the context ends."""
    with contextlib.ExitStack() as stack:
        yield without_side_pictures(_describe(path, stack))


def _describe(path: Path, stack: contextlib.ExitStack) -> Sequence[Scene]:
    suffix = path.suffix.lower()
    path.stat()  # so that a missing file is called so, whatever its kind
    if suffix in UNREADABLE:
        raise InputError(f"{suffix} files cannot be read; convert it to OME-TIFF, TIFF or PNG")
    if suffix == ".zarr":
        from napari_sputum.io.readers import ome_zarr

        return ome_zarr.describe(path)
    if is_dicom(path):
        _require("wsidicom", "DICOM files")
        from napari_sputum.io.readers import dicom

        return dicom.describe(_dicom_series(path.parent).get(path, [path]))
    if suffix not in TIFF | SCANNER:
        return [plain.describe(path)]
    planes = 1
    if suffix in TIFF | {".svs", ".ndpi"}:
        file = tiff.File(path)
        stack.enter_context(file.held())
        if not _needs_openslide(file.tiff, suffix):
            return tiff.describe(file)
        planes = _plane_count(file.tiff)
    _require("openslide", "scanner formats")
    from napari_sputum.io.readers import scanners

    return [scanners.describe(path, planes)]


def count_scenes(path: Path) -> int:
    """1 for a file that cannot be read."""
    if path.suffix.lower() in PLAIN | SCANNER:
        return 1
    try:
        status = path.stat()
        return _count(path, status.st_size, status.st_mtime_ns)
    except Exception:  # whatever it is, it is reported when the image is opened
        return 1


@lru_cache(100_000)
def _count(path: Path, size: int, modified: int) -> int:
    with scenes_of(path) as scenes:
        return len(scenes)
