"""The presets that the user has saved: each is a built-in one, and what differs from it."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from napari_sputum.core.archives import check_format
from napari_sputum.core.atomic import write_text
from napari_sputum.core.errors import reading
from napari_sputum.core.home import data_home
from napari_sputum.core.json_files import read_json_object

FORMAT = 1


class SavedPreset(BaseModel):
    model_config = ConfigDict(extra="forbid")

    base: Literal["default", "paper"] = "default"
    changes: dict[str, Any]


def presets_file() -> Path:
    return data_home() / "presets.json"


def preset_name(text: str) -> str:
    return " ".join(text.lower().split())


def read_presets() -> dict[str, SavedPreset]:
    if not (path := presets_file()).exists():
        return {}
    with reading(path, "file of presets"):
        content = read_json_object(path)
        check_format(content.get("format", FORMAT), FORMAT)
        stored = sorted(dict(content["presets"]).items())
        return {preset_name(name): SavedPreset.model_validate(preset) for name, preset in stored}


def write_presets(presets: dict[str, SavedPreset]) -> None:
    stored = {name: preset.model_dump(mode="json") for name, preset in presets.items()}
    content = json.dumps({"format": FORMAT, "presets": stored}, indent=2, ensure_ascii=False)
    write_text(presets_file(), content + "\n")
