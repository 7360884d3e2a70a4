"""Scores from query and item vectors, in full float32 precision on every backend."""

import chex
import jax
import jax.numpy as jnp

__all__ = ["dot", "dot_all"]


def dot(queries: jax.Array, items: jax.Array) -> jax.Array:
    """The matrix factorisation score of each query with its own items (Rendle et al. 2009).

    Args:
        queries: Query vectors, `[..., d]`.
        items: The vectors of each query's items, `[..., n, d]`.

    Returns:
        Scores, `[..., n]`.
    """
    chex.assert_shape(items, (*queries.shape[:-1], None, queries.shape[-1]))
    return jnp.einsum("...d,...nd->...n", queries, items, precision="highest")


def dot_all(queries: jax.Array, factors: jax.Array) -> jax.Array:
    """The score of each query with every item.

    Args:
        queries: Query vectors, `[..., d]`.
        factors: The item vectors as columns, `[d, num_items]`, which a single query reads fastest.

    Returns:
        Scores, `[..., num_items]`.
    """
    chex.assert_shape(factors, (queries.shape[-1], None))
    return jnp.matmul(queries, factors, precision="highest")
