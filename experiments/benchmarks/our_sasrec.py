"""The worker that fits `rj.SASRec` once, in a fresh process, so compilation is part of the time."""

from typing import Any

import jax
import numpy as np

import recjax as rj
from experiments.benchmarks.jobs import Job, as_lists, timed, work
from recjax.serving import sequences


def run(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    jax.config.update("jax_enable_compilation_cache", False)
    train = rj.read({"user": job.events[:, 0], "item": job.events[:, 1]}, time="row")
    settings, validation = dict(job.settings), None
    if settings.pop("validate", False):
        train, validation = rj.split.leave_last_out(train)
    model, seconds = timed(lambda: rj.fit(rj.SASRec(**settings), train, validation=validation))
    calls = [timed(lambda: model.recommend(k=job.k)) for _ in range(3)]
    everyone = np.arange(len(model.users))
    session = train.to_pandas()["item"].tolist()[:20]
    measured = {
        "seconds": seconds,
        "epochs": int(model.history["epoch"].max()),
        "recommend_first": calls[0][1],
        "recommend_again": min(seconds for _, seconds in calls[1:]),
        "recommend_encoding": timed(lambda: sequences.encoded(model, everyone).recommend(k=job.k))[
            1
        ],
        "one_session": np.median(
            [timed(lambda: model.recommend_for(session))[1] for _ in range(50)]
        ),
        "device": jax.devices()[0].device_kind,
    }
    return as_lists(job, *(calls[0][0][name] for name in ("user", "rank", "item"))), measured


if __name__ == "__main__":
    work(run)
