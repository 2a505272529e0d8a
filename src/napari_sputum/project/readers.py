"""Who is at this computer."""

import contextlib
import getpass
import os
import unicodedata

from napari_sputum.core.atomic import write_text
from napari_sputum.core.home import data_home
from napari_sputum.io.images import as_text
from napari_sputum.project.journal import derived_id

UNKNOWN_READER = "unknown"
"""The id on the verdicts of format 1, which named nobody. Anyone may replace them."""


def comparable(name: str) -> str:
    """Equal for names that people would take for one."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def reader_id(first_name: str) -> str:
    """From the name under which a reader began, so that it is the same on all their computers."""
    return derived_id("reader", comparable(first_name))


def default_reader() -> str:
    """The name that was last chosen on this account, or else the account's own."""
    name = os.environ.get("NAPARI_SPUTUM_READER", "").strip()
    with contextlib.suppress(OSError, ValueError):
        name = name or (data_home() / "reader.txt").read_text(encoding="utf-8").strip()
    with contextlib.suppress(OSError, KeyError):
        name = name or getpass.getuser()
    return as_text(name) or "Reader"


def remember_reader(name: str) -> None:
    with contextlib.suppress(OSError):
        write_text(data_home() / "reader.txt", name)
