"""Training two towers to rank: each user's likes against negatives that a step shares."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import lax

from recjax import losses, samplers, scorers, seen
from recjax.data.feedback import Feedback, entry_rows
from recjax.indexing import take
from recjax.models import pairwise, settings

_STATIC = {"static": True}
_ACTIVITY = 0.7
_IN_BATCH = ("mixed", "in_batch")
SAMPLERS = dict.fromkeys(_IN_BATCH, samplers.Uniform()) | settings.SHARED_SAMPLERS


class Drawn(NamedTuple):
    """What a step learns from.

    Attributes:
        users: Their rows, `[b]`.
        items: The rows of all items that the step scores, `[m]`.
        targets: Where in `items` each user's events are, `[b, p]`.
        shrinkage: For how many events each of the items bears the L2 term, `[m]`.
        inputs: Whatever else the task's loss needs.
    """

    users: jax.Array
    items: jax.Array
    targets: jax.Array
    shrinkage: jax.Array
    inputs: Any

    def strengths(self, regularization: tuple[float, ...]) -> tuple[Any, Any]:
        """The L2 strengths of the users' and the items' vectors, given those for one event."""
        return regularization[0] * self.targets.shape[1], regularization[1] * self.shrinkage


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Retrieval:
    """A user's positives share one row of scores, so a step's cost is one matrix product.

    Attributes:
        visits: The users to draw from, each as often as it should be drawn.
        likes: The positives to draw from, each as often as it should be drawn.
        seen: The items that are never a user's negatives.
        counts: How many users like each item.
        shares: The probability that a positive is each item.
        shrinkage: As in `Drawn`, for each item of the catalogue.
        sampler_init: The sampler's `init`, as a pytree.
        sampler_sample: The sampler's `sample`, as a pytree.
        batch_size: The users of a step.
        positives: The positives drawn for each user.
        negatives: How many negatives the sampler draws for a step. `None` is the full softmax.
        in_batch: Whether one positive of each user is a negative for the others as well. The
            sampler is then the uniform one.
        pair_loss: A function like `losses.bpr` to use instead of the softmax.
    """

    visits: jax.Array
    likes: seen.ItemSets
    seen: seen.ItemFilter
    counts: jax.Array
    shares: jax.Array
    shrinkage: jax.Array
    sampler_init: Callable[..., Any]
    sampler_sample: Callable[..., tuple[jax.Array, jax.Array]]
    batch_size: int = dataclasses.field(metadata=_STATIC)
    positives: int = dataclasses.field(metadata=_STATIC)
    negatives: int | None = dataclasses.field(metadata=_STATIC)
    in_batch: bool = dataclasses.field(metadata=_STATIC)
    pair_loss: Callable[..., jax.Array] | None = dataclasses.field(metadata=_STATIC)

    @classmethod
    def of(
        cls,
        feedback: Feedback,
        likes: sp.csr_array,
        sizes: tuple[int, int, int | None],
        sampler: str | samplers.Sampler,
        pair_loss: Callable[..., jax.Array] | None,
    ) -> "Retrieval":
        """The task of ranking `likes`, in which a pair may repeat, above what is not seen.

        `sizes` are the `batch_size`, the `positives` and the `negatives`.
        """
        (num_users, num_items), (batch_size, positives, negatives) = likes.shape, sizes
        counts, visits = feedback.item_counts(), pairwise.visits(feedback.likes, _ACTIVITY)
        chance = np.bincount(visits, minlength=num_users) / np.maximum(np.diff(likes.indptr), 1)
        shares = np.bincount(likes.indices, chance[entry_rows(likes)], num_items) / len(visits)
        negatives = 0 if sampler == "in_batch" else negatives
        events = batch_size * positives
        reads = 1 if negatives is None else events * shares + negatives / num_items + 1e-9
        shrinkage = events * np.sqrt(counts) / np.sqrt(counts).sum() / reads
        drawing = SAMPLERS[sampler] if isinstance(sampler, str) else sampler
        return cls(
            jax.device_put(visits),
            seen.ItemSets.from_csr(likes),
            seen.ItemFilter.from_csr(feedback.seen),
            jax.device_put(counts.astype(np.int32)),
            jax.device_put(shares.astype(np.float32)),
            jax.device_put(shrinkage.astype(np.float32)),
            settings.traced_method(drawing, "init"),
            settings.traced_method(drawing, "sample"),
            batch_size,
            positives,
            negatives,
            sampler in _IN_BATCH,
            pair_loss,
        )

    def refresh(self, item_vectors: jax.Array) -> Any:
        return self.sampler_init(item_vectors, self.counts) if self.negatives else None

    def draw(self, key: jax.Array, state: Any, dim: int) -> Drawn:
        positive_key, negative_key = jax.random.split(key)
        users, positives = pairwise.draw_likes(
            positive_key, self.visits, self.likes, self.batch_size, self.positives
        )
        if self.negatives is None:
            items = jnp.arange(len(self.counts), dtype=jnp.int32)
            return Drawn(users, items, positives, self.shrinkage, None)
        drawn, log_q = jnp.zeros(0, jnp.int32), None
        if self.negatives:
            query = jnp.zeros((1, dim), jnp.float32)
            drawn, log_q = (
                x[0] for x in self.sampler_sample(negative_key, state, query, self.negatives)
            )
        # Each user's first positive follows the negatives, so that together they are a slice.
        items = jnp.concatenate([drawn, positives.T.ravel()])
        if self.in_batch:
            shares = take(self.shares, items[: self._num_rivals])
            sizes = {"in_batch": self.batch_size, "uniform": self.negatives}
            log_q = samplers.mixed_log_q(shares, len(self.counts), **sizes)
        targets = self.negatives + jnp.arange(positives.size).reshape(self.positives, -1).T
        return Drawn(users, items, targets, take(self.shrinkage, items), log_q)

    def losses(
        self,
        queries: jax.Array,
        items: jax.Array,
        drawn: Drawn,
        scorer: scorers.Scorer = scorers.whole,
        where: jax.Array | None = None,
        offsets: jax.Array | None = None,
    ) -> jax.Array:
        """The loss of each positive, `[b, p]`.

        `where` says which of the items may be negatives, and `offsets` are added to their scores.
        """
        count = self._num_rivals
        # As columns, their gradient is a product that a CPU computes several times as fast.
        columns = lax.optimization_barrier(lax.optimization_barrier(items[:count]).T)
        negative = scorer(lambda part: queries[:, part] @ columns[part])
        if self.negatives is None:
            positive = jnp.take_along_axis(negative, drawn.targets, 1, mode="promise_in_bounds")
        else:
            own = items[self.negatives :].reshape(self.positives, *queries.shape)
            positive = scorer(lambda part: jnp.sum(queries[:, part] * own[..., part], axis=-1)).T
        if offsets is not None:
            positive, negative = positive + take(offsets, drawn.targets), negative + offsets[:count]
        counted = ~seen.may_contain(self.seen, drawn.users, drawn.items[:count])
        counted &= True if where is None else where[:count]
        if self.pair_loss is None:
            return losses.shared_softmax(positive, negative, log_q=drawn.inputs, where=counted)
        pair_loss = functools.partial(self.pair_loss, negative=negative, weights=counted / count)
        return jax.vmap(pair_loss, 1, 1)(positive)

    def total(self, losses: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.sum(losses * weights)

    @property
    def _num_rivals(self) -> int:
        if self.negatives is None:
            return len(self.counts)
        return self.negatives + self.batch_size * self.in_batch
