import collections
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import recjax as rj
from tests.events import events, rows

LOGS = st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1, max_size=40)


def pairs(data):
    return {row[:2] for row in rows(data)}


@pytest.mark.parametrize("name", ["leave_last_out", "random", "cold_users", "cold_items"])
@given(LOGS)
def test_train_and_test_are_the_input(name, log):
    train, test = getattr(rj.split, name)(events(log, "time"))
    assert sorted(rows(train) + rows(test)) == sorted(log) and len(train)
    assert train.num_items == len({row[1] for row in rows(train)})


@given(LOGS)
def test_random_holds_out_whole_pairs_and_leaves_every_user_something(log):
    data = events(log, "time")
    train, test = rj.split.random(data, 0.3)
    assert not pairs(train) & pairs(test)
    held = collections.Counter(user for user, _ in pairs(test))
    for user, size in collections.Counter(user for user, _ in pairs(data)).items():
        assert held[user] == min(math.ceil(size * 3 / 10), size - 1)


def test_random_follows_its_seed():
    data = events([(0, item) for item in range(15)])
    first, again, other = (rows(rj.split.random(data, seed=seed)[1]) for seed in (1, 1, 2))
    assert first == again != other and len(first) == 3


def test_short_histories_stay_in_train():
    log = [(user, n, n) for user, size in enumerate([3, 1, 1, 2, 3]) for n in range(size)]
    train, test = rj.split.leave_last_out(events(log, "time"))
    assert rows(test) == [(0, 2, 2), (3, 1, 1), (4, 2, 2)] and train.num_users == 5


def test_a_last_basket_is_held_out_whole_or_by_its_last_row():
    data = events([("a", item, 9) for item in "eadcb"] + [("a", "first", 1)], "time")
    assert [row[1] for row in rows(rj.split.leave_last_out(data)[1])] == list("eadcb")
    assert rows(rj.split.leave_last_out(data, ties="row")[1]) == [("a", "b", 9)]


def test_by_time_never_cuts_through_a_moment():
    data = events([(0, n, time) for n, time in enumerate([5, 1, 2, 4, 4])], "time")
    assert rj.split.by_time(data, 0.4)[1].time.tolist() == [5, 4, 4]
    dated = events([(0, 0, "2024-01-01"), (0, 1, "2024-03-01")], "time")
    assert rj.split.by_time(dated, at="2024-02-01")[1].items.ids.tolist() == [1]
    with pytest.raises(rj.RecjaxError, match="one part empty"):
        rj.split.by_time(data, at=6)


def test_cold_splits_hold_out_whole_ids():
    data = events([(user, item) for user in range(10) for item in range(5)])
    assert [part.num_users for part in rj.split.cold_users(data)] == [8, 2]
    assert [part.num_items for part in rj.split.cold_items(data)] == [4, 1]


@pytest.mark.parametrize("split", [rj.split.leave_last_out, rj.split.by_time])
def test_without_times_there_is_no_order(split):
    with pytest.raises(rj.RecjaxError, match='time="row"'):
        split(events([(0, 0), (0, 1)]))


def test_both_parts_keep_the_threshold():
    data = events([(0, n, n, n) for n in range(5)], "rating", "time")
    assert [part.liked().tolist() for part in rj.split.by_time(data, at=2)] == [[0, 0], [1, 1, 1]]


def test_k_core_iterates_and_counts_distinct_pairs():
    square = [(0, 0), (0, 1), (1, 0), (1, 1)]
    chain = [(2, 1), (2, 2), (3, 2), (3, 3), (3, 3)]
    assert rows(rj.k_core(events(square + chain), 2)) == square
    assert rows(rj.k_core(events(square + chain), 1, item_k=3)) == [(0, 1), (1, 1), (2, 1)]
    with pytest.raises(rj.RecjaxError, match="smaller k"):
        rj.k_core(events(square), 3)


def test_random_holds_out_any_two_items_together_equally_often():
    users, items = np.divmod(np.arange(20_000 * 6), 6)
    test = rj.split.random(rj.read({"user": users, "item": items}), 1 / 3)[1]
    counts = np.unique(test.item.reshape(-1, 2), axis=0, return_counts=True)[1]
    assert len(counts) == 15 and scipy.stats.chisquare(counts).pvalue > 0.001
