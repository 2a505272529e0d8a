from .analysis.result import Result
from .analysis.specimens import SpecimenResult
from .api import (
    analyze,
    analyze_files,
    autotune,
    estimate_pixel_size,
    evaluate,
    export,
    summarize_specimen,
    train,
)
from .core.errors import InputError
from .io.models import load_model, save_model
from .stages.model import Model
from .stages.settings import Settings
from .synthetic import synthetic_field

__version__: str
__all__ = [
    "InputError",
    "Model",
    "Result",
    "Settings",
    "SpecimenResult",
    "analyze",
    "analyze_files",
    "autotune",
    "estimate_pixel_size",
    "evaluate",
    "export",
    "load_model",
    "save_model",
    "summarize_specimen",
    "synthetic_field",
    "train",
]
