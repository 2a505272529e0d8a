"""Work off the UI thread, where only the latest request counts."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from psygnal import Signal

from napari_sputum.core.errors import REFUSALS, Cancelled, explain

Post = Callable[[Callable[[], None]], None]
"""Called from any thread, it has the UI thread call its argument later, in the order posted."""


class Request:
    """Handed to the work. Once it is stale, its progress call ends the work."""

    def __init__(self, runner: "Runner", number: int, title: str) -> None:
        self._runner, self.number, self.title = runner, number, title
        self.started = time.monotonic()
        self.share = 0.0

    @property
    def is_stale(self) -> bool:
        return self.number != self._runner.awaited

    def progress(self, share: float) -> None:
        if self.is_stale:
            raise Cancelled
        self.share = share

    def deliver(self, callback: Callable[..., None], *values: Any) -> None:
        """Call back on the UI thread, unless this request is stale by then."""

        def receive() -> None:
            if not self.is_stale:
                callback(*values)

        self._runner.post(receive)


class Runner:
    failed = Signal(str)

    def __init__(self, post: Post) -> None:
        self.post = post
        self.awaited = 0
        """The number of the only request whose answers count."""
        self.current: Request | None = None
        self._thread = ThreadPoolExecutor(1, "sputum-runner")

    def submit(
        self, title: str, work: Callable[[Request], Any], done: Callable[[Any], None] | None = None
    ) -> None:
        self.cancel()
        self.current = request = Request(self, self.awaited, title)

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
        self.awaited += 1
        self.current = None

    def _finish(self, callback: Callable[[Any], None] | None, answer: Any) -> None:
        self.current = None
        if callback:
            callback(answer)
