"""Choosing the peers' settings on validation data."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from experiments.benchmarks.arena import Arena

EPOCHS = {"Cornac BPR": 120, "LightFM WARP": 20, "implicit BPR": 60, "implicit ALS": 6}
GRIDS: dict[str, dict[str, list[float]]] = {
    "Cornac BPR": {
        "l2": [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1],
        "rate": [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4],
    },
    "LightFM WARP": {
        "l2": [3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3],
        "rate": [0.01, 0.025, 0.05, 0.1, 0.2],
    },
    "implicit BPR": {
        "l2": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
        "rate": [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2],
    },
    "implicit ALS": {"alpha": [1, 2, 4, 10, 25, 50, 100], "l2": [3, 10, 30, 50, 100, 200, 400]},
}


def tune(system: str, validation: Arena) -> dict[str, Any]:
    """A peer's best settings by NDCG, from the middle of its grid."""
    grid: dict[str, Any] = {"epochs": [EPOCHS[system]], **GRIDS[system]}
    middle = {name: values[len(values) // 2] for name, values in grid.items()}
    return climb(grid, middle, lambda settings: validation.run(system, settings)["ndcg"])


def climb(
    grid: Mapping[str, Sequence[Any]], start: dict[str, Any], score: Callable[[Any], float]
) -> dict[str, Any]:
    """Moves along one setting at a time until no neighbouring point of the grid scores higher."""
    known = functools.cache(lambda *values: score(dict(zip(grid, values, strict=True))))
    point, before = {name: start[name] for name in grid}, None
    while point != before:
        before = point
        for name, step in itertools.product(grid, (1, -1)):
            while 0 <= (place := grid[name].index(point[name]) + step) < len(grid[name]):
                neighbour = point | {name: grid[name][place]}
                if known(*neighbour.values()) <= known(*point.values()):
                    break
                point = neighbour
    return point
