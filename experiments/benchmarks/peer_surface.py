"""The worker that times the operations which a peer also has. It never imports recjax."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from experiments.benchmarks.jobs import DIM, report, timed, warm


def surface(folder: Path, name: str) -> dict[str, Any]:
    import implicit
    import implicit.evaluation

    likes, found = sp.csr_matrix(sp.load_npz(folder / "likes.npz")), {}
    (train, test), found["split"] = timed(lambda: implicit.evaluation.train_test_split(likes))
    model = {
        "wrmf": implicit.cpu.als.AlternatingLeastSquares(DIM, iterations=1),
        "bpr": implicit.cpu.bpr.BayesianPersonalizedRanking(DIM, iterations=1),
        "itemknn": implicit.nearest_neighbours.CosineRecommender(40),
    }[name]
    found["fit"] = timed(lambda: model.fit(train, show_progress=False))[1]
    users, items = map(np.arange, train.shape)
    rows = [train[user] for user in range(101)]
    found["all lists"] = timed(lambda: model.recommend(users, train))[1]
    found["evaluate"] = timed(
        lambda: implicit.evaluation.ranking_metrics_at_k(model, train, test, show_progress=False)
    )[1]
    found["all similar"] = timed(lambda: model.similar_items(items))[1]
    found["one list"] = warm(lambda n: model.recommend(n, rows[n]), 100)
    if name != "bpr":
        session = sp.csr_matrix((np.ones(20, "f"), range(20), [0, 20]), (1, len(items)))
        found["new user"] = warm(lambda n: model.recommend(0, session, recalculate_user=True), 20)
    if name == "wrmf":
        found["explain"] = warm(lambda n: model.explain(0, rows[n], 0), 10)
    found["save"] = timed(lambda: model.save(str(folder / "peer.npz")))[1]
    found["load"] = timed(lambda: type(model).load(str(folder / "peer.npz")))[1]
    return found


def reading(path: Path) -> dict[str, Any]:
    import pandas as pd
    from rectools.dataset import Dataset

    names = {"rating": "weight", "timestamp": "datetime"}
    return {"read": timed(lambda: Dataset.construct(pd.read_csv(path).rename(columns=names)))[1]}


if __name__ == "__main__":
    source = Path(sys.argv[1])
    report(surface(source, sys.argv[2]) if source.is_dir() else reading(source))
