import numpy as np
from studies import window, write_image

from napari_sputum.project.viewed import Viewed


def test_only_a_close_view_counts_and_each_reader_keeps_their_own(tmp_path):
    write_image(tmp_path / "slide.png", 0, (128, 256))
    (editor := window(tmp_path)).keep()
    project, picture = editor.project, editor.project.picture("slide.png")
    quarter = np.array([(-50, -50), (-50, 128), (64, 128), (64, -50)])
    one, other = Viewed(project, picture, "ann"), Viewed(project, picture, "ann")
    one.add(quarter, 1.5)
    assert one.share == 0
    one.add(quarter, 0.5)
    other.add(quarter + np.array([114, 178]), 0.5)
    assert one.share == other.share == 0.25
    one.save()
    other.save()
    assert Viewed(project, picture, "ann").share == 0.5
    assert Viewed(project, picture, "bo").share == 0
    editor.close()
