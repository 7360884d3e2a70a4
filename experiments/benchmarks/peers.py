"""The worker that fits one peer. It runs in the peers' environment and never imports recjax."""

import collections
import functools
import importlib.metadata
from typing import Any

import cornac
import implicit
import implicit.evaluation
import lightfm
import numpy as np

from experiments.benchmarks.jobs import CORES, DIM, Job, serving_times, timed, work


def _cornac(job: Job) -> tuple[np.ndarray, np.ndarray, float]:
    entries = job.train.tocoo()
    maps = (collections.OrderedDict((n, n) for n in range(size)) for size in entries.shape)
    triples = (entries.row.astype(int), entries.col.astype(int), entries.data.astype(float))
    data = cornac.data.Dataset(*entries.shape, *maps, triples)
    epochs, rate, l2 = (job.settings[name] for name in ("epochs", "rate", "l2"))
    # A seed would hold Cornac to one thread.
    model = cornac.models.BPR(k=DIM, max_iter=epochs, learning_rate=rate, lambda_reg=l2)
    _, seconds = timed(lambda: model.fit(data))
    return model.get_user_vectors(), model.get_item_vectors(), seconds


def _warp(job: Job) -> tuple[np.ndarray, np.ndarray, float]:
    entries = job.train.tocoo()
    epochs, rate, l2 = (job.settings[name] for name in ("epochs", "rate", "l2"))
    model = lightfm.LightFM(DIM, loss="warp", learning_rate=rate, item_alpha=l2, user_alpha=l2)
    _, seconds = timed(lambda: model.fit(entries, epochs=epochs, num_threads=CORES))
    users = np.column_stack([model.user_embeddings, np.ones(entries.shape[0])])
    return users, np.column_stack([model.item_embeddings, model.item_biases]), seconds


def _implicit(job: Job) -> tuple[np.ndarray, np.ndarray, float]:
    common = {"iterations": job.settings["epochs"], "regularization": job.settings["l2"]}
    if job.system == "implicit ALS":
        model = implicit.cpu.als.AlternatingLeastSquares(DIM, alpha=job.settings["alpha"], **common)
    else:
        model = implicit.cpu.bpr.BayesianPersonalizedRanking(DIM, job.settings["rate"], **common)
    _, seconds = timed(lambda: model.fit(job.train, show_progress=False))
    return model.user_factors, model.item_factors, seconds


def _cosine(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    model = implicit.nearest_neighbours.CosineRecommender(job.settings["neighbours"])
    _, seconds = timed(lambda: model.fit(job.train, show_progress=False))
    users = np.arange(job.train.shape[0])
    found, listing = timed(lambda: model.recommend(users, job.train, N=job.k))
    return found[0], {"seconds": seconds, "recommend_all": listing}


def run(job: Job) -> tuple[np.ndarray, dict[str, Any]]:
    if job.system == "implicit cosine":
        return _cosine(job)
    fit = {"Cornac BPR": _cornac, "LightFM WARP": _warp}.get(job.system, _implicit)
    users, items, seconds = fit(job)
    # Every peer's vectors are ranked by implicit, the fastest of them at it.
    ranker = implicit.cpu.als.AlternatingLeastSquares(users.shape[1])
    ranker.user_factors, ranker.item_factors = (
        np.ascontiguousarray(np.nan_to_num(side), np.float32) for side in (users, items)
    )
    everyone = functools.partial(ranker.recommend, np.arange(len(users)), job.train, N=job.k)
    versions = {p: importlib.metadata.version(p) for p in ("cornac", "implicit", "lightfm-next")}
    measured = {"seconds": seconds, "versions": versions}
    if job.serve:
        rows = [job.train[user % len(users)] for user in range(1000)]
        measured |= serving_times(
            everyone,
            lambda: implicit.evaluation.ranking_metrics_at_k(
                ranker, job.train, job.test, K=job.k, show_progress=False
            ),
            lambda user: ranker.recommend(user % len(users), rows[user], N=job.k),
        )
    return everyone()[0], measured


if __name__ == "__main__":
    work(run)
