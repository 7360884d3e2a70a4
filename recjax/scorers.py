"""Scores from query and item vectors."""

import functools
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax

__all__ = ["dot", "dot_all"]


@jax.custom_jvp
def dot(queries: jax.Array, items: jax.Array) -> jax.Array:
    """The matrix factorisation score of each query with its own items (Rendle et al. 2009).

    Args:
        queries: Query vectors, `[..., d]`.
        items: The vectors of each query's items, `[..., n, d]`.

    Returns:
        Scores, `[..., n]`.
    """
    chex.assert_shape(items, (*queries.shape[:-1], None, queries.shape[-1]))
    return jnp.einsum("...d,...nd->...n", queries, items)


@dot.defjvp
def _dot_jvp(inputs: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]) -> Any:
    # The product rule, spelled so that the items' gradient is a broadcast. That fuses with the
    # update, where the matrix product that JAX would derive costs two more passes over the rows.
    queries, items = inputs
    tangent = jnp.einsum("...d,...nd->...n", tangents[0], items)
    return dot(queries, items), tangent + jnp.sum(queries[..., None, :] * tangents[1], axis=-1)


def dot_all(queries: jax.Array, factors: jax.Array) -> jax.Array:
    """The score of each query with every item, in full float32 precision on every backend.

    Args:
        queries: Query vectors, `[..., d]`.
        factors: The item vectors as columns, `[d, num_items]`, which a single query reads fastest.

    Returns:
        Scores, `[..., num_items]`.
    """
    chex.assert_shape(factors, (queries.shape[-1], None))
    # A CPU's default is full precision already, and asking for it selects a slower kernel.
    exact, default = (functools.partial(jnp.matmul, precision=p) for p in ("highest", "default"))
    return lax.platform_dependent(queries, factors, cpu=default, default=exact)
