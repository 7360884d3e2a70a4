"""Reads and searches by indices that are known to be in range, so nothing checks them again."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def take(array: jax.Array, indices: jax.Array) -> jax.Array:
    """`array[indices]` along the first axis."""
    return jnp.asarray(array).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take_rows(table: jax.Array, rows: jax.Array) -> jax.Array:
    """`table[rows]` for a table of vectors, read once however often it is used."""
    # On a CPU, XLA copies rows number by number unless arithmetic is fused with the gather, hence
    # the product with one. The barrier stops it from gathering again in each consumer, which would
    # also force a copy of the whole table before an update.
    return lax.optimization_barrier(take(table, rows) * (rows >= 0)[..., None])


def add(array: jax.Array, indices: jax.Array, values: jax.Array) -> jax.Array:
    """`array` with `values` added at `indices`. Repeated indices add up."""
    values = values.astype(array.dtype)
    return array.at[indices].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def below(bits: jax.Array, bound: jax.Array | int) -> jax.Array:
    """32 random bits as an index below `bound`. A float32 could reach only 2^23 of them."""
    # The upper word of their product. `lax.mulhi` does not compile for several devices in jax 0.10.
    (a, b), (c, d) = ((x >> 16, x & 0xFFFF) for x in (bits, jnp.uint32(bound)))
    middle = a * d + (b * d >> 16)
    return (a * c + (middle >> 16) + (b * c + (middle & 0xFFFF) >> 16)).astype(jnp.int32)


def bisect(
    array: jax.Array, first: jax.Array, last: jax.Array, value: jax.Array, *, stride: jax.Array
) -> jax.Array:
    """The last position in each sorted run of `array` that holds at most `value`, else its first.

    Args:
        array: Sorted runs, end to end, `[m]`.
        first: Where each run starts. It broadcasts against `value`.
        last: Where each run ends, inclusive. It broadcasts against `value`.
        value: What to look for, `[...]`.
        stride: `first_stride` of the longest run.
    """

    def advance(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, stride = carry
        probe = jnp.minimum(low + stride, last)
        return lax.select(take(array, probe) <= value, probe, low), stride >> 1

    start = jnp.broadcast_to(first, value.shape).astype(last.dtype)
    return lax.while_loop(lambda carry: carry[1] > 0, advance, (start, stride))[0]


def first_stride(size: int) -> Any:
    """The power of two whose halves add up to any position in a run of `size`."""
    return np.int32(2 ** max(size - 1, 0).bit_length() // 2)
