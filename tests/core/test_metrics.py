import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized
from hypothesis import given
from hypothesis import strategies as st

from recjax import metrics

# Hits at ranks 2 and 4 of four places, with three relevant items.
KNOWN = {
    metrics.hit_rate: 1,
    metrics.precision: 2 / 4,
    metrics.recall: 2 / 3,
    metrics.reciprocal_rank: 1 / 2,
    metrics.average_precision: (1 / 2 + 2 / 4) / 3,
    metrics.ndcg: (1 / math.log2(3) + 1 / math.log2(5)) / (1 + 1 / math.log2(3) + 1 / 2),
    metrics.half_life_utility: (2**-0.25 + 2**-0.75) / (1 + 2**-0.25 + 2**-0.5),
}


class VariantsTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    @parameterized.named_parameters((m.__name__, m, value) for m, value in KNOWN.items())
    def test_known_value_and_nothing_relevant(self, metric, expected):
        hits, num_relevant = jnp.array([[0, 1, 0, 1], [0, 0, 0, 0]], bool), jnp.array([3, 0])
        for function in (metric, jax.vmap(metric)):
            np.testing.assert_allclose(
                self.variant(function)(hits, num_relevant), [expected, 0], 1e-6
            )

    @chex.variants(with_jit=True, without_jit=True)
    def test_auc_counts_ties_half(self):
        counts = jnp.array([1, 0, 0]), jnp.array([2, 4, 0]), jnp.array([8, 4, 0])
        np.testing.assert_allclose(self.variant(jax.vmap(metrics.auc))(*counts), [0.75, 0.5, 0.5])


def test_precision_and_recall_are_not_confused():
    hits = jnp.arange(10) == 0
    assert metrics.precision(hits, jnp.array(1)) == pytest.approx(0.1)
    assert metrics.recall(hits, jnp.array(1)) == 1


def test_ndcg_cuts_the_best_list_at_k():
    values = metrics.ndcg(jnp.array([[True, True], [False, True]]), jnp.array([3, 3]))
    np.testing.assert_allclose(values, [1, 0.3869], atol=1e-4)


@pytest.mark.parametrize("metric", KNOWN)
@given(hits=st.lists(st.booleans(), min_size=6, max_size=6), missed=st.integers(0, 9))
def test_moving_hits_up_never_lowers_a_metric(metric, hits, missed):
    lists = jnp.array([hits, sorted(hits, reverse=True)])
    value, best = metric(lists, jnp.full(2, sum(hits) + missed))
    assert 0 <= value <= best + 1e-6 <= 1 + 1e-5
