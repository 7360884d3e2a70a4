"""What every registered model does, with its default settings."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax.models import MODELS
from tests.events import events as plain_events


def events(rows, *extra, **options):
    """Events that suit every model: ordered, with a feature, and led by an overruled dislike."""
    rows = [row if extra else (*row, 5) for row in rows]
    table = pd.DataFrame({"item": list({row[1] for row in rows}), "kind": "thing"})
    options |= {"time": "row", "item_features": table}
    return plain_events([(*rows[0][:2], 1), *rows], "rating", **options)


@pytest.fixture(scope="module", params=MODELS)
def config(request):
    return MODELS[request.param]()


@pytest.fixture(scope="module")
def model(config, shop):
    return rj.fit(config, shop[0])


@pytest.fixture
def untrained(config):
    """For what does not depend on the weights. Without steps there is little to compile."""
    return dataclasses.replace(config, epochs=0) if hasattr(config, "epochs") else config


def lists(frame, key="user", value="item"):
    return {user: group[value].tolist() for user, group in frame.groupby(key, sort=False)}


def test_it_finds_a_planted_answer(config):
    """Two camps; each user lacks one of the camp's items. Popularity can only know the big camp."""
    camps = {user: range(10) if user < 60 else range(10, 20) for user in range(100)}
    missing = {user: camp[user % 10] for user, camp in camps.items()}
    shuffled = np.random.default_rng(0).permutation
    turns = {u: [i for i in shuffled(camp) if i != missing[u]] for u, camp in camps.items()}
    data = events([(u, turns[u][turn]) for turn in range(9) for u in shuffled(100)])
    if isinstance(config, rj.RecentlyPopular | rj.BuyAgain):
        pytest.skip("A rule of recency has nothing to go by here.")
    best = rj.fit(config, data).recommend(k=1).set_index("user")["item"].to_dict()
    users = range(60 if isinstance(config, rj.Popular) else 100)
    assert [best[user] for user in users] == [missing[user] for user in users]


def test_lists_are_the_best_unseen_items_by_predict(model, shop):
    found = model.recommend(k=5)
    assert list(found) == ["user", "item", "rank", "score", "source"]
    assert found["rank"].tolist() == [1, 2, 3, 4, 5] * shop[0].num_users
    assert found.merge(shop[0].to_pandas(), on=["user", "item"]).empty
    np.testing.assert_allclose(
        model.predict(found["user"], found["item"]), found["score"], 1e-4, 1e-6
    )
    seen = lists(shop[0].to_pandas())
    for user in (1, 200):
        scores = np.sort(model.predict(user, model.items.ids.difference(seen[user])))[::-1]
        np.testing.assert_allclose(found["score"][found["user"] == user], scores[:5], 1e-4)


def test_a_list_does_not_depend_on_the_batch_and_no_size_compiles(model, compilations):
    everyone = lists(model.recommend())
    model.recommend([1])
    warm = model.users.ids[model.trained].tolist()
    with compilations() as compiled:
        for size in (1, 2, 3, 5, 17, 100, 300):
            asked = warm[:size][::-1]
            assert list(lists(model.recommend(asked)).items()) == [(u, everyone[u]) for u in asked]
    assert not compiled


def test_filters(model, shop):
    ranked = model.recommend(1, k=400)["item"].tolist()
    assert model.recommend(1, 3, deny=ranked[:2])["item"].tolist() == ranked[2:5]
    allow = {ranked[9], str(ranked[4]), ranked[7], shop[0].to_pandas()["item"].iloc[0]}
    assert model.recommend(1, allow=allow, deny=ranked[7])["item"].tolist() == ranked[4:10:5]
    assert model.recommend(1, allow=[]).empty and model.recommend([]).empty
    assert len(model.recommend(1, k=10**9, exclude_seen=False)) == len(model.items)
    with pytest.warns(UserWarning, match="deny: 1 of 2 ids"):
        assert model.recommend(1, 1, deny=[ranked[0], "gone"])["item"].tolist() == ranked[1:2]
    with pytest.raises(rj.RecjaxError, match="allow: 1 of 1 ids"):
        model.recommend(1, allow=["gone"])


def test_new_events_join_the_history_for_one_call(model):
    first, second = model.recommend(1, 2)["item"]
    found = model.recommend_for(plain_events([(1, first), ("guest", second)]), k=400)
    assert len(found[found["user"] == 1]) == len(model.recommend(1, k=400)) - 1
    assert first not in lists(found)[1] and second not in lists(found)["guest"]
    assert model.recommend(1, 1)["item"].item() == first


