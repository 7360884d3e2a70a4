"""Every sampler, from a random start: `python -m experiments.adaptive_sampling`."""

import dataclasses
import itertools
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from absl import flags

import recjax as rj
from experiments import launcher
from experiments.benchmarks.tuning import climb

_MODELS = {"MF": rj.BPR, "FM": rj.FM}
_RANKED = {
    "geometric": rj.samplers.Geometric,
    "rank_mixture": rj.samplers.RankMixture,
    "adaptive": rj.samplers.Adaptive,
}
_STARTS: dict[str, dict[str, float]] = {
    "uniform": {"learning_rate": 0.1, "regularization": 0.005},
    "popularity": {"learning_rate": 0.1, "regularization": 0.005},
    "geometric": {"learning_rate": 0.1, "regularization": 0.01, "mean_rank": 13_500},
    "rank_mixture": {"learning_rate": 0.1, "regularization": 0.02, "mean_rank": 1500},
    "adaptive": {"learning_rate": 0.1, "regularization": 0.02, "mean_rank": 1500},
}
_GRID: dict[str, list[Any]] = {
    "learning_rate": [0.006, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8],
    "regularization": [0.0003, 0.0006, 0.00125, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16],
    "mean_rank": [55, 170, 500, 1500, 4500, 13_500, 40_000],
}
_METRICS = {"map": "MAP@1000", "hlu": "half-life utility", "magnitude": "gradient magnitude"}
_MOST_USERS = 5000

_DATASETS = flags.DEFINE_list("datasets", ["ml-1m", "gowalla"], "Names of rj.datasets.")
_MODEL_NAMES = flags.DEFINE_list("models", None, "MF, FM or both.")
_SAMPLERS = flags.DEFINE_list("samplers", None, "The samplers to run; by default all.")
_EPOCHS = flags.DEFINE_integer("epochs", 40, "The longest fit; uniform has 5 times.", lower_bound=1)
_SCORES = flags.DEFINE_float("exact_scores", 6e9, "The scores that an exact fit may compute.")
_QUICK = flags.DEFINE_bool("quick", False, "Tiny models on a small synthetic shop, as a trial.")


