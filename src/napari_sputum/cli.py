"""The command line. Heavy imports wait until a command runs, so that help is instant."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from napari_sputum import __version__
from napari_sputum.core.errors import REFUSALS, InputError, explain
from napari_sputum.core.vocabulary import EXPERIMENTS, EXPORTS, NOTICE

if TYPE_CHECKING:
    from napari_sputum.io.settings_files import Recipe
    from napari_sputum.stages.model import Model

app = typer.Typer(
    help="Find, measure and rank cells in Papanicolaou-stained cytology.\n\n"
    f"With an image, a folder or nothing in place of a command, it opens napari.\n\n{NOTICE}",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

PixelSize = Annotated[
    float | None, Option(metavar="UM", help="µm to a pixel; overrides the files' own.")
]
Preset = Annotated[str | None, Option(metavar="NAME", help="default, paper, or a saved one.")]
SettingsFile = Annotated[
    Path | None, Option("--settings", metavar="FILE", help="A settings.json to repeat.")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="STAGE.NAME=VALUE", help="Change a setting; may be repeated."),
]
ModelName = Annotated[
    str | None,
    Option("--model", metavar="MODEL", help="lung, cervical, a model's file or a bundle's folder."),
]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]

MOST_CAUTIONS = 5
MOST_SPECIMENS = 50
SPECIMEN_COLUMNS = {
    "specimen": "Specimen",
    "priority": "Priority",
    "adequacy": "Adequacy",
    "nucleated_cells": "Cells",
    "malignant": "Malignant",
    "unscored": "Unscored",
    "type_macrophage": "Macrophages",
}


def _recipe(
    inputs: list[Path], preset: str | None, file: Path | None, assignments: list[str] | None,
    model_name: str | None,
) -> "tuple[Recipe, Model]":  # fmt: skip
    """Settings come from the file or preset, else the model, else the project; then `--set`."""
    from napari_sputum.api import settings_and_model
    from napari_sputum.io.models import load_model
    from napari_sputum.io.settings_files import Recipe, load_recipe
    from napari_sputum.models.bundle import Bundle
    from napari_sputum.stages.model import Model

    if preset and file:
        raise InputError("Give --preset or --settings, not both.")
    model = load_model(model_name) if model_name else None
    if file:
        recipe = load_recipe(file, model.bundle if model else None)
        if model is None:
            bundle = recipe.bundle or Bundle.default()
            model = load_model(recipe.model) if recipe.model else Model(bundle=bundle)
    else:
        settings, model = settings_and_model(inputs, preset, model)
        recipe = Recipe(settings, bundle=model.bundle)
    return recipe._replace(settings=recipe.settings.assigned(assignments or [])), model


@contextlib.contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


@app.command("open")
def open_window(
    target: Annotated[Path | None, Argument(metavar="[IMAGE or PROJECT]")] = None,
    pixel_size: PixelSize = None,
) -> None:
    """Open napari with the dock; with no argument, on an analysed sample."""
    from napari_sputum.io.images import locate

    if target and not locate(target).file.exists():
        raise InputError(f"There is no command, file or folder '{target}'. Try --help.")
    from napari_sputum.gui.launch import launch

    launch(target, pixel_size)


@app.command()
def analyze(
    inputs: Annotated[list[Path], Argument(metavar="FILES-OR-FOLDERS...")],
    out: OutFolder,
    pixel_size: PixelSize = None,
    single_cell: Annotated[
        bool, Option("--single-cell", help="Each image is a crop around one cell.")
    ] = False,
    preset: Preset = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
    model: ModelName = None,
    export: Annotated[str, Option(metavar="LIST", help=f"Any of {','.join(EXPORTS)}.")] = "",
    workers: Annotated[
        int | None, Option(min=0, metavar="N", help="Processes; by default one for each core.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Analyse images, slides or folders. An interrupted run resumes."""
    from napari_sputum import api

    recipe, chosen = _recipe(inputs, preset, settings, assignments, model)
    with _progress_bar("Analysing") as progress:
        images = api.analyze_files(
            inputs,
            out,
            recipe.pixel_size if pixel_size is None else pixel_size,
            recipe.settings,
            model=chosen,
            single_cell=single_cell or recipe.single_cell,
            formats=export,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    failed = images["status"] == "failed"
    incomplete = failed | (images["not_written"] != "")
    for row in images[incomplete].itertuples():
        print(f"Failed: {row.image}: {row.message}", file=sys.stderr)
    cautions = images.loc[~incomplete & (images["message"] != ""), "message"].value_counts()
    for message, count in cautions.head(MOST_CAUTIONS).items():
        print(f"Caution, {count} image(s): {message}", file=sys.stderr)
    if len(cautions) > MOST_CAUTIONS:
        print(f"{len(cautions) - MOST_CAUTIONS} more caution(s) in images.csv.", file=sys.stderr)
    # Otherwise the file would be an earlier run's.
    if (~failed & ~images["not_written"].str.contains("tables")).any():
        _print_specimens(out / "specimens.csv")
    print(
        f"{(~failed).sum():,} of {len(images):,} images analysed: "
        f"{images['nucleated_cells'].sum():,} cells, "
        f"{images['malignant'].sum():,} called malignant. Results are in {out}.\n{NOTICE}"
    )
    raise typer.Exit(int(incomplete.any()))


def _print_specimens(path: Path) -> None:
    import pandas as pd

    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table["priority"] = table["priority"].astype(float)
    table = table.sort_values("priority", ascending=False, kind="stable")
    shown = table[list(SPECIMEN_COLUMNS)].rename(columns=SPECIMEN_COLUMNS).head(MOST_SPECIMENS)
    print(shown.to_string(index=False, float_format="{:.2f}".format))
    if len(table) > len(shown):
        print(f"{len(table) - len(shown):,} more, of no higher priority, are in {path}.")
    print("The priority is a rank, not a risk. Adequacy is only suggested.\n")


@app.command()
def train(
    datasets: Annotated[list[Path], Argument(metavar="DATASET...")],
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    pixel_size: PixelSize = None,
    preset: Preset = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
    model: ModelName = None,
    from_scratch: Annotated[
        bool, Option("--from-scratch", help="Fit the classifier to these cells alone.")
    ] = False,
) -> None:
    """Teach the model the verdicts of projects, or the labels of data sets."""
    from napari_sputum import api
    from napari_sputum.io.models import save_model

    recipe, start = _recipe(datasets, preset, settings, assignments, model)
    with _progress_bar("Measuring") as progress:
        trained, gain = api.train(
            datasets,
            recipe.settings,
            model=start,
            pixel_size=pixel_size,
            from_scratch=from_scratch,
            progress=progress,
        )
    print(gain or trained.description(recipe.settings))
    if gain and not gain.adopted and out.exists():
        print(f"{out} is left as it was.")
        return
    save_model(trained, out)
    if trained.examples:
        print("The file holds a small picture of each cell taught.")
    print(f"Use it with --model {out}")


@app.command("train-bundle")
def train_bundle(
    out: Annotated[Path, Option(metavar="DIR", help="An empty folder, or one to go on in.")],
    datasets: Annotated[list[Path] | None, Argument(metavar="DATASET...")] = None,
    dirt: Annotated[
        Path | None, Option(metavar="SLIDE", help="A sparse slide with red cells and fibres.")
    ] = None,
    trained_on: Annotated[
        str, Option(metavar="TEXT", help="How the data are described to the model's users.")
    ] = "",
    only: Annotated[str, Option(metavar="LIST", help="Make only these parts.")] = "",
    effort: Annotated[float, Option(min=1e-6, max=100, help="Scales the work.")] = 1.0,
    seed: Annotated[int, Option(min=0, max=2**31)] = 0,
) -> None:
    """Train new networks and classifiers. An interrupted run resumes."""
    try:
        from napari_sputum.training.workshop import PARTS, Workshop
    except ModuleNotFoundError as error:
        raise InputError(
            f"Training needs {error.name}. In a clone of napari-sputum, run: pip install '.[train]'"
        ) from error
    parts = [name.strip() for name in only.split(",") if name.strip()] or PARTS
    Workshop(out, datasets or [], dirt, trained_on, seed, effort).make(parts)
    if "classifiers" in parts:
        print(f"Use it with --model {out}")


@app.command()
def evaluate(
    dataset: Annotated[Path, Argument(metavar="DATASET")],
    out: OutFolder,
    split: Annotated[
        str | None, Option(metavar="NAME", help="By default test, if there is one.")
    ] = None,
    only: Annotated[str, Option(metavar="LIST", help=f"Any of {','.join(EXPERIMENTS)}.")] = "",
    pair: Annotated[
        tuple[str, str] | None, Option(metavar="X Y", help="The decision boundary's features.")
    ] = None,
    autotune: Annotated[
        str | None, Option(metavar="STAGE", help="Instead, tune detection or segmentation.")
    ] = None,
    pixel_size: PixelSize = None,
    preset: Preset = None,
    settings: SettingsFile = None,
    assignments: Assignments = None,
    model: ModelName = None,
) -> None:
    """Run the papers' experiments on a project or data set, as tables and plots."""
    from napari_sputum import api

    recipe, chosen = _recipe([dataset], preset, settings, assignments, model)
    if autotune:
        from napari_sputum.io.models import save_model
        from napari_sputum.io.settings_files import save_recipe

        with _progress_bar("Tuning") as progress:
            tuning = api.autotune(
                dataset,
                autotune,
                recipe.settings,
                model=chosen,
                pixel_size=pixel_size,
                progress=progress,
            )
        save_model(tuning.recorded_in(chosen).without_pictures(), record := out / "tuned.npz")
        save_recipe(recipe._replace(settings=tuning.settings, model=record), out / "tuned.json")
        print(f"{tuning}\nUse them with --settings {out / 'tuned.json'}")
        return
    names = [name.strip() for name in only.split(",") if name.strip()]
    with _progress_bar("Evaluating") as progress:
        findings, skipped = api.evaluate(
            dataset, out, recipe.settings, model=chosen, split=split, pixel_size=pixel_size,
            experiments=names, pair=pair, progress=progress,
        )  # fmt: skip
    for finding in findings:
        if len(finding.table) <= 21 and finding.name != "convergence":
            table = finding.table.iloc[:, :-1].round(3).to_string(index=False)
            print(f"{finding.title}\n{table}\n{finding.note}\n")
    for name, reason in skipped.items():
        print(f"Skipped {name}: {reason}")
    print(f"Tables and plots are in {out}.")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode Greek letters
        sys.stdout.reconfigure(errors="replace")
    if arguments == ["--version"]:
        print(f"napari-sputum {__version__}")
        return
    if not arguments or arguments[0] not in (
        "open",
        "analyze",
        "train",
        "train-bundle",
        "evaluate",
        "-h",
        "--help",
    ):
        arguments = ["open", *arguments]
    try:
        app(arguments, "napari-sputum")
    except REFUSALS as error:
        print(f"Error: {explain(error)}", file=sys.stderr)
        sys.exit(2)
