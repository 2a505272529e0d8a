"""What the command line does, from Python."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from napari_sputum.analysis.pipeline import finish, measure_picture
from napari_sputum.analysis.result import Result
from napari_sputum.batch.runs import Batch, Job, Outcome, jobs_for, open_job, outcome_of
from napari_sputum.core.errors import InputError, NeedsLabels
from napari_sputum.core.picture import Picture, check_pixel_size
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.core.vocabulary import EXPERIMENTS
from napari_sputum.evaluation import autotune as tuning
from napari_sputum.evaluation.experiments import run_experiment
from napari_sputum.evaluation.findings import Finding, save_findings
from napari_sputum.evaluation.study import Study
from napari_sputum.exports.folder import WORK_FOLDER
from napari_sputum.exports.outcomes import check_formats, write_outcomes
from napari_sputum.io.images import open_picture
from napari_sputum.io.models import load_model
from napari_sputum.models.scale import estimated_size, require_scale
from napari_sputum.project.labelled import read_labelled, reporting_split
from napari_sputum.project.project import Project
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings
from napari_sputum.training.teaching import Gain, fit_afresh, teach

Paths = str | Path | Iterable[str | Path]


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else [Path(path) for path in given]


def project_of(inputs: list[Path]) -> Project | None:
    """The one project that holds all these inputs, if there is such."""
    projects = [
        Project.holding(path)
        for path in {p if p.is_dir() else p.parent for p in inputs if p.exists()}
    ]
    homes = {project and project.folder for project in projects}
    return projects[0] if len(homes) == 1 else None


def _model(model: Model | str | Path | None) -> Model:
    return load_model(model) if isinstance(model, str | Path) else model or Model()


def settings_and_model(
    inputs: list[Path], settings: Settings | str | None, model: Model | str | Path | None
) -> tuple[Settings, Model]:
    """Settings come from those given, else the model, else the project of these inputs."""
    if settings is None and model is None and (project := project_of(inputs)):
        return project.state.settings, project.model()
    model = _model(model)
    if isinstance(settings, str):
        return model.preset(settings), model
    return settings or model.settings or model.preset(), model


def _are_crops(inputs: list[Path], single_cell: bool) -> bool:
    return single_cell or bool((project := project_of(inputs)) and project.state.single_cell)


def _job(path: Path, name: str | None = None) -> Job:
    return Job(name or path.name, path, Project.holding(path))


def analyze(
    image: Any,
    pixel_size: float | None = None,
    settings: Settings | str | None = None,
    *,
    model: Model | str | Path | None = None,
    single_cell: bool = False,
) -> Result:
    """Find, measure and score the cells of one image or slide.

    Parameters
    ----------
    image
        A file, or an RGB array. If the file is in a project, the project's corrections apply.
    pixel_size
        µm to a pixel. Needed unless the file or its project states it.
    settings
        Settings, or the name of a preset. By default the model's own; with no model, those
        of the file's project; or else `default`. A name means the preset of the model's bundle.
    model
        `"lung"`, `"cervical"`, a model's file, a bundle's folder, or a model from `load_model`
        or `train`. By default the lung model, or with no settings the project's.
    single_cell
        The image is a crop around one cell.
    """
    files = [Path(image)] if isinstance(image, str | Path) else []
    settings, model = settings_and_model(files, settings, model)
    single_cell = _are_crops(files, single_cell)
    if files:
        picture, annotations = open_job(_job(Path(image)), pixel_size)
    else:
        picture, annotations = Picture.from_array(image, pixel_size), None
    require_scale(picture, model.bundle)
    cells = measure_picture(picture, settings, model, single_cell)
    return finish(picture, cells, settings, model, annotations, single_cell)


def estimate_pixel_size(image: Any, *, model: Model | str | Path | None = None) -> float | None:
    """Estimate the size of an image's pixels from its cells, whatever size the image states.

    Parameters
    ----------
    image
        A file, or an RGB array.
    model
        As for `analyze`. One that cannot estimate borrows the default bundle's network.

    Returns
    -------
    µm to a pixel, or None if there are too few cells to tell.
    """
    is_file = isinstance(image, str | Path)
    picture = open_picture(Path(image)) if is_file else Picture.from_array(image, None)
    return estimated_size(picture, _model(model).bundle)


def export(result: Result, out: str | Path, formats: str | Iterable[str] = ()) -> None:
    """Write what `napari-sputum analyze` writes, with any further `formats`."""
    name, path = result.picture.name, result.picture.path
    outcome = Outcome(name, result.annotations.specimen or name, result, " ".join(result.cautions))
    if path:
        outcome = outcome_of(_job(path, name), result)
    given = result.picture.scale if result.picture.scale_source == "user" else None
    images = write_outcomes([outcome], Path(out), formats, given)
    if images["status"].iat[0] == "failed":
        raise InputError(str(images["message"].iat[0]))


def analyze_files(
    inputs: Paths,
    out: str | Path,
    pixel_size: float | None = None,
    settings: Settings | str | None = None,
    *,
    model: Model | str | Path | None = None,
    single_cell: bool = False,
    formats: str | Iterable[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Analyse files and folders into `out`, resuming an interrupted run. Returns `images.csv`.

    An image that fails is reported in its row, and the others go on.
    """
    paths = _paths(inputs)
    formats, jobs = check_formats(formats), jobs_for(paths)
    single_cell = _are_crops(paths, single_cell)
    settings, model = settings_and_model(paths, settings, model)
    if pixel_size is None:
        _require_scale(jobs, model)
    else:
        check_pixel_size(pixel_size)
    cache = Path(out, WORK_FOLDER, "cache")
    batch = Batch(settings, model, cache, pixel_size, single_cell, workers, scheduler)
    return write_outcomes(batch.run(jobs, progress), Path(out), formats, pixel_size)


