"""Which of the files on disk are which known images, after any renaming, moving and copying.

Folders are recognised first, by what they hold, so that copies of one image stay with their
patients. Where the evidence is in doubt, nothing is matched: a person can reattach an image, but
would not notice one patient's work on another.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from napari_sputum.project.kinds import Place
from napari_sputum.project.listing import File


class _Evidence(NamedTuple):
    """That a directory is a known folder; the strongest kind first."""

    is_same_directory: bool
    has_stayed: bool
    own_images: int
    """Those that no other folder has a copy of."""
    images: int
    same_files: int
    has_same_path: bool


def _evidence(
    files: Sequence[File], places: Mapping[str, Place], paths: Mapping[str, str]
) -> dict[tuple[str, str], _Evidence]:
    holders: dict[str, set[str]] = defaultdict(set)
    for place in places.values():
        holders[place.digest].add(place.folder)
    located = {file.last_image for file in files}
    sought = {(p.folder, p.digest) for image, p in places.items() if image not in located}
    shared: dict[tuple[str, str], list[File]] = defaultdict(list)
    for file in files:
        for folder in holders.get(file.digest, ()):
            if not file.digest and paths.get(folder) != file.directory:
                continue
            # A new copy of a file that is still to be seen elsewhere says nothing.
            if file.last_image in places or (folder, file.digest) in sought:
                shared[file.directory, folder].append(file)
    evidence = {}
    for (directory, folder), found in shared.items():
        own = [file for file in found if len(holders[file.digest]) == 1]
        same = [
            f for f in found if f.last_image in places and places[f.last_image].folder == folder
        ]
        has_same_path = paths.get(folder) == directory
        evidence[directory, folder] = _Evidence(
            any(file.is_in_last_directory for file in own),
            has_same_path and bool(own),
            len({file.digest for file in own}),
            len({file.digest for file in found}),
            len(same) + sum(file.is_in_last_directory for file in same),
            has_same_path,
        )
    return evidence


def match_folders(
    files: Sequence[File], places: Mapping[str, Place], paths: Mapping[str, str]
) -> dict[str, str]:
    """The directory of each known folder that is found. New images join a directory's first."""
    evidence = _evidence(files, places, paths)
    sizes = Counter(file.directory for file in files)
    held = Counter(place.folder for place in places.values())
    directories: dict[str, str] = {}
    first: dict[str, str] = {}
    ranked = sorted(evidence, key=lambda pair: (evidence[pair], pair), reverse=True)
    for directory, folder in ranked:
        found = evidence[directory, folder]
        is_most = 2 * found.images > sizes[directory] and (
            2 * found.images > held[folder] or paths.get(folder) not in sizes
        )
        is_renamed = found.is_same_directory or found.same_files > found.images
        is_free = folder not in directories and directory not in first
        if is_free and (is_renamed or found.has_same_path or is_most):
            directories[folder], first[directory] = directory, folder
    for directory, folder in ranked:  # two computers may each have known a part of a directory
        is_beside = directory in first and paths.get(folder) == paths.get(first[directory])
        if is_beside and evidence[directory, folder].own_images:
            directories.setdefault(folder, directory)
    return directories


def match_images(
    files: Sequence[File], places: Mapping[str, Place], directories: Mapping[str, str]
) -> dict[str, File]:
    """The file of each known image that is found."""
    matched: dict[str, File] = {}
    waiting = list(files)

    def pair(
        of_file: Callable[[File], Hashable], of_image: Callable[[str], Hashable], only_sure: bool
    ) -> None:
        nonlocal waiting
        images: dict[Hashable, list[str]] = defaultdict(list)
        for image in sorted(places.keys() - matched.keys()) if waiting else ():
            images[places[image].digest, of_image(image)].append(image)
        rivals, left = Counter((file.digest, of_file(file)) for file in waiting), []
        for file in waiting:
            candidates = images[key := (file.digest, of_file(file))]
            if candidates and (not only_sure or len(candidates) == rivals[key] == 1):
                matched[candidates.pop(0)] = file
            else:
                left.append(file)
        waiting = left

    def home(image: str) -> str | None:
        return directories.get(places[image].folder)

    def base(name: str) -> str:
        return name.rpartition("/")[2]

    pair(lambda f: (f.directory, f.last_image), lambda i: (home(i), i), False)
    pair(lambda f: (f.directory, base(f.name)), lambda i: (home(i), base(places[i].path)), False)
    pair(lambda f: f.directory, home, False)
    pair(lambda f: f.last_image, lambda i: i, True)
    pair(lambda f: None, lambda i: None, True)
    return matched
