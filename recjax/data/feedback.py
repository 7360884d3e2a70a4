"""Events reduced to one verdict for each pair of user and item."""

import dataclasses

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
        shape = (data.num_users, data.num_items)
        weight = np.ones(len(data)) if data.weight is None else data.weight
        seen = _summed(weight, data.user, data.item, shape)
        liked = data.liked(rule)
        net = seen.data
        if not liked.all():
            if data.time is not None and seen.nnz < len(data):
                liked &= data.at_last_time(data.pair_keys())
            # Both matrices hold every pair, zeros too, so their entries line up.
            net = net * (_summed(liked.astype(np.float32), data.user, data.item, shape).data > 0)
        residue: np.ndarray | float = 0.0
        if weight.min(initial=0) < 0:
            # Sums such as 0.1 + 0.2 - 0.3 leave a residue that is no purchase.
            residue = 1e-9 * _summed(np.abs(weight), data.user, data.item, shape).data
        positive = np.where(net > residue, net, 0)
        likes = sp.csr_array((positive, seen.indices, seen.indptr), shape=shape, copy=True)
        likes.eliminate_zeros()
        return cls(pattern(seen), likes)

    def item_counts(self) -> np.ndarray:
        """How many distinct users like each item."""
        return np.bincount(self.likes.indices, minlength=self.likes.shape[1])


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
