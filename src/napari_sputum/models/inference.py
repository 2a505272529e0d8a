"""Running ONNX networks."""

import threading
from collections.abc import Callable
from typing import Any

from napari_sputum.core.arrays import Array
from napari_sputum.core.parallel import core_count

MOST_SESSIONS = 8
"""Enough for two bundles."""
_sessions: dict[str, Any] = {}
_one_at_a_time = threading.Lock()


def _open(network: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    # Idle threads that spin would take the cores from the steps between two networks.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # it reserves memory anew for every shape of input
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])


def run_network(content_hash: str, read: Callable[[], bytes], rgb: Array) -> list[Array]:
    """`read` gives the network, and is called only if none with this hash is open."""
    with _one_at_a_time:  # a run fills every core, and a second would only double the memory
        session = _sessions.pop(content_hash, None) or _open(read())
        _sessions[content_hash] = session
        if len(_sessions) > MOST_SESSIONS:
            del _sessions[next(iter(_sessions))]
        return list(session.run(None, {"rgb": rgb}))
