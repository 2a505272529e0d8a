"""What the command line does, from Python."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from napari_sputum.analysis.pipeline import finish, measure_picture
from napari_sputum.analysis.result import Result
from napari_sputum.analysis.specimens import SpecimenResult, Tally
from napari_sputum.batch.jobs import Job, Outcome, job_for, jobs_for, open_job, outcome_of
from napari_sputum.batch.project_results import ProjectResults
from napari_sputum.batch.runs import Batch
from napari_sputum.core.errors import InputError, NeedsLabels
from napari_sputum.core.picture import Picture, check_pixel_size
from napari_sputum.core.progress import Progress, no_progress
from napari_sputum.core.vocabulary import CALLS, EXPERIMENTS, UNSURE
from napari_sputum.evaluation import autotune as tuning
from napari_sputum.evaluation.detection import painted_colours
from napari_sputum.evaluation.experiments import run_experiment
from napari_sputum.evaluation.findings import Finding, save_findings
from napari_sputum.evaluation.study import Study
from napari_sputum.exports.folder import WORK_FOLDER
from napari_sputum.exports.outcomes import check_formats, foreseen_failures, write_outcomes
from napari_sputum.io.images import locate, open_picture
from napari_sputum.io.models import load_model
from napari_sputum.models.scale import estimated_size, require_scale
from napari_sputum.project.labelled import read_labelled, reporting_split
from napari_sputum.project.project import Project
from napari_sputum.stages.detection.colours import Colours
from napari_sputum.stages.model import Model
from napari_sputum.stages.settings import Settings
from napari_sputum.stages.specimen_settings import SpecimenSettings
from napari_sputum.training.gain import Gain
from napari_sputum.training.teaching import fit_afresh, teach

Paths = str | Path | Iterable[str | Path]


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else [Path(path) for path in given]


def project_of(inputs: list[Path]) -> Project | None:
    """The one project that holds all these inputs, if there is such."""
    opened: dict[Path, Project] = {}
    projects = [
        Project.holding(path, opened)
        for path in {p if p.is_dir() else p.parent for p in inputs if locate(p).file.exists()}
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
        Of a file with several scenes, name one: `"scan.ome.tif#2"`.
    pixel_size
        µm to a pixel. Needed unless the file or its project states it.
    settings
        Settings, or the name of a preset of the model's bundle. By default the model's own;
        with no model, those of the file's project; or else `default`.
    model
        `"lung"`, `"cervical"`, a model's file, a bundle's folder, or a model from
        `load_model` or `train`. By default the lung model, or with no settings the project's.
    single_cell
        The image is a crop around one cell.

    Returns
    -------
    Result
        The cells, with their scores, calls and outlines.

    Raises
    ------
    InputError
        If the image or model cannot be read, or the pixel size is unknown or implausible.

    Examples
    --------
    >>> result = sputum.analyze("field.png", pixel_size=0.25)
    >>> result.table.nlargest(5, "score")
    """
    files = [Path(image)] if isinstance(image, str | Path) else []
    settings, model = settings_and_model(files, settings, model)
    single_cell = _are_crops(files, single_cell)
    if files:
        picture, annotations = open_job(job_for(Path(image)), pixel_size)
    else:
        picture, annotations = Picture.from_array(image, pixel_size), None
    require_scale(picture, model.bundle)
    cells = measure_picture(picture, settings, model, single_cell)
    return finish(picture, cells, settings, model, annotations, single_cell)


def summarize_specimen(results: Result | Iterable[Result | None]) -> SpecimenResult:
    """Add up the images of one specimen, as `specimens.csv` does.

    Parameters
    ----------
    results
        From `analyze`, with None for an image that failed. They are read one at a time, so a
        generator keeps few in memory. `specimen.min_macrophages` is that of the last.

    Returns
    -------
    SpecimenResult
        The priority, suggested adequacy, differential count and areas.

    Examples
    --------
    >>> fields = Path("patient-1").glob("*.png")
    >>> sputum.summarize_specimen(sputum.analyze(path, 0.25) for path in fields).adequacy
    """
    tally, settings = Tally(), SpecimenSettings()
    for result in [results] if isinstance(results, Result) else results:
        tally += Tally.of(result, _own_classes(result) if result else {})
        settings = result.settings.specimen if result else settings
    return SpecimenResult(tally, settings)


