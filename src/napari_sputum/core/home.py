"""Where the user's own data lies, apart from any project."""

import os
from pathlib import Path

import platformdirs


def data_home() -> Path:
    return Path(os.environ.get("NAPARI_SPUTUM_HOME") or platformdirs.user_data_dir("napari-sputum"))
