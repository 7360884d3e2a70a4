"""CDN against its baselines and ablations on the paper's protocol: `python -m experiments.cdn`."""

import dataclasses
import functools
import time
from typing import Any

import pandas as pd
from absl import flags

import recjax as rj
from experiments import cdn_plots, launcher
from recjax.evaluation.comparison import paired_gap

_K = 50
_COLUMNS = ("HR@50", "NDCG@50", "head HR", "tail HR")
_PUBLISHED: dict[str, dict[str, Any]] = {
    "ml-1m": {
        "Two-tower": (24.68, 7.29, 33.83, 10.32),
        "ClassBalance": (20.21, 5.91, 30.20, 5.19),
        "LogQ": (13.37, 3.50, 10.75, 17.30),
        "NDP": (14.72, 4.28, 14.92, 14.41),
        "BBN": (16.18, 4.84, 22.55, 6.19),
        "CDN": (26.75, 7.93, 36.46, 11.51),
        "BDN": (18.35, 5.27, 22.23, 12.26),
        "UDN": (25.55, 7.53, 34.98, 10.77),
        "IDN": (25.85, 7.58, 34.82, 11.79),
        "experts by distribution": (25.89, 7.59, 34.69, 12.09),
        "experts by head and tail": (25.25, 7.48, 34.64, 10.52),
    },
    "bookcrossing": {"Two-tower": (2.32, None, 19.76, 0.72), "CDN": (2.52, None, 21.18, 0.81)},
}
_HEADS = {"ml-1m": 0.2, "bookcrossing": 0.001}
_TUNED = {"ml-1m": {"epochs": 4, "regularization": (0.08, 0.032)}}
_PAIRS = (
    ("CDN", "Two-tower"),
    ("rj.CDN()", "rj.TwoTower()"),
    ("CDN with sampled softmax", "CDN"),
)

_DATASET = flags.DEFINE_enum("dataset", "ml-1m", list(_HEADS), "The data set.")
_VARIANTS = flags.DEFINE_list("variants", None, "The rows; by default all, or the published two.")
_SEEDS = flags.DEFINE_integer("seeds", 5, "How many seeds a row has, from 0.", lower_bound=1)
_SWEEP = flags.DEFINE_list("sweep", None, "Other values of gamma; on ML-1M by default 1,2,3,10.")
_PAPER_SIZE = flags.DEFINE_bool("paper_size", False, "Towers of [256, 128, 64] for 40 epochs.")
_QUICK = flags.DEFINE_bool("quick", False, "Tiny models on a small synthetic shop, as a trial.")

Run = dict[str, Any]


def variants() -> dict[str, Any]:
    """The eleven rows, which are blind to time as in the paper, then other settings of ours."""
    size: dict[str, Any] = {"dim": 8, "epochs": 1} if _QUICK.value else {}
    shared: dict[str, Any] = {"recency": 0.0, "head": _HEADS[_DATASET.value]}
    shared |= _TUNED.get(_DATASET.value, {})
    shared |= {"layers": (256, 128), "epochs": 40} if _PAPER_SIZE.value else size
    return {
        "Two-tower": rj.TwoTower(**shared),
        "ClassBalance": rj.TwoTower(class_balance=0.99, **shared),
        "LogQ": rj.TwoTower(logit_adjustment=1.0, **shared),
        "NDP": rj.TwoTower(second_stage=0.5, **shared),
        "BBN": rj.CDN(experts=None, gamma=1.0, branch="reversed", **shared),
        "CDN": rj.CDN(**shared),
        "BDN": rj.CDN(alpha=0.5, **shared),
        "UDN": rj.CDN(experts=None, **shared),
        "IDN": rj.CDN(alpha=1.0, **shared),
        "experts by distribution": rj.CDN(experts="distributions", **shared),
        "experts by head and tail": rj.CDN(experts="head_tail", **shared),
        "CDN with sampled softmax": rj.CDN(loss="sampled_softmax", **shared),
        "CDN with mixed logits": rj.CDN(mixing="logits", **shared),
        "rj.TwoTower()": rj.TwoTower(**size),
        "rj.CDN()": rj.CDN(**size),
    }


def split(data: rj.Interactions) -> tuple[rj.Interactions, rj.Interactions, rj.Interactions]:
    """Every event a positive. A user's last is the test and the second last the validation.

    Without times, they are two random ones.
    """
    data = dataclasses.replace(data, rating=None, rule=None)

    def one_each(events: rj.Interactions) -> tuple[rj.Interactions, rj.Interactions]:
        if events.time is None:
            return rj.split.random(events, 1e-6)
        return rj.split.leave_last_out(events, ties="row")

    rest, test = one_each(data)
    return *one_each(rest), test


