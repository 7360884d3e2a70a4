"""Events after training: `recommend_for`, `history` and `rolling`."""

import numpy as np
import pandas as pd
import pytest

import recjax as rj
from recjax.cli.main import main
from tests.events import chains, events, with_scores


@pytest.fixture(scope="module")
def model():
    """Item n is followed by n + 1, round a circle of 50. User u's last like is (u + 7) % 50."""
    return rj.fit(rj.SASRec(dim=16, length=8), chains(rated=True))


def best(lists):
    return lists[lists["rank"] == 1].set_index("user")["item"].to_dict()


def later(rows, **options):
    return events(rows, "time", "rating", like=4, **options)


def test_latest_events_change_the_answer_for_that_call_only(model):
    before = model.recommend([0, 1])
    assert best(before) == {0: 8, 1: 9}
    found = model.recommend_for(later([(0, 31, 101, 5), (0, 30, 100, 5), (999, 20, 5, 5)]))
    assert best(found) == {0: 32, 999: 21} and set(found["source"]) == {"model"}
    assert model.recommend([0, 1]).equals(before) and len(model.users) == 200


def test_old_and_new_events_are_all_masked(model):
    found = model.recommend_for(later([(0, 30, 100, 5), (0, 31, 101, 1)]), k=50)
    assert set(found["item"]) == set(range(8, 50)) - {30, 31}
    assert len(model.recommend_for([30], k=50, exclude_seen=False)) == 50
    assert model.recommend_for([30], allow=[3, 4], deny=[4])["item"].tolist() == [3]


def test_an_anonymous_session_is_a_list_and_belongs_to_nobody(model):
    for session in (
        [40, 20],
        ("40", "20"),
        np.array([40, 20]),
        pd.Series([40, 20]),
        iter([40, 20]),
    ):
        found = model.recommend_for(session, k=50)
        assert found["item"][0] == 21 and len(found) == 48 and found["user"].isna().all()
    assert model.recommend_for([], k=2)["source"].tolist() == ["popular"] * 2


def test_a_table_is_judged_by_the_models_threshold(model):
    frame = pd.DataFrame(
        {"user": "new", "item": [10, 20, 30], "rating": [4, 2, 1], "time": [1, 2, 3]}
    )
    assert best(model.recommend_for(frame)) == {"new": 11}
    assert best(model.recommend_for(frame.to_dict("records"))) == {"new": 11}
    only_dislikes = model.recommend_for(frame[1:], k=50)
    assert set(only_dislikes["source"]) == {"popular"} and len(only_dislikes) == 48


def test_a_return_is_seen_but_not_read(model):
    log = events([("new", 10, 1), ("new", 30, -1)], "weight", time="row")
    found = model.recommend_for(log, k=50)
    assert found["item"][0] == 11 and 30 not in set(found["item"])


@pytest.mark.parametrize("undoing", [(7, 1, 1), (7, 5, -1)], ids=["dislike", "return"])
def test_a_like_that_is_undone_is_not_read_from_then_on(model, undoing):
    log = events([(0, *undoing, 100), (0, 8, 5, 1, 101)], "rating", "weight", "time")
    found = model.recommend_for(log.take(log.time == 100), exclude_seen=False)
    assert np.allclose(found["score"], model.recommend_for(range(7), exclude_seen=False)["score"])
    assert found["item"][0] == 7
    log = [("new", 7, 5, 1), ("new", 8, 5, 1), ("new", 8, *undoing[1:]), ("new", 8, 5, 1)]
    test = events(log, "rating", "weight", time="row")
    # Both likes of 8 follow a history that ends in 7; the first event gets the popular items.
    assert rj.evaluate(model, test, 1, exclude_seen=False, rolling=True)["hr@1"] == 2 / 3


def test_rolling_does_not_read_a_target_that_the_history_has_too(model):
    test = later([("guest", 20 + t, t, 5) for t in range(4)])
    assert (
        rj.evaluate(model, test, 1, exclude_seen=False, rolling=True, history=test)["hr@1"] == 3 / 4
    )


def test_known_events_are_not_read_twice_and_old_ones_are_not_the_latest(model):
    stored = model.recommend(3)
    again = model.recommend_for(chains(rated=True).to_pandas().query("user == 3"))
    pd.testing.assert_frame_equal(again, stored, atol=1e-4)
    assert best(model.recommend_for(later([(3, 30, -5, 5)]))) == {3: 11}
    assert best(model.recommend_for(events([(3, 29), (3, 30)], time="row"))) == {3: 31}


