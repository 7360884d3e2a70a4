"""Adaptive sampling by a mixture of per-factor rankings."""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from recjax.indexing import bisect, first_stride, take
from recjax.samplers import ranks
from recjax.samplers.interface import settle_numbers
from recjax.scorers import dot_all


class RankMixtureState(NamedTuple):
    """The items by each factor, highest first, `[d, num_items]`; each factor's deviation, `[d]`."""

    order: jax.Array
    deviation: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class RankMixture:
    """Draws items that a query is likely to score highly (Rendle and Freudenthaler 2014).

    It draws a rank r with probability proportional to exp(-r / mean_rank), then a factor f with
    probability proportional to |query_f| times that factor's deviation over the items, and takes
    the r-th item by that factor: from the top if query_f > 0, else from the bottom.

    Attributes:
        mean_rank: The paper's lambda. Smaller values give harder negatives.
    """

    mean_rank: float = 500.0

    def __post_init__(self) -> None:
        settle_numbers(self, "mean_rank")

    def init(self, item_vectors: jax.Array, counts: jax.Array) -> RankMixtureState:
        chex.assert_rank(item_vectors, 2)
        factors = jnp.asarray(item_vectors, jnp.float32).T
        centred = factors - factors.mean(axis=1, keepdims=True)
        deviation = jnp.sqrt(jnp.square(centred).mean(axis=1))
        order = _descending_order(centred / (deviation[:, None] + 1e-30))
        return RankMixtureState(order, deviation)

    def sample(
        self, key: jax.Array, state: RankMixtureState, queries: jax.Array, n: int
    ) -> tuple[jax.Array, jax.Array]:
        """Draws negatives. Under `jit`, `log_q` costs nothing unless it is used."""
        dim, num_items = state.order.shape
        chex.assert_shape(queries, (None, dim))
        queries = lax.stop_gradient(queries)
        uniform = jax.random.uniform(key, (2, n, len(queries)))
        rank = ranks.draw(uniform[0], self.mean_rank, num_items)

        # The floor makes all factors equally likely for a query of zeros.
        weights = jnp.abs(queries) * state.deviation + 1e-30
        # Sums of the weights before each factor, and of all. A product is faster than `cumsum`.
        before = dot_all(weights, jnp.asarray(np.triu(np.ones((dim, dim + 1), "f"), 1)))
        row = jnp.arange(len(queries))
        start = row * (dim + 1)
        drawn, last = uniform[1] * before[:, -1], start + (dim - 1)
        factor = bisect(before.ravel(), start, last, drawn, stride=first_stride(dim)) - start
        from_top = take(queries.ravel(), row * dim + factor) > 0
        place = jnp.where(from_top, rank, num_items - 1 - rank)
        negatives = state.order.at[factor, place].get(mode="promise_in_bounds").T
        return negatives, self._log_q(state, queries, weights, negatives)

    def _log_q(
        self, state: RankMixtureState, queries: jax.Array, weights: jax.Array, negatives: jax.Array
    ) -> jax.Array:
        """The log-probability of each negative, summed over the factors that could draw it."""
        dim, num_items = state.order.shape
        places = jnp.zeros((num_items, dim), jnp.int32)
        places = places.at[state.order, jnp.arange(dim)[:, None]].set(
            jnp.arange(num_items, dtype=jnp.int32)
        )
        place = take(places, negatives)
        rank = jnp.where(queries[:, None] > 0, place, num_items - 1 - place)
        log_factor = jnp.log(weights) - jnp.log(weights.sum(axis=-1, keepdims=True))
        log_rank = ranks.log_probability(rank, self.mean_rank, num_items)
        return jax.nn.logsumexp(log_factor[:, None] + log_rank, axis=-1)


def _descending_order(standardised: jax.Array) -> jax.Array:
    """Each row's positions by falling value.

    Sorting plain integers is four times faster than `argsort` on a CPU, so each holds a position in
    its low bits and the value in the rest. That leaves about 2^31 / num_items levels, within which
    items go by position. They are finest where most items lie.
    """
    num_items = standardised.shape[1]
    bits = (num_items - 1).bit_length()
    share = 0.5 - 0.5 * standardised / (2 + jnp.abs(standardised))
    level = (share * (2 ** min(23, 31 - bits) - 1)).astype(jnp.int32)
    packed = level << bits | jnp.arange(num_items, dtype=jnp.int32)
    return lax.sort(packed, is_stable=False) & (2**bits - 1)
