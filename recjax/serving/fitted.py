"""The state of a fitted model, and the rankers that are made from it."""

import dataclasses
import functools
from typing import Self, TypeVar, cast

import jax
import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax import long_tail
from recjax.data.features.content import Content
from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions, LikeRule
from recjax.data.timeline import Timeline
from recjax.errors import RecjaxError, check_whole
from recjax.models import ContentModel, Model
from recjax.models.interface import predicts_ratings
from recjax.models.sides import ROLES
from recjax.serving.history_ranker import ranker_of
from recjax.serving.queries import Queries, seen_on_device
from recjax.serving.ranker import Ranker
from recjax.training import Params

_MOST_ROWS = 500_000_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """All that a model file holds. A change makes a new one, which shares what stays the same.

    Attributes:
        config: The model's settings.
        params: Its weights.
        users: The users of the training data, then those with only features or later events.
        items: The catalogue: the items that have training events, then any with only features.
        seen: Users x items, true where the user's history has the item.
        trained: Whether each user has a query. That takes a like in the training data; for a
            sequence model one anywhere in the history; or features that the model reads.
        popularity: How many users like each item.
        rule: What ratings mean, for the training events and all later ones.
        history: A row for each epoch: loss, gradient magnitude, validation score and seconds.
        timeline: The histories in order, if the model reads them.
        content: The encoded features of `"user"` and `"item"`, if the model reads them, and the
            encoder of `"context"`.
        likes: Users x items, with the net weight of each like, if queries are made from them.
        log: The training events and any later ones, for a fit that goes on from this model.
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
    timeline: Timeline | None = None
    content: dict[str, Content] = dataclasses.field(default_factory=dict)
    likes: sp.csr_array | None = None
    log: tuple[Interactions, ...] = ()

    def ids(self, role: str) -> Vocabulary:
        """The ids of `"user"` or `"item"`."""
        return self.users if role == "user" else self.items

    def embed(self, role: str, content: Content) -> np.ndarray:
        """For a model that reads features, the vectors of any users or items."""
        return cast(ContentModel, self.config).embed(self.params, role, content).vectors

    def reads(self, role: str) -> bool:
        """Whether the model uses features of `"user"` or `"item"`."""
        return role in self.content and self.content[role].encoder.size > 0

    def with_tables(self, **tables: np.ndarray) -> Self:
        """The model with these tables of weights."""
        params = Params({**self.params.tables, **tables}, self.params.dense)
        return dataclasses.replace(self, params=params)

    def queries(self, rows: np.ndarray) -> Queries:
        """The stored queries of user rows, -1 for an unknown user, under the cold policy."""
        stored = self._stored[rows]
        return Queries(self._personal, self._popular, stored[:, 0], self._seen, stored[:, 1:])

    def top_k(
        self, queries: Queries, k: int, allowed: np.ndarray | None, tail_share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores and item rows of the lists that are served, and that evaluation judges."""
        if tail_share:
            return queries.top_k_with_tail(k, allowed, self._tail, tail_share)
        return queries.top_k(k, allowed)

    def similar(
        self, rows: np.ndarray, k: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`top_k` of the other items, for some item rows."""
        itself = np.column_stack([rows, np.ones_like(rows)]).astype(np.int32)
        scores, items = self._neighbours.top_k(rows, k, self._every_item, itself, allowed)
        return scores, items

    def pair_scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The score of each user row with the item row beside it; -1 is an unknown id."""
        if predicts_ratings(self.config):
            ratings = self._ratings.pair_scores(users, items)
            return np.clip(ratings, *self.params.dense["rating_range"])
        return self.queries(users).pair_scores(items)

    def head(self, share: float = 0.2) -> np.ndarray:
        """Which items are in the most liked share of those that have training events."""
        trained = (
            self.content["item"].trained >= 0 if self.content else np.ones(len(self.items), bool)
        )
        head = np.zeros(len(self.items), bool)
        head[trained] = long_tail.head(self.popularity[trained], share)
        return head

    def depth(self, num_lists: int, k: int) -> int:
        """How long lists of `k` items can get. More rows than one call returns are refused."""
        check_whole("k", k, least=1)
        k = min(int(k), len(self.items))
        if num_lists * k > _MOST_ROWS:
            raise RecjaxError(
                f"{num_lists:,} lists of k={k:,} are more than the {_MOST_ROWS:,} rows that one "
                "call returns. Lower k, or use recommend_in_parts."
            )
        return k

    @functools.cached_property
    def _personal(self) -> Ranker:
        return ranker_of(self.config.user_vectors(self.params), self.likes)

    @functools.cached_property
    def _ratings(self) -> Ranker:
        """The row -1 of either side stands for an unknown id."""
        known = cast(ContentModel, self.config).user_vectors(self.params)
        users, items = (
            np.vstack([side, self.embed(role, self.content[role].take(np.array([-1])))])
            for role, side in zip(ROLES, known[:2], strict=True)
        )
        return Ranker(users, items, known.scorer)

    @functools.cached_property
    def _popular(self) -> Ranker:
        scores = self.params.dense.get("popularity", self.popularity)
        return Ranker(np.ones((1, 1), np.float32), scores.astype(np.float32)[:, None])

    @functools.cached_property
    def _tail(self) -> np.ndarray:
        return ~self.head()

    @functools.cached_property
    def _neighbours(self) -> Ranker:
        each = sp.eye_array(len(self.items), dtype=bool, format="csr")
        return ranker_of(self.config.neighbour_vectors(self.params), each)

    @functools.cached_property
    def _stored(self) -> np.ndarray:
        """Each user's query row and span of seen items. A last row stands for unknown users."""
        rows = np.where(self.trained, np.arange(len(self.users)), -1)
        columns = [rows, self.seen.indptr[:-1], np.diff(self.seen.indptr)]
        return np.vstack([np.column_stack(columns), [-1, 0, 0]]).astype(np.int32)

    @functools.cached_property
    def _seen(self) -> jax.Array:
        return seen_on_device(self.seen.indices)

    @functools.cached_property
    def _every_item(self) -> jax.Array:
        return seen_on_device(np.arange(len(self.items)))


AnyFitted = TypeVar("AnyFitted", bound=Fitted)
