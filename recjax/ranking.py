"""From scores to places: exact top-k selection, and the place of a given item."""

import chex
import jax
import jax.numpy as jnp
from jax import lax

__all__ = ["count_rivals", "top_k"]

GROUP = 32
"""Scores are searched in groups of this size. A multiple of it spares `top_k` a padded copy."""


def top_k(
    scores: jax.Array, k: int, *, where: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """The k highest scores and their items, best first. Equal scores go by position.

    The best k lie in the k groups with the highest maxima, so only those groups are searched.

    Args:
        scores: A score for every item, `[..., num_items]`. Minus infinity rules an item out.
        k: How many to return. It may exceed the number of items.
        where: Which items may be returned, `[..., num_items]`.

    Returns:
        Scores and items, `[..., k]` each. Places that no item can fill hold minus infinity and -1.
    """
    chex.assert_scalar_positive(k)
    if where is not None:
        scores = jnp.where(where, scores, -jnp.inf)
    *batch, num_items = scores.shape
    if num_items <= 4 * k * GROUP:
        values, items = lax.top_k(_padded(scores, max(k, num_items)), k)
    else:
        groups = _padded(scores, num_items + -num_items % GROUP).reshape(*batch, -1, GROUP)
        winners = jnp.sort(lax.top_k(groups.max(axis=-1), k)[1])
        candidates = _along(groups, winners[..., None], -2).reshape(*batch, k * GROUP)
        values, place = lax.top_k(candidates, k)
        items = _along(winners, place // GROUP, -1) * GROUP + place % GROUP
    return values, jnp.where(values == -jnp.inf, -1, items)


def count_rivals(positive: jax.Array, negative: jax.Array) -> tuple[jax.Array, jax.Array]:
    """How many negatives score above a positive, and how many the same.

    Args:
        positive: The score of a relevant item, `[...]`.
        negative: The scores of the other items, `[..., n]`. Minus infinity rules an item out.
    """
    chex.assert_shape(negative, (*positive.shape, None))
    threshold = positive[..., None]
    flags = ((negative > threshold).astype(jnp.int32), (negative == threshold).astype(jnp.int32))
    # One reduction of both fuses with the comparisons; two sums take five times as long on a CPU.
    zero, axis = jnp.int32(0), positive.ndim
    return lax.reduce(flags, (zero, zero), lambda a, b: (a[0] + b[0], a[1] + b[1]), (axis,))


def _padded(scores: jax.Array, size: int) -> jax.Array:
    widths = [(0, 0)] * (scores.ndim - 1) + [(0, size - scores.shape[-1])]
    return jnp.pad(scores, widths, constant_values=-jnp.inf)


def _along(array: jax.Array, indices: jax.Array, axis: int) -> jax.Array:
    return jnp.take_along_axis(array, indices, axis, mode="promise_in_bounds")
