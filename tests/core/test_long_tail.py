import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest

import recjax as rj
from recjax import long_tail

COUNTS = np.array([2, 8, 0, 4, 1])


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_known_values(wrap):
    def everything(counts):
        head = long_tail.head(counts, 0.4)
        return [
            head,
            long_tail.rebalanced(counts, head),
            long_tail.class_balanced_weights(counts[np.array([0, 4])], 0.5),
            long_tail.logit_adjustment(counts[:3], 2.0),
            long_tail.imbalance_factor(counts),
            long_tail.gamma_adapter(counts[:3] / 8, 2.0),
        ]

    expected = [
        [0, 1, 0, 1, 0],
        [1, 1 / 4, 1, 1 / 2, 1],
        [6 / 7, 9 / 7],  # effective numbers of 1.5 and 1, on three events
        np.log([9, 81, 1]),
        8,
        [63 / 64, 3 / 4, 1],
    ]
    for found, value in zip(wrap(everything)(COUNTS), expected, strict=True):
        np.testing.assert_allclose(np.asarray(found, float), value, 1e-5)


@hypothesis.given(st.lists(st.integers(0, 50), min_size=1, max_size=20).filter(any))
def test_gini_is_half_the_relative_mean_difference(counts):
    counts = np.array(counts)
    expected = np.abs(counts[:, None] - counts).mean() / (2 * counts.mean())
    assert long_tail.gini(counts) == pytest.approx(expected, abs=1e-9)


def test_mixed_negatives_estimate_the_whole_sum():
    rng, shares, scores = np.random.default_rng(0), np.array([0.7, 0.3, 0]), np.array([0, 1, 2.0])
    pool = np.append(rng.choice(3, 30_000, p=shares), rng.integers(3, size=10_000))
    log_q = rj.samplers.mixed_log_q(shares[pool], 3, in_batch=30_000, uniform=10_000)
    loss = rj.losses.shared_softmax(np.array([0.0, 3.0]), scores[pool], log_q=log_q)
    np.testing.assert_allclose(loss, np.log1p(np.exp(scores).sum() / np.exp([0, 3])), 0.03)


def test_a_shared_softmax_with_no_negative_is_zero_with_a_finite_gradient():
    def loss(scores):
        return rj.losses.shared_softmax(scores[:2], scores[2:], where=np.zeros(2, bool)).sum()

    value, gradient = jax.value_and_grad(loss)(np.arange(4.0))
    assert value == 0 and not gradient.any()
