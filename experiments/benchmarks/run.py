"""Runs recjax and its peers on the same splits: `python -m experiments.benchmarks.run`."""

import functools
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
from absl import flags

import recjax as rj
from experiments import launcher
from experiments.benchmarks import arena, summary, tuning

_DATASETS = flags.DEFINE_list(
    "datasets", ["ml-1m", "gowalla"], "Names of rj.datasets, or files of events."
)
_PEERS = flags.DEFINE_list("peers", list(tuning.GRIDS), "The peers to run.")
_PYTHON = flags.DEFINE_string("peers_python", None, "A Python with the peers; else one is set up.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Runs of each timed fit.", lower_bound=1)
_RETUNE = flags.DEFINE_bool("retune", False, "Tune the peers even where tuned.json has settings.")
_EPOCHS = flags.DEFINE_list("epochs", ["1", "2", "4", "8", "16"], "Our fits besides the default.")


def _split(name: str) -> tuple[rj.Interactions, rj.Interactions]:
    """A named set's standard split; for a file, every event a like, its 5-core, and 80/20."""
    if name in rj.datasets.NAMES:
        return rj.datasets.load_split(name)
    return rj.split.random(rj.k_core(rj.read(name, rating=False, time=False), 5))


def _benchmark(name: str, scratch: Path, python: Path, results: launcher.Results) -> dict[str, Any]:
    train, test = _split(name)
    k = 20 if name == "gowalla" else 10
    testing = arena.Arena(scratch / "test", (train, test), k, python, results)
    validation = arena.Arena(scratch / "tune", rj.split.random(train, seed=1), k, python, results)
    stored = json.loads(Path(__file__).with_name("tuned.json").read_text())
    stored = {} if _RETUNE.value else stored.get(Path(name).name, {})
    tuned = {peer: stored.get(peer) or tuning.tune(peer, validation) for peer in _PEERS.value}

    runs = [
        testing.run(peer, {**settings, "epochs": max(1, settings["epochs"] // part)})
        for peer, settings in tuned.items()
        for part in (6, 3)
    ]
    # The systems take turns, so that a slow spell of the machine falls on all of them.
    for repeat in range(_REPEATS.value):
        run = functools.partial(testing.run, repeat=repeat)
        runs += [run(peer, tuned[peer], serve=peer == "implicit ALS") for peer in tuned]
        runs += [run(summary.WARM, {"epochs": 0}), run(summary.WARM, {}, serve=True)]
        for epochs in map(int, _EPOCHS.value):
            runs.append(run(summary.WARM, {"epochs": epochs}))
            runs.append(run(summary.RANDOM, {"epochs": epochs, "init": "random"}))
        for system, count in summary.PLAIN.items():
            plain = {"sampler": "uniform", "optimizer": "sgd", "hardness": 0, "per_user": count}
            runs.append(run(system, {**plain, "epochs": 20}))
    return {"k": k, "likes": testing.train.nnz, "tuned": tuned, "runs": runs}


def main() -> None:
    # The scorer stays off the accelerator, whose memory the workers need.
    jax.config.update("jax_platforms", "cpu")
    results, found = launcher.Results("benchmarks"), {}
    launcher.chosen("peer", _PEERS.value, tuning.GRIDS)
    python = Path(_PYTHON.value or sys.executable)
    if _PEERS.value and not _PYTHON.value:
        python = arena.peers_environment(arena.ROOT / ".venv-peers", "requirements.txt")
    for name in _DATASETS.value:
        label = Path(name).name
        with tempfile.TemporaryDirectory() as scratch:
            result = found[label] = _benchmark(name, Path(scratch), python.absolute(), results)
        tables = f"## {label}, NDCG@{result['k']}\n\n"
        tables += summary.summary(result["runs"], result["likes"])
        print(tables, flush=True)
        results.write(f"{label}.json", json.dumps(result, indent=1))
        results.write(f"{label}.md", tables)
    results.plot("quality.png", summary.plot(found))


if __name__ == "__main__":
    launcher.launch(main)
