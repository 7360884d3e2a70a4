"""The worker that fits RecTools' SASRec. It runs in an environment of its own."""

import importlib.metadata
from typing import Any

import numpy as np
import pandas as pd
import pytorch_lightning
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from experiments.benchmarks.jobs import DIM, Job, as_lists, timed, work


def run(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    user, item = job.events.T
    order = pd.to_datetime(np.arange(len(user)), unit="s")
    data = Dataset.construct(
        pd.DataFrame({"user_id": user, "item_id": item, "weight": 1.0, "datetime": order})
    )
    settings = dict(job.settings)
    epochs = settings.pop("epochs")

    def trainer() -> pytorch_lightning.Trainer:
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
        return pytorch_lightning.Trainer(accelerator="cpu", max_epochs=epochs, **quiet)

    pytorch_lightning.seed_everything(0)
    model = SASRecModel(
        n_factors=DIM, n_blocks=2, n_heads=1, loss="softmax", get_trainer_func=trainer, **settings
    )
    _, seconds = timed(lambda: model.fit(data))
    calls = [timed(lambda: model.recommend(np.unique(user), data, job.k, True)) for _ in range(3)]
    measured = {
        "seconds": seconds,
        "recommend_first": calls[0][1],
        "recommend_again": min(seconds for _, seconds in calls[1:]),
        "versions": {name: importlib.metadata.version(name) for name in ("rectools", "torch")},
    }
    return as_lists(job, *(calls[0][0][name] for name in ("user_id", "rank", "item_id"))), measured


if __name__ == "__main__":
    work(run)
