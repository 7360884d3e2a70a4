"""The worker that fits one of our models twice: with its compilation, and without."""

from typing import Any

import numpy as np

import recjax as rj
from experiments.benchmarks.jobs import Job, as_lists, timed, work


def run(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    train, config = rj.read(job.train), getattr(rj, job.system.split()[1])(**job.settings)
    model, seconds = timed(lambda: rj.fit(config, train))
    found, listing = timed(lambda: model.recommend(np.arange(job.train.shape[0]), job.k))
    again = timed(lambda: rj.fit(config, train))[1]
    measured = {"seconds": seconds, "recommend_all": listing, "compiled_seconds": again}
    return as_lists(job, found["user"], found["rank"], found["item"]), measured


if __name__ == "__main__":
    work(run)
