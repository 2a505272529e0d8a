"""Install all that the checks need, and run them. Arguments go to pytest."""

import os
import shutil
import sys

from environment import PYTHON, QT_PACKAGES, ROOT, install, install_system_packages, run

os.chdir(ROOT)
install_system_packages([*QT_PACKAGES, "xauth", "xvfb"])
install("test")
run(PYTHON, "-m", "ruff", "check")
run(PYTHON, "-m", "ruff", "format", "--check")
run(PYTHON, "-m", "mypy")
run(PYTHON.with_name("lint-imports"), "--no-cache")
# A virtual display even where there is a real one: the tests need the keyboard's focus.
display = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1366x768x24"]
display = display if shutil.which("xvfb-run") else []
run(*display, PYTHON.with_name("npe2"), "validate", "--imports", "src/napari_sputum/napari.yaml")
# One process drives the window while another runs the rest, each on one core.
os.environ |= {f"{name}_THREADS": "1" for name in ("OMP_NUM", "OPENBLAS_NUM", "NAPARI_SPUTUM")}
side_by_side = ["--numprocesses=2", "--dist=loadgroup"]
run(*display, PYTHON, "-m", "pytest", *side_by_side, *sys.argv[1:])
