"""The baselines, fold-in and the samplers' cost: `python -m experiments.benchmarks.baselines`."""

import dataclasses
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

import recjax as rj
from experiments import launcher
from experiments.benchmarks import arena, tuning

_ALS, _KNN = "implicit ALS", "implicit cosine"
_PARTS = ("peers", "samplers", "fold_in", "defaults")

_DATASETS = flags.DEFINE_list("datasets", ["ml-1m", "gowalla"], "Names of rj.datasets.")
_OTHERS = flags.DEFINE_list("untuned", ["amazon-toys", "ml-latest-small"], "Sets for defaults.")
_CHOSEN = flags.DEFINE_list("parts", None, f"Any of {', '.join(_PARTS)}; by default all.")
_PYTHON = flags.DEFINE_string("peers_python", None, "A Python with the peers; else one is set up.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Runs of each timed fit.", lower_bound=1)
_QUICK = flags.DEFINE_bool("quick", False, "A small synthetic shop and no peers, as a trial.")


def _split(name: str) -> tuple[rj.Interactions, rj.Interactions]:
    if _QUICK.value:
        return rj.split.random(rj.datasets.synthetic(200, 200, 5000).likes())
    return rj.datasets.load_split(name)


def peers(name: str, k: int, results: launcher.Results) -> str:
    """WRMF, ItemKNN and EASE with default settings, beside implicit's tuned ALS and cosine kNN."""
    python = _PYTHON.value or arena.peers_environment(
        arena.ROOT / ".venv-peers", "requirements.txt"
    )
    train, test = _split(name)
    with tempfile.TemporaryDirectory() as scratch:
        testing, validation = (
            arena.Arena(Path(scratch, str(n)), parts, k, Path(python).absolute(), results)
            for n, parts in enumerate([(train, test), rj.split.random(train, seed=1)])
        )
        stored = json.loads(Path(__file__).with_name("tuned.json").read_text()).get(name, {})
        als = stored.get(_ALS) or tuning.tune(_ALS, validation)
        grid = {"neighbours": [10, 20, 50, 100, 200, 400]}
        knn = tuning.climb(grid, {"neighbours": 100}, lambda s: validation.run(_KNN, s)["ndcg"])
        jobs: list[tuple[str, dict[str, Any]]] = [
            (_ALS, als | {"epochs": n}) for n in (3, 4, 6, 10)
        ]
        jobs += [("recjax WRMF", {"epochs": n}) for n in (1, 2, 3, 6)]
        jobs += [(_KNN, {"neighbours": 20}), (_KNN, knn), ("recjax ItemKNN", {})]
        jobs += [("recjax EASE", {})] * (train.num_items <= rj.EASE().max_items)
        runs = [
            testing.run(system, settings, repeat=repeat) | {"name": f"{system} {settings}"}
            for repeat in range(_REPEATS.value)
            for system, settings in jobs
        ]
    columns = ["ndcg", "seconds", "compiled_seconds", "recommend_all"]
    medians = pd.DataFrame(runs).groupby("name", sort=False)[columns].median()
    rows = {job: [f"{value:.4f}" for value in row] for job, row in medians.iterrows()}
    return launcher.table(name, [f"NDCG@{k}", "Fit", "Fit again", "All lists"], rows)


def samplers(name: str, k: int, results: launcher.Results) -> str:
    """Nanoseconds an update on single triples, once compiled. The samplers take turns."""
    train = _split(name)[0]
    config = rj.BPR(epochs=41, init="random", optimizer="sgd", per_user=(1, 1), activity=1)

    def cost(sampler: str) -> float:
        model = rj.fit(dataclasses.replace(config, sampler=sampler), train)
        return 1e9 * model.history["seconds"].diff().mean() / model.popularity.sum()

    names = ("uniform", "popularity", "geometric", "rank_mixture")
    costs = results.run(
        f"samplers on {name}",
        {"part": "samplers", "data": train.name},
        lambda: [list(map(cost, names)) for _ in range(_REPEATS.value)],
    )
    medians = [f"{statistics.median(column):.0f}" for column in zip(*costs, strict=True)]
    return launcher.table(f"{name}, nanoseconds an update", list(names), {"MF": medians})


def fold_in(name: str, k: int, results: launcher.Results) -> str:
    """A tenth of the users, trained on or else given only as events after the fit."""
    train, test = _split(name)
    rest, held = rj.split.cold_users(train, 0.1)
    test = test.take(np.isin(test.users.ids, held.users.ids)[test.user])

    def scores() -> list[float]:
        trained = rj.evaluate(rj.fit(rj.BPR(), train), test, k)
        folded = rj.evaluate(rj.fit(rj.BPR(), rest), test, k, history=held)
        return [report[f"ndcg@{k}"] for report in (trained, folded)]

    both = results.run(f"fold-in on {name}", {"part": "fold_in", "data": train.name}, scores)
    row = [f"{value:.4f}" for value in (*both, both[1] / both[0])]
    return launcher.table(f"{name}, NDCG@{k}", ["Trained on", "Folded in", "Share"], {"BPR": row})


def defaults(name: str, k: int, results: launcher.Results) -> str:
    """Every model that needs no times, with no arguments, on a random fifth of all events."""
    train, test = _split(name) if _QUICK.value else rj.split.random(rj.datasets.load(name))
    configs = [rj.Popular(), rj.ItemKNN(), rj.SVD(), rj.WRMF(), rj.EASE()]
    rows = {}
    for config in [*configs, rj.BPR(), rj.BPR(loss="hinge"), rj.BPRkNN(), rj.FM()]:

        def score(config: Any = config) -> float:
            return rj.evaluate(rj.fit(config, train), test, k)[f"ndcg@{k}"]

        label = "MMMF" if config == rj.BPR(loss="hinge") else type(config).__name__
        found = results.run(label, {"data": train.name, "model": repr(config)}, score)
        rows[label] = [f"{found:.4f}"]
    return launcher.table(name, [f"NDCG@{k}"], rows)


def main() -> None:
    launcher.use_platform()
    results, tables = launcher.Results("baselines"), []
    for part in (peers, samplers, fold_in, defaults)[int(_QUICK.value) :]:
        if part.__name__ in launcher.chosen("part", _CHOSEN.value, _PARTS):
            names = _OTHERS.value if part is defaults else _DATASETS.value
            for name in ["small shop"] if _QUICK.value else names:
                tables.append(part(name, 20 if name == "gowalla" else 10, results))
                print(tables[-1], flush=True)
    results.write("tables.md", "\n".join(tables))


if __name__ == "__main__":
    launcher.launch(main)
