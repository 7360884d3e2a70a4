"""Each user's set of items, in memory that grows with the interactions and no faster."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from recjax.indexing import bisect, first_stride, take

__all__ = ["ItemFilter", "ItemSets", "contains", "find", "mask", "mask_spans", "may_contain"]


class ItemSets(NamedTuple):
    """Sorted lists of items, end to end. User `u` has `items[offsets[u]:offsets[u + 1]]`."""

    offsets: jax.Array
    items: jax.Array
    stride: jax.Array
    """The first stride of a binary search in the longest list."""

    @classmethod
    def from_csr(cls, matrix: Any) -> "ItemSets":
        """The stored entries of a SciPy CSR matrix of users x items."""
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        # One more entry lets an empty last list be read without leaving the array.
        items = np.append(matrix.indices.astype(np.int32, copy=False), np.int32(0))
        stride = first_stride(int(np.diff(matrix.indptr).max(initial=0)))
        return cls(*jax.device_put((matrix.indptr.astype(np.int32, copy=False), items, stride)))

    def span(self, users: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Where each user's list starts, and its length."""
        start = take(self.offsets, users)
        return start, take(self.offsets, users + 1) - start


class ItemFilter(NamedTuple):
    """A bit field for each user, in which an item sets the bit at its row modulo the field's size.

    Attributes:
        offsets: Where each user's words start and end. Their number is a power of two.
        words: The fields, 32 bits a word.
    """

    offsets: jax.Array
    words: jax.Array

    @classmethod
    def from_csr(cls, matrix: Any) -> "ItemFilter":
        """The stored entries of a SciPy CSR matrix of users x items, at 64 to 128 bits each."""
        lengths = np.diff(matrix.indptr).astype(np.int64)
        wanted = np.minimum(2 * np.maximum(lengths, 16), matrix.shape[1] // 32 + 1)
        sizes = 2 ** np.ceil(np.log2(wanted)).astype(np.int32)
        offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
        place = matrix.indices >> 5 & np.repeat(sizes - 1, lengths)
        words, bits = np.zeros(offsets[-1], np.uint32), (matrix.indices & 31).astype(np.uint32)
        np.bitwise_or.at(words, np.repeat(offsets[:-1], lengths) + place, np.uint32(1) << bits)
        return cls(*jax.device_put((offsets, words)))


def may_contain(sets: ItemFilter, users: jax.Array, items: jax.Array) -> jax.Array:
    """`contains` in one read: true for a user's items, and for about one in a hundred others.

    It is exact for a user whose field has a bit for every item, as all do up to 1,024 items.

    Args:
        sets: The users' items.
        users: Rows of `sets`, `[...]`.
        items: The items to look for, `[..., n]` or `[n]`.
    """
    start, end = take(sets.offsets, users)[..., None], take(sets.offsets, users + 1)[..., None]
    words = take(sets.words, start + (items >> 5 & end - start - 1))
    return words >> (items & 31).astype(jnp.uint32) & 1 == 1


def contains(sets: ItemSets, users: jax.Array, items: jax.Array) -> jax.Array:
    """Whether each user has each item, exactly, by binary search.

    Args:
        sets: The users' items.
        users: Rows of `sets`, `[...]`.
        items: The items to look for, `[..., n]`.

    Returns:
        Booleans, `[..., n]`.
    """
    return find(sets, users, items)[1]


def find(sets: ItemSets, users: jax.Array, items: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where in `sets.items` each item is if its user has it, and the result of `contains`."""
    chex.assert_shape(items, (*users.shape, None))
    start, size = sets.span(users)
    # With the long batch axis last, the search vectorises.
    wanted = jnp.moveaxis(items, -1, 0)
    last = start + jnp.maximum(size - 1, 0)
    where = bisect(sets.items, start, last, wanted, stride=sets.stride)
    found = (take(sets.items, where) == wanted) & (size > 0)
    return jnp.moveaxis(where, 0, -1), jnp.moveaxis(found, 0, -1)


def mask(scores: jax.Array, sets: ItemSets, users: jax.Array) -> jax.Array:
    """Scores with each user's items at minus infinity. One program serves lists of any length.

    Args:
        scores: A score for every item, `[b, num_items]`.
        sets: The items to rule out.
        users: Rows of `sets`, `[b]`.
    """
    return mask_spans(scores, sets.items, *sets.span(users))


def mask_spans(scores: jax.Array, items: jax.Array, start: jax.Array, size: jax.Array) -> jax.Array:
    """`mask` for the lists `items[start:start + size]`, which may overlap and need no order."""
    chex.assert_shape(scores, (*start.shape, None))
    rows = jnp.arange(len(start))[:, None]
    width = max(32, 512 // len(start))

    def window(number: jax.Array, scores: jax.Array) -> jax.Array:
        place = number * width + jnp.arange(width)
        inside = place < size[:, None]
        ruled = take(items, jnp.where(inside, start[:, None] + place, 0))
        return scores.at[rows, jnp.where(inside, ruled, scores.shape[1])].set(-jnp.inf, mode="drop")

    return lax.fori_loop(0, (size.max() + width - 1) // width, window, scores)
