"""Install napari-sputum if need be, and run it with these arguments."""

import sys

from environment import PYTHON, QT_PACKAGES, install, install_system_packages, run

if sys.argv[1:2] not in (["analyze"], ["train"], ["evaluate"]):
    install_system_packages(QT_PACKAGES)
install("all")
run(PYTHON, "-m", "napari_sputum", *sys.argv[1:])
