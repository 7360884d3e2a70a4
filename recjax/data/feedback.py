"""Events reduced to one verdict for each pair of user and item."""

import dataclasses
import functools
from typing import cast

import numpy as np
import scipy.sparse as sp

from recjax.data.interactions import Interactions, LikeRule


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
        residue: np.ndarray | float = 0.0
        if weight is not None and weight.min(initial=0) < 0:
            # Sums such as 0.1 + 0.2 - 0.3 leave a residue that is no purchase.
            residue = 1e-9 * summed(np.abs(weight)).data
        positive = np.where(verdicts & (net > residue), net, 0.0)
        likes = sp.csr_array((positive, seen.indices, seen.indptr), shape=shape, copy=True)
        likes.eliminate_zeros()
        return cls(pattern(seen), likes)

    def item_counts(self) -> np.ndarray:
        """How many distinct users like each item."""
        return np.bincount(self.likes.indices, minlength=self.likes.shape[1])


def _latest(
    data: Interactions, liked: np.ndarray, seen: sp.csr_array, chosen: np.ndarray
) -> np.ndarray:
    """For the chosen entries of `seen`, whether one of their latest events is a like."""
    pairs = sp.csr_array((chosen, seen.indices, seen.indptr), seen.shape, copy=True)
    pairs.eliminate_zeros()
    rows = np.flatnonzero(pairs[data.user, data.item])
    events = dataclasses.replace(
        data, user=data.user[rows], item=data.item[rows], time=cast(np.ndarray, data.time)[rows]
    )
    latest = liked[rows] & events.at_last_time(events.pair_keys())
    return _summed(latest, events.user, events.item, seen.shape).data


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
