"""Ranking a whole catalogue for many queries, a block at a time, so memory follows the block."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from recjax import cores, ranking, scorers, seen, sharding
from recjax.errors import DivergenceError

_FEW = 4


def block_size(num_items: int) -> int:
    """How many queries to score at once: about as many as keep their scores in a CPU's cache."""
    return int(np.clip(2 ** np.floor(np.log2(2**22 / num_items)), 16, 256))


def pair_scores(scorer: scorers.Scorer, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The score of each query vector with the item vector beside it."""
    return scorer(lambda columns: np.vecdot(queries[:, columns], items[:, columns]))


class Ranker:
    """Scores rows of `queries` against all `items` on the device.

    Queries go one by one or in padded blocks of one size, so a new batch size compiles nothing.
    Each of a host's devices holds and ranks a part of the items.
    """

    def __init__(
        self, queries: np.ndarray, items: np.ndarray, scorer: scorers.Scorer = scorers.whole
    ) -> None:
        self.items, self._largest, self._scorer = items, _largest(items), scorer
        self.queries = self._checked(queries)
        # Without vectors, the scores come from the host.
        self._block = block_size(len(items)) * (sharding.block_factor() if items.size else 1)
        self._mesh = sharding.mesh(local=True) if items.size else None

    def asking(self, queries: Any) -> "Ranker":
        """A ranker for other queries, which shares this one's items on the device."""
        other = copy.copy(self)
        other.queries, other._factors = self._checked(queries), self._factors
        return other

    def _checked(self, queries: np.ndarray) -> np.ndarray:
        if not _largest(queries) * self._largest * self.items.shape[1] < 1e38:
            raise DivergenceError("The model's weights give NaN or infinite scores. Fit it again.")
        return queries

    @functools.cached_property
    def _factors(self) -> jax.Array | None:
        extra = -len(self.items) % (ranking.GROUP * (self._mesh.size if self._mesh else 1))
        return sharding.put(self._mesh, np.pad(self.items.T, ((0, 0), (0, extra))), 1)

    def pair_scores(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The score of each query row with one item."""
        parts = np.array_split(np.arange(len(rows)), len(rows) // 2**16 + 1)
        return np.concatenate(
            [pair_scores(self._scorer, self.queries[rows[p]], self.items[items[p]]) for p in parts]
        )

    def top_k(
        self,
        rows: np.ndarray,
        k: int,
        excluded: jax.Array,
        spans: np.ndarray,
        allowed: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """The best scores and items of each query row, as `ranking.top_k` gives them.

        Args:
            rows: Rows of the queries, `[n]`.
            k: The length of a list.
            excluded: Lists of items to rule out, end to end.
            spans: The start and size of each query's list, `[n, 2]`.
            allowed: Which items may be returned at all, `[num_items]`.
        """
        if not len(rows):
            return [np.empty((0, k), np.float32), np.empty((0, k), np.int32)]
        run = functools.partial(_top_k, self._mesh, *self._catalogue(allowed), excluded, k)
        return self._blockwise(run, rows, spans)

    def count_rivals(
        self,
        rows: np.ndarray,
        targets: np.ndarray,
        excluded: jax.Array,
        spans: np.ndarray,
        allowed: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """How many items that are not ruled out score above each target, and how many the same.

        A target counts itself. `targets` is `[n, width]`, padded on the right with -1; the rest is
        as in `top_k`.
        """
        run = functools.partial(_count_rivals, *self._catalogue(allowed), excluded)
        return self._blockwise(run, rows, spans, targets)

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        """The vectors of some queries or, for a ranker without factors, their scores."""
        return self.queries[rows]

    def _catalogue(self, allowed: np.ndarray | None) -> tuple[Any, ...]:
        if allowed is not None and self._factors is not None:
            allowed = jax.device_put(np.pad(allowed, (0, self._factors.shape[1] - len(allowed))))
        return self._scorer, self._factors, len(self.items), allowed

    def _blockwise(self, run: Callable[..., Any], rows: np.ndarray, *rest: np.ndarray) -> list[Any]:
        size = 1 if len(rows) <= _FEW else self._block

        def one_block(start: int) -> list[np.ndarray]:
            part: Any = slice(start, start + size)
            if start + size > len(rows):
                part = np.minimum(np.arange(start, start + size), len(rows) - 1)
            results = run(self._inputs(rows[part]), *(array[part] for array in rest))
            return [np.asarray(result)[: len(rows) - start] for result in results]

        first = one_block(0)
        if len(rows) <= size:
            return first
        # Parts of a block run on one core, and the host waits for each: two at once fill both.
        # Several devices would wait for each other for ever if they took two in different orders.
        starts, threads = range(size, len(rows), size), 1 if self._mesh else 2
        others = cores.each(sharding.on_this_device(one_block), starts, threads=threads)
        return [np.concatenate(parts) for parts in zip(first, *others, strict=True)]


def _largest(vectors: np.ndarray) -> float:
    return float(np.maximum(vectors.max(initial=0), -vectors.min(initial=0)))


def _scores(
    scorer: scorers.Scorer, queries: jax.Array, factors: jax.Array | None, num_items: int
) -> jax.Array:
    if factors is None:
        return queries
    scores = scorer(lambda columns: scorers.dot_all(queries[:, columns], factors[columns]))
    return scores.at[:, num_items:].set(-jnp.inf)


@functools.partial(jax.jit, static_argnames=("mesh", "scorer", "num_items", "k"))
def _top_k(
    mesh: Mesh | None,
    scorer: scorers.Scorer,
    factors: jax.Array | None,
    num_items: int,
    allowed: jax.Array | None,
    excluded: jax.Array,
    k: int,
    queries: jax.Array,
    spans: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    scores = seen.mask_spans(_scores(scorer, queries, factors, num_items), excluded, *spans.T)
    if mesh is None:
        return ranking.top_k(scores, k, where=allowed)

    def of_part(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
        values, items = ranking.top_k(scores, min(k, scores.shape[1]))
        return values, jnp.where(
            items < 0, -1, items + lax.axis_index(sharding.AXIS) * scores.shape[1]
        )

    scores = scores if allowed is None else jnp.where(allowed, scores, -jnp.inf)
    parts = PartitionSpec(None, sharding.AXIS)
    values, items = jax.shard_map(of_part, mesh=mesh, in_specs=parts, out_specs=parts)(scores)
    values, places = lax.top_k(values, k)
    return values, jnp.take_along_axis(items, places, axis=1)


@functools.partial(jax.jit, static_argnames=("scorer", "num_items"))
def _count_rivals(
    scorer: scorers.Scorer,
    factors: jax.Array | None,
    num_items: int,
    allowed: jax.Array | None,
    excluded: jax.Array,
    queries: jax.Array,
    spans: jax.Array,
    targets: jax.Array,
) -> tuple[jax.Array, ...]:
    scores = _scores(scorer, queries, factors, num_items)
    positives = jnp.take_along_axis(scores, targets, axis=1)
    rivals = seen.mask_spans(scores, excluded, *spans.T)
    rivals = rivals if allowed is None else jnp.where(allowed, rivals, -jnp.inf)

    def count(column: jax.Array, counts: jax.Array) -> jax.Array:
        return counts.at[..., column].set(
            jnp.stack(ranking.count_rivals(positives[:, column], rivals))
        )

    columns = jnp.sum(targets >= 0, axis=1).max()
    return tuple(lax.fori_loop(0, columns, count, jnp.zeros((2, *targets.shape), jnp.int32)))
