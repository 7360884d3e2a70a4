import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from recjax import losses

LN3 = math.log(3)


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def test_bce():
    # sigmoid(ln 3) = 3/4 for the positive; the negatives leave 1/2 and 1/4.
    where = jnp.array([True, True, False])
    value, gradient = jax.value_and_grad(jax.jit(losses.bce), 1)(
        jnp.array(LN3), jnp.array([0, LN3, jnp.nan]), where=where
    )
    assert value == pytest.approx(math.log(4 / 3 * 2 * 4))
    np.testing.assert_allclose(gradient, [1 / 2, 3 / 4, 0], rtol=1e-6)


def test_an_accidental_hit_is_masked_and_log_q_corrects_the_rest():
    ids, log_q = (jnp.array(7), jnp.array([5, 7])), jnp.log(jnp.array([1 / 8, 1 / 2]))
    loss = functools.partial(losses.sampled_softmax, jnp.zeros(()), ids=ids)
    value, gradient = jax.value_and_grad(loss)(jnp.zeros(2))
    assert value == pytest.approx(math.log(2)) and gradient.tolist() == [0.5, 0]
    # One of two draws, with Q = 1/8, stands for four items.
    assert loss(jnp.zeros(2), log_q=log_q) == pytest.approx(math.log(5))


def test_batch_softmax_counts_the_other_rows_as_its_draws():
    zeros, ids = jnp.zeros((3, 2)), jnp.array([7, 5, 7])
    np.testing.assert_allclose(losses.batch_softmax(zeros, zeros), [LN3] * 3, rtol=1e-6)
    plain = losses.batch_softmax(zeros, zeros, ids=ids)
    np.testing.assert_allclose(plain, np.log([2, 3, 2]), rtol=1e-6)
    log_q = jnp.log(jnp.array([1 / 2, 1 / 8, 1 / 2]))
    corrected = jax.jit(losses.batch_softmax)(zeros, zeros, ids=ids, log_q=log_q)
    np.testing.assert_allclose(corrected, np.log([5, 3, 5]), rtol=1e-6)


def test_many_corrected_draws_give_the_full_softmax():
    (scores,), q = normal(0, 6), np.array([0.4, 0.3, 0.1, 0.1, 0.05, 0.05])
    drawn = np.random.default_rng(0).choice(6, 50_000, p=q)
    ids = (jnp.array(1), drawn)
    value = losses.sampled_softmax(scores[1], scores[drawn], ids=ids, log_q=np.log(q)[drawn])
    assert value == pytest.approx(-scipy.special.log_softmax(scores)[1], abs=0.02)


@settings(max_examples=6)
@given(st.integers(0, 99), st.sampled_from([1, 4, 100]))
def test_full_softmax_and_its_gradient_are_the_plain_ones(seed, block):
    queries, items, noise = normal(seed, (2, 3, 4), (11, 4), (2, 3, 11))
    targets, counted = noise.argmin(axis=-1), jnp.asarray(noise > -0.5)

    def plain(queries, items):
        chosen = jax.nn.one_hot(targets, 11, dtype=bool)
        logs = jax.nn.log_softmax(queries @ items.T, where=counted | chosen)
        return -jnp.sum(logs, where=chosen)

    def blocked(queries, items):
        where = lambda rows: counted[..., rows]  # noqa: E731
        return losses.full_softmax(queries, items, targets, where=where, block=block).sum()

    found, wanted = (
        jax.jit(jax.value_and_grad(f, (0, 1)))(queries, items) for f in (blocked, plain)
    )
    for one, other in zip(*map(jax.tree.leaves, (found, wanted)), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_full_softmax_never_holds_all_logits():
    gradient = jax.grad(lambda *x: losses.full_softmax(*x, jnp.zeros(1024, int)).sum(), (0, 1))
    shapes = (jax.ShapeDtypeStruct((n, 8), jnp.float32) for n in (1024, 500_001))
    memory = jax.jit(gradient).lower(*shapes).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 1024 * 500_001 * 4 / 10


def test_contrastive_with_either_similarity():
    query, positive = jnp.array([2.0, 0]), jnp.array([3.0, 4])
    negatives, where = jnp.array([[0, 5.0], [-1, 0], [9, 9]]), jnp.array([True, True, False])
    loss = functools.partial(losses.contrastive, query, positive, negatives, where=where)
    assert loss() == pytest.approx(math.log(1 + math.exp(-6) + math.exp(-8)), abs=1e-6)
    wanted = math.log(1 + math.exp(-1.2) + math.exp(-3.2))  # cosines 0.6, 0 and -1
    assert loss(similarity="cosine", temperature=0.5) == pytest.approx(wanted)
    with pytest.raises(ValueError, match="cosine"):
        loss(similarity="cos")


@pytest.mark.parametrize("similarity", ["dot", "cosine"])
class TestContrastive:
    @pytest.mark.parametrize("count", [0, 3])
    def test_no_dislikes_give_no_loss_and_no_gradient(self, similarity, count):
        loss = functools.partial(
            losses.contrastive, where=jnp.zeros(count, bool), similarity=similarity
        )
        value, gradients = jax.value_and_grad(loss, (0, 1, 2))(
            jnp.zeros(2), jnp.ones(2), jnp.zeros((count, 2))
        )
        assert value == 0 and not any(gradient.any() for gradient in gradients)

    def test_vmap_equals_batch_axes(self, similarity):
        arrays = normal(0, (2, 3, 4), (2, 3, 4), (2, 3, 5, 4))
        loss = functools.partial(losses.contrastive, similarity=similarity)
        np.testing.assert_allclose(jax.vmap(loss)(*arrays), loss(*arrays), rtol=1e-4)
