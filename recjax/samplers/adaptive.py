"""Adaptive sampling by the exact ranks of the current scores."""

import dataclasses
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax import lax

from recjax.samplers import ranks
from recjax.samplers.interface import settle_numbers
from recjax.scorers import dot_all

_SCORES_AT_ONCE = 2**17


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Adaptive:
    """Draws items in proportion to exp(-rank / mean_rank) in the query's own ranking.

    It is the sampler that `RankMixture` approximates (Rendle and Freudenthaler 2014). A draw reads
    the whole catalogue. The state is the item vectors, as columns; equal scores go by position.

    Attributes:
        mean_rank: The paper's lambda. Smaller values give harder negatives.
    """

    mean_rank: float = 500.0

    def __post_init__(self) -> None:
        settle_numbers(self, "mean_rank")

    def init(self, item_vectors: jax.Array, counts: jax.Array) -> jax.Array:
        chex.assert_rank(item_vectors, 2)
        return jnp.asarray(item_vectors, jnp.float32).T

    def sample(
        self, key: jax.Array, state: jax.Array, queries: jax.Array, n: int
    ) -> tuple[jax.Array, jax.Array]:
        dim, num_items = state.shape
        chex.assert_shape(queries, (None, dim))
        rank = ranks.draw(jax.random.uniform(key, (len(queries), n)), self.mean_rank, num_items)
        negatives = lax.map(
            lambda query: _at_ranks(dot_all(query[0], state), query[1]),
            lax.stop_gradient((jnp.asarray(queries, jnp.float32), rank)),
            batch_size=max(_SCORES_AT_ONCE // num_items, 8),
        )
        return negatives, ranks.log_probability(rank, self.mean_rank, num_items)


def _at_ranks(scores: jax.Array, rank: jax.Array) -> jax.Array:
    """The items at these ranks. Searching for their scores is many times faster than a sort."""
    bits = lax.bitcast_convert_type(scores, jnp.uint32)
    # Integers that rise as the scores fall.
    keys = lax.optimization_barrier(jnp.where(bits >> 31 == 1, bits, bits ^ 0x7FFFFFFF))
    items = jnp.arange(len(scores), dtype=jnp.uint32)

    def largest(width: int, before: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """For each rank, the largest number that has no more items before it than that."""

        def with_bit(number: jax.Array, found: jax.Array) -> jax.Array:
            tried = found | jnp.uint32(1) << (width - 1 - number).astype(jnp.uint32)
            flags = before(tried[:, None]).astype(jnp.int32)
            # Unlike a sum, a reduction of two fuses with the comparison on a CPU.
            count, _ = lax.reduce((flags, flags), (jnp.int32(0),) * 2, _added, (1,))
            return jnp.where(count <= rank, tried, found)

        return lax.fori_loop(0, width, with_bit, jnp.zeros(rank.shape, jnp.uint32))

    key = largest(32, lambda key: keys < key)[:, None]
    width = (len(scores) - 1).bit_length()
    item = largest(width, lambda item: (keys < key) | (keys == key) & (items < item))
    return item.astype(jnp.int32)


def _added(a: tuple[jax.Array, ...], b: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
    return a[0] + b[0], a[1] + b[1]
