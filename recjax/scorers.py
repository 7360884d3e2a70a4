"""Scores from query and item vectors."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax

__all__ = ["ResultAttention", "Scorer", "dot", "dot_all", "whole"]

Scorer = Callable[[Callable[[slice], Any]], Any]
"""Makes scores out of dot products. It is given a function from a slice of the vectors' columns to
the products over that slice, so one scorer serves pairs, lists and the whole catalogue."""


def whole(products: Callable[[slice], Any]) -> Any:
    """The `Scorer` of nearly every model: one dot product."""
    return products(slice(None))


@dataclasses.dataclass(frozen=True)
class ResultAttention:
    """The `Scorer` that weighs the product of id vectors against that of content vectors.

    This is the result-level attention of Shi et al. 2018. The columns are `dim` of the id vector,
    `dim` of the content vector, two whose product is the ids' attention logit, and the biases.
    """

    dim: int

    def __call__(self, products: Callable[[slice], Any]) -> Any:
        edges = (0, self.dim, 2 * self.dim, 2 * self.dim + 2, None)
        ids, content, logit, biases = map(products, map(slice, edges, edges[1:]))
        weight = 0.5 + 0.5 * logit.__array_namespace__().tanh(logit / 2)
        return weight * ids + (1 - weight) * content + biases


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
