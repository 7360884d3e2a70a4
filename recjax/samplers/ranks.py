"""The law that three samplers share: a rank r, from 0, in proportion to exp(-r / mean_rank)."""

import jax
import jax.numpy as jnp


def draw(uniform: jax.Array, mean_rank: float, num_items: int) -> jax.Array:
    """A rank below `num_items` for each number from [0, 1)."""
    tail = jnp.expm1(-num_items / mean_rank)
    return jnp.minimum((-mean_rank * jnp.log1p(uniform * tail)).astype(jnp.int32), num_items - 1)


def log_probability(ranks: jax.Array, mean_rank: float, num_items: int) -> jax.Array:
    """That of drawing each of the ranks."""
    first = jnp.expm1(-1 / mean_rank) / jnp.expm1(-num_items / mean_rank)
    return jnp.log(first) - ranks / mean_rank
