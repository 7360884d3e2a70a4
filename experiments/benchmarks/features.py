"""Our models with features against LightFM's: `python -m experiments.benchmarks.features`."""

import dataclasses
import json
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import scipy.sparse as sp
from absl import flags

import recjax as rj
from experiments import launcher
from experiments.benchmarks import arena, tuning
from recjax.data.training_set import TrainingSet

PEER = "LightFM WARP with features"
_GRID: dict[str, list[Any]] = {
    "item_ids": [0, 0.3, 1],
    "user_fields": [0, 0.1, 0.3, 1],
    "text": [0, 0.3, 1],
    "l2": [0, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3],
    "rate": [0.01, 0.025, 0.05, 0.1, 0.2],
    "item_fields": [0.1, 0.3, 1],
    "epochs": [2, 5, 10, 20, 40],
}
_START = {"user_fields": 0.3, "text": 0.3, "l2": 1e-5, "rate": 0.05, "item_fields": 1, "epochs": 10}
_NEW_ITEMS = 600
_TIMELESS = {"recency": 0}

Split = tuple[rj.Interactions, rj.Interactions]


def _new_items(data: rj.Interactions, seed: int) -> Split:
    likes = data.likes()
    return rj.split.cold_items(likes, min(_NEW_ITEMS / likes.num_items, 0.25), seed=seed)


def _last_event(data: rj.Interactions, seed: int) -> Split:
    return rj.split.leave_last_out(dataclasses.replace(data, rating=None, rule=None), ties="row")


class Task(NamedTuple):
    """A protocol, its metric, and our fits on it."""

    split: Callable[[rj.Interactions, int], Split]
    metric: str
    k: int
    ours: list[tuple[str, dict[str, Any]]]


_TASKS = {
    "new_items": Task(_new_items, "precision", 10, [("ACCM", {})]),
    "last_event": Task(
        _last_event, "hr", 50, [("TwoTower", {}), ("TwoTower", _TIMELESS), ("CDN", {})]
    ),
}
_CHOSEN = flags.DEFINE_list("tasks", list(_TASKS), "The protocols to run.")
_DATASET = flags.DEFINE_enum("dataset", "ml-1m", rj.datasets.NAMES, "A data set with features.")
_PEER = flags.DEFINE_bool("peer", True, "Whether to run LightFM.")
_PYTHON = flags.DEFINE_string("peers_python", None, "A Python with LightFM; else one is set up.")
_REPEATS = flags.DEFINE_integer(
    "repeats", 5, "Runs of each fit; for new items, each on other items.", lower_bound=1
)
_RETUNE = flags.DEFINE_bool("retune", False, "Tune LightFM even where tuned.json has settings.")


class FeatureArena(arena.Arena):
    """An arena whose workers also get the features. If all test items are new, only they rank."""

    def __init__(
        self, folder: Path, split: Split, k: int, peers: Path, results: launcher.Results
    ) -> None:
        train, test = split
        items, rows = train.items.extended(test.items)
        super().__init__(folder, split, k, peers, results, items)
        self.allowed = (np.arange(len(items)) >= train.num_items) == (rows.min() >= train.num_items)
        np.save(folder / "allowed.npy", self.allowed)
        (folder / "train.pickle").write_bytes(pickle.dumps((train, items)))
        for role, ids in (("user", train.users.ids), ("item", items.ids)):
            encoder, table = TrainingSet(train).content(role).encoder, train.features(role)
            frame = (pd.DataFrame() if table is None else table).reindex(ids)
            sp.save_npz(folder / f"{role}_features.npz", encoder.encode(frame))
            is_text = np.array([coder.field.type == "text" for coder in encoder.coders], bool)
            np.save(folder / f"{role}_text.npy", is_text[encoder.owners()])

    @property
    def chance(self) -> float:
        """The precision of a random list."""
        return float(self.num_relevant[self.num_relevant > 0].mean() / self.allowed.sum())


def _benchmark(name: str, scratch: Path, python: Path, results: launcher.Results) -> str:
    task, data = _TASKS[name], rj.datasets.load(_DATASET.value)

    def place(label: object, split: Split) -> FeatureArena:
        return FeatureArena(scratch / f"{name}-{label}", split, task.k, python, results)

    fits = {f"rj.{model}({_spelled(s)})": (f"recjax {model}", s) for model, s in task.ours}
    if _PEER.value:
        stored = json.loads(Path(__file__).with_name("tuned.json").read_text())
        tuned = None if _RETUNE.value else stored.get(_DATASET.value, {}).get(f"{PEER}, {name}")
        if tuned is None:
            validation = place("tune", task.split(task.split(data, 0)[0], 1))
            start = _START | {"item_ids": int(name != "new_items")}
            tuned = tuning.climb(_GRID, start, lambda s: validation.run(PEER, s)[task.metric])
        fits[f"LightFM({_spelled(tuned)})"] = PEER, tuned
    runs = []
    for repeat in range(_REPEATS.value):
        testing = place(repeat, task.split(data, repeat))
        for title, fit in fits.items():
            run = testing.run(*fit, repeat=repeat)
            scale = testing.chance if name == "new_items" else 1
            runs.append(
                {"fit": title, "score": run[task.metric] / scale, "seconds": run["seconds"]}
            )
    rows = {
        title: [
            f"{part['score'].mean():.4g}",
            ", ".join(f"{score:.4g}" for score in part["score"]),
            f"{part['seconds'].median():.1f}",
        ]
        for title, part in pd.DataFrame(runs).groupby("fit", sort=False)
    }
    score = f"{task.metric}@{task.k}" + " over chance" * (name == "new_items")
    return launcher.table(f"{data.name}, {name}", [score, "Each run", "Median seconds"], rows)


def _spelled(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def main() -> None:
    # The scorer stays off the accelerator, whose memory the workers need.
    jax.config.update("jax_platforms", "cpu")
    names = launcher.chosen("task", _CHOSEN.value, _TASKS)
    results, python = launcher.Results("features"), Path(_PYTHON.value or sys.executable)
    if _PEER.value and not _PYTHON.value:
        python = arena.peers_environment(arena.ROOT / ".venv-peers", "requirements.txt")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            table = _benchmark(name, Path(scratch), python.absolute(), results)
        print(table, flush=True)
        results.write(f"{_DATASET.value}-{name}.md", table)


if __name__ == "__main__":
    launcher.launch(main)
