"""The worker that times every operation of one of our models, or reading and fitting at scale."""

import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import Any

import recjax as rj
from experiments.benchmarks.jobs import peak, report, timed, warm


def one_epoch(name: str) -> Any:
    config: Any = rj.models.named(name)()
    return dataclasses.replace(config, epochs=1) if hasattr(config, "epochs") else config


def surface(folder: Path, name: str) -> dict[str, Any]:
    data = rj.read(folder / "events.parquet", like=4, item_features=folder / "items.parquet")
    found: dict[str, Any] = {}
    (train, test), found["split"] = timed(lambda: rj.split.random(data))
    try:
        model, found["fit"] = timed(lambda: rj.fit(one_epoch(name), train))
    except rj.UnsuitedDataError as error:
        return {"refused": str(error)}
    users, items = model.users.ids[model.trained][:200].tolist(), model.items.ids.tolist()
    found["all lists"] = timed(model.recommend)[1]
    found["evaluate"] = timed(lambda: rj.evaluate(model, test)["ndcg@10"])[1]
    found["all similar"] = timed(model.similar_items)[1]
    found["one list"] = warm(lambda n: model.recommend(users[n % len(users)]), 100)
    found["new user"] = warm(lambda n: model.recommend_for(items[n : n + 20]), 20)
    with contextlib.suppress(rj.RecjaxError):
        found["explain"] = warm(lambda n: model.explain(users[n], items[0]), 10)
    found["save"] = timed(lambda: model.save(folder / "model.recjax"))[1]
    found["load"] = timed(lambda: rj.load(folder / "model.recjax"))[1]
    return found


def scale(path: Path, steps: str) -> dict[str, Any]:
    read = rj.read  # importing is not timed for anyone
    data, seconds = timed(lambda: read(path))
    if steps == "read":
        return {"read": seconds, "GiB": peak(), "split": timed(lambda: rj.split.random(data))[1]}
    model, fitting = timed(lambda: rj.fit(rj.BPR(epochs=1), data))
    listing = timed(lambda: model.recommend(data.users.ids[:1000]))[1]
    return {"read": seconds, "one BPR epoch": fitting, "1,000 lists": listing}


if __name__ == "__main__":
    source = Path(sys.argv[1])
    report((surface if source.is_dir() else scale)(source, sys.argv[2]))
