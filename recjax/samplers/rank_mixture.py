"""Adaptive sampling by a mixture of per-factor rankings."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import lax

from recjax.indexing import take
from recjax.samplers import ranks
from recjax.samplers.interface import settle_numbers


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
        uniform = jax.random.uniform(key, (3, n, len(queries)))
        rank = ranks.draw(uniform[0], self.mean_rank, num_items)
        weights = _weights(queries, state.deviation)
        # The factors stand in a square, of which a column is drawn and then a row.
        width = 2 ** ((dim - 1).bit_length() // 2)
        square = jnp.pad(weights, ((0, 0), (0, -dim % width))).reshape(len(queries), -1, width)
        sums = lax.optimization_barrier(sum(jnp.unstack(square, axis=1)))
        column = _drawn(uniform[1], jnp.unstack(sums, axis=1))
        start, flat = jnp.arange(len(queries)) * dim, queries.ravel()
        factors = [column + first for first in range(0, dim, width)]
        inside = [jnp.minimum(factor, dim - 1) for factor in factors]
        cells = [
            _weights(take(flat, start + factor), take(state.deviation, factor)) * (factor == wanted)
            for factor, wanted in zip(inside, factors, strict=True)
        ]
        factor = column + width * _drawn(uniform[2], lax.optimization_barrier(cells))
        factor = jnp.minimum(factor, dim - 1)
        from_top = take(flat, start + factor) > 0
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


def _weights(queries: jax.Array, deviation: jax.Array) -> jax.Array:
    """The floor makes all factors equally likely for a query of zeros."""
    return jnp.abs(queries) * deviation + 1e-30


def _drawn(uniform: jax.Array, weights: Sequence[jax.Array]) -> jax.Array:
    """The number of one of a few weights, in proportion to them."""
    *sums, total = itertools.accumulate(weights)
    return sum((part <= uniform * total for part in sums), jnp.zeros(uniform.shape, jnp.int32))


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
