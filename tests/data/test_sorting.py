import hypothesis
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import strategies as st

from recjax import cores
from recjax.data import sorting
from recjax.data.ids import Vocabulary

SIZE = 5000
KEYS = {
    "few": lambda rng: rng.integers(-1, 4, SIZE, dtype=np.int32),
    "flags": lambda rng: rng.random(SIZE) < 0.5,
    "wide": lambda rng: rng.choice(rng.integers(-(2**63), 2**63 - 1, 99), SIZE),
    "hashes": lambda rng: rng.choice(rng.integers(2**64 - 1, size=99, dtype=np.uint64), SIZE),
    "reals": lambda rng: rng.choice([-np.inf, -2.5, -1e-300, -0.0, 0.0, 0.1, 3e200], SIZE),
    "singles": lambda rng: rng.integers(-9, 9, SIZE).astype(np.float32) / 7,
    "dates": lambda rng: rng.integers(-500, 500, SIZE).astype("M8[D]").astype("M8[ns]"),
    "in order": lambda rng: np.sort(rng.integers(50, size=SIZE)),
    "constant": lambda rng: np.ones(SIZE),
}


@hypothesis.given(st.lists(st.sampled_from(list(KEYS)), min_size=1, max_size=3), st.integers(0, 99))
def test_the_order_is_that_of_a_stable_sort(kinds, seed):
    rng = np.random.default_rng(seed)
    keys = [KEYS[kind](rng) for kind in kinds]
    np.testing.assert_array_equal(sorting.order(*keys), np.lexsort(keys[::-1]))


def test_a_run_ends_where_any_key_changes():
    starts, sizes = sorting.runs(np.array([1, 1, 1, 2, 2]), np.array([5, 5, 6, 6, 6]))
    assert (starts.tolist(), sizes.tolist()) == ([0, 2, 3], [2, 1, 2])


@hypothesis.given(st.lists(st.integers(0, 30)), st.integers(1, 40))
def test_blocks_hold_every_row_once(costs, cost):
    rows = np.arange(len(costs))
    blocks = cores.blocks(np.array(costs, int), cost)
    assert np.concatenate([rows[block] for block in blocks]).tolist() == rows.tolist()
    assert all(sum(costs[block][1:]) <= cost for block in blocks)


@pytest.mark.parametrize("kind", [pd.ArrowDtype(pa.string()), "category", "Int64"])
def test_ids_that_several_cores_encode_come_back_unchanged(kind, monkeypatch):
    monkeypatch.setattr(cores, "COUNT", 3)
    numbers = np.arange(2**21 + 9) // 1000 + np.arange(2**21 + 9) % 7
    column = pd.Series(numbers, dtype="Int64").mask(numbers % 11 == 0).astype(kind)
    ids, rows = Vocabulary.encode(column, from_text=True)
    assert ids.ids.tolist() == [n for n in range(numbers.max() + 1) if n % 11]
    expected = np.where(numbers % 11 == 0, -1, numbers)
    np.testing.assert_array_equal(np.append(ids.ids, -1)[rows], expected)


def test_large_ids_stay_apart_beside_a_float_in_another_part(monkeypatch):
    monkeypatch.setattr(cores, "COUNT", 2)
    column = pd.Series([2**53, 2**53 + 1] * 2**19 + [7.0], dtype=object)
    assert Vocabulary.encode(column, from_text=False)[0].ids.tolist() == [7, 2**53, 2**53 + 1]
