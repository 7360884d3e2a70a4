"""Sampling by popularity."""

import dataclasses

import chex
import jax
import jax.numpy as jnp

from recjax.indexing import below, bisect, first_stride, take
from recjax.samplers.interface import settle_numbers


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Popularity:
    """Draws items in proportion to (count + smoothing)^power, whatever the query.

    The state gives each item a range of integers, since float32 sums lose the items of a large
    catalogue. No range is empty, so every `log_q` is finite.

    Attributes:
        power: 1 follows the counts (Rendle and Freudenthaler 2014); 0 is uniform.
        smoothing: What is added to every count.
    """

    power: float = 1.0
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        settle_numbers(self, "power", "smoothing", zero=True)

    def init(self, item_vectors: jax.Array, counts: jax.Array) -> jax.Array:
        counts = jnp.asarray(counts, jnp.float32) + self.smoothing + 1e-9
        weights = (counts / counts.max()) ** self.power
        sizes = (weights * (2**28 / weights.sum())).astype(jnp.int32) + 1
        return jnp.cumulative_sum(sizes, dtype=jnp.int32, include_initial=True)

    def sample(
        self, key: jax.Array, state: jax.Array, queries: jax.Array, n: int
    ) -> tuple[jax.Array, jax.Array]:
        chex.assert_rank(queries, 2)
        drawn = below(jax.random.bits(key, (len(queries), n), jnp.uint32), state[-1])
        last = jnp.int32(len(state) - 2)
        negatives = bisect(state, jnp.int32(0), last, drawn, stride=first_stride(len(state) - 1))
        return negatives, jnp.log((take(state, negatives + 1) - take(state, negatives)) / state[-1])
