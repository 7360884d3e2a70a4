"""Spreading work on the host over its cores. NumPy, SciPy and Arrow compute without the GIL."""

import concurrent.futures
import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import threadpoolctl

COUNT = min(os.cpu_count() or 1, 8)
_WORTH_A_THREAD = 2**18

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


def each(
    run: Callable[[_Part], _Result],
    parts: Sequence[_Part],
    *,
    size: float = math.inf,
    threads: int = COUNT,
) -> list[_Result]:
    """The result of `run` for each part. A job of few elements, `size`, stays in this thread."""
    if len(parts) < 2 or size < _WORTH_A_THREAD:
        return [run(part) for part in parts]
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, parts))


def blocks(costs: np.ndarray, cost: float) -> list[slice]:
    """All rows as runs of about one cost, given that of each row."""
    if costs.sum() <= cost:
        return [slice(0, len(costs))]
    edges = [0, *np.flatnonzero(np.diff(np.cumsum(costs) // cost)) + 1, len(costs)]
    return list(map(slice, edges, edges[1:]))


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small products between other work. BLAS's idle threads would spin on its cores."""
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield
