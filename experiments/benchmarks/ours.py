"""The worker that fits recjax once, in a fresh process, so compilation is part of the time."""

from typing import Any

import jax
import numpy as np

import recjax as rj
from experiments.benchmarks.jobs import DIM, Job, as_lists, serving_times, timed, work


def run(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    jax.config.update("jax_enable_compilation_cache", False)
    train, config = rj.read(job.train), rj.BPR(dim=DIM, **job.settings)
    model, seconds = timed(lambda: rj.fit(config, train))
    measured = {
        "seconds": seconds,
        "epochs": len(model.history),
        "versions": {"recjax": rj.__version__, "jax": jax.__version__},
        "device": jax.devices()[0].device_kind,
    }
    if len(model.history) > 1:
        measured["epoch_seconds"] = float(model.history["seconds"].diff().mean())
    if job.serve:
        test = rj.read(job.test)

        def evaluate() -> list[float]:
            report = rj.evaluate(model, test, job.k)
            return [report[f"{metric}@{job.k}"] for metric in ("precision", "map", "ndcg")]

        measured |= serving_times(
            lambda: model.recommend(k=job.k),
            evaluate,
            lambda user: model.recommend([user % train.num_users], job.k),
        )
        measured["evaluate_with_auc"] = timed(lambda: dict(rj.evaluate(model, test, job.k)))[1]
    found = model.recommend(np.arange(job.train.shape[0]), job.k)
    return as_lists(job, found["user"], found["rank"], found["item"]), measured


if __name__ == "__main__":
    work(run)
