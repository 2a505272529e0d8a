"""The dock's long jobs: analysing a slide or a whole project, and exporting."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from napari_sputum.analysis.result import Result
from napari_sputum.batch.jobs import Outcome
from napari_sputum.core.cells import Cells
from napari_sputum.core.picture import Picture
from napari_sputum.exports.outcomes import foreseen_failures, write_outcomes
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.state.session import Session


def _has_scale(session: Session) -> bool:
    session.workspace.start_work(picture := session.require_picture())
    if picture.pixel_size is None:
        session.live.scale_needed.emit()
        session.message.emit("Set the pixel size first.")
        return False
    return True


def _outcomes(session: Session, names: list[str]) -> Callable[[Request], Iterator[Outcome]]:
    """Runs the batch, and hands the session each result and each slide's cells as they come."""
    project_results = session.results.snapshot()

    def partly(picture: Picture, cells: Cells) -> None:
        if session.picture and session.picture.name == picture.name:
            session.results.take_slide_so_far(picture, cells, project_results)
            is_current = session.results.slide_so_far(session.picture) is not None
            if is_current and not session.live.runner.current:
                session.live.rerun()

    def run(request: Request) -> Iterator[Outcome]:
        fresh, next_due = {}, 0.0

        def due() -> bool:
            """Each update handles all cells so far, so they thin out as a long job goes on."""
            nonlocal next_due
            if (elapsed := time.monotonic() - request.started) < next_due:
                return False
            next_due = elapsed + max(1.5, elapsed / 20)
            return True

        def so_far(picture: Picture, tiles: list[Cells]) -> None:
            if due():
                request.deliver(partly, picture, Cells.joined(tiles))

        for outcome in project_results.batch.run(
            project_results.jobs(names), request.progress, so_far
        ):
            if outcome.result:
                fresh[outcome.name] = outcome.result.scored()
            if due() or outcome.name == names[-1]:
                request.deliver(session.results.take, fresh)
                fresh = {}
            yield outcome

    return run


def _failures(failed: list[str]) -> str:
    return f" {len(failed)} failed. The first: {failed[0]}" if failed else ""


def analyze_all(session: Session, names: list[str]) -> None:
    if not _has_scale(session):
        return
    outcomes = _outcomes(session, names)
    session.live.is_on = True

    def done(failures: list[str]) -> None:
        failed, total = list(filter(None, failures)), len(failures)
        session.live.rerun()
        session.message.emit(
            f"Analysed {total - len(failed)} of {total} image(s).{_failures(failed)}"
        )

    session.start_job(
        "Analysing",
        lambda request: ["" if one.result else one.message for one in outcomes(request)],
        done,
    )


def catch_up(session: Session, runner: Runner, done: Callable[[dict[str, str]], None]) -> None:
    """Give every image a result: first from the cache, then by analysing, unless a job is at it.

    `done` gets the cause for each image that failed.
    """
    project_results = session.results.snapshot()

    def analyse(recalled: dict[str, Result]) -> None:
        session.results.take(recalled)
        names = [name for name in session.workspace.images if name not in session.results.latest]
        if names and session.live.is_on and not session.job.current:
            session.workspace.require_editor().keep()
            outcomes = _outcomes(session, names)
            runner.submit(
                "", lambda r: {o.name: o.message for o in outcomes(r) if not o.result}, done
            )
        else:
            done({})

    images = project_results.project.images
    runner.submit("", lambda request: project_results.recall(images, request.progress), analyse)


def export(session: Session, names: list[str], out: Path, formats: list[str]) -> None:
    """Write what `napari-sputum analyze` writes. Images that are not yet analysed are analysed."""
    if not _has_scale(session):
        return
    outcomes, jobs = _outcomes(session, names), session.results.snapshot().jobs(names)

    def done(images: pd.DataFrame) -> None:
        failed = images.loc[images["status"] == "failed", "message"].tolist()
        lacking = images.loc[images["not_written"] != "", "message"].tolist()
        rest = f" {len(lacking)} lack an output. The first: {lacking[0]}" if lacking else ""
        session.message.emit(
            f"Exported {len(images) - len(failed)} image(s) to {out}.{_failures(failed)}{rest}"
        )

    def work(request: Request) -> pd.DataFrame:
        if foreseen := foreseen_failures(jobs, formats):
            request.deliver(session.message.emit, foreseen[0])
        return write_outcomes(outcomes(request), out, formats)

    session.start_job("Exporting", work, done)
