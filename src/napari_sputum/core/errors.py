"""The errors that users are meant to read."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path


class InputError(ValueError):
    """Something the user supplied cannot be used; the message names the cause.

    Examples
    --------
    >>> try:
    ...     sputum.analyze("field.png", pixel_size=25)
    ... except sputum.InputError as error:
    ...     print(error)
    A pixel size of 25 µm is outside 0.05 to 2 µm.
    """


class NotAStain(InputError):
    """An image is grey or fluorescent, and so for other programs to open."""


class NeedsLabels(InputError):
    """The ground truth at hand is not of the kind, or the amount, that something needs."""


class Cancelled(Exception):
    """Raised by a progress callback to abandon the work that called it."""


REFUSALS = (InputError, OSError, MemoryError)
"""Errors that are no fault of the code, and so get a message and no traceback."""


def check_known(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Raise an `InputError` that names all the unknown ones, and the choices."""
    if unknown := [f"'{name}'" for name in dict.fromkeys(names) if name not in known]:
        raise InputError(
            f"There is no {what} {' or '.join(unknown)}; choose from {', '.join(known)}."
        )


def explain(error: BaseException) -> str:
    """One line that names the cause of an error."""
    from pydantic import ValidationError

    if isinstance(error, ValidationError):
        return "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
            for problem in error.errors()[:3]
        ).replace("Value error, ", "")
    if isinstance(error, JSONDecodeError):
        return f"it is not valid JSON ({error})"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, KeyError):
        return f"{error} is missing"
    # A file's name may not be UTF-8.
    return str(error).encode(errors="backslashreplace").decode() or type(error).__name__


@contextmanager
def reading(path: Path | str, what: str) -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read; decoders raise all sorts."""
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:
        if isinstance(error, InputError) and str(path) in str(error):
            raise
        cause = explain(error)
        is_plain = isinstance(error, InputError | MemoryError) or getattr(error, "errno", None)
        if what == "image" and not is_plain:  # a decoder's own words mean little to most people
            cause = f"it is damaged, truncated or of another format ({cause})"
        kind = NotAStain if isinstance(error, NotAStain) else InputError
        raise kind(f"Cannot read the {what} {path}: {cause}") from error
