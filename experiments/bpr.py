"""BPR against the baselines of its paper: `python -m experiments.bpr`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib.figure
import numpy as np
from absl import flags

import recjax as rj
from experiments import launcher
from experiments.benchmarks.tuning import climb


class Method(NamedTuple):
    """A model from its settings, the values to search from their middle, and if it has a `dim`."""

    make: Callable[..., Any]
    grid: dict[str, list[Any]]
    sized: bool = True


_PAPER: dict[str, Any] = {"sampler": "uniform", "init": "random", "hardness": 0, "activity": 1}
_PAIRWISE: dict[str, list[Any]] = {
    "regularization": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3],
    "learning_rate": [0.025, 0.05, 0.1, 0.2, 0.4],
}
METHODS = {
    "Most popular": Method(rj.Popular, {}, sized=False),
    "Cosine kNN": Method(
        functools.partial(rj.ItemKNN, shrinkage=0), {"neighbours": [50, 200, 800, 3200]}, False
    ),
    "SVD-MF": Method(rj.SVD, {}),
    "WR-MF": Method(
        rj.WRMF,
        {"alpha": [1, 2, 4, 8, 16, 32, 64], "regularization": [6, 12, 25, 50, 100, 200, 400]},
    ),
    "MMMF": Method(functools.partial(rj.BPR, loss="hinge", **_PAPER), _PAIRWISE),
    "BPR-MF": Method(functools.partial(rj.BPR, **_PAPER), _PAIRWISE),
    "BPR-kNN": Method(functools.partial(rj.BPRkNN, **_PAPER), _PAIRWISE, sized=False),
}
_EPOCHS = {"MMMF": 30, "BPR-MF": 30, "BPR-kNN": 5}

_DATASET = flags.DEFINE_string("dataset", "ml-1m", "A name of rj.datasets.")
_METHODS = flags.DEFINE_list("methods", None, "The rows to run; by default all.")
_DIMS = flags.DEFINE_list("dims", ["8", "16", "32", "64", "128"], "The dimensions.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "How many splits a figure has.", lower_bound=1)
_QUICK = flags.DEFINE_bool("quick", False, "Tiny models on a small synthetic shop, as a trial.")


@functools.cache
def _events() -> rj.Interactions:
    """Every rating as an event, in their 10-core."""
    data = (
        rj.datasets.synthetic(200, 100, 6000) if _QUICK.value else rj.datasets.load(_DATASET.value)
    )
    return rj.k_core(rj.read(data.to_pandas()[["user", "item"]]), 10)


@functools.cache
def split(seed: int | None) -> tuple[rj.Interactions, rj.Interactions]:
    """One random item of each user held out. For tuning, `None` splits the first training part."""
    data = split(0)[0] if seed is None else _events()
    return rj.split.random(data, 1e-7, seed=1000 if seed is None else seed)


def _run(results: launcher.Results, config: Any, seed: int | None, *, curve: bool = False) -> Any:
    """The AUC of one fit or, with `curve`, its epochs and the AUC after each."""

    def work() -> Any:
        train, test = split(seed)

        def auc(model: rj.Recommender) -> dict[str, float]:
            return {"auc": rj.evaluate(model, test)["auc"]}

        try:
            model = results.fit(config, train, seed=seed or 0, watch=auc if curve else None)
        except rj.DivergenceError:
            return [[0, 0.0]] if curve else 0.0
        return model.history[["epoch", "auc"]].to_numpy().tolist() if curve else auc(model)["auc"]

    data = "small shop" if _QUICK.value else _DATASET.value
    settings = {"data": data, "model": repr(config), "seed": seed, "curve": curve}
    return results.run(f"{config}, split {seed}", settings, work)


def _tuned(
    results: launcher.Results, make: Callable[..., Any], grid: Any, start: Any = None
) -> dict[str, Any]:
    start = start or {name: values[len(values) // 2] for name, values in grid.items()}
    if _QUICK.value:
        return start
    return climb(grid, start, lambda point: _run(results, make(**point), None))


def by_dimension(results: launcher.Results, dims: list[int]) -> dict[str, np.ndarray]:
    """Each method's AUC, dimensions x seeds. A search starts where that of the last size ended."""
    found = {}
    for name in launcher.chosen("method", _METHODS.value, METHODS):
        method, point, rows = METHODS[name], None, []
        length = {"epochs": 2 if _QUICK.value else _EPOCHS[name]} if name in _EPOCHS else {}
        for size in [{"dim": dim} for dim in dims] if method.sized else [{}]:
            make = functools.partial(method.make, **length, **size)
            point = _tuned(results, make, method.grid, point)
            seeds = range(1 if _QUICK.value else _SEEDS.value)
            rows.append([_run(results, make(**point), seed) for seed in seeds])
        found[name] = np.broadcast_to(rows, (len(dims), len(rows[0])))
    return found


def by_order(results: launcher.Results) -> dict[str, np.ndarray]:
    """Epochs and AUC of SGD on single triples at 16 dimensions, each order with its own rate."""
    found, epochs = {}, 2 if _QUICK.value else 10
    for order in ("bootstrap", "user"):
        paper = {**_PAPER, "order": order, "optimizer": "sgd", "per_user": 1, "batch_size": 256}
        make = functools.partial(rj.BPR, 16, epochs, **paper)
        grid = _PAIRWISE | {"learning_rate": [0.003, 0.006, 0.0125, 0.025, 0.05, 0.1, 0.2]}
        found[order] = np.array(_run(results, make(**_tuned(results, make, grid)), 0, curve=True))
    return found


def plot(dims: list[int], aucs: dict[str, np.ndarray], orders: dict[str, np.ndarray]) -> Any:
    figure = matplotlib.figure.Figure((10.5, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, values in aucs.items():
        left.plot(dims, values.mean(axis=1), "o-" if METHODS[name].sized else "--", label=name)
    left.set_xscale("log", base=2)
    left.set(xlabel="dimensions", ylabel="AUC")
    for order, curve in orders.items():
        right.plot(*curve[1:].T, "o-", label=order)
    right.set(xlabel="epochs", ylabel="AUC")
    for panel in (left, right):
        panel.legend()
    return figure


def main() -> None:
    launcher.use_platform()
    results = launcher.Results("bpr")
    dims = [2, 4] if _QUICK.value else [int(dim) for dim in launcher.numbers("dims", _DIMS.value)]
    aucs, orders = by_dimension(results, dims), by_order(results)
    rows = {name: [launcher.mean_and_error(x, ".4f") for x in aucs[name]] for name in aucs}
    tables = launcher.table("AUC by dimension", list(map(str, dims)), rows)
    rows = {order: [f"{auc:.4f}" for auc in curve[1:, 1]] for order, curve in orders.items()}
    epochs = [f"{epoch:.0f}" for epoch in orders["bootstrap"][1:, 0]]
    tables += "\n" + launcher.table("AUC by epoch", epochs, rows)
    print(tables)
    results.write("tables.md", tables)
    results.plot("auc.png", plot(dims, aucs, orders))


if __name__ == "__main__":
    launcher.launch(main)
