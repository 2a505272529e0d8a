"""Reading a data set folder: `dataset.json`, `images/`, `masks/`, and a label or point table."""

from collections import defaultdict
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from unicodedata import normalize

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BaseModel, BeforeValidator

from napari_sputum.core.arrays import Array
from napari_sputum.core.errors import InputError, check_known, reading
from napari_sputum.core.json_files import read_json_object
from napari_sputum.core.picture import Picture, check_pixel_size
from napari_sputum.core.truth import UNKNOWN, LabelledImage, PixelTruth, with_calls
from napari_sputum.core.vocabulary import UNSURE, CountsAs
from napari_sputum.io.images import open_picture, read_labels
from napari_sputum.io.tables import flags, keywords, numbers, read_table

OTHER, CYTOPLASM, NUCLEUS, DEBRIS, UNLABELLED = 0, 1, 2, 3, 255
NO_BREAK_SPACE = "\xa0"
COLUMNS = ["image", "group", "split", "label", "abnormal", "high_grade", "pixel_size_um"]
COLUMNS += ["class", "cell_type", "slide_positive"]
"""With `x` and `y`, those that are read. A table may have others."""


def _keyword(value: object) -> object:
    return normalize("NFC", value).strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_keyword)


class Description(BaseModel):
    """The content of `dataset.json`."""

    pixel_size_um: Annotated[float, AfterValidator(check_pixel_size)] | None = None
    single_cell: bool = False
    masks_mark: list[Annotated[Literal["cytoplasm", "nucleus"], AnyCase]] = []
    complete: bool = True
    classes: dict[Annotated[str, AnyCase], Annotated[CountsAs, AnyCase]] = {}


def read_dataset(
    folder: Path, split: str | None = None, pixel_size: float | None = None
) -> list[LabelledImage]:
    """The labelled images of a data set folder; of one split, if it has splits."""
    with reading(folder / "dataset.json", "data set description"):
        content = read_json_object(folder / "dataset.json")
        check_known(content, Description.model_fields, "key")
        description = Description.model_validate(content)
    tables = [
        _read(path) for path in (folder / "labels.csv", folder / "points.csv") if path.exists()
    ]
    if not tables:
        raise InputError(f"{folder} has neither labels.csv nor points.csv.")
    table = pd.concat(tables, ignore_index=True)
    if table.empty:
        raise InputError(f"The tables of {folder} name no image.")
    for pasted in table.image[table.image.str.contains(NO_BREAK_SPACE)].unique():
        if not (folder / "images" / pasted).exists():
            table.loc[table.image == pasted, "image"] = pasted.replace(NO_BREAK_SPACE, " ")
    for column in ("split", "group", "pixel_size_um"):
        # It is enough that one of an image's rows says it.
        given = table[column].mask(table[column] == "").groupby(table.image.to_numpy())
        if len(mixed := (counts := given.nunique()).index[counts > 1]):
            raise InputError(f"The tables of {folder} give '{mixed[0]}' more than one {column}.")
        table[column] = given.transform("first").fillna(0 if column == "pixel_size_um" else "")
    _check_groups(set(table.group), folder)
    splits = sorted(set(table.split) - {""})
    _check_splits(splits, folder)
    if split is not None and splits:
        if split.lower() not in splits:
            raise InputError(f"{folder} has no split '{split}', only {', '.join(splits)}.")
        table = table[table.split == split.lower()]
    images = []
    for name, rows in table.groupby("image"):
        # macOS and Windows spell an accent in different ways.
        spellings = (folder / "images" / normalize(form, str(name)) for form in ("NFC", "NFD"))
        path, first = next((one for one in spellings if one.exists()), None), rows.iloc[0]
        if path is None:
            raise InputError(f"The tables of {folder} name the image '{name}', which is missing.")
        size = pixel_size or first.pixel_size_um or description.pixel_size_um
        load = partial(_open, path, str(name), size, rows[["x", "y", "line"]].to_numpy(float))
        placed = description.single_cell | rows.x.notna()
        columns = ["y", "x", "label", "high_grade", "kind"]
        marks = rows.loc[placed & ~rows.label.isin(["", UNSURE]), columns]
        images.append(
            LabelledImage(
                name=str(name),
                source=folder.resolve().name,
                group=first.group or str(name),
                split=first.split,
                single_cell=description.single_cell,
                open=load,
                pixels=partial(
                    _masks, folder, path.relative_to(folder / "images"), description, load
                ),
                marks=with_calls(marks.reset_index(drop=True), description.classes),
                complete=description.complete,
                kind="" if placed.all() else rows.kind[~placed].iloc[0],
            )
        )
    return images


def _check_groups(groups: set[str], folder: Path) -> None:
    """As two groups, one patient could be in both the training and the test folds."""
    spellings = defaultdict(list)
    for group in sorted(groups):
        spellings["".join(group.casefold().split())].append(f"'{group}'")
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        raise InputError(
            f"The tables of {folder} have groups that differ only in case or spaces: "
            f"{'; '.join(alike[:5])}. Spell them alike if they are one, or rename one."
        )


