"""The images under File > Open Sample, as napari layer data."""

from pathlib import Path
from typing import Any

from napari_sputum.core.errors import InputError
from napari_sputum.io.images import open_picture
from napari_sputum.synthetic import PIXEL_SIZE, synthetic_field

LayerData = list[tuple[Any, dict[str, Any], str]]

# Two fields of CRIC Cervix (Rezende et al., 2021, CC BY 4.0). Their pixel size is an estimate.
CRIC_ADDRESS = (
    "https://raw.githubusercontent.com/Bois-Barganhados-Studio/papanicolau-classifier-tp/"
    "1abfbaaf21d1ac32f26e1d4ee26dcc3d91c9f5d9/ai/jupyter/dataset/"
)
CRIC_PIXEL_SIZE = 0.25
CRIC_FILES = {
    "carcinoma": (
        "9b77f6a1b82859bc68b26fae965564fa.png",
        "3dc961ff814cf094b47c8c3724a8cc896e2bfda21c7d19d8ce3a4b9c3caad458",
    ),
    "negative": (
        "624930d9bfc4219ba1bdd73ea3fed13b.png",
        "b6e1e4c829c370b6164cceff31137dfbdf711515b30c9c454d592a4787b5edde",
    ),
}


def _layer(rgb: Any, name: str, pixel_size: float) -> LayerData:
    return [
        (
            rgb,
            {"name": name, "rgb": True, "scale": (pixel_size,) * 2, "units": ("um",) * 2},
            "image",
        )
    ]


def _cric(which: str) -> LayerData:
    import pooch

    name, digest = CRIC_FILES[which]
    try:
        path = pooch.retrieve(
            CRIC_ADDRESS + name, f"sha256:{digest}", name, pooch.os_cache("napari-sputum")
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"The sample could not be downloaded ({error}). The synthetic one needs no connection."
        ) from error
    return _layer(open_picture(Path(path)).read(), f"CRIC cervical smear, {which}", CRIC_PIXEL_SIZE)


def synthetic() -> LayerData:
    return _layer(synthetic_field().rgb, "Synthetic field", PIXEL_SIZE)


def carcinoma() -> LayerData:
    return _cric("carcinoma")


def negative() -> LayerData:
    return _cric("negative")
