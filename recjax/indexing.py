"""Reads and searches by indices that are known to be in range, so nothing checks them again."""

import jax
import jax.numpy as jnp
from jax import lax


def take(array: jax.Array, indices: jax.Array) -> jax.Array:
    """`array[indices]` along the first axis."""
    return jnp.asarray(array).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add(array: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    """`array` with `values` added at `indices`. Repeated indices add up."""
    return array.at[indices].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def bisect(array: jax.Array, start: jax.Array, size: jax.Array, value: jax.Array) -> jax.Array:
    """The last position in each sorted run of `array` that holds at most `value`, else its start.

    Args:
        array: Sorted runs, end to end, `[m]`.
        start: Where each run starts. It broadcasts against `value`.
        size: The length of each run. It broadcasts against `value`.
        value: What to look for, `[...]`.
    """

    def halve(_: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, size = carry
        half = size >> 1
        return jnp.where(take(array, low + half) <= value, low + half, low), size - half

    rounds = 32 - lax.clz(jnp.max(size, initial=1) - 1)
    return lax.fori_loop(0, rounds, halve, (jnp.broadcast_to(start, value.shape), size))[0]
