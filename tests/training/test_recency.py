import math

import numpy as np
import pytest

import recjax as rj
from tests.events import events


def scores(model, user, **options):
    found = model.recommend(user, exclude_seen=False, **options)
    return dict(zip(found["item"], found["score"], strict=True))


def test_a_user_counts_half_with_each_half_life():
    log = events([("a", "old"), ("b", "old"), ("b", "old"), ("c", "new")], time="row")
    model = rj.fit(rj.RecentlyPopular(half_life=0.25), log)
    assert scores(model, "a") == scores(model, "unknown") == {"new": 1, "old": 1 / 8 + 1 / 2}
    with pytest.raises(rj.UnsuitedDataError, match="needs times"):
        rj.fit(rj.RecentlyPopular(), events([("a", "x")]))


def test_buy_again_counts_orders_and_not_quantities_or_returned_items():
    orders = [
        ("a", "x", 99),
        ("a", "y", 1),
        ("a", "y", 1),
        ("a", "z", 1),
        ("a", "z", -1),
        ("b", "w", 1),
    ]
    model = rj.fit(rj.BuyAgain(math.inf), events(orders, "weight", time="row"))
    assert list(scores(model, "a")) == ["y", "x", "w", "z"]
    assert list(scores(model, "a").values()) == pytest.approx([2, 1, 0, 0], abs=3e-3)
    more = model.recommend_for(events([("a", "x", 50)] * 2, "weight"), 1, exclude_seen=False)
    assert (more["item"].item(), more["score"].item()) == ("x", pytest.approx(3, abs=4e-3))


def test_timely_without_its_parts_is_ease(shop):
    once = shop[0].take(~shop[0].to_pandas().duplicated(["user", "item"]).to_numpy())
    plain = rj.fit(rj.Timely(math.inf, 0.1, trend=0, popularity=0, repeat=0), once).recommend()
    np.testing.assert_allclose(plain["score"], rj.fit(rj.EASE(), once).recommend()["score"], 1e-4)


@pytest.mark.parametrize("most_dense", [8000, 0])
def test_timely_finds_a_season_and_repeats(most_dense, monkeypatch):
    monkeypatch.setattr(rj.models.timely, "_MOST_DENSE", most_dense)
    rng = np.random.default_rng(0)
    time, user = np.arange(12_000), rng.integers(300, size=12_000)
    seasonal = time // 2400 * 20 + rng.integers(20, size=len(time))
    item = np.where(rng.random(len(time)) < 0.3, 100 + user % 150, seasonal)
    train, test = rj.split.by_time(rj.read({"user": user, "item": item, "time": time}), 0.05)
    timely, ease = (rj.fit(config, train) for config in (rj.Timely(), rj.EASE()))
    for exclude_seen in (True, False):
        ours, plain = (rj.evaluate(m, test, exclude_seen=exclude_seen) for m in (timely, ease))
        assert ours["ndcg@10"] > 1.2 * plain["ndcg@10"]
    best = timely.recommend(0, 1, exclude_seen=False).iloc[0]
    assert timely.explain(0, best["item"])["effect"].sum() == pytest.approx(best["score"], 1e-4)


def test_a_new_event_outweighs_old_ones_and_a_resent_one_adds_nothing():
    log = events([(1, "a", n) for n in range(3)] + [(2, "b", n) for n in range(3, 33)], "time")
    model = rj.fit(rj.BuyAgain(0.1), log)
    lists = model.recommend_for(events([(1, "b", 40)], "time"), exclude_seen=False)
    assert lists["item"].tolist() == ["b", "a"]
    assert model.recommend_for(log, exclude_seen=False).equals(model.recommend(exclude_seen=False))
