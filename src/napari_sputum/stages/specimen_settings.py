"""The settings that apply to a specimen as a whole, and to no single cell."""

from napari_sputum.stages.declarations import SettingsGroup, setting


class SpecimenSettings(SettingsGroup):
    """Suggests whether a specimen is adequate."""

    min_macrophages: int = setting(
        10,
        "Fewest macrophages",
        "A specimen is adequate from this many, not counting those that may be mistyped.",
        (1, 1000),
        main=True,
        after_fit=True,
    )
