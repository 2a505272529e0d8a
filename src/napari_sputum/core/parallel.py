"""The way loops are compiled and spread over cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def compiled(function: Function) -> Function:
    """Compile on first use. Releasing the GIL keeps the window alive and lets threads help."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing(function: Function) -> Function:
    """`compiled`, for loops whose sums may be reordered so that they run on vectors."""
    options = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **options)(function))


def core_count() -> int:
    """Cores that this process may use; batch workers are each given their share."""
    return int(os.environ.get("NAPARI_SPUTUM_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), "sputum-core")


def in_parallel(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """Map over threads. Not re-entrant. (numba's own pool aborts under two callers.)"""
    return list(_threads().map(function, items))


def bands(length: int) -> list[slice]:
    """`range(length)` cut into one run for each core."""
    step = max(1, -(-length // core_count()))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
