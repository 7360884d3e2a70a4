"""The worker that times the operations which a peer also has. It never imports recjax."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from experiments.benchmarks.jobs import DIM, peak, report, timed, warm


def _model(name: str) -> Any:
    import implicit

    return {
        "wrmf": implicit.cpu.als.AlternatingLeastSquares(DIM, iterations=1),
        "bpr": implicit.cpu.bpr.BayesianPersonalizedRanking(DIM, iterations=1),
        "itemknn": implicit.nearest_neighbours.CosineRecommender(40),
    }[name]


def bare(folder: Path, name: str) -> dict[str, Any]:
    """implicit's own calls, on a ready matrix and in row numbers."""
    import implicit.evaluation

    likes, model, found = sp.csr_matrix(sp.load_npz(folder / "likes.npz")), _model(name), {}
    (train, test), found["split"] = timed(lambda: implicit.evaluation.train_test_split(likes))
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


def with_ids(folder: Path, name: str) -> dict[str, Any]:
    """With what recjax's calls include: events and ids in, a frame or a whole model out."""
    events, model = pd.read_parquet(folder / "events.parquet").sample(frac=0.8), _model(name)
    (user, users), (item, items) = (pd.factorize(events[n], sort=True) for n in ("user", "item"))
    rating, ids = events["rating"].to_numpy(), items.to_numpy()

    def fit() -> sp.csr_matrix:
        liked = rating >= 4
        entries = (np.ones(liked.sum(), "f"), (user[liked], item[liked]))
        likes = sp.csr_matrix(entries, (len(users), len(items)))
        model.fit(likes, show_progress=False)
        return likes

    def listed(raw: Any, row: int, likes: sp.csr_matrix, **options: Any) -> pd.DataFrame:
        rows, scores = model.recommend(row, likes, **options)
        ranks = np.arange(1, len(rows) + 1)
        return pd.DataFrame({"user": raw, "item": ids[rows], "rank": ranks, "score": scores})

    def known(raw: Any) -> pd.DataFrame:
        row = users.get_loc(raw)
        return listed(raw, row, likes[row])

    def new(session: list[Any]) -> pd.DataFrame:
        entries = (np.ones(len(session), "f"), items.get_indexer(session), [0, len(session)])
        return listed(None, 0, sp.csr_matrix(entries, (1, len(items))), recalculate_user=True)

    def save() -> None:
        model.save(str(folder / "peer.npz"))
        sp.save_npz(folder / "peer-likes.npz", likes, compressed=False)
        np.savez(folder / "peer-ids.npz", users, items)

    def load() -> Any:
        ids = map(pd.Index, np.load(folder / "peer-ids.npz").values())
        weights = type(model).load(str(folder / "peer.npz"))
        return weights, sp.load_npz(folder / "peer-likes.npz"), *ids

    likes, seconds = timed(fit)
    asked, listing = users[:101].tolist(), ids[:41].tolist()
    found = {"fit": seconds, "one list": warm(lambda n: known(asked[n]), 100)}
    if name != "bpr":
        found["new user"] = warm(lambda n: new(listing[n : n + 20]), 20)
    return found | {"save": timed(save)[1], "load": timed(load)[1]}


def reading(path: Path) -> dict[str, Any]:
    from rectools.dataset import Dataset
    from rectools.model_selection import RandomSplitter

    names = {"rating": "weight", "timestamp": "datetime"}
    data, seconds = timed(lambda: Dataset.construct(pd.read_csv(path).rename(columns=names)))

    def split() -> list[pd.DataFrame]:
        rows = next(RandomSplitter(0.2, 1, 0, False, False, False).split(data.interactions))[:2]
        return [data.interactions.df.iloc[part] for part in rows]

    measured = {"read": seconds, "GiB": peak()}
    return measured | {"split": timed(split)[1]}


if __name__ == "__main__":
    job = {"bare": bare, "with ids": with_ids, "read": reading}[sys.argv[1]]
    report(job(Path(sys.argv[2]), *sys.argv[3:]))  # type: ignore[operator]
