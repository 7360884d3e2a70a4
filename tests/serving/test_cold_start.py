"""Users and items that a model knows only by their features."""

import copy

import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax.cli.main import main
from tests.events import events

COLOURS = ["red", "green", "blue"]
ITEMS = pd.DataFrame({"item": range(66), "colour": COLOURS * 22, "noise": ["a", "b"] * 33})
USERS = pd.DataFrame({"user": range(93), "taste": COLOURS * 31})


@pytest.fixture(scope="module")
def train():
    """90 users like eight of 60 items, all of one colour. User 0 and item 0 have no features."""
    rng = np.random.default_rng(0)
    log = [(u, u % 3 + 3 * i) for u in range(90) for i in rng.choice(20, 8, replace=False)]
    return events(log, item_features=ITEMS[1:], user_features=USERS[1:])


@pytest.fixture(scope="module", params=[rj.ACCM, rj.TwoTower, rj.CDN])
def fitted(request, train):
    return rj.fit(request.param(dim=16), train)


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_ids_with_features_but_no_events_are_served(model):
    new = model.recommend(range(93), k=2, allow=range(60, 66))
    assert len(new) == 186 and (new["user"] % 3 == new["item"] % 3).all()
    found = model.recommend([90, 91, 92, 99], k=5)
    assert found["source"].tolist() == ["model"] * 15 + ["popular"] * 5
    assert (found["user"] % 3 == found["item"] % 3)[:15].all()
    assert (model.similar_items(60, 5)["similar"] % 3 == 0).all()


def test_added_items_rank_like_those_known_from_the_start(model, fitted, tmp_path):
    before = model.recommend(k=70)
    new = pd.DataFrame({"Colour": ["RED", "mauve", None], "item": ["x", "y", "z"], "noise": "a"})
    assert model.add_items(new) is model and len(fitted.items) == 66
    np.testing.assert_allclose(model.predict(3, "x"), model.predict(3, 60), 1e-5)
    assert model.predict(3, "y") == model.predict(3, "z") > -np.inf
    after = model.recommend(k=70, deny=["x", "y", "z"])
    np.testing.assert_allclose(after["score"], before["score"], atol=1e-5)
    model.save(tmp_path / "model")
    loaded = rj.load(tmp_path / "model")
    assert loaded.recommend().equals(model.recommend())
    loaded.add_items([{"item": 60, "colour": "blue"}, {"item": 99, "noise": "b"}])
    np.testing.assert_allclose(loaded.predict(3, 60), model.predict(3, 62), 1e-5)


def test_a_user_with_no_events_is_served_for_one_call(model):
    expected = model.recommend(92, k=5)["item"].tolist()
    table = pd.DataFrame({"user": ["ann", "bob"], "taste": ["blue", "never seen"]})
    for no_events in (None, [], pd.DataFrame()):
        found = model.recommend_for(no_events, k=5, user_features=table)
        assert found["user"].unique().tolist() == ["ann", "bob"]
        assert found["item"][:5].tolist() == expected
        assert found["source"].tolist() == ["model"] * 5 + ["popular"] * 5
    lone = model.recommend_for(expected[:1], k=4, user_features={"taste": "blue"})
    assert lone["item"].tolist() == expected[1:] and lone["user"].isna().all()
    log = pd.DataFrame({"user": [1, "ann"], "item": expected[0]})
    both = model.recommend_for(log, k=4, user_features=table).groupby("user", sort=False)["item"]
    assert both.agg(list)["ann"] == expected[1:] and both.ngroups == 3
    assert model.recommend("ann")["source"][0] == "popular"
    assert model.add_users(table).recommend("ann", 5)["item"].tolist() == expected


def test_an_effect_is_the_change_in_the_score(model):
    table = model.explain(91, 4).set_index(["side", "part", "field"])
    assert table["attention"].groupby("side").sum().tolist() == pytest.approx([1, 1])
    assert table.loc["item"].index.get_level_values("field").tolist() == ["", "", "colour", "noise"]
    assert table.loc[("user", "id", "")].tolist() == [0, 0]
    score = model.predict(91, 4)
    model.add_items(pd.DataFrame({"item": [4, 70], "colour": [None, "green"], "noise": "a"}))
    expected = score - model.predict(91, [4, 70])
    found = table.loc[[("item", "content", "colour"), ("item", "id", "")], "effect"]
    assert expected[0] > 0
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_reports_keep_cold_targets_apart_and_can_rank_among_new_items(model):
    unseen = model.recommend(1, 1, allow=range(60))["item"].item()
    table = pd.DataFrame({"item": [70, 71], "colour": ["blue", "red"]})
    test = events([(1, unseen), (2, 62), (90, 3), (5, 70)], item_features=table)
    report = rj.evaluate(model, test, k=3, allow=[60, 61, 62, 70, 71])
    assert report.slice("warm").by_user("hr@3").to_dict() == {1: 0}
    assert report.slice("cold").by_user("hr@3").to_dict() == {2: 1, 5: 1, 90: 0}
    assert [report.counts[n] for n in ("feature_users", "feature_items", "filtered")] == [1, 2, 2]
    assert report.by_user("auc").min() >= 0.75 and 70 not in model.items.ids


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.add_items({"item": [70], "color": ["red"]}), "lack.*colour.*color"),
        (lambda model: model.add_items({"colour": ["red"]}), "no column of ids"),
        (lambda model: model.add_users({"user": None, "taste": "red"}), "has an id"),
        (lambda model: model.explain(99, 1), "most popular"),
        (lambda model: model.explain(1, 99), "add_items"),
        (lambda model: model.recommend_for([1], user_features=USERS), "one row"),
    ],
)
def test_mistakes_are_named(model, call, cause):
    with pytest.raises(rj.RecjaxError, match=cause):
        call(model)


def test_other_models_rank_no_new_item_and_say_so(train):
    model = rj.fit(rj.Popular(), train)
    assert len(model.items) == 60
    for call in (lambda: model.add_items(ITEMS), lambda: model.explain(1, 1)):
        with pytest.raises(rj.RecjaxError, match="ACCM"):
            call()


def test_the_command_line_takes_new_users_and_items(fitted, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted.save("m")
    (tmp_path / "users.csv").write_text("user;Taste\nann;blue\n")
    (tmp_path / "items.csv").write_text("item,colour\n70,red\n71,blue\n")
    (tmp_path / "new.txt").write_text("70\n71\n")
    flags = "--user_features=users.csv --item_features=items.csv --allow=new.txt --users=ann --k=1"
    assert main(["recommend", "--model_file=m", *flags.split()]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("ann,71,1,")
    assert main(["recommend", "--model_file=m", *flags.split(), "--out=items.csv"]) == 1
