"""One split on disk, the workers that train on it, and the one scorer of their lists."""

import functools
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

import recjax as rj
from experiments import launcher
from recjax.data.ids import Vocabulary

ROOT = Path(__file__).parents[2]
_WORKERS = {
    "recjax SASRec": "our_sasrec",
    "RecTools SASRec": "rectools_sasrec",
    "LightFM WARP with features": "lightfm_features",
    **{f"recjax {model}": "our_towers" for model in ("ACCM", "TwoTower", "CDN")},
    **{f"recjax {model}": "our_baselines" for model in ("WRMF", "ItemKNN", "EASE")},
}
_ENVIRONMENTS = {
    # implicit asks for single-threaded BLAS, and uses the cores itself.
    **{worker: {"OPENBLAS_NUM_THREADS": "1"} for worker in ("peers", "peer_surface")},
    # With these glibc reuses the memory of PyTorch's logits, which about halves RecTools' time.
    "rectools_sasrec": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"},
}


def peers_environment(folder: Path, requirements: str) -> Path:
    """The Python of an environment that holds the peers. It is made at first use."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    # One by one, so that RecTools finds the torch that is pinned before it.
    for requirement in Path(__file__).with_name(requirements).read_text().split():
        subprocess.run([python, "-m", "pip", "install", "-q", requirement], check=True)
    return python


def scores(lists: np.ndarray, test: sp.csr_array, num_relevant: np.ndarray) -> dict[str, float]:
    """The mean metrics of `[num_users, k]` item lists over the users who have relevant items."""
    users = np.arange(len(lists)).repeat(lists.shape[1])
    hits = (test[users, lists.ravel()].reshape(lists.shape) > 0) & (lists >= 0)
    inputs = jax.device_put((hits[num_relevant > 0], num_relevant[num_relevant > 0]))
    metrics = {
        "ndcg": rj.metrics.ndcg,
        "hr": rj.metrics.hit_rate,
        "precision": rj.metrics.precision,
    }
    return {name: float(np.mean(metric(*inputs))) for name, metric in metrics.items()}


class Arena:
    """Runs any system on one split of likes, each time in a new process.

    `items` is the catalogue, if it goes on after the training items.
    """

    def __init__(
        self,
        folder: Path,
        split: tuple[rj.Interactions, ...],
        k: int,
        peers: Path,
        results: launcher.Results,
        items: Vocabulary | None = None,
    ) -> None:
        self.folder, self.k, self.peers, self.results = folder, k, peers, results
        train, test = split
        items = items or train.items
        shape = (train.num_users, len(items))
        user = train.users.rows(test.users.ids)[test.user]
        item = items.rows(test.items.ids)[test.item]
        known = (user >= 0) & (item >= 0)
        self.train = _ones(train.user, train.item, shape)
        self.test = _ones(user[known], item[known], shape)
        # Items that nobody was trained on stay relevant, as misses.
        first = np.unique(test.pair_keys(), return_index=True)[1]
        self.num_relevant = np.bincount(user[first][user[first] >= 0], minlength=shape[0])
        folder.mkdir(parents=True)
        sp.save_npz(folder / "train.npz", self.train, compressed=False)
        sp.save_npz(folder / "test.npz", self.test, compressed=False)
        order = slice(None) if train.time is None else np.argsort(train.time, kind="stable")
        events = np.column_stack([train.user, train.item])[order]
        np.save(folder / "events.npy", events)
        digest = hashlib.sha256(events.tobytes() + user.tobytes() + item.tobytes())
        self.data = {"data": train.name, "split": digest.hexdigest(), "k": k}

    def run(
        self, system: str, settings: dict[str, Any], *, serve: bool = False, repeat: int = 0
    ) -> dict[str, Any]:
        """The measurements and the metrics of one fit, which runs unless it has finished before."""
        record = {**self.data, "system": system, **settings, "serve": serve, "repeat": repeat}
        return self.results.run(
            system, record, functools.partial(self._fit, system, settings, serve)
        )

    def _fit(self, system: str, settings: dict[str, Any], serve: bool) -> dict[str, Any]:
        ours = system.startswith("recjax")
        python, worker = (sys.executable, "ours") if ours else (self.peers, "peers")
        worker = _WORKERS.get(system, worker)
        job = {"system": system, "settings": settings, "k": self.k, "serve": serve}
        _printed_by(python, worker, json.dumps({**job, "folder": str(self.folder)}))
        measured = json.loads((self.folder / "measured.json").read_text())
        measured |= scores(np.load(self.folder / "lists.npy"), self.test, self.num_relevant)
        outcome = f"NDCG {measured['ndcg']:.4f} in {measured['seconds']:.2f} s"
        print(f"{system} {settings}: {outcome}", file=sys.stderr)
        return {**job, "epochs": settings.get("epochs"), **measured}


def _ones(user: np.ndarray, item: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    coordinates = (user.astype(np.int32), item.astype(np.int32))
    return sp.coo_array((np.ones(len(user), bool), coordinates), shape).tocsr().astype(np.float32)


def measured_by(python: Any, worker: str, *arguments: object) -> dict[str, Any]:
    """What a worker reports from a process of its own, which compiles whatever it runs."""
    return json.loads(_printed_by(python, worker, *arguments).splitlines()[-1])


def _printed_by(python: Any, worker: str, *arguments: object) -> str:
    environment = {"JAX_PLATFORMS": launcher.backend(), **_ENVIRONMENTS.get(worker, {})}
    command = [str(python), "-m", f"experiments.benchmarks.{worker}", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise rj.RecjaxError(f"{worker} failed with {arguments}:\n{done.stderr}")
    return done.stdout
