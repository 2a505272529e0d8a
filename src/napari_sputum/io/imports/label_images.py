"""Label images: a pair of cells and nuclei, one of numbered objects, or a mask."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError
from napari_sputum.core.geometry import Box
from napari_sputum.core.picture import Picture
from napari_sputum.io.images import read_label_image
from napari_sputum.io.imports.instances import lone_instances, matched
from napari_sputum.io.imports.masks import MOST_VALUES, OF_A_DATA_SET, mask_labels
from napari_sputum.io.imports.meanings import NUCLEI, WHOLE_CELLS, Labels

PAIRED = re.compile(r"\.(cells|nuclei|classes)(?=\.\w+$)", re.IGNORECASE)
"""In the names of the label images that we write."""
CELL_WORD = re.compile(r"(?<![a-z])(cells?|cyto\d?|cytoplasm)(?![a-z])", re.IGNORECASE)
NUCLEUS_WORD = re.compile(r"(?<![a-z])(nuclei|nucleus|nuc)(?![a-z])", re.IGNORECASE)


def _around(word: re.Pattern[str], path: Path) -> set[tuple[str, str]]:
    """What stands before and after the word in a file's name, wherever it occurs."""
    stem = path.stem.casefold()
    return {(stem[: found.start()], stem[found.end() :]) for found in word.finditer(stem)}


def _with_partner(path: Path) -> list[Path]:
    """Cells, then nuclei, if two files side by side differ only in that word."""
    if PAIRED.search(path.name):
        pair = [path.with_name(PAIRED.sub(kind, path.name)) for kind in (".cells", ".nuclei")]
        if all(one.exists() for one in pair):
            return pair
    for other in sorted(path.parent.iterdir()):
        if other.suffix == path.suffix:
            for cells, nuclei in ((path, other), (other, path)):
                if _around(CELL_WORD, cells) & _around(NUCLEUS_WORD, nuclei):
                    return [cells, nuclei]
    return [path]


def _read(path: Path, picture: Picture) -> tuple[Array, int]:
    """Numbers that cover the picture; and of how many channels, a byte each, they are made."""
    grid = picture.grids.file
    # Our layers and data sets have the picture's square pixels, and all else the file's own.
    pixels = read_label_image(path, [grid.shape, grid.source_shape])
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if channels > 1:
        pixels = pixels @ 256 ** np.arange(channels, dtype=np.int64)[::-1]
    if pixels.shape == grid.shape:
        pixels = grid.inverse.pixels(pixels, Box.of(grid.shape))[0]
    return pixels, channels


def read_label_images(paths: Sequence[Path], picture: Picture) -> Labels:
    """One file, with its partner if it has one; or cells and nuclei in either order."""
    if len(paths) > 2:
        raise InputError("Choose one label image, or two: the cells and the nuclei.")
    files = paths if len(paths) == 2 else _with_partner(paths[0])
    images, channels = zip(*(_read(path, picture) for path in files), strict=True)
    if len(images) == 2:
        cells, nuclei = images
        if len(paths) == 2 and np.count_nonzero(cells) < np.count_nonzero(nuclei):
            cells, nuclei = nuclei, cells
        return Labels([], lambda _: matched(cells, nuclei))

    (path,), (image,) = paths, images
    values = np.unique(image).tolist()
    named = PAIRED.search(path.name)
    if len(values) > MOST_VALUES or (named and named[1].lower() != "classes"):
        meaning = WHOLE_CELLS if CELL_WORD.search(path.stem) else None
        return lone_instances(image, picture, NUCLEI if NUCLEUS_WORD.search(path.stem) else meaning)
    names = {
        value: f"colour #{value:0{2 * channels[0]}x}" if channels[0] > 1 else f"value {value}"
        for value in values
    }
    labels = mask_labels(image, names, picture)
    is_in_data_set = any(
        folder.name == "masks" and (folder.parent / "dataset.json").exists()
        for folder in path.parents
    )
    if is_in_data_set and set(values) <= set(OF_A_DATA_SET):
        return Labels([], lambda _: labels.interpret({names[v]: OF_A_DATA_SET[v] for v in values}))
    return labels