def test_what_cannot_be_read_is_named(model):
    with pytest.raises(rj.RecjaxError, match=r'needs times.*time="row"'):
        model.recommend_for(pd.DataFrame({"user": 1, "item": [20, 30]}))
    assert best(model.recommend_for(pd.DataFrame({"user": ["a", "b"], "item": [20, 30]}))) == {
        "a": 21,
        "b": 31,
    }
    with pytest.raises(rj.RecjaxError, match="events: 1 of 1 ids"):
        model.recommend_for(["gone"])
    with pytest.warns(UserWarning, match="events: 1 of 2 ids"):
        assert model.recommend_for([20, "gone"])["item"][0] == 21
    with pytest.raises(rj.RecjaxError, match="user_features"):
        model.recommend_for([1], user_features={"age": 3})


def test_a_stored_history_answers_like_a_passed_one_and_no_size_compiles(
    model, tmp_path, compilations
):
    new = later([(user, (user + t) % 50, 100 + t, 5) for user in range(180, 230) for t in (20, 21)])
    model.with_history(new).save(tmp_path / "model")
    stored = rj.load(tmp_path / "model").recommend(new.users.ids, k=2)
    pd.testing.assert_frame_equal(model.recommend_for(new, k=2), stored, atol=1e-4)
    model.recommend_for([1], k=2)
    with compilations() as compiled:
        for size in (1, 3, 17, 60):
            model.recommend_for(new.take(np.arange(size)), k=2)
    assert not compiled


def test_history_and_validation_reach_the_queries(model):
    test, history = later([(0, 31, 101, 5)]), later([(0, 30, 100, 5)])
    assert rj.evaluate(model, test, 1)["hr@1"] == 0
    assert rj.evaluate(model, test, 1, history=history)["hr@1"] == 1
    train, validation = rj.split.leave_last_out(chains())
    assert best(rj.fit(model.config, train, validation=validation).recommend([0, 1])) == {
        0: 8,
        1: 9,
    }


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_rolling_equals_one_evaluation_for_each_moment(model, exclude_seen):
    rng = np.random.default_rng(0)
    log = [
        (user, item, 100 + t // 2 + (t > 2), rng.choice([1, 5, 5]))
        for user in (0, 7, 999)
        for t, item in enumerate(np.cumsum(rng.choice([0, 1, 1, 9, 30], 7)) + 5)
    ]
    test = later(log[::-1])
    options = {"k": 20, "exclude_seen": exclude_seen}
    moments = [
        rj.evaluate(model, test.take(test.time == t), history=test.take(test.time < t), **options)
        for t in np.unique(test.time)
    ]
    wanted = pd.concat([report.per_user for report in moments]).groupby("user").mean()
    found = rj.evaluate(model, test, rolling=True, **options)
    pd.testing.assert_frame_equal(found.per_user.sort_index(), wanted, check_like=True, atol=1e-6)
    for count in ("targets", "masked_repeats", "unknown_items", "not_liked"):
        assert found.counts[count] == sum(report.counts[count] for report in moments)


def test_rolling_scores_unseen_sessions_and_a_basket_does_not_leak(model):
    session = later([("guest", 20 + t, t, 5) for t in range(4)])
    # The first event has nothing before it, and gets the popular items.
    assert rj.evaluate(model, session, 1, rolling=True)["hr@1"] == 3 / 4
    basket = later([("guest", 20, 0, 5), ("guest", 21, 0, 5)])
    assert rj.evaluate(model, basket, 1, rolling=True)["hr@1"] == 0
    with pytest.raises(rj.RecjaxError, match="rolling=True needs times"):
        rj.evaluate(model, events([(0, 1)]), rolling=True)
    with pytest.raises(rj.RecjaxError, match="rolling"):
        rj.compare([rj.evaluate(model, basket, rolling=rolling) for rolling in (True, False)])


def test_other_models_leave_out_what_came_before():
    model, test = with_scores([[3, 2, 1]]), events([(0, 0), (0, 2), (0, 0)], time="row")
    assert model.recommend_for(events([(0, 0), (0, 2)]))["item"].tolist() == [1]
    assert rj.evaluate(model, test, rolling=True)["mrr@10"] == (1 + 1 / 2 + 0) / 3
    allowed = rj.evaluate(model, test, rolling=True, exclude_seen=False)
    assert allowed["mrr@10"] == pytest.approx((1 + 1 / 3 + 1) / 3)
    assert allowed.slice("repeat")["mrr@10"] == 1


def test_the_command_line_takes_new_events(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    (tmp_path / "new.csv").write_text("user,item\nguest,20\nguest,21\n")
    (tmp_path / "next.csv").write_text("user,item\nguest,22\nguest,23\n")
    shared = ["--model_file=m", "--time=row", "--k=1"]
    assert main(["recommend", "--data=new.csv", *shared]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("guest,22,1,")
    assert main(["evaluate", "--data=next.csv", "--history=new.csv", "--rolling", *shared]) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[:2] == ["hr@1", "1.0000"]
