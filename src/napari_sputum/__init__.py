"""Find, measure and rank cells in Papanicolaou-stained cytology. For research only.

>>> import napari_sputum as sputum
>>> result = sputum.analyze(sputum.synthetic_field().rgb, pixel_size=0.25)
>>> suspicious = result.table.nlargest(5, "score")
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from napari_sputum.analysis.result import Result
    from napari_sputum.api import (
        analyze,
        analyze_files,
        autotune,
        estimate_pixel_size,
        evaluate,
        export,
        train,
    )
    from napari_sputum.core.errors import InputError
    from napari_sputum.io.models import load_model, save_model
    from napari_sputum.stages.classification.model import Model
    from napari_sputum.stages.settings import Settings
    from napari_sputum.synthetic import synthetic_field

__all__ = [
    "InputError", "Model", "Result", "Settings", "analyze", "analyze_files", "autotune",
    "estimate_pixel_size", "evaluate", "export", "load_model", "save_model", "synthetic_field",
    "train",
]  # fmt: skip

_HOMES = {
    "InputError": "core.errors",
    "Model": "stages.classification.model",
    "Result": "analysis.result",
    "Settings": "stages.settings",
    "load_model": "io.models",
    "save_model": "io.models",
    "synthetic_field": "synthetic",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that napari's start and `--help` do not wait for numba."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
