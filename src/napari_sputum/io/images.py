"""Finding, naming and opening images.

An image is known by its address: the path of its file, followed by `#1`, `#2` and so on if the
file holds several scenes. Whatever takes an image's path takes its address.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, reading
from napari_sputum.core.picture import Picture
from napari_sputum.io.hashes import file_hash
from napari_sputum.io.readers.assembly import assemble
from napari_sputum.io.readers.decoding import check_size
from napari_sputum.io.readers.formats import (
    PLAIN,
    TIFF,
    count_scenes,
    is_image,
    main_files,
    scenes_of,
)

PROJECT_FOLDER = "sputum-project"
OUTPUT_MARKER = ".sputum-output"
"""Left in every folder that results are written to, so that they are never taken for input."""

LARGEST_PHOTOGRAPH = 80_000_000
SCENE_NUMBER = re.compile(r"#([1-9]\d*)$")


class Location(NamedTuple):
    file: Path
    scene: int | None
    """Counted from 1. None if the address names no scene."""


def locate(address: Path) -> Location:
    """The file and the scene of an address. A file that really has such a name is that file."""
    number = SCENE_NUMBER.search(address.name)
    if not number or not number.start() or os.path.lexists(address):
        return Location(address, None)
    return Location(address.with_name(address.name[: number.start()]), int(number[1]))


def images_in(file: Path) -> list[Path]:
    """The address of each image in a file. A bad file counts as one, which then fails by name."""
    count = count_scenes(file)
    if count == 1:
        return [file]
    return [file.with_name(f"{file.name}#{number}") for number in range(1, count + 1)]


def images_at(path: Path) -> list[Path]:
    """The images that a person means by a file, or by one address. There is at least one."""
    if locate(path).scene or not path.exists():
        return [path]
    return images_in(main_files([path])[path]) or [path]


def as_text(name: str) -> str:
    """A file's name, with the bytes that are not UTF-8 spelt out, so that it can be written."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def find_images(folder: Path, subfolders: bool = True) -> Iterator[Path]:
    """The addresses below a folder, in order, passing over hidden files and our own outputs."""
    return _find_images(folder, subfolders, [folder.resolve()])


def _find_images(folder: Path, subfolders: bool, roots: list[Path]) -> Iterator[Path]:
    """`roots` are the folder and those linked into it so far. No link is followed into them."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name.casefold())
    # A MIRAX slide keeps its data in a folder of the same name.
    skipped = {PROJECT_FOLDER} | {e.name[:-5] for e in entries if e.name.lower().endswith(".mrxs")}
    entries = [e for e in entries if not e.name.startswith(".") and e.name not in skipped]
    main = main_files([path for path in map(Path, entries) if is_image(path)])
    for entry in entries:
        path = Path(entry)
        if path in main:
            yield from images_in(path) if main[path] == path else ()
        elif subfolders and os.path.isdir(path):  # noqa: PTH112
            if entry.is_symlink():
                target = path.resolve()
                if any(target.is_relative_to(r) or r.is_relative_to(target) for r in roots):
                    continue
                roots.append(target)
            with contextlib.suppress(PermissionError):  # such as a drive's system folders
                if not (path / OUTPUT_MARKER).exists():
                    yield from _find_images(path, subfolders, roots)


def is_scanned_slide(address: Path) -> bool:
    """Whether it is a specimen of its own. A photograph is not, however large."""
    if address.suffix.lower() in PLAIN:
        return False
    try:
        picture = open_picture(address)
    except InputError:
        return False
    is_scan = len(picture.pyramid.levels) > 1 or picture.box.area > LARGEST_PHOTOGRAPH
    return bool(picture.is_slide and is_scan)


def name_images(inputs: Iterable[Path]) -> dict[str, Path]:
    """Each image under its file name, or its path below its input folder; never one name twice."""
    depths: dict[Path, int] = {}
    for given in inputs:
        if not locate(given).file.exists():
            raise InputError(f"There is no file or folder {given}.")
        root = Path(os.path.normpath(given.absolute()))
        is_folder = root.is_dir() and root.suffix.lower() != ".zarr"
        for path in find_images(root) if is_folder else images_at(root):
            depths.setdefault(path, len(path.relative_to(root).parts) if is_folder else 1)
    while True:
        names = {path: as_text("/".join(path.parts[1:][-depth:])) for path, depth in depths.items()}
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


def content_hash(address: Path) -> str:
    """Names an image by its bytes. A file's first scene has the hash of the file."""
    file, scene = locate(address)
    if scene in (None, 1):
        return file_hash(file)
    return hashlib.sha256(f"{file_hash(file)}#{scene}".encode()).hexdigest()[:20]


def open_picture(address: Path, name: str | None = None) -> Picture:
    """Open an image, lazily if it is large, with its pixel size if the file states one."""
    file, number = locate(address)
    with reading(address, "image"), scenes_of(file) as scenes:
        if not scenes:
            raise InputError("it is only a part of an image that begins in another file")
        if number is None and len(scenes) > 1:
            raise InputError(
                f"it holds {len(scenes)} scenes. Name one, from {file.name}#1 to "
                f"{file.name}#{len(scenes)}, or give the file to analyze_files for all of them"
            )
        if number and number > len(scenes):
            raise InputError(f"the file holds only {len(scenes)} scene(s)")
        index = (number or 1) - 1
        pyramid, size = assemble(scenes[index], (file, index))
        name = name or as_text(address.name)
        return Picture(name, pyramid, size, "file", address, content_hash(address))


def read_labels(path: Path, shape: tuple[int, int] | None = None) -> Array:
    """A mask or label image of numbers, which must have this shape if one is given."""
    labels = read_label_image(path, [shape] if shape else [])
    if labels.ndim > 2:
        raise InputError(f"The label image {path} holds colours, where numbers are needed.")
    return labels


def read_label_image(path: Path, shapes: Sequence[tuple[int, int]]) -> Array:
    """Whole numbers, or RGB(A) bytes unless they are grey; in one of these shapes, if any."""
    with reading(path, "label image"):
        if path.suffix.lower() in TIFF:
            with tifffile.TiffFile(path) as tiff:
                _check_shape(tuple(n for n in tiff.series[0].shape if n > 1), shapes)
                pixels = np.squeeze(tiff.asarray())
        else:
            with Image.open(path) as image:
                _check_shape(image.size[::-1], shapes)
                pixels = np.array(image)  # of a palette, the indices
        if pixels.ndim == 3:
            return _without_idle_channels(pixels)
        if pixels.dtype.kind == "f" and (pixels != pixels.round()).any():
            raise InputError("it holds fractions, as a map of probabilities does, and not labels")
        return pixels.astype(np.int32) if pixels.dtype.kind in "fb" else pixels


def _check_shape(found: tuple[int, ...], wanted: Sequence[tuple[int, int]]) -> None:
    plane = found[:2] if found[2:] in ((3,), (4,)) else found
    if wanted and plane not in wanted:
        raise InputError(f"its shape is {found}, but the image's is {wanted[0]}")
    if len(plane) != 2:
        raise InputError(f"its shape is {found}, which is not that of one plane")
    check_size(*plane)


def _without_idle_channels(pixels: Array) -> Array:
    if pixels.shape[2] in (2, 4) and np.ptp(pixels[..., -1]) == 0:
        pixels = pixels[..., :-1]
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    if pixels.dtype != np.uint8:
        raise InputError("it has several channels; save each as an image of its own")
    return pixels
