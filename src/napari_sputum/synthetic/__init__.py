"""A generated Pap-stained sputum smear whose truth is known. It shows no real cells."""

from napari_sputum.synthetic.sketch import PIXEL_SIZE
from napari_sputum.synthetic.smear import SyntheticField, synthetic_field

__all__ = ["PIXEL_SIZE", "SyntheticField", "synthetic_field"]
