"""Find, measure and rank cells in Papanicolaou-stained cytology. For research only.

>>> import napari_sputum as sputum
>>> result = sputum.analyze(sputum.synthetic_field().rgb, pixel_size=0.25)
>>> suspicious = result.table.nlargest(5, "score")
"""

import lazy_loader

__version__ = "0.1.0"

# `__init__.pyi` lists the API. It is imported on first use, so that napari's start and `--help`
# do not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