@dataclasses.dataclass
class Study:
    """The fits of one model on one split."""

    results: launcher.Results
    name: str
    model: str
    parts: tuple[rj.Interactions, rj.Interactions]

    def fit(self, sampler: str, point: dict[str, Any], epochs: int, *, tuning: bool = False) -> Any:
        """One whole fit on single triples. Tuning holds out a fifth of the training part."""
        settings: dict[str, Any] = {"dim": 4 if _QUICK.value else 64, "epochs": epochs, **point}
        record = {"data": self.name, "model": self.model, "sampler": sampler, "tuning": tuning}

        def work() -> dict[str, float]:
            train, test = rj.split.random(self.parts[0], seed=1) if tuning else self.parts
            paper = {"init": "random", "optimizer": "sgd", "per_user": 1, "activity": 1, **settings}
            drawn: Any = _RANKED[sampler](paper.pop("mean_rank")) if sampler in _RANKED else sampler
            try:
                model = self.results.fit(
                    _MODELS[self.model](sampler=drawn, **paper), train, watch=_nothing
                )
            except rj.DivergenceError:
                return dict.fromkeys(["updates", "seconds", *_METRICS], 0.0)
            users = np.random.default_rng(0).permutation(test.num_users) < _MOST_USERS
            report, history = rj.evaluate(model, test.take(users[test.user]), 1000), model.history
            return {
                "updates": epochs * model.popularity.sum().item(),
                "seconds": history["seconds"].iloc[-1] - history["seconds"].iloc[0],
                "map": report["map@1000"],
                "hlu": 0 if tuning else report["hlu"],
                "magnitude": history["gradient_magnitude"].iloc[-1],
            }

        return self.results.run(f"{record} {settings}", record | settings, work)

    def curve(self, sampler: str, start: dict[str, Any]) -> tuple[dict[str, Any], pd.DataFrame]:
        """The settings that are best at half of the longest fit, and fits of doubling lengths."""
        longest = (2 if _QUICK.value else _EPOCHS.value) * (5 if sampler == "uniform" else 1)
        if sampler == "adaptive":
            affordable = int(_SCORES.value / len(self.parts[0]) / self.parts[0].num_items)
            longest = min(longest, max(affordable, 1))
        point = start
        if longest > 1 and not _QUICK.value:
            grid = {name: _GRID[name] for name in start}
            point = climb(
                grid, start, lambda p: self.fit(sampler, p, longest // 2, tuning=True)["map"]
            )
        lengths = sorted({longest >> n for n in range(6 if sampler == "uniform" else 4)} - {0})
        return point, pd.DataFrame([self.fit(sampler, point, n) for n in lengths], lengths)


def _without_text(data: rj.Interactions) -> rj.Interactions:
    """The words of titles would be most of an FM's cost."""
    fields = {role: tuple(f for f in data.fields[role] if f.type != "text") for role in data.fields}
    return dataclasses.replace(data, fields=fields)


def _nothing(model: rj.Recommender) -> None:
    """A watched fit has a row for epoch 0, which marks the end of compilation."""


def summary(title: str, points: dict[str, Any], curves: dict[str, pd.DataFrame]) -> str:
    """Each sampler's best fit, and its shortest that reaches uniform's best MAP."""
    uniform, rows = curves.get("uniform"), {}
    for sampler, curve in curves.items():
        best, reached = curve.loc[curve["map"].idxmax()], "-"
        if uniform is not None and len(enough := curve[curve["map"] >= uniform["map"].max()]):
            reached = f"{enough.index[0]} of {uniform['map'].idxmax()}"
        rows[sampler] = [
            ", ".join(f"{value:g}" for value in points[sampler].values()),
            str(best.name),
            *(f"{best[metric]:.4f}" for metric in _METRICS),
            f"{1e9 * curve['seconds'].sum() / max(curve['updates'].sum(), 1):,.0f}",
            reached,
        ]
    header = ["Rate, L2, mean rank", "Epochs", *_METRICS.values(), "ns an update"]
    return launcher.table(title, [*header, "Epochs to uniform's best"], rows)


def plot(title: str, curves: dict[str, pd.DataFrame]) -> matplotlib.figure.Figure:
    figure = matplotlib.figure.Figure((11, 6), layout="constrained")
    axes = itertools.product(("updates", "seconds"), _METRICS)
    for panel, (cost, metric) in zip(figure.subplots(2, 3).flat, axes, strict=True):
        for sampler, curve in curves.items():
            panel.plot(curve[cost], curve[metric], "o-", label=sampler, markersize=3)
        panel.set(xscale="log", xlabel=cost, ylabel=_METRICS[metric])
    figure.axes[0].legend()
    figure.suptitle(f"{title}. Each point is a whole fit.")
    return figure


def main() -> None:
    launcher.use_platform()
    results, tables = launcher.Results("adaptive_sampling"), []
    models = launcher.chosen("model", _MODEL_NAMES.value, _MODELS)
    samplers = launcher.chosen("sampler", _SAMPLERS.value, _STARTS)
    for name in ["small shop"] if _QUICK.value else _DATASETS.value:
        if _QUICK.value:
            parts = rj.split.random(rj.datasets.synthetic(200, 200, 5000))
        else:
            train, test = rj.datasets.load_split(name)
            parts = (_without_text(train), test)
        points = dict(_STARTS)  # the second model's search starts where the first one's ended
        for model in models:
            study, curves = Study(results, name, model, parts), {}
            for sampler in samplers:
                # Where it can afford no search, the exact sampler keeps its approximation's point.
                start = points["rank_mixture" if sampler == "adaptive" else sampler]
                points[sampler], curves[sampler] = study.curve(sampler, start)
            tables.append(summary(f"{name}, {model}", points, curves))
            print(tables[-1], flush=True)
            results.plot(f"{name}-{model}.png", plot(f"{name}, {model}", curves))
    results.write("tables.md", "\n".join(tables))


if __name__ == "__main__":
    launcher.launch(main)
