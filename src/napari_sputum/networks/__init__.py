"""Running the bundled networks: over a field, over one cell's crop, and over a patch."""

import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

from napari_sputum.arrays import Array, core_count

BUNDLED = Path(os.environ.get("NAPARI_SPUTUM_MODELS") or Path(__file__).parents[1] / "bundled")
_one_at_a_time = threading.Lock()


@cache
def _session(name: str) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    # Idle threads that spin would take the cores from the steps between two networks.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # it reserves memory anew for every shape of input
    options.log_severity_level = 3
    model = (BUNDLED / f"{name}.onnx").read_bytes()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(name: str, rgb: Array) -> list[Array]:
    """The outputs of a network for (count, rows, columns, 3) white-balanced bytes."""
    with _one_at_a_time:  # a run fills every core, and a second would only double the memory
        return list(_session(name).run(None, {"rgb": rgb}))
