"""All histories end to end on the device, from which training cuts rows that need no padding."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import lax

from recjax import nn, seen
from recjax.data import sorting
from recjax.data.timeline import Timeline
from recjax.indexing import below, take

_ACTIVITY = 0.6
_LONG = 32
_MOST_DISLIKES = 16  # for each entry of a row
_GOLDEN = np.uint32(0x9E3779B9)


class Rows(NamedTuple):
    """Pieces of a stream. Each field is `[rows, length]`, and means what it does in `Stream`."""

    position: jax.Array
    user: jax.Array
    place: jax.Array
    item: jax.Array
    target: jax.Array


class Stream(NamedTuple):
    """An entry for each event that has a successor in its user's history: a later wanted event.

    Attributes:
        user: Whose event it is.
        place: How many events of that history come before it.
        item: Its item.
        target: The item of its successor.
        visits: The positions on which rows are centred, each as often as it should be.
        sets: The items of each user's entries.
        first: For each item in `sets`, the place at which its user first had it.
    """

    user: jax.Array
    place: jax.Array
    item: jax.Array
    target: jax.Array
    visits: jax.Array
    sets: seen.ItemSets
    first: jax.Array

    @staticmethod
    def entries(
        timeline: Timeline, wanted: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the events that have entries and of their successors; by default any."""
        positions = np.arange(len(timeline))
        targets = positions if wanted is None else positions[wanted]
        following = np.append(targets, -1)[np.searchsorted(targets, positions, "right")]
        entries = np.flatnonzero((following >= 0) & (timeline.user[following] == timeline.user))
        return entries, following[entries]

    @classmethod
    def of(
        cls, timeline: Timeline, shape: tuple[int, int], wanted: np.ndarray | None = None
    ) -> "Stream":
        """The stream of a timeline that has entries, among `shape` users and items."""
        entries, successors = cls.entries(timeline, wanted)
        events = timeline.take(entries)
        place = events.places()
        # Metrics count every user once, so the events of a long history count less.
        sizes = np.maximum(np.bincount(events.user), _LONG)
        weights = np.cumsum(sizes[events.user] ** (_ACTIVITY - 1))
        marks = (np.arange(len(events)) + 0.5) * (weights[-1] / len(events))
        visits = np.searchsorted(weights, marks).astype(np.int32)
        keys = events.user.astype(np.int64) * shape[1] + events.item
        order = sorting.order(keys)
        first = order[sorting.firsts(keys[order])]
        pairs = (np.ones(len(first), bool), (events.user[first], events.item[first]))
        sets = seen.ItemSets.from_csr(sp.coo_array(pairs, shape).tocsr())
        columns = (events.user, place, events.item, timeline.item[successors], visits)
        return cls(*jax.device_put((*columns, sets, place[first])))

    def rows(self, numbers: jax.Array, length: int) -> Rows:
        """The rows with the given numbers, uint32 `[rows]`.

        Multiples of the golden ratio spread any run of numbers evenly over the stream. That covers
        it as a shuffle would, with no state, and cuts each history differently each time.
        """
        size = len(self.user)
        centre = take(self.visits, below(numbers * _GOLDEN, size))
        position = (centre[:, None] + jnp.arange(length, dtype=jnp.int32) - length // 2) % size
        columns = (self.user, self.place, self.item, self.target)
        return Rows(position, *(take(column, position) for column in columns))

    def has_seen(self, rows: Rows, items: jax.Array) -> jax.Array:
        """Whether each entry's history, up to that entry, has each item: `[rows, length, n]`."""
        chosen = (rows.item[..., None] == items).astype(jnp.float32)
        inside = nn.visible(rows.place).astype(jnp.float32) @ chosen > 0
        # Only a row's first history can have begun before the row.
        wanted = jnp.broadcast_to(items, (len(rows.user), len(items)))
        where, found = seen.find(self.sets, rows.user[:, 0], wanted)
        first = self.first.at[where].get(mode="clip")
        earlier = lax.optimization_barrier(found & (first < rows.place[:, :1]))
        began_before = rows.place > jnp.arange(rows.place.shape[1])
        return inside | (earlier[:, None] & began_before[..., None])


class Dislikes(NamedTuple):
    """The dislikes that the contrastive loss sets against the entries of a stream.

    Attributes:
        user: Whose each dislike is. They are in the order of the timeline.
        item: Its item.
        nearest: For each entry, how many dislikes come before it.
        wanted: For each entry, whether its target is a like.
        window: 0, 1, ... for as many dislikes as a row is set against.
    """

    user: jax.Array
    item: jax.Array
    nearest: jax.Array
    wanted: jax.Array
    window: jax.Array

    @classmethod
    def of(
        cls, timeline: Timeline, streamed: np.ndarray, length: int, wanted: np.ndarray | None = None
    ) -> Self | None:
        """For rows of the stream of the events that `streamed` masks, if its users have any."""
        positions = np.flatnonzero(streamed)
        entries, successors = Stream.entries(timeline.take(positions), wanted)
        read, targets = positions.take(entries), positions.take(successors)
        disliked = np.isin(timeline.user, timeline.user.take(read)) & ~timeline.liked
        total = int(disliked.sum())
        if not total:
            return None
        nearest = np.cumsum(disliked, dtype=np.int32).take(read)
        wanted = timeline.liked.take(targets)
        # A row spans more dislikes where they outnumber the likes.
        count = length * min(math.ceil(total / len(entries)), _MOST_DISLIKES)
        window = np.arange(min(count, total), dtype=np.int32)
        columns = (timeline.user[disliked], timeline.item[disliked], nearest, wanted, window)
        return cls(*jax.device_put(columns))

    def around(self, rows: Rows) -> tuple[jax.Array, jax.Array]:
        """The dislikes from around the middle of each row, and which of them count for an entry.

        Returns:
            Items, `[rows, n]`, and booleans, `[rows, length, n]`.
        """
        middle, count = rows.position[:, rows.position.shape[1] // 2], len(self.window)
        chosen = (take(self.nearest, middle)[:, None] - count // 2 + self.window) % len(self.user)
        items = take(self.item, chosen)
        own = take(self.user, chosen)[:, None] == rows.user[..., None]
        # A user may have disliked an item before liking it.
        own &= items[:, None] != rows.target[..., None]
        return items, own & take(self.wanted, rows.position)[..., None]