def _own_classes(result: Result) -> Mapping[str, str]:
    """Those of its project, which is opened only if a verdict needs it."""
    path, labels = result.picture.path, {one.label for one in result.annotations.verdicts}
    project = Project.holding(path) if path and labels - {*CALLS, UNSURE} else None
    return project.state.classes if project else {}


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
    float or None
        µm to a pixel, or None if there are too few cells to tell.

    Raises
    ------
    InputError
        If the image or model cannot be read.

    Examples
    --------
    >>> sputum.estimate_pixel_size("field.png")
    """
    is_file = isinstance(image, str | Path)
    picture = open_picture(Path(image)) if is_file else Picture.from_array(image, None)
    return estimated_size(picture, _model(model).bundle)


def export(result: Result, out: str | Path, formats: str | Iterable[str] = ()) -> None:
    """Write what `napari-sputum analyze` writes, for one result.

    Parameters
    ----------
    result
        From `analyze`.
    out
        The folder to write to. It is made if need be.
    formats
        Further exports, as a list or as text such as `"report,coco"`: any of geojson, imagej,
        coco, png, dataset and report.

    Raises
    ------
    InputError
        If a format is unknown, or cannot hold this result. The others are written all the same.

    Examples
    --------
    >>> sputum.export(result, "results", "report")
    """
    name, path = result.picture.name, result.picture.path
    outcome = Outcome(name, name, result, " ".join(result.cautions))
    if path:
        outcome = outcome_of(job_for(path, name), result)
    given = result.picture.scale if result.picture.scale_source == "user" else None
    images = write_outcomes([outcome], Path(out), formats, given)
    if images["not_written"].iat[0]:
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
    """Analyse files and folders, resuming an interrupted run.

    An image that fails is reported in its row, and the others go on. So is an output that
    fails; if that can be foreseen, it is also logged as a warning before the analysis.

    Parameters
    ----------
    inputs
        Images, slides, folders or projects; one or several.
    out
        The folder to write to.
    pixel_size
        µm to a pixel; overrides what the files or the folder state.
    settings, model, single_cell
        As for `analyze`.
    formats
        Further exports, as a list or as text such as `"report,coco"`: any of geojson, imagej,
        coco, png, dataset and report.
    workers
        The number of processes. By default one for each core, as far as memory allows.
    scheduler
        The address of a Dask scheduler to run on instead.
    progress
        Told the finished share of the work, from 0 to 1.

    Returns
    -------
    pandas.DataFrame
        A row for each image, as in `images.csv`.

    Raises
    ------
    InputError
        If a format is unknown, the model cannot be read, or the first image has no pixel
        size.

    Examples
    --------
    >>> images = sputum.analyze_files("smears", "results", pixel_size=0.25, formats="coco")
    >>> images[images["status"] == "failed"]
    """
    paths = _paths(inputs)
    formats, jobs = check_formats(formats), jobs_for(paths)
    single_cell = _are_crops(paths, single_cell)
    settings, model = settings_and_model(paths, settings, model)
    if pixel_size is None:
        _require_scale(jobs, model)
    else:
        check_pixel_size(pixel_size)
    for message in foreseen_failures(jobs, formats):
        logging.getLogger(__name__).warning(message)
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
    """Teach a model the labelled cells of projects or data sets.

    With Bayes detection, painted pixels also retrain its histograms.

    Parameters
    ----------
    datasets
        Their folders; one or several. Where there are splits, only `train` is read.
    settings, model
        As for `analyze`. The model is the one to start from, and is not altered.
    pixel_size
        µm to a pixel; overrides what the files or the folder state.
    from_scratch
        Fit the classifier to these cells alone.
    progress
        Told the finished share of the work, from 0 to 1.

    Returns
    -------
    model : Model
        The new model; or the one to start from, if that tests better.
    gain : Gain or None
        Agreement with the labels on specimens left out, whether the new model was `adopted`,
        and the calls that it `changes`. None from scratch, or if only colours were painted.

    Raises
    ------
    InputError
        If a folder cannot be read, or there are too few labelled cells.

    Examples
    --------
    >>> model, gain = sputum.train("labelled")
    >>> sputum.save_model(model, "mine.npz")
    """
    folders = _paths(datasets)
    settings, model = settings_and_model(folders, settings, model)
    images = [image for folder in folders for image in read_labelled(folder, "train", pixel_size)]
    study = Study(images, settings, model, progress)
    if settings.detection.method == "bayes" and any(image.pixels() for image in images):
        colours = Colours.pooled(map(painted_colours, study.samples()))
        seen = model.seen | study.hashes
        model = dataclasses.replace(model, colours=colours, settings=settings, seen=seen)
        study.model = model
        if all(image.marks.empty for image in images):
            return dataclasses.replace(model, name="Painted colours"), None
    if from_scratch:
        fresh = fit_afresh(study.examples, settings, model.bundle)
        seen = fresh.seen | model.seen  # its colours and settings may come from those
        return dataclasses.replace(fresh, colours=model.colours, seen=seen), None

    projects = [Project(folder) for folder in folders if not (folder / "dataset.json").exists()]
    hashes = {project.hash_of(name) for project in projects for name in project.images}
    others = (_unmarked_results(project, study) for project in projects)
    results = itertools.chain(study.results(), itertools.chain.from_iterable(others))
    return teach(model, study.examples, settings, results, hashes)


def _unmarked_results(project: Project, study: Study) -> Iterable[Result]:
    """Of a project's other images, as far as they have been analysed."""
    marked = {image.name for image in study.images if len(image.marks)}
    stored = ProjectResults(project, study.settings, study.model, project.state.single_cell, {})
    names = [name for name in project.images if name not in marked]
    return stored.recall(names, no_progress).values()


