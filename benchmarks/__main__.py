"""Print the tables of docs/speed.md, or with arguments only some of them."""

import sys
from importlib import import_module

BY_DEFAULT = ["peers", "interfaces", "dock", "slides"]
PARTS = [*BY_DEFAULT, "limits", "robustness", "judgement", "specimens", "teaching"]

if __name__ == "__main__":
    from benchmarks.common import DATA

    if not DATA.is_dir() or set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"Set NAPARI_SPUTUM_DATA, then: python -m benchmarks [{' '.join(PARTS)}]")
    for part in sys.argv[1:] or BY_DEFAULT:
        import_module(f"benchmarks.{part}").run()
