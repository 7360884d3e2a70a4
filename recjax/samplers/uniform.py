"""The sampler of LearnBPR."""

import dataclasses

import chex
import jax
import jax.numpy as jnp


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Uniform:
    """Every item is equally likely (Rendle et al. 2009). The state is the number of items."""

    def init(self, item_vectors: jax.Array, counts: jax.Array) -> jax.Array:
        return jnp.asarray(len(item_vectors), jnp.int32)

    def sample(
        self, key: jax.Array, state: jax.Array, queries: jax.Array, n: int
    ) -> tuple[jax.Array, jax.Array]:
        chex.assert_rank(queries, 2)
        negatives = jax.random.randint(key, (len(queries), n), 0, state)
        return negatives, jnp.full(negatives.shape, -jnp.log(state))
