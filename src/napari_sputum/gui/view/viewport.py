"""napari's side of a session: its layers, camera and pointer."""

import napari

from napari_sputum.gui.state.session import Session
from napari_sputum.gui.view.camera import Camera
from napari_sputum.gui.view.images import Images
from napari_sputum.gui.view.keys import Keys
from napari_sputum.gui.view.layers import OwnLayers
from napari_sputum.gui.view.napari_internals import save_by_extension
from napari_sputum.gui.view.pointer import Pointer
from napari_sputum.gui.view.reader_choice import prefer_our_reader
from napari_sputum.gui.view.redraw import Redraw
from napari_sputum.gui.view.results import CELLS, ResultLayers
from napari_sputum.gui.view.stages import StageLayers


class Viewport:
    def __init__(self, viewer: napari.Viewer, session: Session) -> None:
        self.viewer, self._session = viewer, session
        self.layers = OwnLayers(viewer)
        self.redraw = Redraw(session, self.layers)
        self.stages = StageLayers(session, self.redraw)
        self.results = ResultLayers(session, self.redraw)
        self.images = Images(session, self.layers)
        self.camera = Camera(session, self.layers)
        self.pointer = Pointer(session, self.layers)
        self.keys = Keys(self.layers)
        self.images.shown.connect(self.camera.frame_image)
        prefer_our_reader()
        save_by_extension(viewer)

    @property
    def is_idle(self) -> bool:
        """Whether all work has ended, and the layers show it."""
        return not (self.redraw.busy or self.images.is_busy or self._session.is_busy)

    def take_keys(self) -> None:
        """The user has turned from a layer of their own to the cells."""
        if self.keys.are_naparis:
            self.viewer.layers.selection.active = self.layers.get(CELLS)

    def analyze(self) -> None:
        """The open field; or of a slide, the drawn region or the middle of the view."""
        session = self._session
        if session.picture is None:
            self.images.forget_adopted()
            self.images.adopt_best_layer()
        if session.opener.current:
            session.live.is_on = True
            return
        if session.picture and session.picture.is_slide:
            session.live.look_at(self.camera.region())
        session.analyze()
