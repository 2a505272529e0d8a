"""The image files that lie in a project's folder now."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from napari_sputum.io.images import (
    as_text,
    content_hash,
    find_images,
    is_scanned_slide,
    locate,
)
from napari_sputum.project.stores import LocalNotes


class File(NamedTuple):
    name: str
    path: Path
    digest: str
    """Empty if the file cannot be read."""
    stamp: str
    """Stays when this computer renames the file, and changes when it copies or rewrites it."""
    is_slide: bool
    directory_inode: int
    last_image: str = ""
    """The image that this very file was when this computer last looked."""
    is_in_last_directory: bool = False

    @property
    def directory(self) -> str:
        return self.name.rpartition("/")[0]


def stamp_of(address: Path) -> str:
    """Empty if the file is gone."""
    file, scene = locate(address)
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return ""
    # Some network shares number no files, and there a name has to stand in.
    return f"{status.st_ino or address} {status.st_size} {status.st_mtime_ns} {scene}"


def list_files(folder: Path, subfolders: bool, notes: LocalNotes) -> list[File]:
    """Only files that this computer has not seen before are read."""
    known, files, start = notes.read("files", {}), [], len(folder.parts)
    inodes: dict[tuple[str, ...], int] = {}
    for path in find_images(folder, subfolders):
        parts, stamp = path.parts[start:], stamp_of(path)
        if parts[:-1] not in inodes:
            inodes[parts[:-1]] = path.parent.stat().st_ino
        name, inode = as_text("/".join(parts)), inodes[parts[:-1]]
        if stamp in known:
            digest, is_slide, image, last_inode = known[stamp]
            is_in_same = bool(inode) and inode == last_inode
            files.append(File(name, path, digest, stamp, is_slide, inode, image, is_in_same))
            continue
        digest = ""
        with contextlib.suppress(OSError):  # it fails by name when it is opened
            digest = content_hash(path)
        files.append(File(name, path, digest, stamp, is_scanned_slide(path), inode))
    return files


def remember_files(files: dict[str, File], notes: LocalNotes) -> None:
    """`files` are by the ids of their images."""
    if any(f.last_image != image or not f.is_in_last_directory for image, f in files.items()):
        notes.write(
            "files",
            {
                file.stamp: [file.digest, file.is_slide, image, file.directory_inode]
                for image, file in files.items()
                if file.digest
            },
        )
