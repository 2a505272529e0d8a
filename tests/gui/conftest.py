import napari
import pytest
from napari.settings import NapariSettings
from qtpy.QtCore import QPoint, Qt

from napari_sputum.gui.panels.base import end_session


class User:
    """Works the real window with mouse and keys."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot, self.heard = viewer, qtbot, []
        self.dock = viewer.window.add_plugin_dock_widget("napari-sputum", "Sputum cytology")[1]
        self.session, self.layers = self.dock.session, self.dock.viewport.layers
        self.session.message.connect(self.heard.append)
        viewer.window.resize(1366, 768)
        self.dock.window().activateWindow()
        qtbot.waitUntil(self.dock.isActiveWindow)

    def wait(self):
        for _ in range(2):  # one job's end may start the next
            self.qtbot.wait(5)
            self.qtbot.waitUntil(lambda: self.dock.viewport.is_idle, timeout=120_000)
        return self.session.result

    def click(self, button):
        assert button.isVisible()
        self.qtbot.mouseClick(
            button, Qt.MouseButton.LeftButton, pos=QPoint(8, button.height() // 2)
        )
        return self.wait()

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(self.dock.focusWidget() or self.dock, key, modifier)
        return self.wait()

    def undo(self):
        return self.press("z", Qt.KeyboardModifier.ControlModifier)

    def tab(self, title):
        tabs = self.dock.tabs
        tabs.setCurrentIndex([tabs.tabText(n) for n in range(tabs.count())].index(title))
        self.wait()

    def choose(self, box, title):
        box.setCurrentIndex(box.findText(title))
        assert box.currentText() == title
        box.activated.emit(box.currentIndex())
        return self.wait()

    def control(self, key):
        stage = key.split(".")[0]
        self.tab("Tune")
        self.dock.tune.sections[stage].expand()
        panel = self.dock.tune.stages[stage]
        panel.advanced.expand()
        return (panel.main.controls | panel.more.controls)[key]

    def set(self, key, value):
        self.control(key).value = value
        return self.wait()

    def open(self, path, pixel_size=0.25):
        self.session.open_path(path)
        self.wait()
        if pixel_size and self.session.picture.pixel_size is None:
            box = self.dock.scale.size_box
            box.selectAll()
            self.qtbot.keyClicks(box, str(pixel_size))
            self.qtbot.keyClick(box, Qt.Key.Key_Enter)
        return self.click(self.dock.status.analyze)

    @property
    def canvas(self):
        return self.viewer.window._qt_viewer.canvas.native

    def on_canvas(self, point):
        """Where the renderer draws a (row, column) point of the image."""
        canvas = self.viewer.window._qt_viewer.canvas
        layer = self.layers.get("calls")  # in the picture's own pixels, even on a slide
        layer = self.layers.image if layer is None else layer
        drawn = canvas.layer_to_visual[layer].node.get_transform("visual", "canvas")
        x, y, _, w = drawn.map([point[axis] for axis in layer._slice_input.displayed[::-1]])
        return QPoint(round(x / w), round(y / w))

    def drag(self, start, end=None):
        """Between two (row, column) points of the image."""
        canvas = self.canvas
        start, end = self.on_canvas(start), self.on_canvas(start if end is None else end)
        self.qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=start)
        if start != end:
            self.qtbot.wait(20)
            self.qtbot.mouseMove(canvas, end)
            self.qtbot.wait(20)
        self.qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=end)
        return self.wait()

    @property
    def message(self):
        return self.dock.notices.message.text()


@pytest.fixture
def user(qtbot, monkeypatch):
    # Unsaved settings, so that the developer's own are left alone.
    monkeypatch.setattr("napari.settings._SETTINGS", NapariSettings(config_path=None))
    viewer = napari.Viewer()
    yield User(viewer, qtbot)
    end_session(id(viewer))
    viewer.close()
