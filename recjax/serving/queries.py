"""What to rank for: a vector, or the cold policy's popular items, and the items already seen."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from recjax.data.timeline import ranges
from recjax.serving.ranker import Ranker

_SHORT = 2**14


def seen_on_device(items: np.ndarray) -> Any:
    """Lists of items, padded to one of few sizes so that a new request rarely compiles."""
    padded = np.zeros(max(2 ** len(items).bit_length(), _SHORT), np.int32)
    padded[: len(items)] = items
    # A short one is copied sooner as an argument of the program that reads it.
    return padded if len(padded) == _SHORT else jax.device_put(padded)


@dataclasses.dataclass(frozen=True)
class Queries:
    """One query for each user asked for, or for each moment of a rolling evaluation.

    Attributes:
        personal: Ranks by the model.
        popular: Ranks by popularity, with its only query.
        rows: Each query's row in `personal`, or -1 for the popular items.
        seen: Lists of distinct items, from `seen_on_device`.
        spans: The start and size of each query's list in `seen`, `[n, 2]`.
    """

    personal: Ranker
    popular: Ranker
    rows: np.ndarray
    seen: jax.Array
    spans: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "Queries":
        return dataclasses.replace(self, rows=self.rows[chosen], spans=self.spans[chosen])

    def asking(self, vectors: Any, rows: np.ndarray) -> "Queries":
        """The same users and seen items, with these rows of other vectors."""
        return dataclasses.replace(self, personal=self.personal.asking(vectors), rows=rows)

    def unmasked(self) -> "Queries":
        """The same queries with nothing ruled out."""
        return dataclasses.replace(self, spans=np.zeros_like(self.spans))

    def top_k(self, k: int, allowed: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The best scores and their item rows, `[n, k]` each; -1 where no item is left."""
        scores, items = np.empty((len(self), k), np.float32), np.empty((len(self), k), np.int32)
        for ranker, served, rows in self._rankers():
            found = ranker.top_k(rows, k, self.seen, self.spans[served], allowed)
            scores[served], items[served] = found
        return scores, items

    def top_k_with_tail(
        self, k: int, allowed: np.ndarray | None, is_tail: np.ndarray, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """`top_k` with at least this share, above 0, of every list's first places from the tail."""
        best = self.top_k(k, allowed)
        tail = self.top_k(k, is_tail if allowed is None else is_tail & allowed)
        columns = _with_tail_share(best[1], tail[1], is_tail, share)
        scores, items = (
            np.take_along_axis(np.hstack(both), columns, 1) for both in zip(best, tail, strict=True)
        )
        return scores, items

    def count_rivals(self, targets: np.ndarray, allowed: np.ndarray | None = None) -> np.ndarray:
        """`Ranker.count_rivals` for each query's row of targets, `[2, n, width]`."""
        counts = np.empty((2, *targets.shape), np.int32)
        for ranker, served, rows in self._rankers():
            spans = self.spans[served]
            counts[:, served] = ranker.count_rivals(
                rows, targets[served], self.seen, spans, allowed
            )
        return counts

    def num_rankable(self, allowed: np.ndarray) -> np.ndarray:
        """How many of the allowed items each query has not seen."""
        before = np.append(0, np.cumsum(allowed[np.asarray(self.seen)]))
        start, size = self.spans.T
        return allowed.sum() - (before[start + size] - before[start])

    def pair_scores(self, items: np.ndarray) -> np.ndarray:
        """The score of each query with one item row; minus infinity for -1."""
        scores = np.empty(len(self), np.float32)
        for ranker, served, rows in self._rankers():
            scores[served] = ranker.pair_scores(rows, items[served])
        return np.where(items >= 0, scores, -np.inf)

    def has_seen(self, query: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Whether each of these queries has seen the item beside it."""
        start, size = self.spans[query].astype(np.int64).T
        # Queries at several moments of one history share its list, which is searched once.
        starts, owner = np.unique(self.spans[:, 0], return_inverse=True)
        longest = np.zeros(len(starts), np.int64)
        np.maximum.at(longest, owner, self.spans[:, 1])
        positions = ranges(starts, longest)[1].astype(np.int32)
        offsets = np.append(0, np.cumsum(longest)).astype(np.int32)
        entries = (positions + 1, np.asarray(self.seen)[positions], offsets)
        lists = sp.csr_array(entries, (len(starts), len(self.popular.items)))
        lists.sort_indices()
        found = lists[owner[query], np.maximum(item, 0)] if len(query) else np.zeros(0)
        return (item >= 0) & (found > 0) & (found <= start + size)

    def _rankers(self) -> Iterator[tuple[Ranker, Any, np.ndarray]]:
        """Each ranker, which of the queries it serves, and their rows in it."""
        cold = self.rows < 0
        num_cold = np.count_nonzero(cold)
        if num_cold < len(self):
            warm = ~cold if num_cold else slice(None)
            yield self.personal, warm, self.rows[warm]
        if num_cold:
            yield self.popular, cold, np.zeros(num_cold, np.int32)


def _with_tail_share(
    best: np.ndarray, tail: np.ndarray, is_tail: np.ndarray, share: float
) -> np.ndarray:
    """Lists whose first j places hold at least `share` x j tail items, rounded, for every j.

    Tail items move up no further than that takes, and all else keeps its order.

    Args:
        best: Each list, with -1 in empty places, `[n, k]`.
        tail: The best tail items of each in the same order and form, `[n, k]`.
        is_tail: Which items are in the tail, `[num_items]`.
        share: From 0 to 1.

    Returns:
        For each place a column of `best` and `tail` side by side, `[n, k]`.
    """
    k = best.shape[1]
    column, listed = np.arange(k), is_tail[best] & (best >= 0)
    natural = np.sort(np.where(listed, column, k), axis=1)
    due = np.minimum(natural, np.ceil((column + 0.5) / share - 1e-9) - 1)
    # An item that is not a tail item takes the next place that none is due at.
    taken = np.zeros((len(best), k + 1), bool)
    due = np.where(tail >= 0, np.minimum(due, k), k).astype(int)
    np.put_along_axis(taken, due, True, axis=1)
    taken = taken[:, :k]
    others = np.argsort(listed, axis=1, kind="stable")
    before = np.cumsum(taken, axis=1)
    return np.where(taken, k + before - 1, np.take_along_axis(others, column - before, axis=1))
