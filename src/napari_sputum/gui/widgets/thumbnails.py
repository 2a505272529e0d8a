"""The gallery's pictures, cut out off the UI thread."""

from collections.abc import Iterable

from cachetools import LRUCache
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QImage

from napari_sputum.analysis.previews import thumbnail
from napari_sputum.core.arrays import Array
from napari_sputum.core.picture import Picture
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.widgets.cell_list import CellList

KEPT = 2000
Key = tuple[object, float | None, int, int]


class Thumbnails(QObject):
    loaded = Signal()

    def __init__(self, cells: CellList, loader: Runner) -> None:
        super().__init__()
        self._cells, self._loader = cells, loader
        self._images: LRUCache[Key, QImage] = LRUCache(KEPT)
        self._requested: set[Key] = set()

    def at(self, position: int) -> QImage | None:
        return self._images.get(self._locate(position)[0])

    def request(self, positions: Iterable[int], side: int) -> None:
        """Takes the place of the last request, whose cells have been scrolled away."""
        located = map(self._locate, positions)
        missing = {key: picture for key, picture in located if key not in self._images}

        def load(request: Request) -> None:
            for key, picture in missing.items():
                request.progress(0)
                request.deliver(self._keep, key, thumbnail(picture, key[2], key[3], side))

        if not missing.keys() <= self._requested:
            self._requested = set(missing)
            self._loader.submit("", load)

    def _locate(self, position: int) -> tuple[Key, Picture]:
        image, y, x = self._cells.selection_at(position)
        picture = self._cells.results[image].picture
        return (picture.pyramid, picture.pixel_size, round(y), round(x)), picture

    def _keep(self, key: Key, rgb: Array) -> None:
        side, pixels = len(rgb), rgb.tobytes()
        self._images[key] = QImage(pixels, side, side, 3 * side, QImage.Format.Format_RGB888).copy()
        self._requested.discard(key)
        self.loaded.emit()
