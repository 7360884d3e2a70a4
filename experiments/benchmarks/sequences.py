"""SASRec against RecTools' on the next item: `python -m experiments.benchmarks.sequences`."""

import dataclasses
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import pandas as pd
from absl import flags

import recjax as rj
from experiments import launcher
from experiments.benchmarks import arena

_DATASETS = flags.DEFINE_list(
    "datasets", ["ml-1m", "amazon-beauty", "amazon-toys"], "Names of rj.datasets, or files."
)
_PEER = flags.DEFINE_bool("peer", True, "Whether to run RecTools.")
_PYTHON = flags.DEFINE_string("peers_python", None, "A Python with RecTools; else one is set up.")
_SETTINGS = flags.DEFINE_string("peer_settings", None, "JSON, instead of those in tuned.json.")
_VALIDATE = flags.DEFINE_bool("on_validation", False, "Score the second last events, for tuning.")
_EPOCHS = flags.DEFINE_list(
    "epochs", ["1", "2", "4"], "Our 64-dimensional fits besides the default."
)

OURS, PEER = "recjax SASRec", "RecTools SASRec"
_SERVING = ["recommend_first", "recommend_again", "recommend_encoding", "one_session"]


def next_item_split(name: str) -> tuple[rj.Interactions, rj.Interactions]:
    """Items with five users, every rating an event, and each user's last row held out."""
    data = rj.datasets.load(name) if name in rj.datasets.NAMES else rj.read(name, rating=False)
    data = dataclasses.replace(rj.k_core(data, 1, item_k=5), rating=None, rule=None)
    return rj.split.leave_last_out(data, ties="row")


def summary(runs: dict[str, dict[str, Any]]) -> str:
    """Markdown: each run's quality and times, with its fit as a share of the peer's."""
    table = pd.DataFrame(runs).T.reindex(columns=["epochs", "ndcg", "seconds", *_SERVING])
    table.insert(3, "share", table["seconds"] / table["seconds"].get(PEER, float("nan")))
    lines = [["", *table], ["---"] * (table.shape[1] + 1)]
    lines += [[n, *("-" if pd.isna(v) else f"{v:.4g}" for v in row)] for n, row in table.iterrows()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _fits(label: str) -> dict[str, tuple[str, dict[str, Any]]]:
    fits: dict[str, tuple[str, dict[str, Any]]] = {}
    if _PEER.value:
        tuned = json.loads(Path(__file__).with_name("tuned.json").read_text())
        stored = tuned.get(label, {}).get(PEER) or tuned["ml-1m"][PEER]
        fits[PEER] = PEER, json.loads(_SETTINGS.value) if _SETTINGS.value else stored
    for epochs in map(int, _EPOCHS.value):
        fits[f"rj.SASRec(dim=64, epochs={epochs})"] = OURS, {"dim": 64, "epochs": epochs}
    fits["rj.SASRec()"] = OURS, {}
    fits["rj.SASRec(), second last event for validation"] = OURS, {"validate": True}
    return fits


def main() -> None:
    # The scorer stays off the accelerator, whose memory the workers need.
    jax.config.update("jax_platforms", "cpu")
    results, python = launcher.Results("sequences"), Path(_PYTHON.value or sys.executable)
    if _PEER.value and not _PYTHON.value:
        python = arena.peers_environment(arena.ROOT / ".venv-rectools", "requirements-rectools.txt")
    for name in _DATASETS.value:
        label, split = Path(name).name, next_item_split(name)
        if _VALIDATE.value:
            split = rj.split.leave_last_out(split[0], ties="row")
        with tempfile.TemporaryDirectory() as scratch:
            place = arena.Arena(Path(scratch, "split"), split, 10, python.absolute(), results)
            runs = {title: place.run(*fit) for title, fit in _fits(label).items()}
        tables = f"## {label}, NDCG@10 and seconds\n\n{summary(runs)}"
        print(tables, flush=True)
        results.write(f"{label}{'-validation' * _VALIDATE.value}.md", tables)


if __name__ == "__main__":
    launcher.launch(main)
