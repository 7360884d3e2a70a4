"""Events reduced to one verdict for each pair of user and item."""

import dataclasses
import functools
from typing import cast

import numpy as np
import scipy.sparse as sp

from recjax.data.interactions import Interactions, LikeRule
from recjax.data.sorting import at_last_time


@dataclasses.dataclass(frozen=True)
class Feedback:
    """Two users x items matrices with sorted rows.

    Attributes:
        seen: Every pair that has an event.
        likes: The pairs that are positives, each with its net weight (without weights, its number
            of events).
    """

    seen: sp.csr_array
    likes: sp.csr_array

    @classmethod
    def of(cls, data: Interactions, rule: LikeRule | None = None) -> "Feedback":
        """Reduces the events of each pair to a verdict.

        A pair is a positive if its weights sum to more than zero and it is liked. Where its ratings
        disagree the latest decides; without times, or at equal times, a like wins.
        """
        shape, liked, weight = (data.num_users, data.num_items), data.liked(rule), data.weight
        summed = functools.partial(_summed, user=data.user, item=data.item, shape=shape)
        # Each word of one sum counts a kind of event. Every sum holds all pairs, zeros too, so
        # their entries line up.
        seen = summed(np.where(liked, 1, 2**32).astype("<i8", copy=False))
        for_it, against = seen.data.view("<i4").reshape(-1, 2).T
        verdicts = for_it > 0
        if data.time is not None and (contested := verdicts & (against > 0)).any():
            verdicts[contested] = _latest(data, liked, seen, contested)
        net = for_it + against if weight is None else summed(weight).data
        if weight is not None:
            # Sums such as 0.1 + 0.2 - 0.3 leave a residue that is no purchase.
            verdicts &= net > (
                1e-9 * summed(np.abs(weight)).data if weight.min(initial=0) < 0 else 0
            )
        return cls(pattern(seen), _chosen(seen, verdicts, net).astype(float, copy=False))

    def item_counts(self) -> np.ndarray:
        """How many distinct users like each item."""
        return np.bincount(self.likes.indices, minlength=self.likes.shape[1])


def _latest(
    data: Interactions, liked: np.ndarray, seen: sp.csr_array, chosen: np.ndarray
) -> np.ndarray:
    """For the chosen entries of `seen`, whether one of their latest events is a like."""
    numbers = _chosen(seen, chosen, np.cumsum(chosen, dtype=np.int32))
    pair = numbers[data.user, data.item]
    rows = np.flatnonzero(pair)
    pair = pair[rows] - 1
    latest = liked[rows] & at_last_time(cast(np.ndarray, data.time)[rows], pair)
    return np.bincount(pair[latest], minlength=numbers.nnz) > 0


def _chosen(matrix: sp.csr_array, chosen: np.ndarray, values: np.ndarray) -> sp.csr_array:
    """Some entries of a matrix, with other values."""
    kept = np.flatnonzero(chosen)
    offsets = kept.searchsorted(matrix.indptr).astype(matrix.indptr.dtype)
    return sp.csr_array((values[kept], matrix.indices[kept], offsets), matrix.shape)


def pattern(matrix: sp.csr_array) -> sp.csr_array:
    """True wherever `matrix` stores an entry."""
    ones = np.ones(matrix.nnz, bool)
    return sp.csr_array((ones, matrix.indices, matrix.indptr), shape=matrix.shape)


def entry_rows(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def _summed(
    values: np.ndarray, user: np.ndarray, item: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    return sp.coo_array((values, (user, item)), shape=shape).tocsr()
