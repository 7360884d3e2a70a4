import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from recjax import ranking, seen

SETS = sp.csr_array([[0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0]])


class VariantsTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_top_k_masks_and_pads(self):
        top = self.variant(lambda scores, where: ranking.top_k(scores, 4, where=where))
        values, items = top(jnp.array([1.0, 9.0, 3.0]), jnp.array([True, False, True]))
        assert items.tolist() == [2, 0, -1, -1]
        assert values.tolist() == [3, 1, -np.inf, -np.inf]

    @chex.variants(with_jit=True, without_jit=True)
    def test_count_rivals(self):
        count = self.variant(jax.vmap(ranking.count_rivals))
        above, tied = count(jnp.array([2.0]), jnp.array([[3.0, 2.0, 2.0, 1.0, -jnp.inf]]))
        assert (above.tolist(), tied.tolist()) == ([1], [2])

    @chex.variants(with_jit=True, without_jit=True)
    def test_contains(self):
        arguments = seen.ItemSets.from_csr(SETS), jnp.arange(4), jnp.tile(jnp.arange(4), (4, 1))
        for function in (seen.contains, jax.vmap(seen.contains, (None, 0, 0))):
            np.testing.assert_array_equal(self.variant(function)(*arguments), SETS.toarray())

    @chex.variants(with_jit=True, without_jit=True)
    def test_mask(self):
        masks = self.variant(jax.vmap(seen.mask, (0, None, 0)))
        scores = masks(
            jnp.ones((2, 2, 4)), seen.ItemSets.from_csr(SETS), jnp.arange(4).reshape(2, 2)
        )
        np.testing.assert_array_equal(scores.reshape(4, 4), np.where(SETS.toarray(), -np.inf, 1))


_top_5 = jax.jit(jax.vmap(lambda scores, where: ranking.top_k(scores, 5, where=where)))


@pytest.mark.parametrize("num_items", [7, 1003])
@given(seed=st.integers(0, 999), levels=st.sampled_from([2, 50, 10**6]), share=st.floats(0, 1))
def test_top_k_equals_a_stable_sort(num_items, seed, levels, share):
    rng = np.random.default_rng(seed)
    scores = rng.integers(levels, size=(3, num_items)).astype(np.float32)
    where = rng.random(scores.shape) < share**4
    order = np.argsort(np.where(where, -scores, np.inf), kind="stable")[:, :5]
    expected = np.where(np.take_along_axis(where, order, 1), order, -1)
    np.testing.assert_array_equal(_top_5(scores, where)[1], expected)


@given(st.integers(0, 999), st.sampled_from([0, 1, 2, 33, 64, 65, 100]))
def test_sets_agree_with_a_dense_matrix(seed, longest):
    rng = np.random.default_rng(seed)
    dense = rng.permuted(np.arange(100) < np.array([[longest], [longest // 3], [0]]), axis=1)
    sets, users = seen.ItemSets.from_csr(sp.csr_array(dense)), jnp.arange(3)
    items = jnp.tile(jnp.arange(100), (3, 1))
    np.testing.assert_array_equal(jax.jit(seen.contains)(sets, users, items), dense)
    np.testing.assert_array_equal(jax.jit(seen.mask)(jnp.zeros((3, 100)), sets, users) < 0, dense)


def test_pairs_that_share_a_32_bit_key_differ():
    sets = seen.ItemSets.from_csr(sp.csr_array(([1], ([0], [5])), shape=(65_537, 65_536)))
    found = seen.contains(sets, jnp.array([0, 65_536]), jnp.array([[5], [5]]))
    assert found.tolist() == [[True], [False]]
