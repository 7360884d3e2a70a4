"""The held-out likes and dislikes, and where a model ranks each of them."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax import metrics
from recjax.data.feedback import Feedback, entry_rows
from recjax.data.ids import Vocabulary, as_ids, as_text
from recjax.data.interactions import Interactions
from recjax.evaluation.rating_errors import RatingErrors
from recjax.models.interface import predicts_ratings
from recjax.recommender import Recommender
from recjax.serving import contexts, updates

_TARGETS_PER_ROW = 32


class Targets:
    """The distinct items that each query is followed by. Arrays have an entry a target, by query.

    A user has one query for each context, and in a rolling evaluation for each moment. A like ranks
    below every other item with the same score, so ties never flatter a model; a dislike has its
    place in the list. The rank is infinite if the item cannot be recommended.

    Attributes:
        users: The raw ids of the users who have targets.
        owner: Each query's place in `users`.
        query: Each target's query.
        liked: Whether each target is a like. Only data with ratings has others.
        ranks: Each target's rank from 1, exact up to `depth` and above it otherwise.
        lists: The item rows recommended for each query, `[len(owner), depth]`; -1 where empty.
        is_head: Which items are in the head.
        slices: Named masks over the targets.
        counts: What was scored, and what could not be.
        errors: Those of the predicted ratings, if the model predicts any and the test has some.
    """

    def __init__(
        self,
        model: Recommender,
        test: Interactions,
        depth: int,
        exclude_seen: bool,
        rolling: bool,
        allow: Any,
        deny: Any,
        head_share: float,
        tail_share: float,
    ) -> None:
        self.model, self.exclude_seen, self.rolling = model, exclude_seen, rolling
        lists = [None if ids is None else as_ids(ids) for ids in (allow, deny)]
        self.filters = tuple(None if ids is None else frozenset(map(as_text, ids)) for ids in lists)
        self.allowed = allowed = model.allowed(*lists)
        user_rows = model.users.rows(test.users.ids)
        if rolling:
            queries, asked = updates.queries_before(model, test)
        else:
            queries, asked = model.queries(user_rows), test.user
        queries, asked = contexts.of_events(model, queries, asked, test)
        feedback, likes, dislikes = _verdicts(test, asked, len(queries), model)
        pairs = (2 * likes.astype(np.int8) + dislikes).tocsr()
        present = np.diff(pairs.indptr) > 0
        pairs, queries = pairs[present], queries.take(present)
        user = np.empty(len(present), np.int32)
        user[asked] = test.user
        users, self.owner = np.unique(user[present], return_inverse=True)
        self.users = model.users.match(test.users.ids[users])[0]
        self.query, self.liked = entry_rows(pairs), pairs.data > 1
        self._raw_items = test.items.ids[pairs.indices]
        self._item = test.item_rows_in(model.items)[pairs.indices] if pairs.nnz else pairs.indices

        known, cold_query = self._item >= 0, (queries.rows < 0)[self.query]
        repeat = known & queries.has_seen(self.query, self._item)
        self._queries = queries if exclude_seen else queries.unmasked()
        passing = known if allowed is None else known & allowed[self._item]
        self._reachable = self.liked & passing & ~(repeat & exclude_seen)
        trained_items, new_user = np.ones(len(model.items), bool), np.zeros_like(known)
        if model.content:
            trained_items = model.content["item"].trained >= 0
            rows = user_rows[users[self.owner[self.query]]]
            content = model.content["user"]
            new_user = ~cold_query & (rows >= 0) & ((content.trained < 0) & content.described)[rows]
        new_item = known & ~trained_items[self._item]
        self.is_head = model.head(head_share)
        head = known & self.is_head[self._item]
        cold = ~known | cold_query | new_user | new_item
        self.slices = {
            "head": head,
            "tail": ~head,
            "warm": ~cold,
            "cold": cold,
            "new": ~repeat,
            "repeat": repeat,
        }
        self.counts = {
            "users": self.num_users(self.liked),
            "targets": likes.nnz,
            "not_liked": feedback.seen.nnz - likes.nnz,
            "cold_users": self.num_users(self.liked & cold_query),
            "unknown_items": int((self.liked & ~known).sum()),
            "masked_repeats": int((self.liked & passing & ~self._reachable).sum()),
            "filtered": int((self.liked & known & ~passing).sum()),
            "feature_users": self.num_users(self.liked & new_user),
            "feature_items": int((self.liked & new_item).sum()),
        }
        self.errors = self._errors(test, (np.cumsum(present) - 1)[asked], present[asked], pairs)
        self.lists, self.ranks = self._listed(depth, tail_share)

    def num_users(self, chosen: np.ndarray) -> int:
        """How many users have one of the chosen targets."""
        return int(np.count_nonzero(np.bincount(self.owner[self.query[chosen]])))

    @functools.cached_property
    def in_full(self) -> tuple[np.ndarray, np.ndarray]:
        """Every like's exact rank, and its AUC (NaN if unreachable). It takes a second pass."""
        ranks, auc = np.full(len(self.query), np.inf), np.full(len(self.query), np.nan)
        if self._reachable.any():
            ranks[self._reachable], auc[self._reachable] = self._count(self._reachable)
        return ranks, auc

    @functools.cached_property
    def hashes(self) -> np.ndarray:
        """A number for each target that depends on its raw ids alone, and not on their type."""
        user = self.users[self.owner[self.query]]
        pairs = pd.DataFrame({"user": user, "item": self._raw_items}).astype(str)
        return pd.util.hash_pandas_object(pairs.assign(liked=self.liked), index=False).to_numpy()

    def _errors(
        self, test: Interactions, query: np.ndarray, asked: np.ndarray, pairs: sp.csr_array
    ) -> RatingErrors | None:
        """`query` is each test event's, and `asked` says whether it has one."""
        if not predicts_ratings(self.model.config) or test.rating is None:
            return None
        keys = pd.Index(self.query.astype(np.int64) << 32 | pairs.indices)
        target = keys.get_indexer(query.astype(np.int64) << 32 | test.item)
        rated = test.rated(self.model.rule) & asked & (target >= 0)
        ids = (test.users.ids[test.user[rated]], test.items.ids[test.item[rated]])
        error = self.model.predict(*ids) - test.rating[rated]
        return RatingErrors(target[rated], self.owner[query[rated]], error) if rated.any() else None

    def _listed(self, depth: int, tail_share: float) -> tuple[np.ndarray, np.ndarray]:
        # One place more than asked for shows whether the last one is tied.
        k = self.model.depth(len(self._queries), depth + 1)
        scores, items = self.model.top_k(self._queries, k, self.allowed, tail_share)
        query, place = np.nonzero(items >= 0)
        listed = pd.Index(query << 32 | items[query, place])
        found = listed.get_indexer(self.query.astype(np.int64) << 32 | self._item)
        ranks = np.append(place + 1.0, np.inf)[found]
        tie = np.pad(scores[:, 1:] == scores[:, :-1], ((0, 0), (1, 1)))
        tied = np.append((tie[:, 1:] | tie[:, :-1])[query, place], False)[found]
        recount = np.isin(self.query, self.query[tied]) & self._reachable
        if recount.any() and not tail_share:
            ranks[recount] = self._count(recount)[0]
        return items[:, :depth], ranks

    def _count(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ranks and AUCs from counting rivals. `chosen` has all reachable likes of its queries."""
        query, item = self.query[chosen].astype(np.int64), self._item[chosen]
        first = np.searchsorted(query, query)

        # A row holds targets of one query. Rows of like length share a block.
        place = np.arange(len(query)) - first
        column = place % _TARGETS_PER_ROW
        row = np.cumsum(column == 0) - 1
        by_length = np.argsort(np.bincount(row), kind="stable")
        row, asked = np.argsort(by_length)[row], query[column == 0][by_length]
        targets = np.full((len(asked), _TARGETS_PER_ROW), -1, np.int32)
        targets[row, column] = item
        above, tied = self._queries.take(asked).count_rivals(targets, self.allowed)[:, row, column]

        # A query's targets have counted each other. Those with as many above them are tied.
        keys = query << 32 | above
        order = np.argsort(keys)
        low, high = (np.searchsorted(keys[order], keys, side) for side in ("left", "right"))
        above, tied = above - (low - first), tied - (high - low)
        ranks = np.empty(len(query))
        ranks[order] = (above + tied)[order] + place + 1
        rankable = len(self.model.items) - self._queries.spans[:, 1]
        if self.allowed is not None:
            rankable = self._queries.num_rankable(self.allowed)
        others = rankable[query] - np.bincount(query)[query]
        return ranks, np.asarray(_auc(*(np.asarray(x, np.int32) for x in (above, tied, others))))


_auc = jax.jit(metrics.auc)


def _verdicts(
    test: Interactions, asked: np.ndarray, num_queries: int, model: Recommender
) -> tuple[Feedback, sp.csr_array, sp.csr_array]:
    """Queries x items: the feedback, its likes, and what a rating made a dislike."""
    events = dataclasses.replace(test, users=Vocabulary(np.arange(num_queries)), user=asked)
    feedback = Feedback.of(events, model.rule)
    unweighted = feedback
    if test.weight is not None:
        unweighted = Feedback.of(dataclasses.replace(events, weight=None), model.rule)
    return feedback, feedback.likes > 0, feedback.seen > (unweighted.likes > 0)
