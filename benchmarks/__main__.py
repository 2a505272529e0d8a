"""Print the tables of docs/speed.md, or with arguments only some of them."""

import sys
from importlib import import_module

PARTS = {
    "peers": "peers.run",
    "interfaces": "interfaces.run",
    "dock": "dock.run",
    "slides": "interfaces.run_slides",
    "limits": "limits.run",
    "robustness": "robustness.run",
}

if __name__ == "__main__":
    from benchmarks.common import DATA

    if not DATA.is_dir() or set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"Set NAPARI_SPUTUM_DATA, then: python -m benchmarks [{' '.join(PARTS)}]")
    for part in sys.argv[1:] or list(PARTS)[:-2]:
        module, function = PARTS[part].split(".")
        getattr(import_module(f"benchmarks.{module}"), function)()
