"""Negatives that are partly the batch's own positives and partly uniform draws."""

import jax
import jax.numpy as jnp


def mixed_log_q(shares: jax.Array, num_items: int, *, in_batch: int, uniform: int) -> jax.Array:
    """The log-probability of each negative in a pool of both kinds (Yang et al. 2020).

    The batch's positives cost nothing more to encode, but never include an item without likes.

    Args:
        shares: The probability that a positive is each of these items, `[...]`.
        num_items: The size of the catalogue.
        in_batch: How many of the negatives are positives of the batch.
        uniform: How many are drawn uniformly.
    """
    return jnp.log((in_batch * shares + uniform / num_items) / (in_batch + uniform))
