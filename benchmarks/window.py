"""The real window, driven from a script."""

import time
from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QApplication

from napari_sputum.gui.launch import open_viewer


class Window:
    def __init__(self, target: Path | None, pixel_size: float | None = None) -> None:
        self.viewer, self.dock = open_viewer(target, pixel_size)
        self.session = self.dock.session
        self.viewer.window.resize(1366, 768)
        self.longest_block = 0.0
        self.settle()

    def is_idle(self) -> bool:
        return self.dock.viewport.is_idle

    def wait_until(self, done: Callable[[], bool]) -> None:
        while True:
            start = time.perf_counter()
            QApplication.processEvents()
            self.longest_block = max(self.longest_block, time.perf_counter() - start)
            if done():
                return
            time.sleep(0.001)

    def settle(self) -> None:
        for _ in range(2):
            until = time.perf_counter() + 0.25
            self.wait_until(lambda until=until: self.is_idle() and time.perf_counter() > until)

    def time(
        self, action: Callable[[], object], done: Callable[[], bool] | None = None
    ) -> tuple[float, float]:
        """Seconds until it is `done`, by default idle, and painted; and the longest block."""
        start = time.perf_counter()
        action()
        self.longest_block = time.perf_counter() - start
        self.wait_until(done or self.is_idle)
        self.wait_until(lambda: True)  # the last change is painted at the next turn
        duration = time.perf_counter() - start
        self.wait_until(self.is_idle)
        return duration, self.longest_block
