"""Static oversampling by popularity rank."""

import dataclasses

import chex
import jax
import jax.numpy as jnp

from recjax.indexing import take
from recjax.samplers import ranks
from recjax.samplers.interface import settle_numbers


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Geometric:
    """Draws items in proportion to exp(-popularity rank / mean_rank), whatever the query.

    It is the second static sampler of Rendle and Freudenthaler 2014. The state is the items by
    falling count; equal counts go by position.

    Attributes:
        mean_rank: The paper's lambda. Smaller values keep to more popular items.
    """

    mean_rank: float = 500.0

    def __post_init__(self) -> None:
        settle_numbers(self, "mean_rank")

    def init(self, item_vectors: jax.Array, counts: jax.Array) -> jax.Array:
        return jnp.argsort(jnp.asarray(counts), descending=True).astype(jnp.int32)

    def sample(
        self, key: jax.Array, state: jax.Array, queries: jax.Array, n: int
    ) -> tuple[jax.Array, jax.Array]:
        chex.assert_rank(queries, 2)
        rank = ranks.draw(jax.random.uniform(key, (len(queries), n)), self.mean_rank, len(state))
        return take(state, rank), ranks.log_probability(rank, self.mean_rank, len(state))
