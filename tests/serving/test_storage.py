import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recjax as rj
from recjax import archive, files, storage
from tests.events import events

NUMBERS = st.floats() | st.integers(-1, 257).map(float)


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


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)) | st.lists(NUMBERS))
def test_a_smaller_type_loses_nothing(numbers):
    small = archive.narrowed(np.array(numbers))
    np.testing.assert_equal(small.astype(np.array(numbers).dtype), np.array(numbers))


def test_the_events_come_back_exactly(tmp_path):
    log = events([(n, n * 300, 1 + n % 5, 0.1 * n - 1) for n in range(300)], "rating", "weight")
    rj.fit(rj.ItemKNN(), log).save(tmp_path / "model")
    assert rj.load(tmp_path / "model").log[0].to_pandas().equals(log.to_pandas())
    with np.load(tmp_path / "model") as arrays:
        assert [arrays[f"log/{name}"].itemsize for name in ("user", "rating")] == [2, 1]