def _check_splits(splits: list[str], folder: Path) -> None:
    """An image with a misspelt split would be left out of both training and evaluation."""
    usual = [name for name in ("train", "test") if name in splits]
    for name in splits:
        is_variant = any(mark in name for mark in "0123456789_-")  # such as test2
        if (
            name not in usual
            and not is_variant
            and (meant := get_close_matches(name, usual, 1, 0.7))
        ):
            raise InputError(
                f"The tables of {folder} have the split '{name}' beside '{meant[0]}'. "
                "Spell them alike if they are one, or rename it."
            )


def _check_columns(names: list[str]) -> None:
    missing = [name for name in COLUMNS if name not in names]
    for name in names:
        if name not in COLUMNS and (meant := get_close_matches(name, missing, 1, cutoff=0.8)):
            raise InputError(
                f"the column '{name}' would be ignored; name it '{meant[0]}' if that is meant, "
                "or else something less like it"
            )


def _read(path: Path) -> pd.DataFrame:
    table = read_table(path)
    with reading(path, "table"):
        _check_columns(list(table.columns))
        texts = {name: table.get(name, "") for name in ("image", "group", "split", "label")}
        out = pd.DataFrame(texts, dtype=str).assign(line=table.index)
        if len(lines := out.index[out.image == ""]):
            raise InputError(f"line {lines[0]} names no image")
        out["image"] = out.image.str.replace("\\", "/")
        out["split"], out["label"] = keywords(out, "split"), out.label.str.lower()
        has_points = path.name == "points.csv"
        for axis in "yx":
            out[axis] = numbers(table, axis) if has_points else np.nan
        is_blank = out.label == ""
        if "abnormal" in table:
            # Beside `label`, it speaks only where that is silent.
            rows = table[is_blank & ((table["abnormal"] != "") | ("label" not in table))]
            out.loc[rows.index, "label"] = np.where(flags(rows, "abnormal"), "malignant", "benign")
        if has_points and len(lines := out.index[out.label == ""]):
            raise InputError(
                f"line {lines[0]} has neither 'label' nor 'abnormal'; "
                f"give the label {UNSURE} to leave a point out"
            )
        out["high_grade"] = flags(table, "high_grade") if "high_grade" in table else False
        kinds = table.get("class", table.get("cell_type", ""))
        out["kind"] = pd.Series(kinds, out.index, dtype=str).str.lower()
        if "slide_positive" in table:
            out["kind"] = np.where(flags(table, "slide_positive"), "positive", "negative")
        sizes = table[table.get("pixel_size_um", pd.Series("", table.index)) != ""]
        out["pixel_size_um"] = numbers(sizes, "pixel_size_um") if len(sizes) else np.nan
        return out


def _open(path: Path, name: str, pixel_size: float | None, points: Array) -> Picture:
    """`points` has the x, y and line of each of the image's rows."""
    picture = open_picture(path, name).scaled(pixel_size)
    if not picture.grids.file.is_identity:  # its points and masks would lie on another grid
        raise InputError(f"{path} has oblong pixels; a data set's images need square ones.")
    height, width = picture.box.shape
    if len(outside := points[((points[:, :2] < -0.5) | (points[:, :2] > (width, height))).any(1)]):
        x, y, line = outside[0]
        raise InputError(
            f"Line {line:.0f} of points.csv has x = {x:g}, y = {y:g}, "
            f"outside the {width} × {height} pixels of {path}."
        )
    return picture


def _existing(path: Path) -> list[Path]:
    return [one for one in (path, path.with_suffix(".png")) if one.exists()]


def _masks(
    folder: Path, name: Path, description: Description, load: "partial[Picture]"
) -> list[PixelTruth]:
    found = _existing(folder / "masks" / name)
    if not found or not description.masks_mark:
        return []
    box = load().box
    mask = read_labels(found[0], box.shape)
    if strange := set(np.unique(mask).tolist()) - {OTHER, CYTOPLASM, NUCLEUS, DEBRIS, UNLABELLED}:
        raise InputError(
            f"The mask {found[0]} holds {min(strange)}; only 0 to 3 and 255 may occur."
        )
    inside = (mask == CYTOPLASM) | (mask == NUCLEUS)
    outside = 0 if "cytoplasm" in description.masks_mark else UNKNOWN
    cell = np.where(mask == UNLABELLED, UNKNOWN, np.where(inside, 1, outside))
    nucleus = np.where(mask >= DEBRIS, UNKNOWN, mask == NUCLEUS)
    truth = PixelTruth(box, cell.astype(np.int8), nucleus.astype(np.int8))
    if found := _existing(folder / "instances" / name):
        numbers = read_labels(found[0], box.shape).clip(0)
        ranks = np.searchsorted(np.union1d(numbers, 0), numbers)  # the file's may be huge
        truth = truth.with_instances(ranks.astype(np.int32))
    return [truth]
