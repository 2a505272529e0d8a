"""How the File menu's writers find the result that a layer, or a copy of it, shows."""

from typing import Any, NamedTuple

import numpy as np
from napari.layers import Layer

from napari_sputum.analysis.result import Result
from napari_sputum.core.errors import InputError
from napari_sputum.gui.state.frames import Frame
from napari_sputum.gui.view.layer_data import OURS


class _Content(NamedTuple):
    result: Result
    is_whole: bool
    data: Any
    """The layer's, as we drew it."""


def attach(layer: Layer, frame: Frame | None) -> None:
    """The entry is replaced and never changed, because a copy of the layer shares it."""
    content = frame and _Content(frame.result, frame.is_whole, layer.data)
    layer.metadata[OURS] = {"content": lambda: content}  # a function survives napari's deep copies


def result_in(data: Any, attributes: dict[str, Any]) -> Result | None:
    """None if the layer is not ours, or is a copy that has been drawn on."""
    content: _Content | None = attributes["metadata"].get(OURS, {}).get("content", lambda: None)()
    if content is None or len(data) != len(content.data):
        return None
    if not all(map(np.array_equal, data, content.data)):
        return None
    if not content.is_whole:
        raise InputError("Only part of the slide is analysed. Press Analyze slide first.")
    return content.result
