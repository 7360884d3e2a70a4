"""Refusing a job that is too large, before it takes the memory."""

import contextlib
from pathlib import Path

import psutil

from recjax.errors import UnsuitedDataError

MOST_EVENTS = 2**31 - 2**20
"""A device addresses events, and so ids, with 32 bits."""
MOST_COLUMNS = 20_000


def memory() -> int:
    """The bytes of this machine's memory, or the limit of its container if that is lower."""
    total = psutil.virtual_memory().total
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # versions 2 and 1 of cgroups
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", name).read_text()))
    return total


def check_memory(needed: float, what: str, advice: str) -> None:
    """Refuses `what` if it takes at least `needed` bytes and the machine has fewer."""
    if needed > 2**28 and needed > memory():
        raise UnsuitedDataError(
            f"{what} would take at least {needed / 2**30:,.1f} GiB, and this machine has "
            f"{memory() / 2**30:,.1f}. {advice}"
        )


def check_events(count: int, name: str) -> None:
    if count > MOST_EVENTS:
        raise UnsuitedDataError(f"{name} has {count:,} rows, and the limit is {MOST_EVENTS:,}.")


def check_columns(count: int, name: str) -> None:
    if count > MOST_COLUMNS:
        raise UnsuitedDataError(
            f"{name} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Put labels into "
            "one column of lists, and the numbers of a vector into one column of vectors."
        )


def check_tables(numbers: int) -> None:
    """Refuses tables that memory cannot hold twice, as the start and the end of a fit do."""
    check_memory(8 * numbers, "The model's tables", "Lower dim, or keep fewer users and items.")
