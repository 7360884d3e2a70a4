"""PNFRec against its variants on the paper's protocol: `python -m experiments.pnfrec`."""

import dataclasses
import time
from typing import Any

import matplotlib.figure
import pandas as pd
from absl import flags

import recjax as rj
from experiments import launcher, pnfrec_protocol
from recjax.evaluation.comparison import paired_gap

_PUBLISHED = {
    "PNFRec": (0.1716, 0.1041, 0.0724, 0.0484),
    "PNFRec_pn": (0.1677, 0.1024, 0.0644, 0.0467),
    "PNFRec_pc": (0.1612, 0.0921, 0.0760, 0.0435),
    "SASRec_p": (0.1587, 0.0935, 0.0726, 0.0449),
    "SASRec_c": (0.1638, 0.0892, -0.0213, -0.0174),
    "SASRec": (0.1683, 0.0927, -0.0160, -0.0116),
}
_COLUMNS = {
    "hr@10": "HR_p",
    "ndcg@10": "NDCG_p",
    "delta_hr@10": "Delta HR",
    "delta_ndcg@10": "Delta NDCG",
}
_BASELINE = "SASRec_p"

_DATASET = flags.DEFINE_enum(
    "dataset", "ml-1m", ["ml-1m", "ml-20m", "amazon-toys", "kion", "synthetic"], "The data set."
)
_VARIANTS = flags.DEFINE_list("variants", [*_PUBLISHED, "defaults"], "The rows to run.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "How many seeds a row has, from 0.", lower_bound=1)
_EPOCHS = flags.DEFINE_integer("epochs", 12, "The epochs of a run.", lower_bound=1)
_ALPHA = flags.DEFINE_float("alpha", 0.45, "The weight of the dislikes' encoder.")
_BETA = flags.DEFINE_float("beta", 0.25, "The weight of the contrastive loss.")
_SWEEP = flags.DEFINE_list("sweep", ["0", "0.1", "1"], "Other values for each of the two.")
_PAPER_SIZE = flags.DEFINE_bool("paper_size", False, "231 dimensions and the full softmax.")
_READING = flags.DEFINE_enum(
    "reading", "code", ["code", "text"], "The paper's text has cosines and two positional tables."
)
_QUICK = flags.DEFINE_bool("quick", False, "Tiny models on a small synthetic shop, as a trial.")

Run = dict[str, Any]


def variants() -> dict[str, rj.SASRec]:
    """The six rows, as settings of two models, and `rj.PNFRec()` as it comes."""
    shared: dict[str, Any] = {"length": 50, "dropout": 0.1, "tied": True, "epochs": _EPOCHS.value}
    shared |= {"dim": 231, "loss": "softmax"} if _PAPER_SIZE.value else {"dim": 64}
    if _QUICK.value:
        shared |= {"dim": 8, "length": 8, "blocks": 1, "epochs": 1}
    full = rj.PNFRec(alpha=_ALPHA.value, beta=_BETA.value, **shared)
    if _READING.value == "text":
        full = dataclasses.replace(full, similarity="cosine", positions="separate")
    return {
        "PNFRec": full,
        "PNFRec_pn": dataclasses.replace(full, beta=0.0),
        "PNFRec_pc": dataclasses.replace(full, alpha=0.0),
        "SASRec_p": rj.SASRec(**shared),
        "SASRec_c": rj.SASRec(
            events="all_in_training", beta=_BETA.value, similarity="cosine", **shared
        ),
        "SASRec": rj.SASRec(events="all", **shared),
        "defaults": rj.PNFRec(**shared if _QUICK.value else {}),
    }


def _values(runs: list[Run], part: str, targets: str, metric: str) -> pd.DataFrame:
    """Users x seeds."""
    return pd.DataFrame({n: run[part][targets].get(metric, {}) for n, run in enumerate(runs)})


def _cell(values: pd.DataFrame, other: pd.DataFrame | None = None) -> str:
    """A mean, or its paired difference from another, with half of its 95% interval."""
    gap, _, high = paired_gap(values, 0 * values if other is None else other)
    return f"{gap:{'' if other is None else '+'}.4f} ± {high - gap:.4f}"


def _tables(runs: dict[str, list[Run]], published: bool) -> list[str]:
    def row(name: str, targets: str, other: str | None = None) -> list[str]:
        wanted = [(targets, metric) for metric in _COLUMNS]
        wanted += [("all", "recall_disliked@10")] if targets == "every" else []
        return [
            _cell(*(_values(runs[n], "test", *column) for n in (name, other) if n))
            for column in wanted
        ]

    last = {name: row(name, "last") for name in runs}
    for name in set(runs) & set(_PUBLISHED) if published else ():
        last[name] = [f"{c} ({p:.4f})" for c, p in zip(last[name], _PUBLISHED[name], strict=True)]
    header = [*_COLUMNS.values(), "Dislikes in the top 10"]
    tables = [
        launcher.table(
            "Each test user's last event" + " (published)" * published, header[:-1], last
        ),
        launcher.table("Every held-out event", header, {name: row(name, "every") for name in runs}),
    ]
    if _BASELINE in runs and len(runs) > 1:
        gaps = {name: row(name, "every", _BASELINE) for name in runs if name != _BASELINE}
        tables.append(launcher.table(f"Every held-out event, minus {_BASELINE}", header, gaps))
    return tables


def _plot(runs: dict[str, list[Run]]) -> matplotlib.figure.Figure:
    figure = matplotlib.figure.Figure((6.5, 4.2), layout="constrained")
    panel = figure.subplots()
    for name, seeds in runs.items():
        point = [_values(seeds, "test", "every", m).mean().mean() for m in ("delta_hr@10", "hr@10")]
        panel.plot(*point, "o", label=name)
    panel.set(xlabel="Delta HR@10: likes minus dislikes", ylabel="HR@10 of held-out likes")
    figure.legend(loc="outside right upper")
    return figure


def main() -> None:
    launcher.use_platform()
    configs = variants()
    launcher.chosen("variant", _VARIANTS.value, configs)
    values = launcher.numbers("sweep", _SWEEP.value)
    points = [{name: value} for name in ("alpha", "beta") for value in values]
    swept: list[Any] = [dataclasses.replace(configs["PNFRec"], **p) for p in [{}, *points]]  # type: ignore
    data = (
        rj.datasets.synthetic(200, 60, 4000) if _QUICK.value else rj.datasets.load(_DATASET.value)
    )
    parts = pnfrec_protocol.split(data)
    results = launcher.Results("pnfrec")

    def run(label: str, config: rj.SASRec, seed: int) -> Run:
        def work() -> Run:
            began = time.perf_counter()
            model = results.fit(config, parts.train, seed=seed)
            measured: Run = {"seconds": time.perf_counter() - began}
            for name in ("validation", "test"):
                measured[name] = pnfrec_protocol.measure(model, getattr(parts, name))
            return measured

        settings = {"model": type(config).__name__, **dataclasses.asdict(config), "seed": seed}
        settings |= {"data": data.name, "num_events": len(data)}
        return results.run(f"{label}, seed {seed}", settings, work)

    seeds = range(1 if _QUICK.value else _SEEDS.value)
    runs = {name: [run(name, configs[name], seed) for seed in seeds] for name in _VARIANTS.value}
    sizes = (
        f"{name}: {len(p):,} events of {p.num_users:,} users" for name, p in parts._asdict().items()
    )
    tables = [f"# {data.name}\n\n{'; '.join(sizes)}. ± is half of a 95% interval.\n"]
    tables += _tables(runs, data.name == "ml-1m") if runs else []
    if runs:
        results.plot(f"{'quick' if _QUICK.value else _DATASET.value}.png", _plot(runs))
    if points:
        rows = {}
        for config in sorted(set(swept), key=lambda config: (config.beta, config.alpha)):
            label = f"alpha {config.alpha:g}, beta {config.beta:g}"
            found = [run(label, config, 0)]
            rows[label] = [_cell(_values(found, "validation", "every", m)) for m in _COLUMNS]
        tables.append(
            launcher.table("Every validation event, seed 0", list(_COLUMNS.values()), rows)
        )
    results.write(f"{'quick' if _QUICK.value else _DATASET.value}.md", "\n".join(tables))
    print("\n".join(tables))


if __name__ == "__main__":
    launcher.launch(main)
