"""A fitted model that answers in the user's own ids."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recjax import scorers, storage
from recjax.data.features.tables import alike_records
from recjax.data.ids import as_ids
from recjax.data.interactions import Interactions, check_events
from recjax.data.sessions import read_sessions
from recjax.errors import RecjaxError, check_share, unknown_name
from recjax.files import PathLike
from recjax.models.interface import Vectors
from recjax.models.sides import ROLES
from recjax.serving import contexts, explanation, frames, newcomers, updates
from recjax.serving.fitted import Fitted
from recjax.serving.queries import Queries

_RECOMMENDATIONS = pd.Index(["user", "item", "rank", "score", "source"])
_NEIGHBOURS = pd.Index(["item", "similar", "rank", "score"])
_SOURCES = np.array(["model", "popular"], object)
_PART = 2**20


class ModelVectors(NamedTuple):
    """Ids, and a row for each. The dot product of a user's and an item's is the model's score."""

    user_ids: np.ndarray
    users: np.ndarray
    item_ids: np.ndarray
    items: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Recommender(Fitted):
    """What `rj.fit` and `rj.load` return. It needs nothing else to serve."""

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        allow: Any = None,
        deny: Any = None,
        context: Any = None,
        tail_share: float = 0.0,
    ) -> pd.DataFrame:
        """The best `k` items for each user, or fewer where fewer are left.

        Args:
            users: One id or several; `None` is everyone.
            k: The length of a list.
            exclude_seen: Whether to leave out the items in a user's history, liked or not.
            allow: The only item ids that may be recommended.
            deny: Item ids that must not be.
            context: For a model that reads it, the present circumstances, such as `{"hour": 18}`;
                or a table with a row for each user, in their order or with a column `user`.
            tail_share: The least share of each list that comes from outside the most liked fifth
                of the items. Such items move up, so scores may then be out of order.

        Returns:
            The columns `user`, `item`, `rank` (from 1), `score` and `source`. The source is
            `"model"`, or `"popular"` for a user with no likes and no usable features.
        """
        queries, ids = self._asked(users, context)
        return self._lists(queries, ids, k, exclude_seen, self.allowed(allow, deny), tail_share)

    def recommend_in_parts(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        allow: Any = None,
        deny: Any = None,
        context: Any = None,
        tail_share: float = 0.0,
    ) -> Iterator[pd.DataFrame]:
        """The result of `recommend`, about a million rows at a time, for `rj.write_lists`."""
        (queries, ids), allowed = self._asked(users, context), self.allowed(allow, deny)
        parts = np.array_split(np.arange(len(ids)), len(ids) * self.depth(1, k) // _PART + 1)
        options = (k, exclude_seen, allowed, tail_share)
        return (self._lists(queries.take(part), ids.take(part), *options) for part in parts)

    def recommend_for(
        self,
        events: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        allow: Any = None,
        deny: Any = None,
        context: Any = None,
        tail_share: float = 0.0,
        user_features: Any = None,
    ) -> pd.DataFrame:
        """`recommend` for the users of events that the model has not trained on.

        A known user's events add to their history, for this call only. The popularity rules and
        the tower models only leave their items out. Options and result are those of `recommend`.

        Args:
            events: The result of `rj.read`, or a source that it reads with no options. Or a list of
                item ids, oldest first: one anonymous session, whose `user` is `None`.
            user_features: For models that read them, a table of users who are served too, events
                or not. For an anonymous user, one row such as `{"age": 31}`.
        """
        events, anonymous = read_sessions(events, self.rule)
        model = newcomers.met(self, events, ["item"])
        model._item_rows(events.items.ids, "events")
        events, anonymous, frame = newcomers.visitors(self, events, anonymous, user_features)
        ids, rows = (None, np.array([-1])) if anonymous else self.users.match(events.users.ids)
        queries = updates.queries_after(model, events, rows)
        queries = newcomers.asking(model, queries, events.users.ids, rows, frame)
        listed = np.array([None]) if ids is None else ids.values
        queries = contexts.given(model, queries, listed, context)
        return model._lists(
            queries, listed, k, exclude_seen, model.allowed(allow, deny), tail_share
        )

    def similar_items(
        self, items: Any = None, k: int = 10, *, allow: Any = None, deny: Any = None
    ) -> pd.DataFrame:
        """The `k` nearest other items of each item, with the filters of `recommend`.

        Returns:
            The columns `item`, `similar`, `rank` (from 1) and `score`.
        """
        rows = np.arange(len(self.items)) if items is None else self._item_rows(items, "items")
        scores, similar = self.similar(rows, self.depth(len(rows), k), self.allowed(allow, deny))
        query, place = np.nonzero(similar >= 0)
        pairs = (self.items.ids.values.take(side) for side in (rows[query], similar[query, place]))
        return frames.frame(_NEIGHBOURS, *pairs, place + 1, scores[query, place])

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The score of each user with the item at the same position, as `recommend` computes it.

        A single user or item pairs with all of the other. An unknown item, which is never ranked,
        scores minus infinity. A model that was trained on ratings predicts one for every pair,
        within the range that it has seen.
        """
        user_rows, item_rows = self.users.rows(users), self.items.rows(items)
        if len(user_rows) != len(item_rows) and 1 not in (len(user_rows), len(item_rows)):
            raise RecjaxError(
                f"predict goes pair by pair, but got {len(user_rows):,} users and "
                f"{len(item_rows):,} items."
            )
        return self.pair_scores(*np.broadcast_arrays(user_rows, item_rows))

    def explain(self, user: Any, item: Any) -> pd.DataFrame:
        """What one score rests on, without any context.

        Returns:
            Each `item` of the user's history and its `effect` on the score, highest first. A tower
            model reads no history, and gives for each `side` a row for the `part` `"id"` and one
            for all of `"content"`, with their `attention` weights, then one for each `field`. There
            the `effect` is how much lower the score would be if that part were missing.
        """
        return explanation.explain(self, user, item)

    def vectors(self) -> ModelVectors:
        """Copies of the vectors, in float32. Users who get the popular items are left out."""
        found = self.config.user_vectors(self.params)
        if not isinstance(found, Vectors) or found.scorer != scorers.whole:
            raise RecjaxError(
                f"The score of this {type(self.config).__name__} is not one dot product, so it has "
                "no vectors. BPR, WRMF, SASRec and TwoTower are among the models that have."
            )
        users, items = (np.array(side, np.float32, order="C") for side in found[:2])
        user_ids, item_ids = self.users.ids[self.trained], self.items.ids
        return ModelVectors(
            user_ids.to_numpy(copy=True),
            users[self.trained[: len(users)]],
            item_ids.to_numpy(copy=True),
            items,
        )

    def id_weights(self, side: str) -> pd.Series:
        """For each `"user"` or `"item"`, the weight that the attention or gate gives its id."""
        config = explanation.gated_model(self)
        if side not in ROLES:
            raise unknown_name("side", side, ROLES)
        weights = config.embed(self.params, side, self.content[side]).id_weight
        return pd.Series(weights, self.ids(side).ids.rename(side), name="id_weight")

    def add_items(self, item_features: Any, *, encoding: str | None = None) -> "Recommender":
        """Brings new items into this model's catalogue, without training. Returns the model.

        Args:
            item_features: A source with ids and any of the training table's columns. A known item
                gets the new values.
            encoding: As in `rj.read`.
        """
        return self._describe("item", item_features, encoding)

    def add_users(self, user_features: Any, *, encoding: str | None = None) -> "Recommender":
        """`add_items` for users."""
        return self._describe("user", user_features, encoding)

    def with_history(self, events: Interactions) -> "Recommender":
        """This model with untrained events added to its users' histories."""
        check_events("history", events, allow_empty=True)
        return updates.joined(self, events)

    def save(self, path: PathLike) -> None:
        """Writes the model to one file, whole or not at all. `rj.load` reads it."""
        storage.write(path, self)

    def notes(self) -> list[str]:
        """For a model that can read features, a sentence on what it reads of each side."""
        return [
            f"It reads the context: {', '.join(content.encoder.names)}."
            if role == "context"
            else f"It reads the {role}s' ids and features: {', '.join(content.encoder.names)}."
            if content.encoder.size
            else f"It reads the {role}s' ids alone: it has no {role} features."
            for role, content in self.content.items()
        ]

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users, {len(self.items):,} items"
        return "\n  ".join([f"Recommender({self.config}, {sizes})", *self.notes()])

    def _describe(self, role: str, source: Any, encoding: str | None) -> "Recommender":
        model = self
        for part in alike_records(source):
            frame = newcomers.table(model, role, part, encoding=encoding)
            model = newcomers.described(model, role, frame)
        # One assignment replaces the fields and drops all that was cached from the old ones.
        object.__setattr__(self, "__dict__", vars(model))
        return self

    def _asked(self, users: Any, context: Any) -> tuple[Queries, Any]:
        """The queries of these ids, and the ids as lists show them."""
        users = list(users) if isinstance(users, Iterator) else users
        rows = np.arange(len(self.users)) if users is None else self.users.rows(users)
        ids = self.users.match(users)[0].values if -1 in rows else self.users.ids.values.take(rows)
        return contexts.given(self, self.queries(rows), ids, context), ids

    def _lists(
        self,
        queries: Queries,
        ids: Any,
        k: int,
        exclude_seen: bool,
        allowed: np.ndarray | None,
        tail_share: float,
    ) -> pd.DataFrame:
        check_share("tail_share", tail_share)
        queries, k = queries if exclude_seen else queries.unmasked(), self.depth(len(queries), k)
        scores, items = self.top_k(queries, k, allowed, tail_share)
        listed = items >= 0
        query, place = listed.nonzero()
        return frames.frame(
            _RECOMMENDATIONS,
            ids.take(query),
            self.items.ids.values.take(items[listed]),
            place + 1,
            scores[listed],
            _SOURCES[(queries.rows < 0).view(np.uint8)][query],
        )

    def allowed(self, allow: Any, deny: Any) -> np.ndarray | None:
        """Which items pass the filters; `None` if there are no filters."""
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
            warnings.warn(message, stacklevel=4 if option in ("allow", "deny") else 3)
        return rows[rows >= 0]


def load(path: PathLike) -> Recommender:
    """Reads a model that `Recommender.save` wrote. No code from the file is run."""
    return Recommender(**storage.read(path))
