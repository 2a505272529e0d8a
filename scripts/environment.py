"""Sets up what the other scripts need, with nothing but the standard library."""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# What Qt and OpenGL need on a bare Debian or Ubuntu.
QT_PACKAGES = [
    "fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libgl1-mesa-dri",
    "libglib2.0-bin", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1",
    "libxcb-randr0", "libxcb-render-util0", "libxcb-shape0", "libxcb-xfixes0", "libxcb-xinerama0",
    "libxkbcommon-x11-0",
]  # fmt: skip


def run(*command: object) -> None:
    if status := subprocess.call([str(word) for word in command]):
        sys.exit(status)


def install_system_packages(names: list[str]) -> None:
    """Only on Debian and its kin, and only those that are missing."""
    if not shutil.which("dpkg-query"):
        return
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *names]
    listed = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    if missing := [name for name in names if f"{name} installed" not in listed]:
        print("Installing system packages:", *missing, flush=True)
        apt = [
            *(["sudo"] if os.geteuid() else []),
            "env",
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-qq",
        ]
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def install(extra: str) -> None:
    """Make `.venv` hold this checkout with an extra, unless it already does."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    stamp = VENV / f"installed-{extra}-{digest}"
    if not stamp.exists():
        print("Installing into .venv; this takes a minute or two, once.", flush=True)
        venv.create(VENV, with_pip=True)
        run(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extra}]")
        stamp.touch()
