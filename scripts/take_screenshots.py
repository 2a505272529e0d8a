"""Take the docs' screenshots, of the synthetic sample. Run it from the root, with a display."""

import os
import tempfile

from benchmarks.window import Window

with tempfile.TemporaryDirectory() as home:
    os.environ["NAPARI_SPUTUM_HOME"] = home
    window = Window(None)
    dock = window.dock

    def shoot(name: str) -> None:
        window.settle()
        window.viewer.reset_view()
        window.settle()
        window.viewer.screenshot(f"docs/images/{name}.png", canvas_only=False, flash=False)

    for stage in ("segmentation", "classification"):
        dock.tune.sections[stage].expand()
    shoot("tune")
    dock.tune.sections["segmentation"].collapse()
    dock.show_tab(dock.review)
    window.settle()
    dock.review.pick(0)
    for _ in range(2):
        dock.review.judge("malignant")
    shoot("review")
    dock.show_tab(dock.correct)
    dock.paint.draft.click()
    dock.paint.accept.click()
    shoot("annotate")
    dock.session.close()
    window.viewer.close()
