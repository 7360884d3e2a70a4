"""The held-out likes, and where a model ranks each of them."""

import functools
import math

import jax
import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax import metrics
from recjax.data.feedback import Feedback, entry_rows
from recjax.data.interactions import Interactions
from recjax.recommender import Recommender
from recjax.seen import ItemSets

_HEAD_SHARE = 0.2
_TARGETS_PER_QUERY = 32


class Targets:
    """The distinct liked pairs of the test data. Arrays have an entry a target, ordered by user.

    A target ranks below every other item with the same score, so ties never flatter a model. Its
    rank is infinite if it cannot be recommended.

    Attributes:
        users: The raw ids of the users who have targets.
        user: Each target's place in `users`.
        ranks: Each target's rank from 1, exact up to `depth` and above it otherwise.
        lists: The item rows recommended to each user, `[len(users), depth]`; -1 where empty.
        slices: Named masks over the targets.
        counts: What was scored, and what could not be.
    """

    def __init__(
        self, model: Recommender, test: Interactions, depth: int, exclude_seen: bool
    ) -> None:
        self.model, self.exclude_seen = model, exclude_seen
        feedback = Feedback.of(test, model.rule)
        present = np.diff(feedback.likes.indptr) > 0
        likes = feedback.likes[present]
        self.users, self._rows = model.users.match(test.users.ids[present])
        self.user = entry_rows(likes)
        self._raw_items = test.items.ids[likes.indices]
        self._item = test.item_rows_in(model.items)[likes.indices] if likes.nnz else likes.indices

        known, cold_user = self._item >= 0, model.is_cold(self._rows)[self.user]
        self._seen = model.seen[self._rows].multiply((self._rows >= 0)[:, None]).tocsr()
        self._seen.eliminate_zeros()
        keys = self._keys(self.user, self._item)
        repeat = known & _among(keys, self._keys(entry_rows(self._seen), self._seen.indices))
        self._reachable = known & ~(repeat & exclude_seen)
        head = known & _head(model.popularity)[self._item]
        self.slices = {
            "head": head,
            "tail": ~head,
            "warm": known & ~cold_user,
            "cold": ~known | cold_user,
            "new": ~repeat,
            "repeat": repeat,
        }
        self.counts = {
            "users": len(self.users),
            "targets": len(self.user),
            "not_liked": feedback.seen.nnz - likes.nnz,
            "cold_users": int(model.is_cold(self._rows).sum()),
            "unknown_items": int((~known).sum()),
            "masked_repeats": int((known & ~self._reachable).sum()),
        }

        # One place more than asked for shows whether the last one is tied.
        scores, items = model.top_k(self._rows, depth + 1, exclude_seen)
        self.lists = items[:, :depth]
        listed_user, place = np.nonzero(items >= 0)
        listed = pd.Index(self._keys(listed_user, items[listed_user, place]))
        found = np.where(known, listed.get_indexer(keys), -1)
        self.ranks = np.append(place + 1.0, np.inf)[found]
        tie = np.pad(scores[:, 1:] == scores[:, :-1], ((0, 0), (1, 1)))
        tied = np.append((tie[:, 1:] | tie[:, :-1])[listed_user, place], False)[found]
        recount = np.isin(self.user, self.user[tied]) & self._reachable
        if recount.any():
            self.ranks[recount] = self._count(recount)[0]

    @functools.cached_property
    def in_full(self) -> tuple[np.ndarray, np.ndarray]:
        """Every target's exact rank, and its AUC (NaN if unreachable). It takes a second pass."""
        ranks, auc = np.full(len(self.user), np.inf), np.full(len(self.user), np.nan)
        if self._reachable.any():
            ranks[self._reachable], auc[self._reachable] = self._count(self._reachable)
        return ranks, auc

    @functools.cached_property
    def hashes(self) -> np.ndarray:
        """A number for each target that depends on its raw ids alone, and not on their type."""
        pairs = pd.DataFrame({"user": self.users[self.user], "item": self._raw_items}).astype(str)
        return pd.util.hash_pandas_object(pairs, index=False).to_numpy()

    def _count(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ranks and AUCs from counting rivals. `chosen` has all reachable targets of its users."""
        user, item = self.user[chosen], self._item[chosen]
        excluded = sp.coo_array((np.ones(len(user), bool), (user, item)), self._seen.shape).tocsr()
        if self.exclude_seen:
            excluded = excluded + self._seen
        sets = ItemSets.from_csr(excluded)

        # A query takes a row of one user's targets. Rows of like length share a block.
        place = np.arange(len(user)) - np.searchsorted(user, user)
        column = place % _TARGETS_PER_QUERY
        query = np.cumsum(column == 0) - 1
        by_length = np.argsort(np.bincount(query), kind="stable")
        query, owner = np.argsort(by_length)[query], user[column == 0][by_length]
        targets = np.full((len(owner), _TARGETS_PER_QUERY), -1, np.int32)
        targets[query, column] = item
        counts = np.empty((2, *targets.shape), np.int32)
        for ranker, served, rows in self.model.rankers(self._rows[owner]):
            counts[:, served] = ranker.count_rivals(rows, targets[served], sets, owner[served])
        above, tied = counts[:, query, column]

        ranks = np.empty(len(user))
        order = np.lexsort((-self.model.pair_scores(self._rows[user], item), above + tied, user))
        ranks[order] = (above + tied)[order] + place + 1
        num_rivals = len(self.model.items) - np.diff(excluded.indptr)[user]
        return ranks, np.asarray(_auc(above, tied, num_rivals))

    def _keys(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return user.astype(np.int64) * len(self.model.items) + item


_auc = jax.jit(metrics.auc)


def _among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.append(np.sort(others), np.iinfo(np.int64).max)
    return others[np.searchsorted(others, keys)] == keys


def _head(popularity: np.ndarray) -> np.ndarray:
    head = np.zeros(len(popularity), bool)
    head[np.argsort(-popularity, kind="stable")[: math.ceil(_HEAD_SHARE * len(head))]] = True
    return head