def evaluate(
    dataset: str | Path,
    out: str | Path | None = None,
    settings: Settings | str | None = None,
    *,
    model: Model | str | Path | None = None,
    split: str | None = None,
    pixel_size: float | None = None,
    experiments: str | Iterable[str] | None = None,
    pair: tuple[str, str] | None = None,
    progress: Progress = no_progress,
) -> tuple[list[Finding], dict[str, str]]:
    """Run experiments on a project or data set.

    Parameters
    ----------
    dataset
        Its folder.
    out
        A folder in which to save the tables and plots.
    settings, model
        As for `analyze`.
    split
        By default `test` if the data set has one, and otherwise everything.
    pixel_size
        µm to a pixel; overrides what the files or the folder state.
    experiments
        One or several of screening, specimens, detection, segmentation, features,
        classifiers and sweeps. By default all.
    pair
        The two features of the decision boundary.
    progress
        Told the finished share of the work, from 0 to 1.

    Returns
    -------
    findings : list of Finding
        Each has a `name`, `title`, `table` and `note`.
    skipped : dict
        For each experiment that the labels do not allow, the reason.

    Raises
    ------
    InputError
        If the folder cannot be read, an experiment is unknown, or the labels allow none.

    Examples
    --------
    >>> findings, skipped = sputum.evaluate("labelled", experiments=["screening"])
    >>> findings[0].table
    """
    folder = Path(dataset)
    images = (
        read_labelled(folder, split, pixel_size) if split else reporting_split(folder, pixel_size)
    )
    study = Study(images, *settings_and_model([Path(dataset)], settings, model), progress)
    findings, skipped = [], {}
    names = [experiments] if isinstance(experiments, str) else experiments
    for name in names or EXPERIMENTS:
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
    """Search one stage's settings against painted truth or masks.

    Parameters
    ----------
    dataset
        The folder of a project, or of a data set, whose `train` split is used.
    stage
        `"detection"` or `"segmentation"`.
    settings, model
        As for `analyze`. The search starts from these settings, and keeps their method.
    pixel_size
        µm to a pixel; overrides what the files or the folder state.
    progress
        Told the finished share of the work, from 0 to 1.

    Returns
    -------
    Tuning
        Its `settings` are the best found, or the old ones if those did better on held-out
        images. `before` and `after` are the Dice on those images. `recorded_in(model)` gives a
        model that knows which images they were tuned on.

    Raises
    ------
    InputError
        If the stage is another, or fewer than two images have truth for it.

    Examples
    --------
    >>> tuned = sputum.autotune("labelled", "detection").settings
    """
    images = read_labelled(Path(dataset), "train", pixel_size)
    return tuning.autotune(
        Study(images, *settings_and_model([Path(dataset)], settings, model), progress), stage
    )
