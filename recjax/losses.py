"""Losses on scores. Each works under `jit`, `vmap` and `grad`, with any leading batch axes."""

import chex
import jax
import jax.numpy as jnp

__all__ = ["bpr", "gradient_magnitude", "l2"]


def bpr(
    positive: jax.Array,
    negative: jax.Array,
    *,
    where: jax.Array | None = None,
    weights: jax.Array | None = None,
) -> jax.Array:
    """Pairwise logistic loss, -ln sigmoid(positive - negative) (Rendle et al. 2009).

    Args:
        positive: Scores of observed items, `[...]`.
        negative: Scores of their sampled negatives, `[..., n]`.
        where: Which negatives count, `[..., n]`.
        weights: How much each negative counts, `[..., n]`.

    Returns:
        The loss summed over the negatives, `[...]`.
    """
    return _total(jax.nn.softplus(_violation(positive, negative, where)), where, weights)


def gradient_magnitude(
    positive: jax.Array,
    negative: jax.Array,
    *,
    where: jax.Array | None = None,
    weights: jax.Array | None = None,
) -> jax.Array:
    """What a triple teaches, 1 - sigmoid(positive - negative) (Rendle and Freudenthaler 2014).

    Arguments and shapes are those of `bpr`.
    """
    return _total(jax.nn.sigmoid(_violation(positive, negative, where)), where, weights)


def l2(vectors: jax.Array, strength: jax.Array | float) -> jax.Array:
    """The regulariser strength / 2 * |vector|^2, whose gradient is `strength * vector`.

    BPR applies it with a strength each to the user, the positive and the negative of a triple.

    Args:
        vectors: The rows that a step touches, `[..., d]`.
        strength: One number, or one for each row, `[...]`.

    Returns:
        The penalty of each row, `[...]`.
    """
    return 0.5 * strength * jnp.sum(jnp.square(vectors), axis=-1)


def _violation(positive: jax.Array, negative: jax.Array, where: jax.Array | None) -> jax.Array:
    chex.assert_shape(negative, (*positive.shape, None))
    difference = negative - positive[..., None]
    # Masking the input too keeps an infinite or NaN score under the mask out of the gradient.
    return difference if where is None else jnp.where(where, difference, 0)


def _total(terms: jax.Array, where: jax.Array | None, weights: jax.Array | None) -> jax.Array:
    return jnp.sum(terms if weights is None else terms * weights, axis=-1, where=where)
