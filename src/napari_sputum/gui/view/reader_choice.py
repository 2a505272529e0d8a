"""Which of napari's readers gets a file.

napari chooses by name, before any reader has seen the file, and fails if two match. Only the
pixels tell a stained slide, which napari's own reader would load whole, from a fluorescence
image. So napari is told to prefer our reader, which hands on what is not for us.
"""

from tempfile import gettempdir

from napari.plugins.utils import get_preferred_reader
from napari.settings import get_settings
from npe2 import PluginManager

PLUGIN, BUILT_IN = "napari-sputum", "napari"
FOLDERS = "*/"


def other_readers(path: str | list[str]) -> set[str]:
    """The plugins, apart from ours, that take files of this name."""
    readers = PluginManager.instance().iter_compatible_readers(path)
    return {reader.plugin_name for reader in readers} - {PLUGIN}


def prefer_our_reader() -> None:
    """Only where it competes with napari's alone, and the user has made no choice."""
    readers = PluginManager.instance().get_manifest(PLUGIN).contributions.readers or []
    patterns = [pattern for reader in readers for pattern in reader.filename_patterns]
    examples = {pattern: pattern.replace("*", "image") for pattern in patterns}
    contested = {
        pattern: PLUGIN
        for pattern, path in (examples | {FOLDERS: gettempdir()}).items()
        if other_readers(path) == {BUILT_IN} and get_preferred_reader(path) is None
    }
    if contested:
        plugins = get_settings().plugins
        plugins.extension2reader = plugins.extension2reader | contested