def test_similar_items(model):
    found = model.similar_items(k=4)
    assert list(found) == ["item", "similar", "rank", "score"]
    assert (found["item"] != found["similar"]).all() and len(found) == 4 * len(model.items)
    assert (found.groupby("item")["score"].diff().dropna() <= 0).all()
    item, (first, *rest) = next(iter(lists(found, "item", "similar").items()))
    assert model.similar_items(item, 3, deny=[first])["similar"].tolist() == rest
    with pytest.raises(rj.RecjaxError, match="gone"):
        model.similar_items(["gone"])


def test_a_raw_id_is_never_taken_for_a_row(untrained):
    model = rj.fit(untrained, events([(2, "x"), (0, "y"), (1, "x"), (1, "z")]))
    found = model.recommend([0, -1, 3], k=3)
    assert sorted(lists(found)[0]) == ["x", "z"]
    assert lists(found)[-1] == lists(found)[3] and sorted(lists(found)[3]) == ["x", "y", "z"]
    assert found["source"].tolist() == ["model"] * 2 + ["popular"] * 6


def test_large_ids_come_back_exactly(untrained):
    items = [16777216, 16777217, 2**53, 2**53 + 1]
    model = rj.fit(untrained, events([(2**62 + n % 3, item) for n, item in enumerate(items)]))
    assert sorted(model.recommend(2**62 + 1)["item"]) == [16777216, 2**53, 2**53 + 1]


def test_fewer_than_k_left(untrained):
    model = rj.fit(untrained, events([("a", 1), ("a", 2), ("b", 1), ("b", 2), ("b", 3)]))
    assert lists(model.recommend(k=5)) == {"a": [3]}


@pytest.mark.filterwarnings("ignore:No user of")
def test_one_row_trains_and_no_rows_are_an_error(config):
    data = events([("a", "x")])
    assert lists(rj.fit(config, data).recommend(["a", "b"])) == {"b": ["x"]}
    with pytest.raises(rj.RecjaxError, match="no events"):
        rj.fit(config, data.take(np.zeros(len(data), bool)))
    with pytest.raises(rj.RecjaxError, match="no likes"):
        rj.fit(config, events([("a", "x", 1)], "rating", like=3))


def test_dislikes_are_seen_but_never_positives_or_hits(untrained):
    rated = [("a", "x", 5), ("a", "y", 1), ("b", "z", 5), ("b", "z", 5), ("c", "z", 1)]
    model = rj.fit(untrained, events(rated, "rating"))
    found = model.recommend(["a", "c"])
    assert lists(found) == {"a": ["z"], "c": ["x", "y"]}
    assert found["source"].tolist() == ["model", "popular", "popular"]
    assert found["score"].iloc[1] > found["score"].iloc[2] == 0
    report = rj.evaluate(model, events([("a", "z", 1)], "rating"))
    assert (report["hr@10"], report.counts["targets"], report.counts["not_liked"]) == (0, 0, 1)


def test_test_data_is_matched_by_raw_id(model, shop, tmp_path):
    frame = shop[1].to_pandas()
    part = frame[frame["user"] > 150]
    part.sample(frac=1, random_state=0).to_csv(tmp_path / "test.csv", index=False)
    afresh = rj.evaluate(model, rj.read(tmp_path / "test.csv")).per_user
    pd.testing.assert_frame_equal(afresh, rj.evaluate(model, shop[1]).per_user.loc[151:])


def test_ids_that_occur_only_in_the_test_part(model, shop):
    top = model.recommend("stranger", 1)["item"].item()
    report = rj.evaluate(model, plain_events([("stranger", top), (1, "novelty")]))
    assert report.by_user("hr@10").to_dict() == {"stranger": 1, 1: 0}
    assert (report.counts["cold_users"], report.counts["unknown_items"]) == (1, 1)
    assert np.isfinite(list(report.values())).all()
    assert model.predict([1], ["novelty"]).tolist() == [-np.inf]


