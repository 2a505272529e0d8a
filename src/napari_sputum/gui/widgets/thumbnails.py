"""The pictures of tiles, cut out off the UI thread."""

from collections.abc import Iterable

from cachetools import LRUCache
from qtpy.QtCore import QObject, Signal
from qtpy.QtGui import QImage

from napari_sputum.analysis.previews import cutout
from napari_sputum.core.arrays import Array
from napari_sputum.core.geometry import Box
from napari_sputum.gui.state.runner import Request, Runner
from napari_sputum.gui.widgets.tiles import Tile

KEPT_BYTES = 48_000_000
Key = tuple[str, str, Box, int]


def as_qimage(rgb: Array) -> QImage:
    (height, width), pixels = rgb.shape[:2], rgb.tobytes()
    return QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def _key(tile: Tile, side: int) -> Key:
    picture = tile.result.picture
    return picture.name, picture.digest, tile.window, side


class Thumbnails(QObject):
    loaded = Signal()

    def __init__(self, loader: Runner) -> None:
        super().__init__()
        self._loader = loader
        self._images: LRUCache[Key, QImage] = LRUCache(KEPT_BYTES, QImage.sizeInBytes)
        self._requested: set[Key] = set()

    def of(self, tile: Tile, side: int) -> QImage | None:
        return self._images.get(_key(tile, side))

    def request(self, tiles: Iterable[Tile], side: int) -> None:
        """Takes the place of the last request, whose cells have been scrolled away."""
        located = ((_key(tile, side), tile.result.picture) for tile in tiles)
        missing = {key: picture for key, picture in located if key not in self._images}

        def load(request: Request) -> None:
            for key, picture in missing.items():
                request.progress(0)
                request.deliver(self._keep, key, cutout(picture, key[2], side))

        if not missing.keys() <= self._requested:
            self._requested = set(missing)
            self._loader.submit("", load)

    def _keep(self, key: Key, rgb: Array) -> None:
        self._images[key] = as_qimage(rgb)
        self._requested.discard(key)
        self.loaded.emit()
