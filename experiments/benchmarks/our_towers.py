"""The worker that fits one of our models with features once, in a fresh process."""

import pickle
from typing import Any

import jax
import numpy as np

import recjax as rj
from experiments.benchmarks.jobs import Job, as_lists, timed, work


def run(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    jax.config.update("jax_enable_compilation_cache", False)
    train, items = pickle.loads((job.folder / "train.pickle").read_bytes())
    config = getattr(rj, job.system.removeprefix("recjax "))(**job.settings)
    model, seconds = timed(lambda: rj.fit(config, train))
    allow = items.ids[np.load(job.folder / "allowed.npy")]
    found = model.recommend(train.users.ids, job.k, allow=allow)
    lists = as_lists(job, train.users.rows(found["user"]), found["rank"], items.rows(found["item"]))
    return lists, {"seconds": seconds, "epochs": len(model.history)}


if __name__ == "__main__":
    work(run)
