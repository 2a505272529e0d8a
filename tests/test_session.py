"""The dock's state, with a plain queue in place of the window's event loop."""

import queue
import threading

import pytest

import napari_sputum as sputum
from napari_sputum.analysis import edits
from napari_sputum.analysis.specimens import Tally
from napari_sputum.gui.state.jobs import analyze_all
from napari_sputum.gui.state.session import Session


class Loop:
    def __init__(self):
        self.posted = queue.SimpleQueue()
        self.session = Session(self.posted.put)

    def settle(self):
        while self.session.is_busy:
            self.posted.get(timeout=120)()


@pytest.fixture
def loop():
    yield (loop := Loop())
    loop.session.close()


def test_an_answer_that_is_overtaken_on_its_way_is_dropped(loop):
    runner, answers = loop.session.new_runner(), []
    runner.submit("", lambda _: "old", answers.append)
    old = loop.posted.get(timeout=30)
    runner.submit("", lambda _: "new", lambda answer: answers.append(threading.current_thread()))
    old()
    assert runner.current
    loop.settle()
    assert answers == [threading.current_thread()]


def test_one_undo_covers_many_images_and_stale_results_are_never_current(loop, folder):
    session, heard = loop.session, []
    session.annotated.connect(lambda images: heard.append(sorted(images)))
    session.open_path(folder, 0.25)
    loop.settle()
    analyze_all(session, names := ["a.png", "b.png"])
    loop.settle()

    def verdicts():
        return [session.result_of(name).arrays["verdict"][0] for name in names]

    before = session.results.current()
    session.edit_together(
        {one.picture: edits.judge(one, one.annotations, [0], "debris") for one in before}
    )
    assert verdicts() == ["debris", "debris"]
    session.undo()
    assert (verdicts(), heard) == (["", ""], [names, names])

    session.configure(session.settings.changed({"classification.threshold": 0.123}))
    assert session.results.current() == []
    loop.settle()
    session.results.take({one.picture.name: one for one in before})  # from a job that ends late
    assert list(session.results.latest) == ["a.png"]
    assert session.results.current() == [session.result]


def test_tallies_are_stored_and_follow_all_that_they_depend_on(loop, folder, monkeypatch):
    def counted(loop):
        (specimen,) = members = loop.session.workspace.project.catalogue.members
        loop.session.tallies.update(members)
        loop.settle()
        return loop.session.tallies.result_of(specimen)

    session = loop.session
    session.open_path(folder, 0.25)
    loop.settle()
    analyze_all(session, ["a.png", "b.png", "c.png"])
    loop.settle()
    assert counted(loop) == (first := sputum.summarize_specimen(session.results.current()))
    result = session.result_of("b.png")
    session.edit(edits.judge(result, result.annotations, [0], "unsure"), result.picture)
    assert (judged := counted(loop)).counts["unsure"] == 1
    session.close()

    session = (again := Loop()).session
    session.open_path(folder)
    again.settle()
    with monkeypatch.context() as patch:
        patch.setattr(Tally, "of", None)  # so nothing can be counted again
        assert counted(again) == judged
    session.act(lambda editor: editor.annotate(result.picture, result.annotations))
    assert counted(again) == first
    assert set(session.results.latest) <= {"a.png"}
    settings = session.settings
    session.live.is_on = False
    session.configure(settings.changed({"classification.threshold": 0.01}))
    rescored = session.results.snapshot().recall(session.workspace.images, lambda _: None)
    assert counted(again) == sputum.summarize_specimen(rescored.values()) != first
    session.configure(settings.changed({"detection.cell_threshold": 0.77}))
    assert counted(again).adequacy_reason == "0 of 3 images analysed."
    session.configure(settings)
    (folder / "c.png").write_bytes(b"no longer that image")
    assert counted(again).adequacy_reason == "2 of 3 images analysed."
    session.act(lambda editor: editor.set_pixel_size(result.picture, 0.3, "user", "project"))
    assert counted(again).adequacy_reason == "0 of 3 images analysed."
    session.close()
