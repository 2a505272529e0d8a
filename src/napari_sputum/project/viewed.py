"""Which parts of a slide a reader has had on the screen, closely enough to judge cells."""

import contextlib
import platform

import numpy as np
from PIL import Image
from skimage.draw import polygon

from napari_sputum.core.arrays import Points
from napari_sputum.core.atomic import replacing
from napari_sputum.core.picture import Picture
from napari_sputum.project.journal import derived_id
from napari_sputum.project.project import Project

COARSEST = 1.0
"""µm to a pixel of the screen, about as through a 10× objective."""
SMALLEST_SQUARE, MOST_SQUARES = 32, 2048
"""Pixels on a square's side, and squares along the slide."""


class Viewed:
    """A grid of squares. Each computer writes a file of its own, and reading joins them all."""

    def __init__(self, project: Project, picture: Picture, reader: str) -> None:
        self._project, self._image, self.reader = project, project.id_of(picture), reader
        self.side = max(SMALLEST_SQUARE, -(-max(picture.box.shape) // MOST_SQUARES))
        self.squares = np.zeros([max(round(n / self.side), 1) for n in picture.box.shape], bool)
        self._has_news = False
        self._read()

    def _prefix(self, image: str) -> str:
        return f"viewed/{derived_id(image, self.reader)}"

    def _read(self) -> None:
        for image in self._project.catalogue.ids(self._image):
            for store in self._project.stores:
                for path in store.glob(f"{self._prefix(image)}-*.png"):
                    # What cannot be read counts as not viewed, which is the safe side.
                    with contextlib.suppress(OSError, ValueError), Image.open(path) as stored:
                        self.squares |= np.asarray(stored, bool)

    @property
    def share(self) -> float:
        return float(self.squares.mean())

    def add(self, corners: Points, screen_pixel_size: float) -> None:
        """Mark the squares whose centres lie within these (row, column) corners of a view."""
        if screen_pixel_size <= COARSEST:
            rows, columns = (corners / self.side - 0.5).T
            inside = polygon(rows, columns, self.squares.shape)
            self._has_news |= not self.squares[inside].all()
            self.squares[inside] = True

    def save(self) -> None:
        if not (self._has_news and self._project.is_kept):
            return
        self._has_news = False
        self._read()  # another window on this computer writes the same file
        name = f"{self._prefix(self._image)}-{derived_id(platform.node())}.png"
        try:
            with replacing(self._project.store / name) as scratch:
                Image.fromarray(self.squares).save(scratch, "PNG", compress_level=1)
        except OSError:
            self._has_news = True  # so it is tried again after the next view
