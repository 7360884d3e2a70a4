import dataclasses

import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax.data.training_set import TrainingSet
from recjax.models.stream import Stream
from tests.events import events

KINDS = 4


@pytest.fixture(scope="module")
def model():
    """A user likes six items of their kind. Half of them open by disliking item 40 + their kind."""
    rng, log = np.random.default_rng(0), []
    for user in range(400):
        log += [(user, 40 + user % KINDS, 1)] * (user % 8 < 4)
        log += [(user, 4 * n + user % KINDS, 5) for n in rng.permutation(10)[:6]]
    tables = {
        f"{role}_features": {role: range(size), "kind": [f"k{n % KINDS}" for n in range(size)]}
        for role, size in (("user", 404), ("item", 44))
    }
    return rj.fit(rj.Hybrid(), events(log, "rating", time="row", **tables))


def kinds(lists):
    return set(lists["item"] % KINDS)


def test_each_event_predicts_the_next_like():
    log = events(
        [(0, 0, 5), (0, 1, 1), (0, 2, 5), (0, 3, 1), (1, 4, 1), (1, 5, 5)], "rating", time="row"
    )
    timeline = TrainingSet(log).timeline
    stream = Stream.of(timeline, (2, 6), timeline.liked)
    assert (stream.item.tolist(), stream.target.tolist()) == ([0, 1, 4], [2, 2, 5])


def test_features_serve_a_user_until_there_is_a_like(model):
    assert kinds(model.recommend(401, 5)) == {1}
    assert kinds(model.recommend_for(user_features={"kind": "k2"}, k=5)) == {2}
    assert kinds(model.recommend_for(events([(401, 40, 1)], "rating"), 5)) == {1}
    assert kinds(model.recommend_for(events([(401, 3), (401, 7)], time="row"), 5)) == {3}
    assert kinds(model.recommend_for([3, 7], 5, user_features={"kind": "k2"})) == {3}
    assert set(model.recommend_for(events([("guest", 3, 1)], "rating"))["source"]) == {"popular"}
    rolled = rj.evaluate(model, events([(401, 1), (401, 5)], time="row"), rolling=True)
    assert (rolled["hr@10"], rolled.counts["cold_users"]) == (1, 0)


def test_new_users_and_items_join_without_training(model):
    model = dataclasses.replace(model)
    before = model.recommend(0)
    model.add_users([{"user": 0, "kind": "k1"}, {"user": 900, "kind": "k3"}])
    assert model.recommend(0)["item"].equals(before["item"]) and kinds(model.recommend(900, 5)) == {
        3
    }
    model.add_items({"item": range(100, 104), "kind": ["k0", "k1", "k2", "k3"]})
    best = model.recommend(range(4), 1, allow=range(100, 104))
    assert best["item"].tolist() == [100, 101, 102, 103]
    assert kinds(model.recommend_for([102], 5)) == {2}


def test_a_fresh_dislike_lowers_items_like_it(model):
    def score(log):
        lists = model.recommend_for(events(log, "rating", time="row", like=4), 44)
        return lists["score"][lists["item"] % KINDS == 1].mean() - lists["score"].mean()

    likes = [("guest", 0, 5), ("guest", 1, 5)]
    assert score([*likes, ("guest", 5, 1)]) < score(likes) < score([*likes, ("guest", 5, 5)])
    assert set(model.explain(0, 4)["item"]) >= {40}


def test_without_times_the_order_of_the_rows_changes_nothing(shop):
    frame = shop[0].to_pandas().drop(columns="time")
    first, second = (rj.fit(rj.Hybrid(), rj.read(rows, like=4)) for rows in (frame, frame[::-1]))
    assert first.recommend().equals(second.recommend())
    test = rj.read(shop[1].to_pandas().drop(columns="time"), like=4)
    popular = rj.evaluate(rj.fit(rj.Popular(), shop[0]), test)["ndcg@10"]
    assert rj.evaluate(first, test)["ndcg@10"] > 1.3 * popular
    assert len(first.recommend_for(pd.DataFrame({"user": "guest", "item": [1, 2]}))) == 10


def test_the_optional_parts_train(shop):
    config = rj.Hybrid(
        epochs=2, gate=not rj.Hybrid.gate, rebalancing=0.2, tied=True, events="likes"
    )
    assert rj.fit(config, shop[0]).history["loss"].diff().iloc[-1] < 0


@pytest.mark.parametrize("setting", ["tied", "features", "gate"])
@pytest.mark.parametrize("value", [1, 1.0, "false"])
def test_a_switch_takes_only_true_or_false(setting, value):
    with pytest.raises(rj.RecjaxError, match=f"{setting} must be True or False"):
        rj.Hybrid(**{setting: value})
