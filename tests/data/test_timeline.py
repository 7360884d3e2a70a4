import dataclasses

import numpy as np
import pytest

import recjax as rj
from recjax.data.timeline import Timeline
from recjax.data.training_set import TrainingSet
from tests.events import events


def order(data):
    return data.items.ids[TrainingSet(data).sequences.item].tolist()


def timeline(items, times, clock="numbers"):
    user, liked = np.zeros(len(items), int), np.ones(len(items), bool)
    data = dataclasses.replace(events([(0, 0)] * len(items)), time=np.array(times), numbering=clock)
    return Timeline.of(data, user, np.array(items), liked)


@pytest.mark.parametrize("unit", [1, 1000, 10**9])
def test_times_keep_all_their_bits(unit):
    later, earlier = 1_700_000_000 * unit + 1, 1_700_000_000 * unit
    assert order(events([("a", "y", later), ("a", "x", earlier)], "time")) == ["x", "y"]


def test_equal_times_keep_the_input_order_as_the_split_does():
    data = events([("a", item, 5) for item in "dbeca"] + [("a", "z", 1)], "time")
    assert order(data) == list("zdbeca")
    assert rj.split.leave_last_out(data, ties="row")[1].items.ids.tolist() == ["a"]


def test_what_was_returned_or_later_disliked_is_no_like_but_repeats_stay():
    log = [("x", 5, 1), ("y", 5, 1), ("z", 5, 2), ("y", 5, -1), ("z", 1, 1), ("x", 5, 1)]
    data = events([("a", *row) for row in log], "rating", "weight", time="row")
    assert order(data) == ["x", "z", "x"]
    assert TrainingSet(data).sequences.liked.tolist() == [True, False, True]


def test_later_events_fall_into_place_and_are_not_added_twice():
    stored = timeline([1, 2, 3], [10, 20, 30])
    merged, positions = stored.merged(timeline([8, 7], [30, 15]))
    assert (merged.item.tolist(), positions.tolist()) == ([1, 7, 2, 3, 8], [1, 4])
    assert stored.merged(timeline([2, 3, 3], [20, 30, 40]))[0].item.tolist() == [1, 2, 3, 3]


def test_events_on_another_clock_come_last():
    stored = timeline([1, 2], np.array(["2025-01-01", "2025-01-02"], "M8[s]"), "dates")
    assert stored.merged(timeline([2, 7], [1, 0]))[0].item.tolist() == [1, 2, 7, 2]
    assert stored.merged(timeline([1, 2, 7], [0, 1, 2]))[0].item.tolist() == [1, 2, 7]
    stored = timeline([1], [1_700_000_000])
    assert stored.merged(timeline([8, 9], [1, 2]))[0].item.tolist() == [1, 8, 9]
    assert stored.merged(timeline([8], [1_000_000_000]))[0].item.tolist() == [8, 1]


def test_row_numbers_compare_only_within_one_source():
    rows = [("a", "x"), ("a", "y")]
    data = events(rows, time="row")
    assert {part.clock for part in rj.split.leave_last_out(data)} == {data.clock}
    assert data.clock == events(rows, time="row").clock
    assert data.clock != events([("a", "x"), ("a", "z")], time="row").clock
