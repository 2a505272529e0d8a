"""Work off the UI thread, where only the latest request counts."""

import contextlib
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from qtpy.compat import isalive
from qtpy.QtCore import QObject, Signal

from napari_sputum.core.errors import REFUSALS, Cancelled, explain


class Request:
    """Handed to the work. Once a newer request is made, its progress call ends the work."""

    def __init__(self, runner: "Runner", title: str) -> None:
        self._runner, self.title = runner, title
        self.started = time.monotonic()
        self.share = 0.0

    def progress(self, share: float) -> None:
        if self._runner.current is not self:
            raise Cancelled
        self.share = share

    def deliver(self, callback: Callable[..., None], *values: Any) -> None:
        """Call back on the UI thread, unless this request is stale by then."""
        with contextlib.suppress(RuntimeError):  # the window has closed
            self._runner.delivery.emit(self, callback, values)


class Runner(QObject):
    failed = Signal(str)
    delivery = Signal(object, object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.current: Request | None = None
        self._thread = ThreadPoolExecutor(1, "sputum-runner")
        self.delivery.connect(self._receive)

    def submit(
        self, title: str, work: Callable[[Request], Any], done: Callable[[Any], None] | None = None
    ) -> None:
        self.current = request = Request(self, title)

        def run() -> None:
            try:
                request.progress(0)
                answer = work(request)
            except Cancelled:
                return
            except Exception as error:
                if not isinstance(error, REFUSALS):
                    logging.getLogger(__name__).exception("%s failed", title)
                request.deliver(self._finish, self.failed.emit, explain(error))
            else:
                request.deliver(self._finish, done, answer)

        self._thread.submit(run)

    def cancel(self) -> None:
        self.current = None

    def _receive(
        self, request: Request, callback: Callable[..., None], values: tuple[Any, ...]
    ) -> None:
        if request is self.current:
            _call_if_alive(callback, *values)

    def _finish(self, callback: Callable[[Any], None] | None, answer: Any) -> None:
        self.current = None
        if callback:
            _call_if_alive(callback, answer)


def _call_if_alive(callback: Callable[..., None], *values: Any) -> None:
    owner = getattr(callback, "__self__", None)
    if not isinstance(owner, QObject) or isalive(owner):
        callback(*values)
