"""Counts that fade with age, and the trial on which their settings are chosen.

Age is measured in events: the share of the log that came later. So one half-life suits a log of any
span, and times that only give an order.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from recjax import sparse_ranking
from recjax.data.feedback import entry_rows
from recjax.data.training_set import TrainingSet
from recjax.errors import check_real

HALF_LIVES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, math.inf)
_FAINTEST = 1e-6
_LATE = 0.1
_MOST_SCORES = 2**23
_LEAST_USERS = 30
_K = 10


def check_half_life(name: str, value: object) -> None:
    if value not in (None, math.inf):
        check_real(name, value)


def counts(data: TrainingSet, half_life: float, events: Any = slice(None)) -> sp.csr_array:
    """For each like, its events among these. They halve with each half-life, down to a floor."""
    user, ages, likes = data.events.user[events], data.ages[events], data.feedback.likes
    latest = np.ones(data.events.num_users)
    np.minimum.at(latest, user, ages)
    faded = _faded(ages - latest[user], half_life, _FAINTEST)
    # Apart from the rest, so that the floor keeps the order within a history that is long past.
    faded *= _faded(latest, half_life, _FAINTEST**0.5)[user]
    sums = np.bincount(data.like_of_event[events], faded, likes.nnz + 1)[:-1]
    return sp.csr_array((sums.astype(np.float32), likes.indices, likes.indptr), likes.shape)


def popularity(data: TrainingSet, half_life: float) -> np.ndarray:
    """How many users like each item. A user counts half with each half-life since they last did."""
    likes, faded = data.feedback.likes, _faded(data.like_ages, half_life, _FAINTEST)
    return np.bincount(likes.indices, faded, likes.shape[1]).astype(np.float32)


def _faded(ages: np.ndarray, half_life: float, floor: float) -> np.ndarray:
    powers = ages / -half_life
    return np.exp2(np.maximum(powers, math.log2(floor), out=powers), out=powers)


class Trial:
    """The latest tenth of the training events as a test for the rest, on a sample of the users.

    Attributes:
        before: The rest.
        users: The rows in it of the users who are tested.
        repeats: Whether enough targets are repeats for those to be judged too.
    """

    def __init__(self, data: TrainingSet, seed: int) -> None:
        late = data.ages < _LATE
        self.users, self.repeats = np.zeros(0, int), False
        if late.all():
            return
        self.before, after = TrainingSet(data.events.take(~late)), data.events.take(late)
        known, likes = self.before.events, TrainingSet(after).feedback.likes
        user = known.users.rows(after.users.ids)[entry_rows(likes)]
        item = known.items.rows(after.items.ids)[likes.indices]
        kept = (user >= 0) & (item >= 0) & (np.diff(self.before.feedback.likes.indptr) > 0)[user]
        size = max(_MOST_SCORES // known.num_items, 100)
        self.users = np.sort(np.random.default_rng(seed).permutation(np.unique(user[kept]))[:size])
        self._events = np.flatnonzero(np.isin(known.user, self.users))
        shape = (known.num_users, known.num_items)
        pairs = sp.coo_array((kept[kept], (user[kept], item[kept])), shape).tocsr()
        self._targets = pairs[self.users].toarray()
        self._unseen = ~self.before.feedback.seen[self.users].toarray()
        self._new = self._targets & self._unseen
        self.repeats = bool(self._new.sum() < 0.95 * self._targets.sum())

    def counts(self, half_life: float) -> sp.csr_array:
        """The `counts` of the users who are tested."""
        return counts(self.before, half_life, self._events)[self.users]

    def of_new(self, scores: np.ndarray) -> float:
        """The NDCG of `[len(users), num_items]` scores among unseen items, summed over users."""
        return _ndcg(scores * self._unseen, self._new)

    def of_all(self, scores: np.ndarray) -> float:
        """The same with repeats allowed."""
        return _ndcg(np.broadcast_to(scores, self._targets.shape), self._targets)

    def best(
        self,
        config: Any,
        usual: Mapping[str, float],
        grid: Mapping[str, Sequence[float]],
        score: Callable[..., float],
    ) -> dict[str, float]:
        """The settings in `usual`. Each that `config` leaves open is searched, one at a time."""
        given = {name: getattr(config, name) for name in usual}
        point = {name: usual[name] if value is None else value for name, value in given.items()}
        if len(self.users) >= _LEAST_USERS:
            known = functools.cache(score)
            for name in [name for name in grid if given[name] is None] * 2:
                values = (point[name], *grid[name])
                point = max((point | {name: value} for value in values), key=lambda p: known(**p))
        return point


def _ndcg(scores: np.ndarray, targets: np.ndarray) -> float:
    items = sparse_ranking.top_k(np.ascontiguousarray(scores, np.float32), _K)[1]
    gains = 1 / np.log2(np.arange(_K) + 2)
    best = np.cumsum(gains)[np.clip(np.count_nonzero(targets, axis=1), 1, _K) - 1]
    return float(np.sum((np.take_along_axis(targets, items, 1) & (items >= 0)) @ gains / best))
