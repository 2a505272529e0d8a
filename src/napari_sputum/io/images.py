"""Finding and opening image files."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import cachetools
import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageOps

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.picture import FIELD_PIXELS, Picture, Pyramid, is_plausible
from napari_sputum.core.pixels import Plane, colour_axes

MAX_PLAIN_PIXELS = 80_000_000
"""For whatever is decoded in one piece: all but slides and RGB TIFFs in small tiles or strips."""

PLAIN = {".png", ".jpg", ".jpeg", ".bmp", ".webp"}
TIFF = {".tif", ".tiff", ".btf"}
SCANNER = {".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi"}
SUFFIXES = PLAIN | TIFF | SCANNER | {".zarr"}

PALETTE, CMYK = tifffile.PHOTOMETRIC.PALETTE, tifffile.PHOTOMETRIC.SEPARATED

PROJECT_FOLDER = "sputum-project"
OUTPUT_MARKER = ".sputum-output"
"""Left in every folder that results are written to, so that they are never taken for input."""

CLUTTER = ".DS_Store", "._", "Thumbs.db", "desktop.ini"

MICROMETRES = {
    "nm": 1e-3, "nanometer": 1e-3, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "inch": 25400.0,
    "µm": 1.0, "μm": 1.0, "um": 1.0, "\\u00B5m": 1.0, "micron": 1.0, "micrometer": 1.0,
}  # fmt: skip


def find_images(folder: Path, subfolders: bool = True) -> Iterator[Path]:
    """Images below a folder, in order, passing over hidden files and our own outputs."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name.casefold())
    # A MIRAX slide keeps its data in a folder of the same name.
    skipped = {PROJECT_FOLDER} | {e.name[:-5] for e in entries if e.name.lower().endswith(".mrxs")}
    for entry in entries:
        path = Path(entry)
        if entry.name.startswith(".") or entry.name in skipped:
            continue
        if path.suffix.lower() in SUFFIXES:
            yield path
        elif subfolders and entry.is_dir(follow_symlinks=False):
            with contextlib.suppress(PermissionError):  # such as a drive's system folders
                yield from () if (path / OUTPUT_MARKER).exists() else find_images(path)


def name_images(inputs: Iterable[Path]) -> dict[str, Path]:
    """Each image under its file name, or its path below its input folder; never one name twice."""
    depths: dict[Path, int] = {}
    for given in inputs:
        if not given.exists():
            raise InputError(f"There is no file or folder {given}.")
        root = Path(os.path.normpath(given.absolute()))
        is_folder = root.is_dir() and root.suffix.lower() != ".zarr"
        for path in find_images(root) if is_folder else [root]:
            depths.setdefault(path, len(path.relative_to(root).parts) or 1)
    while True:
        names = {path: "/".join(path.parts[1:][-depth:]) for path, depth in depths.items()}
        # On Windows and macOS, the outputs of `a.png` and another folder's `A.png` would be one.
        folders: dict[str, set[Path]] = {}
        for path, name in names.items():
            folders.setdefault(name.casefold(), set()).add(path.parent)
        clashes = [path for path, name in names.items() if len(folders[name.casefold()]) > 1]
        if not clashes:
            return {name: path for path, name in names.items()}
        if all(depths[path] >= len(path.parts) for path in clashes):
            raise InputError(f"{clashes[0]} and {clashes[1]} would get the same name.")
        depths.update({path: depths[path] + 1 for path in clashes})


def content_hash(path: Path) -> str:
    """Names an image by its bytes. Of a large file, evenly spread parts stand for the whole."""
    status = path.stat()
    return _hash(path, status.st_size, status.st_mtime_ns)


