"""Named arrays with a JSON header, in one `.npz` file. Never a pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from napari_sputum.core.arrays import Array
from napari_sputum.core.atomic import replacing
from napari_sputum.core.errors import InputError

MAX_ARCHIVE_BYTES = 1_500_000_000


def write_archive(
    path: Path, header: dict[str, Any], arrays: dict[str, Array], precious: bool
) -> None:
    """What is `precious` is compressed and flushed to the disk; the rest is only fast."""
    content: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        **arrays,
    }
    with replacing(path, durable=precious) as scratch, scratch.open("wb") as file:
        (np.savez_compressed if precious else np.savez)(file, **content)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
            raise InputError(f"it unpacks to more than {MAX_ARCHIVE_BYTES:,} bytes")
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
            for name in archive.namelist()
        }
    return json.loads(arrays.pop("header").tobytes()), arrays


def below(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The arrays whose names start with `prefix/`, without it."""
    return {n.split("/", 1)[1]: a for n, a in arrays.items() if n.startswith(f"{prefix}/")}


def prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def check_format(stored: object, current: int) -> None:
    if not isinstance(stored, int) or stored < 1:
        raise InputError("its 'format' is missing, or not a whole number")
    if stored > current:
        raise InputError(
            f"it has the later format {stored}, and this version reads up to {current}; "
            "update napari-sputum"
        )


def check_finite(arrays: dict[str, Array]) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError("some of its numbers are not finite")
