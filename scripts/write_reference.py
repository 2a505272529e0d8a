"""Write docs/settings.md from the declarations. A test fails when the page is out of date."""

from pathlib import Path

from napari_sputum.core.vocabulary import FEATURES, FLAGS
from napari_sputum.stages.declarations import choices, details
from napari_sputum.stages.settings import STAGES, Settings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """# Settings, features and flags

<!-- Written by scripts/write_reference.py from the declarations. -->

Change a setting in the dock's Tune tab, with `--set STAGE.NAME=VALUE`, or in a settings file.
Lists are separated by commas. A setting with methods beside it is read by those alone.
The defaults are the default bundle's. Another bundle has its own, in its `manifest.json`.
"""


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(f"`{one}`" for one in value)
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def page() -> str:
    parts = [INTRODUCTION]
    for stage, declaration in STAGES.items():
        rows = []
        for name, info in declaration.model_fields.items():
            about = details(info)
            allowed = " to ".join(map(_shown, about.limits or ())) or ", ".join(
                map(str, choices(info))
            )
            methods = ", ".join(declaration.readers_of(name))
            meaning = f"**{info.title}.** {info.description}"
            rows.append(
                [
                    f"`{name}`",
                    _shown(info.default),
                    f"{allowed} {about.unit}".strip(),
                    methods,
                    meaning,
                ]
            )
        parts.append(
            f"## `{stage}`\n\n" + _table(["Name", "Default", "Range", "Methods", "Meaning"], rows)
        )
    changes = Settings.preset("paper").changes_from(Settings.preset("default"))
    paper = [[f"`{key}`", _shown(value)] for key, value in changes.items()]
    parts.append("## The `paper` preset\n\n" + _table(["Setting", "Value"], paper))
    features = [
        [f"`{name}`", f"{one.help} Classifiers take its logarithm." if one.skewed else one.help]
        for name, one in FEATURES.items()
    ]
    parts.append("## Features\n\n" + _table(["Column", "Meaning"], features))
    flags = _table(["Flag", "Meaning"], [[f"`{name}`", meaning] for name, meaning in FLAGS.items()])
    parts.append(
        "## Flags\n\nA flag asks for a second look, and does not change the call. Only where the "
        "whole area is\n`blurred`, `too thick` or `not cytology` is the cell left `unscored`."
        f"\n\n{flags}"
    )
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
