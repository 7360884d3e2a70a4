"""Hybrid against every model, and without each part: `python -m experiments.hybrid`."""

import dataclasses
import time
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from absl import flags

import recjax as rj
from experiments import launcher
from recjax.evaluation.comparison import paired_gap

Run = dict[str, Any]
_PARTS: dict[str, dict[str, Any]] = {
    "without features": {"features": False},
    "without the gate": {"gate": False},
    "without cold sampling": {"cold_share": 0.0},
    "uniform negatives": {"sampler": "uniform"},
    "with the rebalanced branch": {"rebalancing": 0.2},
    "without reading dislikes": {"events": "likes"},
    "without the contrastive loss": {"beta": 0.0},
    "without aversion": {"aversion": 0.0},
}
_OF_DISLIKES = tuple(_PARTS)[-3:]
_RIVALS = [
    kind.__name__ for kind in rj.models.MODELS.values() if kind not in (rj.Hybrid, rj.BuyAgain)
]
_PROBED = 500
_TAIL_SHARES = (0.0, 0.3, 0.5, 0.7)

_DATASETS = flags.DEFINE_list("datasets", ["ml-1m", "amazon-beauty", "amazon-toys"], "Named sets.")
_VARIANTS = flags.DEFINE_list("variants", None, "The rows besides Hybrid; by default all.")
_COLD = flags.DEFINE_list("cold", ["ACCM", "Popular"], "The rows of the cold test; empty for none.")
_SEEDS = flags.DEFINE_integer("seeds", 1, "How many fits a figure has.", lower_bound=1)
_QUICK = flags.DEFINE_bool("quick", False, "Tiny models on a small synthetic shop, as a trial.")


def _config(name: str) -> Any:
    config: Any = rj.Hybrid(**_PARTS[name]) if name in _PARTS else getattr(rj, name)()
    return (
        dataclasses.replace(config, epochs=1)
        if _QUICK.value and hasattr(config, "epochs")
        else config
    )


def last_events(model: rj.Recommender, test: rj.Interactions) -> Run:
    """Each user's values on their last event."""
    report = rj.evaluate(model, test)
    found = {"HR@10": report.by_user("hr@10"), "NDCG@10": report.by_user("ndcg@10")}
    found["Tail HR@10"] = report.slice("tail").by_user("hr@10")
    if "hr_disliked@10" in report:
        found["Dislikes in the top 10"] = report.by_user("hr_disliked@10")
    return {name: values.tolist() for name, values in found.items()}


def cold_parts(data: rj.Interactions) -> tuple[rj.Interactions, dict[str, rj.Interactions]]:
    """Without a tenth of the items, nor of the users if they have features; and their events."""
    tests = {}
    if data.user_features is not None:
        data, tests["New users"] = rj.split.cold_users(data, 0.1)
    train, tests["New items"] = rj.split.cold_items(data, 0.1)
    return train, tests


def cold_events(model: rj.Recommender, tests: dict[str, rj.Interactions]) -> Run:
    """NDCG on all held-out likes. New items are ranked among themselves."""
    found = {}
    for name, test in tests.items():
        if name == "New users" or model.content:
            report = rj.evaluate(model, test, allow=test.items.ids if name == "New items" else None)
            found[f"{name}, NDCG@10"] = report.by_user("ndcg@10").tolist()
    return found


def fresh_dislike(model: rj.Recommender, judge: rj.Recommender) -> list[float]:
    """How many of the ten items most like a user's first stay in the top 50, if it is disliked.

    Each value is that count minus the one without the event. Another model judges what is alike.
    """
    assert model.rule is not None
    before = model.recommend(model.users.ids[model.trained][:_PROBED], 51)
    first = before[before["rank"] == 1][["user", "item"]]
    first = first[first["item"].isin(judge.items.ids)]
    alike = first.merge(judge.similar_items(first["item"].unique()), on="item")
    after = model.recommend_for(first.assign(rating=model.rule.like - 1), 50)
    counts = [
        lists.merge(alike, left_on=["user", "item"], right_on=["user", "similar"])[
            "user"
        ].value_counts()
        for lists in (after, before)
    ]
    return counts[0].sub(counts[1], fill_value=0).reindex(first["user"], fill_value=0).tolist()


