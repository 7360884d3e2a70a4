"""Queries from likes that were not trained on, and explanations by a user's history."""

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import recjax as rj
from recjax.data.histories import Histories
from recjax.data.timeline import Timeline
from tests.events import chains, events

EXACT = [rj.ItemKNN(), rj.SVD(), rj.EASE(), rj.WRMF(8, 30), rj.BPRkNN(8, 10, factorized=True)]
CONFIGS = [*EXACT, rj.BPR(16), rj.FM(16)]


@pytest.fixture(scope="module", params=CONFIGS, ids=lambda config: type(config).__name__)
def model(request, shop):
    return rj.fit(request.param, shop[0])


def twins(data):
    """The same events, of users whom no model knows."""
    frame = data.to_pandas()
    return rj.read(frame.assign(user=frame["user"] + 1000), like=data.rule)


def test_new_users_are_served_about_as_well_as_trained_ones(model, shop):
    trained = rj.evaluate(model, shop[1])["ndcg@10"]
    folded = rj.evaluate(model, twins(shop[1]), history=twins(shop[0]))["ndcg@10"]
    assert folded == pytest.approx(trained, rel=0.01 if model.config in EXACT else 0.1)


def test_all_ways_to_add_events_agree(model, shop, tmp_path):
    later = pd.concat([shop[1].to_pandas()[:40], twins(shop[0]).to_pandas()[:60]])
    later = rj.read(later, like=4)
    model.with_history(later).save(tmp_path / "model")
    stored = rj.load(tmp_path / "model").recommend(later.users.ids)
    pd.testing.assert_frame_equal(model.recommend_for(later), stored, atol=1e-4)
    assert not stored[:10].equals(model.recommend(1))


def test_a_rolling_query_is_that_of_the_events_before_it(model):
    items = model.recommend_for([], 6)["item"].tolist()
    log = [("guest", item, time) for time, item in enumerate(items)]
    ranks = rj.evaluate(model, events(log, "time"), 400, rolling=True).targets.ranks
    listed = (model.recommend_for(items[:n], 400)["item"].tolist() for n in range(1, 6))
    assert ranks[1:].tolist() == [x.index(i) + 1 for x, i in zip(listed, items[1:], strict=True)]


def test_a_dislike_or_a_return_takes_a_like_back(model):
    a, b = model.recommend_for([], 2)["item"]
    only = model.recommend_for(events([("x", a)]), exclude_seen=False)
    undone = [
        events([("x", a, 5, 1), ("x", b, 5, 2), ("x", b, 1, 3)], "rating", "time", like=4),
        events([("x", a, 1), ("x", b, 2), ("x", b, -2)], "weight"),
    ]
    for later in undone:
        pd.testing.assert_frame_equal(model.recommend_for(later, exclude_seen=False), only)
    disliked = model.recommend_for(events([("x", a, 1)], "rating", like=4))
    assert set(disliked["source"]) == {"popular"}


def test_an_explanation_lists_the_likes_and_their_terms(model, shop):
    item, score = model.recommend(1, 1).loc[0, ["item", "score"]]
    table = model.explain(1, item)
    assert set(table["item"]) == set(shop[0].likes().to_pandas().query("user == 1")["item"])
    assert table["effect"].is_monotonic_decreasing
    if model.config in EXACT:
        assert table["effect"].sum() == pytest.approx(score, rel=0.01)


@pytest.mark.parametrize("config", [rj.BPR(8), rj.ItemKNN()])
def test_the_like_that_caused_a_recommendation_leads_its_explanation(config):
    pairs = [(user, 2 * (user % 4) + step) for user in range(200) for step in (0, 1)]
    model = rj.fit(config, events(pairs)).with_history(events([("x", 0), ("x", 4)]))
    assert sorted(model.recommend("x", 2)["item"]) == [1, 5]
    assert [model.explain("x", item)["item"][0] for item in (1, 5)] == [0, 4]


def test_a_sequence_model_explains_by_leaving_each_item_out():
    model = rj.fit(rj.SASRec(8, epochs=0), chains())
    effects = model.explain(0, 20).set_index("item")["effect"]
    without = model.recommend_for([0, 1, 2, 3, 4, 5, 6], allow=[20])["score"].item()
    assert sorted(effects.index) == list(range(8))
    assert effects[7] == pytest.approx(model.predict(0, 20).item() - without, abs=1e-5)


def test_features_and_likes_of_a_new_user_add_up_in_any_order(shop):
    model, row = rj.fit(rj.FM(16), shop[0]), {"user": "x", "age": "60+"}
    later = events([("x", item) for item in model.items.ids[:3]])
    asked = model.recommend_for(later, user_features=row)
    added = model.with_history(later).add_users(row).recommend("x")
    pd.testing.assert_frame_equal(added, asked, check_dtype=False)
    assert not asked.equals(model.recommend_for(later))
    assert set(model.recommend_for(user_features={"age": "60+"})["source"]) == {"model"}


EVENTS = st.tuples(st.integers(0, 1), st.integers(-1, 3), st.booleans(), st.sampled_from([1, 2]))


@hypothesis.given(st.lists(EVENTS, min_size=1, max_size=12))
def test_a_history_holds_the_pairs_whose_last_event_is_a_like(log):
    user, item, liked, weight = map(np.array, zip(*sorted(log, key=lambda e: e[0]), strict=True))
    later = Timeline(user.astype("i"), item.astype("i"), liked, weight, np.arange(len(log)), "")
    stored = np.array([[3, 0, 0, 0], [0, 0, 1, 1]], "f")
    histories = Histories.of(sp.csr_array(stored), later, user, np.arange(len(log)) + 1)
    net, standing = stored.copy(), stored > 0
    for number, (u, i) in enumerate(zip(user, item, strict=True)):
        if i >= 0:
            net[u, i], standing[u, i] = net[u, i] + weight[number], liked[number]
        assert histories[np.array([number])].toarray()[0].tolist() == (net * standing)[u].tolist()
