import dataclasses
import math
import tracemalloc

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import recjax as rj
from recjax.serving import ranker
from tests.events import events, with_scores


def by_definition(scores, seen, relevant, k):
    """One user's metrics from a full sort in which a target loses every tie."""
    ranked = sorted(set(range(len(scores))) - seen, key=lambda i: (-scores[i], i in relevant))
    ranks = [rank for rank, item in enumerate(ranked, 1) if item in relevant]
    top, best = [rank for rank in ranks if rank <= k], range(1, len(relevant) + 1)
    others = [scores[item] for item in ranked if item not in relevant]
    wins = [(1 + np.sign(scores[item] - other)) / 2 for item in relevant - seen for other in others]
    return {
        f"hr@{k}": min(len(top), 1),
        f"recall@{k}": len(top) / len(relevant),
        f"precision@{k}": len(top) / k,
        f"ndcg@{k}": sum(1 / math.log2(r + 1) for r in top)
        / sum(1 / math.log2(r + 1) for r in best[:k]),
        f"map@{k}": sum(n / r for n, r in enumerate(top, 1)) / min(k, len(relevant)),
        f"mrr@{k}": 1 / top[0] if top else 0,
        "auc": np.mean(wins) if wins else np.nan,
        "hlu": sum(2 ** (-r / 4) for r in ranks) / sum(2 ** (-r / 4) for r in best),
    }


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([3, 40, 10**6]), st.booleans())
def test_every_metric_agrees_with_its_definition(seed, levels, exclude_seen):
    rng = np.random.default_rng(seed)
    scores = rng.integers(levels, size=(6, 70))
    seen = [set(rng.permutation(70)[:9].tolist()) for _ in scores]
    relevant = [set(rng.permutation(70)[:size].tolist()) for size in (1, 2, 5, 9, 33, 50)]
    model = with_scores(scores, [(u, i) for u in range(6) for i in seen[u]])
    test = events([(u, i) for u in range(6) for i in relevant[u]])
    report = rj.evaluate(model, test, k=[5, 100], exclude_seen=exclude_seen).per_user
    for user in range(6):
        for k in (5, 100):
            wanted = by_definition(
                scores[user], seen[user] if exclude_seen else set(), relevant[user], k
            )
            assert report.loc[user, list(wanted)].to_dict() == pytest.approx(
                wanted, abs=1e-5, nan_ok=True
            )
    short = rj.evaluate(model, test, k=5, exclude_seen=exclude_seen).per_user
    assert short.equals(report[list(short)])


def test_ties_do_not_favour_the_target():
    report = rj.evaluate(with_scores(np.ones((8, 50))), events([(user, 0) for user in range(8)]))
    assert (report["auc"], report["hr@10"]) == (0.5, 0)


def test_a_nan_score_is_an_error():
    with pytest.raises(rj.DivergenceError, match="NaN"):
        with_scores([[1, np.nan, 2]]).recommend()


def test_a_masked_repeat_is_counted_and_sliced_apart():
    data = events([("a", "x", 1), ("b", "y", 1), ("a", "x", 2), ("b", "x", 2)], "time")
    train, test = rj.split.by_time(data, at=2)
    model = rj.fit(rj.Popular(), train)
    report = rj.evaluate(model, test)
    assert (report["hr@10"], report.slice("new")["hr@10"], report.slice("repeat")["hr@10"]) == (
        0.5,
        1,
        0,
    )
    assert report.counts["masked_repeats"] == 1 and "1 targets are unreachable" in str(report)
    assert rj.evaluate(model, test, exclude_seen=False)["hr@10"] == 1


def test_head_tail_and_coverage():
    train = events([(user, item) for user in range(5) for item in range(user + 1)] + [(9, 4)] * 7)
    report = rj.evaluate(rj.fit(rj.Popular(), train), events([(9, 0), (0, 4)]), k=1)
    assert report.slice("head").by_user("hr@1").to_dict() == {9: 1}
    assert report.slice("tail").by_user("hr@1").to_dict() == {0: 0}
    assert report["coverage@1"] == 2 / 5


def test_an_id_whose_type_drifts_is_the_same_item(tmp_path):
    (tmp_path / "train.csv").write_text("user,item\n1,85123A\n2,71053\n")
    (tmp_path / "test.csv").write_text("user,item\n1,71053\n")
    model = rj.fit(rj.Popular(), rj.read(tmp_path / "train.csv"))
    assert rj.evaluate(model, rj.read(tmp_path / "test.csv"))["mrr@10"] == 1