def _table(title: str, runs: dict[str, list[Run]]) -> str:
    """Means, each with its paired difference from Hybrid and half of that one's 95% interval."""
    header = [name for name, values in runs["Hybrid"][0].items() if isinstance(values, list)]

    def values(name: str, column: str) -> pd.DataFrame:
        return pd.DataFrame([run[column] for run in runs[name]]).T

    def cell(name: str, column: str) -> str:
        if column not in runs[name][0]:
            return "-"
        gap, _, high = paired_gap(values(name, column), values("Hybrid", column))
        mean = f"{values(name, column).mean().mean():.4f}"
        return mean if name == "Hybrid" else f"{mean} ({gap:+.4f} ± {high - gap:.4f})"

    seconds = {name: np.mean([run["seconds"] for run in runs[name]]) for name in runs}
    rows = {name: [*(cell(name, c) for c in header), f"{seconds[name]:.0f}"] for name in runs}
    return launcher.table(title, [*header, "Seconds"], rows)


def _plot(runs: dict[str, list[Run]]) -> matplotlib.figure.Figure:
    figure = matplotlib.figure.Figure((7.5, 4.2), layout="constrained")
    panel = figure.subplots()
    for name, (run, *_) in runs.items():
        if name not in _PARTS:
            style = {"color": "black"} if name == "Hybrid" else {"alpha": 0.8}
            panel.plot(*np.transpose(list(run["trade"].values())), "o-", label=name, **style)
    panel.set(xlabel="share of the lists from the tail, as tail_share rises", ylabel="NDCG@10")
    figure.legend(loc="outside right upper")
    return figure


def study(data: rj.Interactions, results: launcher.Results) -> list[str]:
    """The tables of one data set."""
    train, test = rj.split.leave_last_out(data, ties="row")
    cold_train, cold_tests = cold_parts(data)

    def run(name: str, seed: int, cold: bool) -> Run:
        def work() -> Run:
            began = time.perf_counter()
            model = results.fit(_config(name), cold_train if cold else train, seed=seed)
            found: Run = {"seconds": time.perf_counter() - began}
            if cold:
                return found | cold_events(model, cold_tests)
            found |= last_events(model, test)
            if model.rule and model.timeline is not None:
                found["Alike items, after a dislike"] = fresh_dislike(
                    model, rj.fit(rj.ItemKNN(), train)
                )
            reports = {share: rj.evaluate(model, test, tail_share=share) for share in _TAIL_SHARES}
            return found | {
                "trade": {s: [r["tail_share@10"], r["ndcg@10"]] for s, r in reports.items()}
            }

        settings = {"data": data.name, "model": repr(_config(name)), "seed": seed, "cold": cold}
        return results.run(f"{data.name}, {name}, seed {seed}{', cold' * cold}", settings, work)

    usual = ["SASRec", "without features"] if _QUICK.value else None
    names = launcher.chosen("variant", _VARIANTS.value or usual, [*_RIVALS, *_PARTS])
    names = [name for name in names if data.rule or name not in ("PNFRec", *_OF_DISLIKES)]
    seeds = range(_SEEDS.value)
    runs = {name: [run(name, seed, False) for seed in seeds] for name in ["Hybrid", *names]}
    tables = [_table(f"{data.name}, each user's last event", runs)]
    results.plot(f"{data.name}.png", _plot(runs))
    if _COLD.value:
        names = ["Hybrid", *launcher.chosen("variant", _COLD.value, [*_RIVALS, *_PARTS])]
        tables.append(
            _table(f"{data.name}, cold", {n: [run(n, s, True) for s in seeds] for n in names})
        )
    return tables


def main() -> None:
    launcher.use_platform()
    results, tables = launcher.Results("hybrid"), []
    for name in ["synthetic"] if _QUICK.value else _DATASETS.value:
        data = rj.datasets.synthetic(200, 100, 4000) if _QUICK.value else rj.datasets.load(name)
        found = study(data, results)
        print(*found, sep="\n", flush=True)
        tables += found
    results.write("tables.md", "\n".join(tables))


if __name__ == "__main__":
    launcher.launch(main)
