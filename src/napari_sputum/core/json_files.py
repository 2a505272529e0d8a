"""JSON files that people edit by hand."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from napari_sputum.core.errors import InputError

MAX_BYTES = 1_000_000


def read_json_object(path: Path) -> dict[str, Any]:
    """Raises `InputError` if a name is given twice, since the first would be lost in silence."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES:,} bytes")
    content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    if not isinstance(content, dict):
        raise InputError("it does not hold a JSON object")
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    counts = Counter(name for name, _ in pairs)
    if repeated := [f"'{name}'" for name, count in counts.items() if count > 1]:
        raise InputError(f"{' and '.join(repeated)} is given twice")
    return dict(pairs)