def test_history_is_masked_and_leaves_the_model_as_it_was():
    model, test = with_scores([[3, 2, 1]]), events([(0, 1)])
    assert rj.evaluate(model, test, history=events([(0, 0), ("new", 2)]))["mrr@10"] == 1
    assert rj.evaluate(model, test)["mrr@10"] == 0.5


@pytest.mark.parametrize("block", [1, 3, 100])
def test_the_block_size_changes_no_metric(shop, block, monkeypatch):
    expected = dict(rj.evaluate(rj.fit(rj.BPR(8, epochs=0), shop[0]), shop[1]))
    monkeypatch.setattr(ranker, "block_size", lambda num_items: block)
    found = dict(rj.evaluate(rj.fit(rj.BPR(8, epochs=0), shop[0]), shop[1]))
    assert found == pytest.approx(expected, abs=1e-5)


def test_memory_follows_the_block_not_users_times_items():
    ids = np.arange(50_000)
    train = rj.read({"user": np.tile(ids, 2), "item": np.append(ids, (ids + 1) % 50_000)})
    model = rj.fit(rj.BPR(8, epochs=0), train)
    tracemalloc.start()
    report = rj.evaluate(model, rj.read({"user": ids, "item": (ids + 2) % 50_000}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.counts["users"] == 50_000
    assert peak < 100e6  # one byte a pair would be 2,500e6
    assert ranker.block_size(50_000) * 50_000 * 4 < 20e6


def reports(*firsts):
    """For each list, a model that ranks the target of user n first where the list has a 1."""
    test = events([(user, 0) for user in range(len(firsts[0]))])
    return [rj.evaluate(with_scores([[hit, 0.5] for hit in hits]), test, k=1) for hits in firsts]


def test_intervals_are_those_of_the_t_test():
    a, b = [1, 1, 1, 1, 1, 1, 0, 0, 0, 1], [1, 0, 0, 1, 0, 0, 0, 1, 0, 1]
    first, second = reports(a, b)
    single = scipy.stats.ttest_1samp(b, 0).confidence_interval()
    assert second.interval("hr@1") == pytest.approx(single)
    comparison = rj.compare({"b": second, "a": first})
    paired = scipy.stats.ttest_rel(b, a).confidence_interval()
    assert comparison.table.loc["b", ["gap", "low", "high"]].tolist() == pytest.approx(
        [-0.3, *paired]
    )
    assert comparison.verdict == "This test cannot tell a from b in ndcg@1."


def test_seeds_are_averaged_and_their_spread_widens_the_interval():
    best, lucky, unlucky = reports([1] * 10, [1] * 2 + [0] * 8, [0] * 10)
    assert "best has the highest" in str(rj.compare({"best": best, "other": lucky}))
    row = rj.compare({"best": best, "other": [lucky, unlucky]}).table.loc["other"]
    variance = np.var([0.5] * 2 + [0] * 8, ddof=1) / 10 + np.var([0.2, 0], ddof=1) / 2
    assert row["hr@1"] == pytest.approx(0.1)
    assert row["high"] == pytest.approx(-0.9 + scipy.stats.t.ppf(0.975, 9) * variance**0.5)


def test_different_test_sets_are_refused():
    model = with_scores(np.eye(2))
    one, other = (rj.evaluate(model, events([(0, item), (1, 0)])) for item in (0, 1))
    with pytest.raises(rj.RecjaxError, match="different test sets"):
        rj.compare([one, other])


def test_changing_the_per_user_values_leaves_the_report_alone():
    report = reports([1, 0])[0]
    values = report.by_user("hr@1")
    values *= 100
    assert report["hr@1"] == 0.5


def test_a_mistyped_metric_gets_the_nearest():
    with pytest.raises(KeyError, match="ndcg@1"):
        reports([1])[0]["ndgc@1"]


def test_long_tail_figures_by_hand():
    model = with_scores([[4, 3, 2, 1], [4, 2, 3, 1]])
    model = dataclasses.replace(model, popularity=np.array([12, 6, 3, 0]))
    test = events([(0, 1), (1, 3)])
    report = rj.evaluate(model, test, k=2, head=0.5)
    # The items are listed 2, 1, 1 and 0 times.
    assert [report[f"{name}@2"] for name in ("coverage", "gini", "popularity")] == [
        0.75,
        0.375,
        8.25,
    ]
    assert (report.slice("head")["hr@2"], report.slice("tail")["hr@2"], report.imbalance) == (
        1,
        0,
        4,
    )
    assert rj.evaluate(model, test, k=2, head=0.25).slice("tail")["hr@2"] == 0.5
    assert rj.compare([report]).table["head ndcg@2"].item() == pytest.approx(1 / np.log2(3))
