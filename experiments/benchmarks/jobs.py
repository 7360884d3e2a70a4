"""What a worker process is given and what it returns. It needs NumPy and SciPy alone."""

import functools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

DIM = 64
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Job(NamedTuple):
    """One fit. It has users x items matrices, and the training events in order, `[n, 2]`."""

    system: str
    settings: dict[str, Any]
    train: sp.csr_matrix
    test: sp.csr_matrix
    events: np.ndarray
    k: int
    serve: bool
    folder: Path


def work(run: Callable[[Job], tuple[np.ndarray, dict[str, Any]]]) -> None:
    """Runs the job on the command line. Writes each user's top items and the measurements."""
    request = json.loads(sys.argv[1])
    folder = request["folder"] = Path(request["folder"])
    train, test = (sp.csr_matrix(sp.load_npz(folder / f"{part}.npz")) for part in ("train", "test"))
    lists, measured = run(
        Job(train=train, test=test, events=np.load(folder / "events.npy"), **request)
    )
    np.save(folder / "lists.npy", lists)
    (folder / "measured.json").write_text(json.dumps(measured))


def as_lists(job: Job, user: Any, rank: Any, item: Any) -> np.ndarray:
    """Columns of recommendations as `[num_users, k]`, with -1 in empty places."""
    lists = np.full((job.train.shape[0], job.k), -1)
    lists[user, rank - 1] = item
    return lists


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    result = function()
    return result, time.perf_counter() - began


def serving_times(
    everyone: Callable[[], Any], evaluate: Callable[[], Any], one: Callable[[int], Any]
) -> dict[str, float]:
    """Median seconds of the serving operations, each after a first call that is not timed."""
    return {
        "recommend_all": warm(lambda _: everyone(), 3),
        "evaluate": warm(lambda _: evaluate(), 3),
        "recommend_one": warm(one, 300),
    }


def warm(function: Callable[[int], Any], repeats: int) -> float:
    """The median seconds of some calls, which get their number, after one that is not timed."""
    times = [timed(functools.partial(function, n))[1] for n in range(repeats + 1)]
    return statistics.median(times[1:])


def peak() -> float:
    """The most GiB that this process has held."""
    if sys.platform == "linux":  # where `getrusage` counts the parent's too
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
    import resource  # not on Windows

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30


def report(measured: dict[str, Any]) -> None:
    """Prints a worker's measurements, with its peak memory unless they have one."""
    print(json.dumps(measured | {"GiB": measured.get("GiB", peak())}))