def measure(model: rj.Recommender, test: rj.Interactions) -> Run:
    """Each column's value for each user, in percent, and what the lists are like."""
    report = rj.evaluate(model, test, _K, head=_HEADS[_DATASET.value])
    values = [report.by_user(f"{metric}@{_K}") for metric in ("hr", "ndcg")]
    values += [report.slice(part).by_user(f"hr@{_K}") for part in ("head", "tail")]
    found = {c: (100 * v).rename(str).to_dict() for c, v in zip(_COLUMNS, values, strict=True)}
    return found | {name: report[f"{name}@{_K}"] for name in ("coverage", "gini", "popularity")}


def _values(runs: list[Run], column: str) -> pd.DataFrame:
    """Users x seeds."""
    return pd.DataFrame({seed: run[column] for seed, run in enumerate(runs)})


def _row(runs: list[Run], published: Any = None) -> list[str]:
    cells = [launcher.mean_and_error(_values(runs, column).mean(), ".2f") for column in _COLUMNS]
    known = zip(cells, published or [None] * len(cells), strict=True)
    cells = [cell if figure is None else f"{cell} ({figure:.2f})" for cell, figure in known]
    means = pd.DataFrame(runs).mean(numeric_only=True)
    return [*cells, *(f"{means[name]:.4g}" for name in ("coverage", "gini", "popularity"))]


def _gaps(first: list[Run], second: list[Run]) -> list[str]:
    gaps = (paired_gap(_values(first, column), _values(second, column)) for column in _COLUMNS)
    return [f"{gap:+.2f} ({low:+.2f} to {high:+.2f})" for gap, low, high in gaps]


def main() -> None:
    launcher.use_platform()
    configs, name, quick = variants(), _DATASET.value, _QUICK.value
    small = name == "ml-1m"
    names = launcher.chosen(
        "variant", _VARIANTS.value or (None if small else [*_PUBLISHED[name]]), configs
    )
    sweep = ["1", "2", "3", "10"] * small if _SWEEP.value is None else _SWEEP.value
    swept = {
        g: dataclasses.replace(configs["CDN"], gamma=g) for g in launcher.numbers("sweep", sweep)
    }
    data = rj.datasets.synthetic(200, 150, 4000) if quick else rj.datasets.load(name)
    train, validation, test = split(data)
    results, seeds = launcher.Results("cdn"), range(1 if quick else _SEEDS.value)

    def runs(label: str, config: rj.TwoTower) -> list[Run]:
        def work(seed: int) -> Run:
            began = time.perf_counter()
            model = results.fit(config, train, seed=seed)
            seconds = time.perf_counter() - began
            if config == configs["CDN"] and seed == 0:
                results.plot(f"{'quick' if quick else name}-gate.png", cdn_plots.gate(model))
                if small:
                    figure = cdn_plots.tail_items(model, train, _HEADS[name])
                    results.plot(f"{'quick' if quick else name}-tail.png", figure)
            return measure(model.with_history(validation), test) | {"seconds": seconds}

        settings = {"model": type(config).__name__, **dataclasses.asdict(config), "data": data.name}
        return [
            results.run(f"{label}, seed {n}", settings | {"seed": n}, functools.partial(work, n))
            for n in seeds
        ]

    found = {label: runs(label, configs[label]) for label in names}
    published, header = (
        {} if quick else _PUBLISHED[name],
        [*_COLUMNS, "Coverage", "Gini", "Popularity"],
    )
    rows = {label: _row(found[label], published.get(label)) for label in names}
    sections = [
        f"# {data.name}\n\nPercent: mean ± standard error of {len(seeds)} seeds (published).\n",
        launcher.table("Variants", header, rows),
    ]
    gaps = {f"{a} minus {b}": _gaps(found[a], found[b]) for a, b in _PAIRS if {a, b} <= set(found)}
    if gaps:
        sections.append(launcher.table("Paired differences (95% intervals)", [*_COLUMNS], gaps))
    if swept:
        swept[5.0] = configs["CDN"]
        rows = {f"{g:g}": _row(runs(f"gamma {g:g}", swept[g])) for g in sorted(swept)}
        sections.append(launcher.table("Gamma", header, rows))
    results.write(f"{'quick' if quick else name}.md", "\n".join(sections))
    print("\n".join(sections))


if __name__ == "__main__":
    launcher.launch(main)
