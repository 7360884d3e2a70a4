import gzip

import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax import limits


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 2**28)


@pytest.mark.parametrize(
    "config",
    [
        rj.BPR(4096),
        rj.WRMF(4096),
        rj.SVD(4096),
        rj.SASRec(4096),
        rj.TwoTower(4096),
        rj.EASE(),
        rj.ItemKNN(5000),
    ],
    ids=lambda config: type(config).__name__,
)
def test_a_model_that_memory_cannot_hold_is_refused(config):
    rows = np.arange(20_000)
    with pytest.raises(rj.UnsuitedDataError, match=r"would take at least .* GiB"):
        rj.fit(config, rj.read({"user": rows // 2, "item": rows, "time": rows}))


def test_a_file_that_memory_cannot_hold_is_refused_packed_or_not(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(2**28)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"user,item\n" * 2**20, 1) * 20)
    for name in ("a.csv", "a.csv.gz"):
        with pytest.raises(rj.RecjaxError, match="would take at least"):
            rj.read(tmp_path / name)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_EVENTS", 2)
    with pytest.raises(rj.RecjaxError, match="3 rows, and the limit is 2"):
        rj.read({"user": 1, "item": [1, 2, 3]})


def test_too_many_features_are_refused():
    log, rng = {"user": 1, "item": range(3000)}, np.random.default_rng(0)
    with pytest.raises(rj.RecjaxError, match="20,001 columns, and the limit is 20,000"):
        rj.read(log, item_features=pd.DataFrame(np.zeros((2, 20_001))))
    encoder = (
        rj.fit(
            rj.FM(epochs=0), rj.read(log, item_features={"item": range(9), "price": rng.random(9)})
        )
        .content["item"]
        .encoder
    )
    with pytest.raises(rj.RecjaxError, match="encoded features would take"):
        encoder.encode(pd.DataFrame(index=range(20_000_000)))
