"""A fitted model that answers in the user's own ids."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pandas.api.internals import create_dataframe_from_blocks

from recjax import storage
from recjax.data.ids import Vocabulary, as_ids
from recjax.data.interactions import Interactions, LikeRule, check_events
from recjax.errors import RecjaxError, check_whole
from recjax.files import PathLike
from recjax.models import Model
from recjax.ranker import Ranker
from recjax.seen import ItemSets
from recjax.training import Params

_RECOMMENDATIONS = pd.Index(["user", "item", "rank", "score", "source"])
_NEIGHBOURS = pd.Index(["item", "similar", "rank", "score"])
_SOURCES = np.array(["model", "popular"], object)
_MOST_ROWS = 500_000_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """What `rj.fit` and `rj.load` return. It needs nothing else to serve.

    Attributes:
        config: The model's settings.
        params: Its weights.
        users: The users of the training data, then those who joined the history later.
        items: The catalogue: the items that have training events.
        seen: Users x items, true where the user's history has the item.
        trained: Whether each user has a trained row, which takes a like in the training data.
        popularity: How many users like each item.
        rule: What ratings mean, for the training events and all later ones.
        history: A row for each epoch: loss, gradient magnitude, validation score and seconds.
    """

    config: Model
    params: Params
    users: Vocabulary
    items: Vocabulary
    seen: sp.csr_array
    trained: np.ndarray
    popularity: np.ndarray
    rule: LikeRule | None
    history: pd.DataFrame

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        allow: Any = None,
        deny: Any = None,
        context: Any = None,
    ) -> pd.DataFrame:
        """The best `k` items for each user, or fewer where fewer are left.

        Args:
            users: One id or several; `None` is everyone.
            k: The length of a list.
            exclude_seen: Whether to leave out the items in a user's history, liked or not.
            allow: The only item ids that may be recommended.
            deny: Item ids that must not be.
            context: For models that read context. The others refuse it.

        Returns:
            The columns `user`, `item`, `rank` (from 1), `score` and `source`. The source is
            `"model"`, or `"popular"` for a user who is unknown or has no likes.
        """
        if context is not None:
            raise RecjaxError(f"{type(self.config).__name__} does not read context.")
        users = list(users) if isinstance(users, Iterator) else users
        rows = np.arange(len(self.users)) if users is None else self.users.rows(users)
        scores, items = self.top_k(rows, k, exclude_seen, self._allowed(allow, deny))
        listed = items >= 0
        query, place = listed.nonzero()
        cold = self.is_cold(rows)
        asked = self.users.match(users)[0] if -1 in rows else None
        return _frame(
            _RECOMMENDATIONS,
            self.users.ids.values.take(rows[query]) if asked is None else asked.values.take(query),
            self.items.ids.values.take(items[listed]),
            place + 1,
            scores[listed],
            _SOURCES[cold.view(np.uint8)][query],
        )

    def similar_items(
        self, items: Any = None, k: int = 10, *, allow: Any = None, deny: Any = None
    ) -> pd.DataFrame:
        """The `k` nearest other items of each item, with the filters of `recommend`.

        Returns:
            The columns `item`, `similar`, `rank` (from 1) and `score`.
        """
        rows = np.arange(len(self.items)) if items is None else self._item_rows(items, "items")
        k, allowed = self._depth(rows, k), self._allowed(allow, deny)
        scores, similar = self._neighbours.top_k(rows, k, self._themselves, rows, allowed)
        query, place = np.nonzero(similar >= 0)
        pairs = (self.items.ids.values.take(side) for side in (rows[query], similar[query, place]))
        return _frame(_NEIGHBOURS, *pairs, place + 1, scores[query, place])

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The score of each user with the item at the same position, as `recommend` computes it.

        A single user or item pairs with all of the other. An unknown item, which is never ranked,
        scores minus infinity.
        """
        user_rows, item_rows = self.users.rows(users), self.items.rows(items)
        if len(user_rows) != len(item_rows) and 1 not in (len(user_rows), len(item_rows)):
            raise RecjaxError(
                f"predict goes pair by pair, but got {len(user_rows):,} users and "
                f"{len(item_rows):,} items."
            )
        return self.pair_scores(*np.broadcast_arrays(user_rows, item_rows))

    def with_history(self, events: Interactions) -> "Recommender":
        """This model with untrained events added to its users' histories."""
        check_events("history", events, allow_empty=True)
        users, user_rows = self.users.extended(events.users)
        items = events.item_rows_in(self.items)[events.item]
        known = items >= 0
        shape = (len(users), len(self.items))
        added = sp.coo_array((known[known], (user_rows[events.user[known]], items[known])), shape)
        seen = self.seen.copy()
        seen.resize(shape)
        trained = np.pad(self.trained, (0, len(users) - len(self.users)))
        return dataclasses.replace(self, users=users, seen=seen + added.tocsr(), trained=trained)

    def save(self, path: PathLike) -> None:
        """Writes the model to one file, whole or not at all. `rj.load` reads it."""
        storage.write(path, {f.name: getattr(self, f.name) for f in dataclasses.fields(self)})

    def is_cold(self, rows: np.ndarray) -> np.ndarray:
        """Which user rows (-1 for an unknown user) get the most popular items."""
        return (rows < 0) | ~self.trained[rows]

    def rankers(self, rows: np.ndarray) -> Iterator[tuple[Ranker, Any, np.ndarray]]:
        """The cold policy: each ranker, which of the user rows it serves, and their query rows."""
        cold = self.is_cold(rows)
        num_cold = np.count_nonzero(cold)
        if num_cold < len(rows):
            warm = ~cold if num_cold else slice(None)
            yield self._personal, warm, rows[warm]
        if num_cold:
            yield self._popular, cold, np.zeros(num_cold, np.int32)

    def pair_scores(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """`predict` on rows."""
        scores = np.empty(len(rows), np.float32)
        for ranker, chosen, queries in self.rankers(rows):
            scores[chosen] = ranker.pair_scores(queries, items[chosen])
        return np.where(items >= 0, scores, -np.inf)

    def top_k(
        self, rows: np.ndarray, k: int, exclude_seen: bool, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`recommend` on rows: scores and item rows, `[len(rows), min(k, num_items)]` each."""
        k = self._depth(rows, k)
        # The row after the last user's is an empty set.
        sets = np.where((rows >= 0) & bool(exclude_seen), rows, len(self.users))
        scores, items = np.empty((len(rows), k), np.float32), np.empty((len(rows), k), np.int32)
        for ranker, chosen, queries in self.rankers(rows):
            found = ranker.top_k(queries, k, self._seen_sets, sets[chosen], allowed)
            scores[chosen], items[chosen] = found
        return scores, items

    def __repr__(self) -> str:
        return f"Recommender({self.config}, {len(self.users):,} users, {len(self.items):,} items)"

    @functools.cached_property
    def _personal(self) -> Ranker:
        return Ranker(*self.config.user_vectors(self.params))

    @functools.cached_property
    def _popular(self) -> Ranker:
        return Ranker(np.ones((1, 1), np.float32), self.popularity.astype(np.float32)[:, None])

    @functools.cached_property
    def _neighbours(self) -> Ranker:
        return Ranker(*self.config.neighbour_vectors(self.params))

    @functools.cached_property
    def _seen_sets(self) -> ItemSets:
        nobody = sp.csr_array((1, len(self.items)), dtype=bool)
        return ItemSets.from_csr(sp.vstack([self.seen, nobody], format="csr"))

    @functools.cached_property
    def _themselves(self) -> ItemSets:
        return ItemSets.from_csr(sp.eye_array(len(self.items), format="csr"))

    def _depth(self, rows: np.ndarray, k: int) -> int:
        check_whole("k", k, least=1)
        k = min(int(k), len(self.items))
        if len(rows) * k > _MOST_ROWS:
            raise RecjaxError(
                f"{len(rows):,} lists of k={k:,} are more than the {_MOST_ROWS:,} rows that one "
                "call returns. Lower k, or ask for a part at a time."
            )
        return k

    def _allowed(self, allow: Any, deny: Any) -> np.ndarray | None:
        if allow is None and deny is None:
            return None
        allowed = np.full(len(self.items), allow is None)
        if allow is not None:
            allowed[self._item_rows(allow, "allow")] = True
        if deny is not None:
            allowed[self._item_rows(deny, "deny", may_all_miss=True)] = False
        return allowed

    def _item_rows(self, items: Any, option: str, *, may_all_miss: bool = False) -> np.ndarray:
        ids = as_ids(items)
        rows = self.items.rows(ids)
        if (rows < 0).any():
            message = (
                f"{option}: {(rows < 0).sum():,} of {len(rows):,} ids are not items of the model, "
                f"such as {ids[rows < 0][:3].tolist()}. Its ids look like "
                f"{self.items.ids[:3].tolist()}."
            )
            if (rows < 0).all() and not may_all_miss:
                raise RecjaxError(message)
            warnings.warn(message, stacklevel=3 if option == "items" else 4)
        return rows[rows >= 0]


def _frame(names: pd.Index, *columns: Any) -> pd.DataFrame:
    """A frame without the constructor's type inference, which takes as long as ranking one user."""
    blocks = [
        (column[None] if isinstance(column, np.ndarray) else column, np.array([place]))
        for place, column in enumerate(columns)
    ]
    index = pd.RangeIndex.from_range(range(len(columns[0])))
    return create_dataframe_from_blocks(blocks, index, names.view())


def load(path: PathLike) -> Recommender:
    """Reads a model that `Recommender.save` wrote. No code from the file is run."""
    return Recommender(**storage.read(path))