def _require_scale(jobs: list[Job], model: Model) -> None:
    """Stop at once if the first readable image has no pixel size: the rest will lack one too."""
    for job in jobs:
        try:
            picture = open_job(job, None)[0]
        except InputError:
            continue
        require_scale(picture, model.bundle)
        return


def train(
    datasets: Paths,
    settings: Settings | str | None = None,
    *,
    model: Model | str | Path | None = None,
    pixel_size: float | None = None,
    from_scratch: bool = False,
    progress: Progress = no_progress,
) -> tuple[Model, Gain | None]:
    """Teach a model the labelled cells of projects or data sets; of `train`, if there are splits.

    With Bayes detection, painted pixels also retrain its histograms. `from_scratch` fits the
    classifier to these cells alone, and then there is no earlier model to measure a gain against.
    """
    from napari_sputum.evaluation.detection import painted_colours

    folders = _paths(datasets)
    settings, model = settings_and_model(folders, settings, model)
    images = [image for folder in folders for image in read_labelled(folder, "train", pixel_size)]
    study = Study(images, settings, model, progress)
    if settings.detection.method == "bayes" and any(image.pixels() for image in images):
        colours = Colours.pooled(map(painted_colours, study.samples()))
        study.model = model = dataclasses.replace(model, colours=colours, settings=settings)
        if all(image.marks.empty for image in images):
            return dataclasses.replace(model, name="Painted colours", seen=study.hashes), None
    if from_scratch:
        return dataclasses.replace(
            fit_afresh(study.examples, settings, model.bundle), colours=model.colours
        ), None
    return teach(model, study.examples, settings)


def evaluate(
    dataset: str | Path,
    out: str | Path | None = None,
    settings: Settings | str | None = None,
    *,
    model: Model | str | Path | None = None,
    split: str | None = None,
    pixel_size: float | None = None,
    experiments: Iterable[str] | None = None,
    pair: tuple[str, str] | None = None,
    progress: Progress = no_progress,
) -> tuple[list[Finding], dict[str, str]]:
    """Run experiments on a project or data set, and save their tables and plots to `out`.

    Returns the findings, and for each experiment that the labels do not allow, the reason.
    Without a `split`, a data set's `test` split is used if it has one.
    """
    folder = Path(dataset)
    images = (
        read_labelled(folder, split, pixel_size) if split else reporting_split(folder, pixel_size)
    )
    study = Study(images, *settings_and_model([Path(dataset)], settings, model), progress)
    findings, skipped = [], {}
    for name in experiments or EXPERIMENTS:
        try:
            findings += run_experiment(
                name, study, **({"pair": pair} if pair and name == "features" else {})
            )
        except NeedsLabels as reason:
            skipped[name] = str(reason)
    if not findings:
        raise InputError(" ".join(dict.fromkeys(skipped.values())))
    if out is not None:
        save_findings(findings, Path(out))
    return findings, skipped


def autotune(
    dataset: str | Path,
    stage: str,
    settings: Settings | str | None = None,
    *,
    model: Model | str | Path | None = None,
    pixel_size: float | None = None,
    progress: Progress = no_progress,
) -> tuning.Tuning:
    """Search the `detection` or `segmentation` settings on a project, or a data set's `train`."""
    images = read_labelled(Path(dataset), "train", pixel_size)
    return tuning.autotune(
        Study(images, *settings_and_model([Path(dataset)], settings, model), progress), stage
    )
