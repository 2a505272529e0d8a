"""The Bayes detector, retrained from the project's painting after every stroke."""

import dataclasses
from functools import partial

import napari

from napari_sputum.analysis.pipeline import tiles
from napari_sputum.core.annotations import Annotations
from napari_sputum.core.errors import InputError
from napari_sputum.core.truth import pixel_truth
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.state.runner import Request
from napari_sputum.gui.widgets.basics import say, text
from napari_sputum.project.project import Project
from napari_sputum.stages.detection.colours import Colours


class BayesPanel(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._trainer = self.session.new_runner()
        self._counted: dict[str, tuple[object, Colours]] = {}
        self._method = self.session.settings.detection.method
        self.use = self.button(
            "Detect with my strokes (Bayes)",
            self._use_bayes,
            "Switch to the Bayes detector, which learns from each stroke.",
        )
        self.training = text()
        self.add(self.use, self.training)
        self.session.annotated.connect(self._train)
        self.session.settings_changed.connect(self._settings_changed)
        self._settings_changed()

    def _use_bayes(self) -> None:
        self.session.configure(self.session.settings.changed({"detection.method": "bayes"}))

    def _settings_changed(self) -> None:
        method = self.session.settings.detection.method
        self.use.setVisible(method != "bayes")
        if method != self._method:
            self._method = method
            say(self.training, "")
            self._train()

    def _train(self) -> None:
        project = self.session.workspace.project
        if self._method == "bayes" and project and self.session.picture:
            self._trainer.submit("", partial(self._pool, project), self._trained)

    def _pool(self, project: Project, request: Request) -> tuple[Project, Colours | None, str]:
        """The painted colours of all the project's images. Only changed ones are counted again."""
        parts = []
        for name in project.images:
            request.progress(0)
            notes = project.annotations(name)
            if not notes.painting:
                continue
            key = project.hash_of(name)
            if key not in self._counted or self._counted[key][0] is not notes.painting:
                self._counted[key] = notes.painting, _painted_colours(project, name, notes)
            parts.append(self._counted[key][1])
        try:
            colours = Colours.pooled(parts)
        except InputError as error:
            return project, None, str(error) if parts else ""
        return (
            project,
            colours,
            f"The Bayes detector has learned {colours.counts.sum():,} painted pixels "
            f"of {len(parts)} image(s).",
        )

    def _trained(self, answer: tuple[Project, Colours | None, str]) -> None:
        project, colours, message = answer
        model = self.session.model
        say(self.training, message)
        if (
            colours
            and project is self.session.workspace.project
            and not (model.colours and model.colours.digest == colours.digest)
        ):
            seen = model.seen | {
                project.hash_of(name)
                for name in project.images
                if project.annotations(name).painting
            }
            taught = dataclasses.replace(model, colours=colours, seen=seen)
            self.guarded(
                partial(
                    self.session.use_model, taught, way_back=model.colours is None, is_action=False
                )
            )()


def _painted_colours(project: Project, name: str, notes: Annotations) -> Colours:
    picture = project.picture(name)
    picture = picture.scaled(picture.pixel_size or 0.25)  # colours do not depend on the scale
    return Colours.summed(
        Colours.painted(picture.field(truth.box).balanced, truth.cell)
        for truth in pixel_truth(notes, tiles(picture))
    )
