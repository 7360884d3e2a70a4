"""Every model in other processes. One process serves all models, since starting it is slow."""

import os
import subprocess
import sys

import pandas as pd

import recjax as rj
from recjax.models import MODELS


def printed(program, *arguments, **environment):
    command = [sys.executable, "-W", "error::FutureWarning", "-c", program, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_every_model_works_with_64_bit_jax():
    program = """
import recjax as rj
train, test = rj.split.random(rj.datasets.synthetic(50, 700, 900))
for kind in rj.models.MODELS.values():
    print(rj.evaluate(rj.fit(kind(), train), test, 2)["auc"])
"""
    aucs = printed(program, JAX_ENABLE_X64="1")
    assert len(aucs) == len(MODELS) and all(0 < float(auc) < 1 for auc in aucs)


def test_another_process_fits_the_same_models_and_loads_ours(tmp_path):
    frame = rj.datasets.synthetic(50, 40, 600).to_pandas()
    titles = {
        "item": [f"商品{n}" for n in range(42)],
        "title": [f"é{n % 5} {n}" for n in range(42)],
    }
    pd.DataFrame(titles).to_csv(tmp_path / "items.csv", index=False)
    frame = frame.assign(
        user="ü" + frame["user"].astype(str), item="商品" + frame["item"].astype(str)
    )
    frame.to_csv(tmp_path / "events.csv", index=False)
    data, expected = rj.read(tmp_path / "events.csv", item_features=tmp_path / "items.csv"), []
    for name, kind in MODELS.items():
        model = rj.fit(kind(), data, seed=5)
        model.save(tmp_path / name)
        expected += [model.recommend().to_json()] * 2
    program = """
import sys, recjax as rj
data = rj.read(sys.argv[1] + "/events.csv", item_features=sys.argv[1] + "/items.csv")
for name in rj.models.MODELS:
    loaded = rj.load(f"{sys.argv[1]}/{name}")
    for model in (loaded, rj.fit(loaded.config, data, seed=5)):
        print(model.recommend().to_json())
"""
    assert printed(program, tmp_path, PYTHONHASHSEED="12345") == expected
