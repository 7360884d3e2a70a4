import math

import numpy as np
import pytest

import recjax as rj
from tests.events import events, with_scores


def rated(rows):
    return events(rows, "rating", like=4)


def test_likes_dislikes_and_their_delta():
    model = with_scores([[4, 3, 2, 1]] * 3)
    test = rated([(0, 0, 5), (0, 1, 1), (0, 3, 1), (1, 3, 5), (2, 0, 1), (2, 3, 1), (2, 2, 1)])
    report = rj.evaluate(model, test, k=2)
    second = 1 / math.log2(3)
    ndcg = (second / (1 + second) + 1 / (1 + second)) / 2
    wanted = {
        "hr@2": 1 / 2,
        "hr_disliked@2": 1,
        "ndcg_disliked@2": ndcg,
        "recall_disliked@2": (1 / 2 + 1 / 3) / 2,
        "delta_hr@2": 1 / 2 - 1,
        "delta_ndcg@2": 1 / 2 - ndcg,
    }
    assert {name: report[name] for name in wanted} == pytest.approx(wanted, abs=1e-6)
    assert report.by_user("recall_disliked@2").index.tolist() == [0, 2]
    assert (report.counts["users"], report.counts["targets"]) == (2, 2)
    assert "delta_hr@2" in str(report) and "delta_hr@2" not in rj.evaluate(model, test.likes(), 2)


def test_a_tie_does_not_hide_a_listed_dislike_and_a_return_is_none():
    model = with_scores(np.ones((1, 5)))
    assert rj.evaluate(model, rated([(0, 0, 1)]), k=1)["hr_disliked@1"] == 1
    returned = events([(0, 0, 5, -1), (0, 1, 5, 1)], "rating", "weight", like=4)
    assert "hr_disliked@1" not in rj.evaluate(model, returned, k=1)


def test_the_interval_of_a_delta_has_the_variance_of_both_groups():
    hits = np.random.default_rng(0).random(400) < np.repeat([0.5, 0.2], [300, 100])
    model = with_scores([[hit, 0.5] for hit in hits])
    report = rj.evaluate(model, rated([(u, 0, 5 if u < 300 else 1) for u in range(400)]), k=1)
    error = math.sqrt(hits[:300].var() / 300 + hits[300:].var() / 100)
    low, high = report.interval("delta_hr@1")
    assert (low + high) / 2 == pytest.approx(hits[:300].mean() - hits[300:].mean())
    assert (high - low) / 2 == pytest.approx(1.96 * error, rel=0.01)


def test_fewer_dislikes_win_a_comparison():
    test = rated([(user, item, 5 - 4 * item) for user in range(4) for item in (0, 1)])
    reports = {
        name: rj.evaluate(with_scores([scores] * 4), test, k=1)
        for name, scores in (("rude", [0, 1]), ("kind", [1, 0]))
    }
    assert rj.compare(reports, "hr_disliked@1").verdict.startswith("kind has the lowest")
    assert rj.compare(reports, "delta_hr@1").table.loc["rude", "gap"] == -2


def test_users_of_either_kind_and_id_type_have_a_row():
    report = rj.evaluate(with_scores([[2, 1]]), rated([("0", 0, 5), ("guest", 0, 1)]), k=1)
    assert report.per_user["hr@1"].fillna(-1).to_dict() == {0: 1, "guest": -1}
    assert report["delta_hr@1"] == 0
