"""ACCM against its variants on rating prediction: `python -m experiments.accm`."""

import dataclasses
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from absl import flags

import recjax as rj
from experiments import accm_protocol, launcher
from experiments.benchmarks.tuning import climb

_MF = "Biased MF"
_CLAIMS = ("result-level attention", "attention set", "no cold sampling", _MF)
_GRID: dict[str, list[Any]] = {
    "regularization": [0.05, 0.07, 0.1, 0.14, 0.2, 0.28],
    "learning_rate": [0.025, 0.05, 0.1, 0.2, 0.4],
    "epochs": [10, 20, 40, 80],
}
_START = {"regularization": 0.1, "learning_rate": 0.1, "epochs": 20}
_SPLITS = {"paper": accm_protocol.paper_split, "held out": accm_protocol.held_out_split}

_VARIANTS = flags.DEFINE_list("variants", None, "The rows to run; by default all.")
_SEEDS = flags.DEFINE_integer("seeds", 5, "How many splits and fits a row has.", lower_bound=1)
_SWEEP = flags.DEFINE_list("sweep", ["0.05", "0.2", "0.3", "0.5"], "Other cold shares.")
_QUICK = flags.DEFINE_bool("quick", False, "Tiny models on a small synthetic shop, as a trial.")


def variants() -> dict[str, rj.ACCM]:
    """Every row, as settings of one model. The biased MF's are tuned before it runs."""
    size: dict[str, Any] = {"dim": 8, "epochs": 2} if _QUICK.value else {}
    changes: dict[str, dict[str, Any]] = {
        "ACCM": {},
        "result-level attention": {"fusion": "result"},
        "attention set": {"cold_training": "attention_set"},
        "no cold sampling": {"cold_share": 0.0},
        "three losses": {"auxiliary": 1.0},
        "CF only": {"fusion": "id"},
        "CB only": {"fusion": "content"},
        _MF: {"fusion": "id"},
    }
    paper = {"loss": "squared_error", "cold_share": 0.1, **size}
    return {name: rj.ACCM(**paper | change) for name, change in changes.items()}


def measure(
    results: launcher.Results, config: rj.ACCM, parts: accm_protocol.Parts, seed: int
) -> dict[str, Any]:
    """One fit's RMSE on each part, and the id weight and event count of every user and item."""
    model = results.fit(config, parts.train, validation=parts.validation, seed=seed)
    tests = {"validation": parts.validation, **parts.tests}
    attention = {}
    for side in ("user", "item"):
        weights, counts = model.id_weights(side), parts.train.to_pandas()[side].value_counts()
        attention[side] = [counts.reindex(weights.index, fill_value=0).tolist(), weights.tolist()]
    errors = {name: _rmse(model, test) for name, test in tests.items()}
    return {"rmse": errors, "attention": attention}


def _rmse(model: rj.Recommender, test: rj.Interactions) -> float:
    if (model.items.rows(test.items.ids) >= 0).any():
        return rj.evaluate(model, test)["rmse"]
    # `evaluate` refuses a test in which a model knows no item, as the CF-only ones do not here.
    frame = test.to_pandas()
    errors = model.predict(frame["user"], frame["item"]) - frame["rating"]
    return float(np.sqrt(np.mean(errors**2)))


def _rows(errors: dict[Any, pd.DataFrame], sign: str = "") -> dict[Any, list[str]]:
    return {
        name: [launcher.mean_and_error(table[test], f"{sign}.4f") for test in table]
        for name, table in errors.items()
    }


def _plot(attention: dict[str, list[list[float]]]) -> matplotlib.figure.Figure:
    figure = matplotlib.figure.Figure((9, 3.6), layout="constrained")
    for panel, (side, (counts, weights)) in zip(
        figure.subplots(1, 2), attention.items(), strict=True
    ):
        panel.scatter(counts, weights, 8, alpha=0.3, linewidths=0)
        bins = pd.Series(weights).groupby(np.ceil(np.log2(np.add(counts, 1)))).mean()
        panel.plot(np.floor(2 ** (bins.index - 0.5)), bins, "o-", color="black", label="mean")
        panel.set_xscale("symlog", linthresh=1)
        panel.set(xlabel=f"training events of the {side}", ylabel="attention on the id")
        panel.set_xlim(left=-0.3)
        panel.legend()
    return figure


def main() -> None:
    launcher.use_platform()
    configs = variants()
    names = launcher.chosen("variant", _VARIANTS.value, configs)
    shares = launcher.numbers("sweep", _SWEEP.value)
    swept = {share: dataclasses.replace(configs["ACCM"], cold_share=share) for share in shares}
    if _QUICK.value:
        data = rj.datasets.synthetic(200, 60, 4000)
    else:
        data = accm_protocol.with_paper_fields(rj.datasets.load("ml-100k"))
    results, seeds = launcher.Results("accm"), range(1 if _QUICK.value else _SEEDS.value)

    def run(label: object, config: rj.ACCM, split: str, seed: int) -> dict[str, Any]:
        settings = {**dataclasses.asdict(config), "data": data.name, "split": split, "seed": seed}
        return results.run(
            f"{label}, {split} split, seed {seed}",
            settings,
            lambda: measure(results, config, _SPLITS[split](data, seed), seed),
        )

    def errors(label: object, config: rj.ACCM, splits: Any = _SPLITS) -> pd.DataFrame:
        """Seeds x tests."""
        tables = [pd.DataFrame([run(label, config, s, n)["rmse"] for n in seeds]) for s in splits]
        return pd.concat(tables, axis=1).drop(columns="validation")

    def validated(settings: dict[str, Any]) -> float:
        config = dataclasses.replace(configs[_MF], **settings)
        return -run("tuning", config, "paper", 0)["rmse"]["validation"]

    sections = [f"# {data.name}\n\nRMSE: mean ± standard error of {len(seeds)} seeds.\n"]
    if _MF in names and not _QUICK.value:
        tuned = climb(_GRID, _START, validated)
        configs[_MF] = dataclasses.replace(configs[_MF], **tuned)
        sections.append(f"The biased MF was tuned on validation data: {tuned}.\n")
    found: dict[Any, pd.DataFrame] = {name: errors(name, configs[name]) for name in names}
    header = list(found[names[0]])
    sections.append(launcher.table("Variants", header, _rows(found)))
    if "ACCM" in found:
        gaps = {name: found["ACCM"] - found[name] for name in _CLAIMS if name in found}
        sections.append(launcher.table("ACCM minus", header, _rows(gaps, "+")))
        results.plot(
            "attention.png", _plot(run("ACCM", configs["ACCM"], "held out", 0)["attention"])
        )
    if swept:
        swept |= {0.0: configs["no cold sampling"], 0.1: configs["ACCM"]}
        found = {
            share: errors(f"share {share}", swept[share], ["paper"]) for share in sorted(swept)
        }
        sections.append(launcher.table("Cold share", header[:2], _rows(found)))
    results.write(f"{'quick' if _QUICK.value else data.name}.md", "\n".join(sections))
    print("\n".join(sections))


if __name__ == "__main__":
    launcher.launch(main)
