"""The images of a run, each with its project and its specimen, and how each fared."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from napari_sputum.analysis.result import Result
from napari_sputum.core.annotations import Annotations, Specimen
from napari_sputum.core.errors import InputError
from napari_sputum.core.picture import Picture
from napari_sputum.core.vocabulary import CountsAs
from napari_sputum.io.images import (
    SCENE_NUMBER,
    as_text,
    is_scanned_slide,
    locate,
    name_images,
    open_picture,
)
from napari_sputum.project.catalogue import unique_names
from napari_sputum.project.project import Project
from napari_sputum.project.readers import comparable


class Job(NamedTuple):
    name: str
    path: Path
    project: Project | None = None
    """Its corrections, pixel size and specimen are used."""
    image: str = ""
    """Its id there."""
    specimen: str = ""
    """A name that no other specimen of the run has."""


class Outcome(NamedTuple):
    """How one image fared: a result, or in `message` the cause of its failure."""

    name: str
    specimen: str
    result: Result | None
    message: str = ""
    opinion: Specimen = Specimen()
    own_classes: Mapping[str, CountsAs] = {}
    specimen_size: int = 1
    """The images that its project knows of in its specimen, whether or not the run has them."""
    verdicts: Mapping[str, int] = {}
    """Its project's, by the call that they count as. They stand even if there is no result."""


def _job(name: str, path: Path, project: Project | None) -> Job:
    """A project does not hold its hidden files, nor outputs."""
    image = project.catalogue.present.get(project.name_of(path)) if project else None
    return Job(name, path, project, image) if image else Job(name, path)


def job_for(path: Path, name: str | None = None) -> Job:
    return _with_specimens([_job(name or as_text(path.name), path, Project.holding(path))])[0]


def jobs_for(inputs: Iterable[Path]) -> list[Job]:
    """A job for each image among these files and folders, and for each that a project misses."""
    inputs, opened = list(inputs), dict[Path, Project]()
    projects: dict[Path, Project | None] = {}
    jobs = []
    for name, path in name_images(inputs).items():
        if path.parent not in projects:
            projects[path.parent] = Project.holding(path, opened)
        jobs.append(_job(name, path, projects[path.parent]))
    if not jobs:
        raise InputError(f"There are no images in {', '.join(map(str, inputs))}.")
    folders = [path.resolve() for path in inputs if path.is_dir()]
    for project in dict.fromkeys(job.project for job in jobs if job.project):
        gone = _missing(project)
        jobs += [job for job in gone if any(job.path.is_relative_to(one) for one in folders)]
    return _with_specimens(_named_apart(jobs))


def project_jobs(project: Project, names: list[str]) -> list[Job]:
    """If these are all its images, the missing ones are not passed over in silence."""
    jobs = [Job(name, project.path_of(name), project, project.id_of(name)) for name in names]
    gone = _missing(project) if len(names) == len(project.images) else []
    return _with_specimens(_named_apart(jobs + gone))


def _missing(project: Project) -> list[Job]:
    places = project.catalogue.missing.items()
    return [Job(at.path, project.folder / at.path, project, image) for image, at in places]


def _named_apart(jobs: list[Job]) -> list[Job]:
    """Another file may have taken a missing image's name."""
    seen, apart = set[str](), []
    for job in jobs:
        apart.append(job._replace(name=f"{job.name} (missing)") if job.name in seen else job)
        seen.add(job.name)
    return apart


def _specimen(job: Job) -> tuple[object, str, Path]:
    """What tells it from others, its name, and the folder in which that name holds."""
    if project := job.project:
        specimen = project.catalogue.specimen_of(job.image)
        name = project.catalogue.specimen_name(specimen)
        home = project.folder.parent if name == project.state.name else project.folder
        return (project.folder, specimen), name, home
    if is_scanned_slide(job.path):
        place, name = locate(job.path).file.absolute(), SCENE_NUMBER.sub("", job.name)
    else:
        place = job.path.absolute().parent
        name = job.name.rpartition("/")[0] or as_text(place.name)
    return place, name, Path(*place.parts[: -1 - name.count("/")])


def _with_specimens(jobs: list[Job]) -> list[Job]:
    """Where names clash, as for `p1/images` and `p2/images`, the folders above tell them apart."""
    found = list(map(_specimen, jobs))
    names = {key: (name, above) for key, name, above in reversed(found)}
    while True:
        counts = Counter(comparable(name) for name, _ in names.values())
        longer = {
            key: (f"{as_text(above.name)}/{name}", above.parent)
            for key, (name, above) in names.items()
            if counts[comparable(name)] > 1 and above.name
        }
        if not longer:
            break
        names |= longer
    unique = unique_names({key: name for key, (name, _) in names.items()})
    return [job._replace(specimen=unique[key]) for job, (key, *_) in zip(jobs, found, strict=True)]


def open_job(job: Job, pixel_size: float | None) -> tuple[Picture, Annotations]:
    if (project := job.project) is None:
        return open_picture(job.path, job.name).scaled(pixel_size), Annotations()
    name = project.catalogue.name_of(job.image)
    is_here = project.catalogue.present.get(name) == project.catalogue.ids(job.image)[0]
    picture = project.picture(name, pixel_size) if is_here else None
    if picture is None or project.id_of(picture) != project.catalogue.ids(job.image)[0]:
        raise InputError(
            f"{name} is missing. Put it back, or reattach or forget it in the dock's Project tab."
        )
    return dataclasses.replace(picture, name=job.name), project.annotations(picture)


def outcome_of(job: Job, result: Result | None, message: str = "") -> Outcome:
    project = job.project
    if result:
        message = " ".join([*(project.cautions(job.image) if project else ()), *result.cautions])
    if project is None:
        return Outcome(job.name, job.specimen, result, message)
    catalogue = project.catalogue
    specimen = catalogue.specimen_of(job.image)
    opinion, size = catalogue.opinion(specimen), len(catalogue.members.get(specimen, ()))
    classes, verdicts = project.state.classes, project.verdict_counts(job.image)
    return Outcome(job.name, job.specimen, result, message, opinion, classes, size, verdicts)
