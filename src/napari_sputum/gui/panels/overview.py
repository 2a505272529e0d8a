"""A slide's overview map, in a corner of the canvas: where the reader is, and has been."""

from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPen, QPolygonF

from napari_sputum.core.arrays import Array
from napari_sputum.gui.panels.base import Panel
from napari_sputum.gui.view.napari_internals import canvas_widget
from napari_sputum.gui.widgets.drawings import painter_on
from napari_sputum.gui.widgets.thumbnails import as_qimage
from napari_sputum.project.viewed import COARSEST, Viewed

CAPTION, NARROWEST = 16, 84
TINT = QColor(0, 200, 100, 130)


class OverviewMap(Panel):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self.setParent(canvas_widget(self.viewer))
        self.move(6, 6)
        self.hide()
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setToolTip(
            f"<p>Green: what you have viewed at {COARSEST:g} µm to a screen pixel, or closer. "
            "Click to go there."
        )
        self.viewed: Viewed | None = None
        self._is_wanted, self._zoom = False, 1.0
        self._image: QImage | None = None
        self._tint = QImage()
        self._corners: Array = np.zeros((0, 2))
        self._loader, self._saver = self.session.new_runner(), self.session.new_runner()
        self.session.opened.connect(self._opened)
        self.viewport.camera.settled.connect(self._record)

    def set_wanted(self, is_wanted: bool) -> None:
        """It comes and goes with the dock."""
        self._is_wanted = is_wanted
        self.setVisible(is_wanted and self.viewed is not None)

    def _opened(self) -> None:
        picture, editor = self.session.picture, self.session.workspace.editor
        self._loader.cancel()
        self.viewed, self._image, self._corners = None, None, np.zeros((0, 2))
        if picture and editor and picture.is_slide:
            self.viewed = Viewed(editor.project, picture, editor.reader)
            longest = max(140, self.window().height() // 6)
            self._zoom = longest / max(picture.box.shape)
            height, width = (round(side * self._zoom) for side in picture.box.shape)
            self.resize(max(width, NARROWEST), height + CAPTION)
            self._loader.submit("", lambda _: picture.overview(2 * longest), self._take)
            self._retint()
        self.set_wanted(self._is_wanted)

    def _take(self, rgb: Array) -> None:
        self._image = as_qimage(rgb)
        self.update()

    def _record(self) -> None:
        picture, editor, camera = (
            self.session.picture,
            self.session.workspace.editor,
            self.viewport.camera,
        )
        if self.viewed and editor and self.viewed.reader != editor.reader:
            self._opened()
        if not (self.viewed and self.isVisible() and picture and picture.pixel_size):
            return
        viewed, self._corners = self.viewed, camera.corners()
        viewed.add(self._corners, camera.screen_pixel_size)
        self._saver.submit("", lambda _: viewed.save())
        self._retint()

    def _retint(self) -> None:
        assert self.viewed
        (height, width), pixels = self.viewed.squares.shape, self.viewed.squares.tobytes()
        self._tint = QImage(pixels, width, height, width, QImage.Format.Format_Indexed8).copy()
        self._tint.setColorTable([0, TINT.rgba()])
        self.update()

    def mousePressEvent(self, event: Any) -> None:
        at, picture = event.position(), self.session.picture
        y, x = at.y() / self._zoom, at.x() / self._zoom
        if picture and picture.pixel_size and picture.box.holds(y, x):
            self.viewport.camera.go_to(y, x, 0.9 * COARSEST)

    def paintEvent(self, event: Any) -> None:
        if self.viewed is None or (picture := self.session.picture) is None:
            return
        painter, zoom = painter_on(self), self._zoom
        painter.setRenderHint(painter.RenderHint.SmoothPixmapTransform)
        painter.fillRect(self.rect(), QColor("#202020"))
        slide = QRectF(0, 0, picture.box.right * zoom, picture.box.bottom * zoom)
        for image in (self._image, self._tint):
            if image is not None:
                painter.drawImage(slide, image)
        painter.setPen(QColor("white"))
        caption = QRectF(0, slide.bottom(), self.width(), CAPTION)
        percent = np.floor(1000 * self.viewed.share) / 10  # never 100% with a part left
        painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, f"{percent:g}% viewed")
        painter.setPen(QPen(QColor("black"), 1.5))
        painter.drawRect(QRectF(self.rect()))
        painter.setClipRect(slide)
        painter.drawPolygon(QPolygonF([QPointF(x, y) for y, x in self._corners * zoom]))
        painter.end()
