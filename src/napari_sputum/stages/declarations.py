"""How a setting is declared, and how a stage gathers the settings of its methods."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from inspect import get_annotations
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.fields import FieldInfo

from napari_sputum.core.errors import check_known


class Details(NamedTuple):
    """What a declaration says beyond its default, title and help."""

    limits: tuple[float, float] | None
    unit: str
    main: bool
    """The dock folds away the other settings."""
    after_fit: bool
    """It acts on a classifier's scores, so changing it needs no new fit."""
    options: tuple[str, ...]


def setting(
    default: Any,
    title: str,
    help: str,
    limits: tuple[float, float] | None = None,
    *,
    unit: str = "",
    main: bool = False,
    after_fit: bool = False,
    options: tuple[str, ...] = (),
) -> Any:
    """Declare a field of a `SettingsGroup`. Controls, `--set`, files and the docs follow it."""
    low, high = limits or (None, None)
    extra = Details(limits, unit, main, after_fit, options)._asdict()
    return Field(default, title=title, description=help, ge=low, le=high, json_schema_extra=extra)


def details(info: FieldInfo) -> Details:
    extra: Any = info.json_schema_extra
    return Details(**extra)


def limits(info: FieldInfo) -> tuple[float, float]:
    """The range of a setting that is a number."""
    low_and_high = details(info).limits
    assert low_and_high is not None
    return low_and_high


def choices(info: FieldInfo) -> tuple[Any, ...]:
    """The values that a setting may take, if they can be listed."""
    is_literal = get_origin(info.annotation) is Literal
    return get_args(info.annotation) if is_literal else details(info).options


class SettingsGroup(BaseModel):
    """Settings that are read together: those of one method, or those that several share."""

    # Most groups only serve as base classes, and never need a validator of their own.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def readers_of(cls, name: str) -> list[str]:
        """The methods that read a setting; empty if it holds whichever is chosen."""
        return []

    def in_use(self) -> dict[str, Any]:
        """The settings that have an effect, by name."""
        return dict(self)


class Method(Protocol):
    @property
    def settings(self) -> type[SettingsGroup]: ...


class MethodChoice(SettingsGroup):
    """A stage's settings: the choice of a method, and through `settings_of` each method's own."""

    methods: ClassVar[Mapping[str, Method]]
    method: str

    @field_validator("method")
    @classmethod
    def _known_method(cls, name: str) -> str:
        check_known([name], cls.methods, "method")
        return name

    @classmethod
    @cache
    def readers_of(cls, name: str) -> list[str]:
        readers = [key for key, one in cls.methods.items() if name in one.settings.model_fields]
        return [] if len(readers) == len(cls.methods) else readers

    def in_use(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self
            if self.method in self.readers_of(name) or not self.readers_of(name)
        }


def settings_of(methods: Mapping[str, Method]) -> list[type[SettingsGroup]]:
    """The base classes that give a stage all its methods' settings, in the methods' order."""
    # pydantic takes the fields of the last base first.
    classes = [method.settings for method in reversed(list(methods.values()))]
    groups = {base for one in classes for base in one.__mro__ if issubclass(base, SettingsGroup)}
    counts = Counter(name for group in groups for name in get_annotations(group))
    if repeated := sorted(name for name, count in counts.items() if count > 1):
        raise TypeError(f"Two methods declare {', '.join(repeated)}; share a base class instead.")
    return classes
