"""Reporting how far some work has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Told the finished share of some work. It may raise `Cancelled`."""


def no_progress(share: float) -> None:
    """The progress callback of callers who are not watching."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """The progress callback of one step of a longer job."""
    return lambda share: progress(start + share * (end - start))
