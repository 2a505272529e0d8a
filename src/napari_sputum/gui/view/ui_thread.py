"""The way from a worker to Qt's event loop."""

import contextlib
from collections.abc import Callable

from qtpy.QtCore import QObject, Qt, Signal


class UiThread(QObject):
    _posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def post(self, call: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # the application has ended
            self._posted.emit(call)

    def _call(self, call: Callable[[], None]) -> None:
        call()
