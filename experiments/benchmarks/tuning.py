"""Choosing the peers' settings on validation data."""

import functools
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
    """Climbs from the middle of a peer's grid until no neighbouring point scores higher."""
    grid = GRIDS[system]

    def settings(point: tuple[int, ...]) -> dict[str, Any]:
        chosen = {name: grid[name][place] for name, place in zip(grid, point, strict=True)}
        return {"epochs": EPOCHS[system], **chosen}

    @functools.cache
    def score(point: tuple[int, ...]) -> float:
        inside = all(0 <= p < len(values) for p, values in zip(point, grid.values(), strict=True))
        return validation.run(system, settings(point))["ndcg"] if inside else -1.0

    point = tuple(len(values) // 2 for values in grid.values())
    while True:
        before = point
        for move in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            while score(neighbour := (point[0] + move[0], point[1] + move[1])) > score(point):
                point = neighbour
        if point == before:
            return settings(point)
