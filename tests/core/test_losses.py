import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recjax import losses, scorers

LN3 = math.log(3)


class VariantsTest(chex.TestCase):
    @chex.all_variants(with_pmap=False)
    def test_bpr_sums_over_negatives(self):
        # sigmoid(0) = 1/2 and sigmoid(ln 3) = 3/4
        loss = self.variant(losses.bpr)(jnp.array([1.0]), jnp.array([[1.0, 1 - LN3]]))
        np.testing.assert_allclose(loss, [math.log(2) + math.log(4 / 3)], rtol=1e-6)

    @chex.all_variants(with_pmap=False)
    def test_mask_and_weights(self):
        def loss(where, weights):
            return losses.bpr(jnp.zeros(()), jnp.array([0, 9.0]), where=where, weights=weights)

        value = self.variant(loss)(jnp.array([True, False]), jnp.array([3.0, 1.0]))
        np.testing.assert_allclose(value, 3 * math.log(2), rtol=1e-6)

    @chex.all_variants(with_pmap=False)
    def test_gradient_magnitude(self):
        value = self.variant(losses.gradient_magnitude)(jnp.array(LN3), jnp.zeros(1))
        np.testing.assert_allclose(value, 0.25, rtol=1e-6)

    @chex.all_variants(with_pmap=False)
    def test_l2(self):
        value = self.variant(losses.l2)(jnp.array([[3.0, 4.0], [1.0, 0.0]]), jnp.array([2.0, 0.5]))
        np.testing.assert_allclose(value, [25, 0.25])

    @chex.all_variants(with_pmap=False)
    def test_scorers(self):
        query, items = jnp.array([[1.0, 2.0]]), jnp.array([[3.0, 4.0], [-1.0, 0.5]])
        np.testing.assert_allclose(self.variant(scorers.dot)(query, items[None]), [[11, 0]])
        np.testing.assert_allclose(self.variant(scorers.dot_all)(query, items.T), [[11, 0]])


@pytest.mark.parametrize("loss", [losses.bpr, losses.hinge, losses.gradient_magnitude])
class TestEveryPairLoss:
    def test_vmap_equals_batch_axes(self, loss):
        scores = np.random.default_rng(0).normal(size=(2, 3, 5))
        positive, negative = scores[..., 0], scores[..., 1:]
        np.testing.assert_allclose(
            jax.vmap(loss)(positive, negative), loss(positive, negative), rtol=1e-6
        )

    def test_extremes_have_finite_gradients(self, loss):
        value, gradient = jax.value_and_grad(loss)(jnp.zeros(()), jnp.array([1e4, -1e4]))
        assert np.isfinite([value, gradient]).all()

    def test_what_is_masked_never_counts(self, loss):
        negative, where = jnp.array([jnp.nan, jnp.inf]), jnp.zeros(2, bool)
        value, gradient = jax.value_and_grad(loss)(jnp.zeros(()), negative, where=where)
        assert (value, gradient) == (0, 0)

    def test_shapes_are_checked(self, loss):
        with pytest.raises(AssertionError):
            loss(jnp.zeros(3), jnp.zeros(3))


@given(st.floats(-20, 20), st.floats(-20, 20))
def test_bpr_gradient_is_the_papers(positive, negative):
    gradient = jax.grad(losses.bpr)(jnp.array(positive), jnp.array([negative]))
    assert -gradient == pytest.approx(1 / (1 + math.exp(positive - negative)), abs=1e-5)


def test_dot_gradients_under_vmap():
    query, items = jnp.array([[1.0, 2.0]]), jnp.array([[[3.0, 4.0], [-1.0, 0.5]]])
    gradient = jax.grad(lambda q, v: scorers.dot(q, v) @ jnp.array([1.0, 10.0]), (0, 1))
    for_query, for_items = jax.vmap(gradient)(query, items)
    np.testing.assert_allclose(for_query, [[-7, 9]])
    np.testing.assert_allclose(for_items, [[[1, 2], [10, 20]]])
