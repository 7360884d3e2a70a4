import json
from pathlib import Path

import numpy as np
import pytest

import recjax as rj
from recjax import files, storage
from tests.events import events


@pytest.fixture
def saved(tmp_path):
    rj.fit(rj.Popular(), events([("é", "007"), ("\x00=", "7")])).save(tmp_path / "model")
    return tmp_path / "model"


def test_odd_ids_survive(saved):
    found = rj.load(saved).recommend()
    assert found[["user", "item"]].to_numpy().tolist() == [["\x00=", "007"], ["é", "7"]]


def test_a_truncated_or_foreign_file_is_named(saved):
    whole = saved.read_bytes()
    for content in (b"", whole[:10], whole[:-30], b"user,item\n", whole.replace(b"007", b"008")):
        saved.write_bytes(content)
        with pytest.raises(rj.RecjaxError, match=r"model is not a recjax model file.*damaged"):
            rj.load(saved)
    with pytest.raises(rj.RecjaxError, match="No such file"):
        rj.load(saved.with_name("absent"))


def test_a_later_format_asks_for_an_upgrade(saved, monkeypatch):
    model = rj.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        model.save(saved)
    with pytest.raises(rj.RecjaxError, match="Upgrade recjax"):
        rj.load(saved)


def test_the_file_opens_without_pickle(saved):
    with np.load(saved, allow_pickle=False) as arrays:
        assert json.loads(dict(arrays)["header"].tobytes())["model"] == "popular"


def test_a_failed_write_loses_nothing(saved):
    before = saved.read_bytes()
    with pytest.raises(rj.RecjaxError, match="No space"), files.atomic(saved) as scratch:
        scratch.write_bytes(b"half")
        raise OSError(28, "No space left on device")
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_format_1_keeps_opening():
    """The file holds users (1, 0) and (0, 1) and items x (3, 0), y (2, 1) and z (1, 2)."""
    model = rj.load(Path(__file__).with_name("format-1.recjax"))
    assert model.config == rj.BPR(
        2, 1, rj.samplers.RankMixture(9.0), regularization=(0.1, 0.2, 0.3)
    )
    assert (model.rule.like, model.rule.unrated, len(model.history)) == (4, 0, 1)
    assert model.recommend([10, 20, 30], k=2).to_numpy().tolist() == [
        [10, "z", 1, 1, "model"],
        [20, "y", 1, 1, "model"],
        [30, "x", 1, 2, "popular"],
        [30, "z", 2, 1, "popular"],
    ]


def test_format_1_with_features_keeps_opening():
    """The user is 2. Blue adds 3 to an item and red 4; the id of x, which is blue, adds 1."""
    model = rj.load(Path(__file__).with_name("format-1-features.recjax"))
    model.add_items({"item": ["b", "r"], "colour": ["Blue", "Red"]})
    assert model.predict(1, ["x", "b", "r"]).tolist() == [8, 6, 8]
