"""The objective of the pairwise models."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import lax

from recjax import losses, seen
from recjax.data import sorting
from recjax.data.feedback import entry_rows
from recjax.data.training_set import TrainingSet
from recjax.indexing import below, take
from recjax.training import Batch, Params

_STATIC = {"static": True}


class Scoring(Protocol):
    """How a pairwise model scores items for queries. It is a pytree."""

    def item_vectors(self, params: Params) -> jax.Array:
        """All items as a sampler sees them, `[num_items, d]`."""

    def query_vectors(self, key: jax.Array, params: Params, queries: jax.Array) -> jax.Array:
        """Some queries as a sampler sees them, `[b, d]`."""

    def read(self, key: jax.Array, queries: jax.Array, items: jax.Array) -> tuple[Any, Any]:
        """The rows of each table that `[b]` queries and their `[b, m]` items need, and inputs."""

    def scores(self, vectors: dict[str, Any], inputs: Any) -> jax.Array:
        """The scores from those rows, `[b, m]`."""

    def penalty(self, vectors: dict[str, Any], inputs: Any, query: Any, items: Any) -> jax.Array:
        """The L2 term of those rows, given its strength for a query and for its `[m]` items."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairwise:
    """Compares a few of a user's positives with a few negatives, each with each.

    Reading and writing rows is what a step costs, and p + n item rows serve p x n triples.

    Attributes:
        scoring: The model.
        visits: The queries to draw from, each as often as it should be drawn.
        owners: Each query's user, unless the queries are the users.
        likes: The positives to draw from, each as often as it should be drawn.
        seen: The items that are never a user's negatives.
        counts: How many users like each item.
        sampler_init: The sampler's `init`, as a pytree.
        sampler_sample: The sampler's `sample`, as a pytree.
        regularization: The L2 strengths of the user, the positive and the negative of a triple.
        hardness: A user's negatives share the weight of one in proportion to
            exp(hardness * score).
        batch_size: The users of a step.
        positives: The positives drawn for each user.
        negatives: The negatives drawn for each user.
        pair_loss: A function of positive and negative scores, like `losses.bpr`.
        in_order: Whether the likes are gone through user by user, instead of drawn.
    """

    STATS: ClassVar[tuple[str, ...]] = ("loss", "gradient_magnitude")

    scoring: Scoring
    visits: jax.Array
    owners: jax.Array | None
    likes: seen.ItemSets
    seen: seen.ItemSets
    counts: jax.Array
    sampler_init: Callable[..., Any]
    sampler_sample: Callable[..., tuple[jax.Array, jax.Array]]
    regularization: tuple[float, ...]
    hardness: float
    batch_size: int = dataclasses.field(metadata=_STATIC)
    positives: int = dataclasses.field(metadata=_STATIC)
    negatives: int = dataclasses.field(metadata=_STATIC)
    pair_loss: Callable[..., jax.Array] = dataclasses.field(metadata=_STATIC)
    in_order: bool = dataclasses.field(metadata=_STATIC)

    @property
    def stats_size(self) -> int:
        return self.batch_size

    def refresh(self, params: Params) -> Any:
        return self.sampler_init(self.scoring.item_vectors(params), self.counts)

    def draw(self, key: jax.Array, params: Params, state: Any, steps: jax.Array) -> Batch:
        positive_key, negative_key = jax.random.split(key)
        count = len(steps) * self.batch_size
        if self.in_order:
            asked, positives = self._next_likes(steps)
        else:
            asked, positives = draw_likes(
                positive_key, self.visits, self.likes, count, self.positives
            )
        keys = jax.random.split(jax.random.fold_in(key, 0), len(steps) + 1)
        queries = self.scoring.query_vectors(keys[0], params, asked)
        negatives, _ = self.sampler_sample(negative_key, state, queries, self.negatives)
        users = asked if self.owners is None else take(self.owners, asked)
        unseen = ~seen.contains(self.seen, users, negatives)
        items = jnp.concatenate([positives, negatives], axis=1)
        asked, items, unseen = (
            x.reshape(-1, self.batch_size, *x.shape[1:]) for x in (asked, items, unseen)
        )
        rows, inputs = jax.vmap(self.scoring.read)(keys[1:], asked, items)
        return Batch(rows, (unseen, inputs))

    def _next_likes(self, steps: jax.Array) -> tuple[jax.Array, jax.Array]:
        size = self.batch_size * self.positives
        first = (steps % -(-len(self.visits) // size)).astype(jnp.int32)[:, None] * size
        places = (first + jnp.arange(size, dtype=jnp.int32)).reshape(-1, self.positives)
        asked = take(self.visits, places[:, 0] % len(self.visits))
        start, count = (x[:, None] for x in self.likes.span(asked))
        return asked, take(self.likes.items, start + (places - start) % count)

    def loss(
        self, vectors: dict[str, jax.Array], dense: dict[str, Any], inputs: Any, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        (unseen, inputs), p, n = inputs, self.positives, self.negatives
        scores = self.scoring.scores(vectors, inputs)
        positive, negative = scores[:, :p], scores[:, p:]
        # A softmax. Clipping guards it as well as subtracting the maximum would, in fewer kernels.
        weights = unseen * jnp.exp(jnp.clip(self.hardness * lax.stop_gradient(negative), -60, 60))
        weights /= weights.sum(axis=1, keepdims=True) + 1e-35
        pair_loss = functools.partial(_weighted, self.pair_loss, negative, weights)
        total = jax.vmap(pair_loss, in_axes=1)(positive).sum()

        for_user, for_positive, for_negative = self.regularization
        for_items = jnp.where(jnp.arange(p + n) < p, for_positive, for_negative * p / n)
        total += self.scoring.penalty(vectors, inputs, for_user * p, for_items)
        # One positive of each user estimates both as well, at a fraction of the cost.
        magnitude = losses.gradient_magnitude(positive[:, 0], negative, weights=weights)
        return total, jnp.stack([pair_loss(positive[:, 0]), magnitude])


def _weighted(
    loss: Callable[..., jax.Array], negative: jax.Array, weights: jax.Array, positive: jax.Array
) -> jax.Array:
    """A loss of each positive, `[b]`, with as much of the weights as its keywords allow."""
    keywords = inspect.signature(loss).parameters
    if "weights" in keywords:
        return loss(positive, negative, weights=weights)
    if "where" in keywords:
        return loss(positive, negative, where=weights > 0) / negative.shape[1]
    apart = jax.vmap(lambda one: loss(positive, one[:, None]).reshape(-1), 1, 1)(negative)
    return jnp.sum(apart * weights, axis=1)


def draw_likes(
    key: jax.Array, visits: jax.Array, likes: seen.ItemSets, count: int, positives: int
) -> tuple[jax.Array, jax.Array]:
    """Users from `visits`, `[count]`, and some of their likes, `[count, positives]`."""
    bits = jax.random.bits(key, (1 + positives, count), jnp.uint32)
    users = take(visits, below(bits[0], len(visits)))
    start, size = likes.span(users)
    return users, take(likes.items, start + below(bits[1:], size)).T


def damped(likes: sp.csr_array) -> sp.csr_array:
    """The likes with each stored 1 + ln(weight / median weight) times, rounded, at least once."""
    if likes.data.min() == likes.data.max():
        return likes
    copies = 1 + np.rint(np.log(np.maximum(likes.data / np.median(likes.data), 1))).astype(np.int32)
    return _repeated(likes, copies)


def recent(likes: sp.csr_array, data: TrainingSet, share: float, span: float) -> sp.csr_array:
    """The likes with more copies of each user's latest, which then make up about `share` of them.

    A like's copies halve with every `span` likes that came after it. Equal times share their rank,
    so a user whose likes all have one time draws them all alike.
    """
    rows, sizes = entry_rows(likes), np.diff(likes.indptr)
    own = data.feedback.likes
    ages = sp.csr_array((data.like_ages, own.indices, own.indptr), own.shape)[rows, likes.indices]
    order = sorting.order(rows, ages)
    starts, ties = sorting.runs(rows, ages[order])
    ranks, weights = np.repeat(starts + ties / 2, ties), np.empty(likes.nnz)
    weights[order] = np.exp2((ranks[likes.indptr[rows]] - ranks) / span)
    weights /= np.bincount(rows, weights, len(sizes))[rows]
    extra = np.rint(weights * sizes[rows] * (share / (1 - share)))
    return _repeated(likes, 1 + extra.astype(np.int32))


def _repeated(likes: sp.csr_array, copies: np.ndarray) -> sp.csr_array:
    items = np.repeat(likes.indices, copies)
    offsets = np.append(0, np.cumsum(copies))[likes.indptr]
    return sp.csr_array((np.ones(len(items), bool), items, offsets), shape=likes.shape)


def visits(likes: sp.csr_array, exponent: float) -> np.ndarray:
    """Each user with likes, repeated in proportion to their number raised to `exponent`."""
    sizes = np.diff(likes.indptr)
    shares = np.where(sizes > 0, sizes.astype(np.float64) ** exponent, 0)
    # As many entries as likes, whatever the exponent, so that changing it compiles nothing.
    ends = np.rint(np.cumsum(shares) * (likes.nnz / shares.sum())).astype(np.int64)
    repeats = np.diff(ends, prepend=0)
    return np.repeat(np.arange(len(sizes), dtype=np.int32), repeats)