@lru_cache(100_000)
def _hash(path: Path, size: int, modified: int) -> str:
    digest = hashlib.sha256()
    if path.is_dir():
        found = (file for file in path.rglob("*") if not file.name.startswith(CLUTTER))
        # By parts, since Windows would sort paths without regard to case.
        files = sorted(filter(Path.is_file, found), key=lambda file: file.parts)
        for file in files[:: 1 + len(files) // 200]:
            digest.update(content_hash(file).encode())
    else:
        with path.open("rb") as stream:
            for start in range(0, size, max(2**20, size // 64)):
                stream.seek(start)
                digest.update(stream.read(2**20))
    return digest.hexdigest()[:20]


def open_picture(path: Path, name: str | None = None) -> Picture:
    """Open an image, lazily if it is large, with its pixel size if the file states one."""
    suffix = path.suffix.lower()
    with reading(path, "image"):
        if suffix in TIFF:
            levels, size = _open_tiff(path)
        elif suffix in SCANNER or suffix == ".zarr":
            from napari_sputum.io import slides

            levels, size = (slides.open_zarr if suffix == ".zarr" else slides.open_scanner)(path)
        else:
            levels, size = _open_plain(path)
        size = size if is_plausible(size) else None
        return Picture(name or path.name, Pyramid(levels), size, "file", path, content_hash(path))


def read_labels(path: Path, shape: tuple[int, int] | None = None) -> Array:
    """A mask or label image, which must have this shape if one is given."""
    with reading(path, "label image"):
        if path.suffix.lower() in TIFF:
            with tifffile.TiffFile(path) as tiff:
                _check_shape(tuple(n for n in tiff.series[0].shape if n > 1), shape)
                return np.squeeze(tiff.asarray())
        with Image.open(path) as image:
            colours = len(image.getbands())
            _check_shape(image.size[::-1] + ((colours,) if colours > 1 else ()), shape)
            return np.array(image)


def _check_shape(found: tuple[int, ...], wanted: tuple[int, int] | None) -> None:
    if found != (wanted or found[:2]):
        raise InputError(f"its shape is {found}, but the image's is {wanted or found[:2]}")
    _check_size(*found)


def _check_size(height: int, width: int) -> None:
    if height * width > MAX_PLAIN_PIXELS:
        raise InputError(
            f"it has {width} × {height} pixels in one piece, and the limit is "
            f"{MAX_PLAIN_PIXELS:,}; save it as a tiled RGB TIFF"
        )


class _Reloading:
    """A file's pixels, decoded again when needed, so that a thousand open images cost little."""

    def __init__(self, path: Path) -> None:
        self._file = path, content_hash(path)
        pixels = _decode(*self._file)
        self.shape, self.dtype = pixels.shape, pixels.dtype

    def __getitem__(self, key: Any) -> Array:
        return np.asarray(_decode(*self._file)[key])


# Dozens of fields, or any two images: a batch exports one while it analyses the next.
_decoded = cachetools.LRUCache[Any, Array](2**27, lambda pixels: min(pixels.nbytes, 2**26))


@cachetools.cached(_decoded, condition=threading.Condition())
def _decode(path: Path, expected_hash: str) -> Array:
    if content_hash(path) != expected_hash:
        raise InputError("the file has changed since it was opened")
    if path.suffix.lower() in TIFF:
        with tifffile.TiffFile(path) as tiff:
            return _true_colours(tiff.series[0].asarray(), tiff.series[0].keyframe)
    with Image.open(path) as image:
        if image.format == "PNG":  # Pillow would cut 16-bit colour down to 8
            return np.asarray(imagecodecs.png_decode(path.read_bytes()))
        ImageOps.exif_transpose(image, in_place=True)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode))


def _open_plain(path: Path) -> tuple[list[Plane], float | None]:
    with Image.open(path) as image:
        _check_size(image.height, image.width)
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            raise InputError("it is a stack of several planes; save one RGB plane")
        dots_per_inch = float(image.info.get("dpi", (0,))[0])
    return [Plane(_Reloading(path))], 25400 / dots_per_inch if dots_per_inch else None


def _open_tiff(path: Path) -> tuple[list[Plane], float | None]:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        size = _tiff_pixel_size(tiff)
        if series.sizes.get("depth", 1) * series.sizes.get("time", 1) > 1:
            raise InputError(f"it is a stack of several planes ({series.sizes}); save one plane")
        whole = page.imagelength, page.imagewidth
        piece = page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth
        is_small, has_large_pieces = np.prod(whole) <= FIELD_PIXELS, np.prod(piece) > FIELD_PIXELS
        if is_small or has_large_pieces or page.photometric in (PALETTE, CMYK):
            _check_size(*whole)
            # A stack is refused before it is read.
            colour_axes(series.shape + (3,) * (page.photometric == PALETTE))
            return [Plane(_Reloading(path))], size
        if len(page.dataoffsets) < np.prod(page.chunked):
            raise InputError(
                f"its header claims {page.imagewidth} × {page.imagelength} pixels, "
                "which the file does not hold"
            )
        levels = len(series.levels)
    from napari_sputum.io import slides

    return slides.open_tiff_levels(path, levels), size


def _true_colours(pixels: Array, page: tifffile.TiffPage) -> Array:
    if page.photometric == PALETTE and page.colormap is not None:
        return np.asarray(page.colormap.T[pixels])
    if page.photometric == CMYK:
        inks = Plane(pixels)[:]
        return np.array(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()).convert("RGB"))
    return pixels


def _tiff_pixel_size(tiff: tifffile.TiffFile) -> float | None:
    if tiff.ome_metadata:
        from xml.etree import ElementTree

        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        if pixels is not None and (size := pixels.get("PhysicalSizeX")):
            return float(size) * MICROMETRES.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
    page = tiff.series[0].keyframe
    unit = (tiff.imagej_metadata or {}).get("unit") or {2: "inch", 3: "cm"}.get(page.resolutionunit)
    per_unit = page.resolution[0]
    return MICROMETRES.get(unit or "", 0) / per_unit if per_unit else None