def test_validation_joins_the_history_without_being_trained_on(config, shop):
    train, test = shop
    frame = test.to_pandas()
    frame.loc[len(frame)] = {**frame.iloc[0], "item": 10**6}
    frame.loc[len(frame)] = {**frame.iloc[0], "user": 10**6}
    model = rj.fit(config, train, validation=rj.read(frame))
    found = model.recommend(k=400)
    assert found.merge(frame, on=["user", "item"]).empty
    assert 10**6 not in set(found["item"])
    read = (model.timeline is not None or model.likes is not None) and frame["rating"].iloc[-1] >= 4
    assert set(found["source"][found["user"] == 10**6]) == {"model" if read else "popular"}
    assert (
        model.popularity[: train.num_items].tolist()
        == rj.fit(rj.Popular(), train).popularity.tolist()
    )


def test_a_text_id_that_comes_later_leaves_the_others_numbers(untrained, tmp_path):
    model = rj.fit(untrained, events([(1, 1), (1, 2), (2, 1)]))
    assert model.recommend(["1", "99"], exclude_seen=False)["user"].dtype == np.int64
    model.with_history(plain_events([("guest", 1), ("3", 2)])).save(tmp_path / "model")
    found = rj.load(tmp_path / "model").recommend(["2", "guest", 3])
    assert lists(found) == {2: [2], "guest": [2], 3: [1]}


def test_the_order_of_events_and_of_feature_rows_changes_nothing(config, model, shop):
    frame, features = (
        shop[0].to_pandas(),
        {f"{r}_features": shop[0].features(r)[::-1] for r in ("user", "item")},
    )
    reversed_data = rj.read(frame[::-1], like=4, **features)
    assert rj.fit(config, reversed_data).recommend().equals(model.recommend())


def test_a_saved_model_answers_the_same(model, shop, tmp_path):
    model.save(tmp_path / "model.recjax")
    loaded = rj.load(tmp_path / "model.recjax")
    assert loaded.config == model.config and loaded.history.equals(model.history)
    assert loaded.recommend().equals(model.recommend())
    assert loaded.similar_items().equals(model.similar_items())
    assert dict(rj.evaluate(loaded, shop[1])) == dict(rj.evaluate(model, shop[1]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.recommend(k=0), "k must be"),
        (lambda model: model.recommend(k="ten"), "k must be"),
        (lambda model: model.recommend(np.ones((2, 2))), "list of ids"),
        (lambda model: model.predict([1, 2], [1, 2, 3]), "pair by pair"),
        (lambda model: rj.evaluate(model, pd.DataFrame()), "rj.read"),
        (lambda model: rj.evaluate(model, plain_events([(1, "other")])), "No item"),
        (lambda model: rj.fit(type(model.config), events([(1, 1)])), "a model's settings"),
    ],
)
def test_mistakes_are_named(model, call, cause):
    with pytest.raises(rj.RecjaxError, match=cause):
        call(model)


def test_a_saved_model_goes_on_with_new_users_and_items(model, untrained, shop, tmp_path):
    model.save(tmp_path / "model.recjax")
    late = pd.Timestamp("2026-06-01")
    new = plain_events(
        [(user, item, late) for user in (1, "guest") for item in (2, "novelty")], "time"
    )
    continued = rj.fit(untrained, new, start=rj.load(tmp_path / "model.recjax"))
    found = continued.recommend(k=500)
    assert set(found["item"]) == {*model.items.ids, "novelty"}
    assert set(found["user"]) == {*model.users.ids, "guest"}
    assert set(found["source"][found["user"] == "guest"]) == {"model"}
    assert set(lists(found)[1]) == set(model.recommend(1, 500)["item"]) - {2}


def test_a_tail_share_holds_at_every_length(model):
    found = model.recommend(k=10, tail_share=0.3)
    in_tail = ~model.head()[model.items.rows(found["item"])]
    assert (in_tail.reshape(-1, 10).cumsum(axis=1) >= [0, 1, 1, 1, 2, 2, 2, 2, 3, 3]).all()
    assert not found.duplicated(["user", "item"]).any()


def test_vectors_give_the_scores_or_are_refused(model):
    if isinstance(model.config, rj.ItemKNN | rj.EASE | rj.BPRkNN | rj.Timely | rj.BuyAgain):
        with pytest.raises(rj.RecjaxError, match="no vectors"):
            model.vectors()
        return
    user_ids, users, item_ids, items = model.vectors()
    assert len(user_ids) == len(users)
    np.testing.assert_allclose(items @ users[-1], model.predict(user_ids[-1], item_ids), 1e-4, 1e-5)
