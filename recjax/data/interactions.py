"""The events that every other part of recjax takes as input."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from recjax import cores
from recjax.data import sorting
from recjax.data.features.fields import Field
from recjax.data.ids import Vocabulary
from recjax.errors import RecjaxError

_COLUMNS = ("user", "item", "rating", "time", "weight", "context")


@dataclasses.dataclass(frozen=True)
class LikeRule:
    """What a rating means.

    Attributes:
        like: The lowest rating that is a like.
        unrated: The value that marks an event with no rating. Such an event counts as a like.
    """

    like: float
    unrated: float | None = None

    @classmethod
    def choose(cls, ratings: np.ndarray, like: float | None, unrated: float | None) -> "LikeRule":
        """The rule with the default threshold: the median, or the higher of only two values."""
        if like is None:
            counts = pd.Series(ratings, copy=False).value_counts(sort=False).sort_index()
            counts = counts[counts.index != unrated]
            values, ends = counts.index.to_numpy(), np.cumsum(counts.to_numpy())
            if not len(values):
                raise RecjaxError("No event has a rating. Pass rating=False to ignore the column.")
            middle = values[ends.searchsorted([(ends[-1] + 1) // 2, ends[-1] // 2 + 1])]
            like = float(values[-1] if len(values) <= 2 else middle.mean())
            if len(values) > 2 and like == values[0]:
                raise RecjaxError(
                    f"The median rating is also the lowest, {like:g}, so no event would be a "
                    f"dislike. Pass like= (the lowest rating that is a like), or unrated={like:g} "
                    "if that value marks an event with no rating."
                )
        return cls(like, unrated)

    @property
    def a_dislike(self) -> float:
        """A rating that is one."""
        return self.like - (2 if self.like - 1 == self.unrated else 1)

    def liked(self, ratings: np.ndarray) -> np.ndarray:
        liked = ~(ratings < self.like)  # and so NaN too
        return liked if self.unrated is None else liked | (ratings == self.unrated)


BY_TYPE = LikeRule(1.0, 1.0)
"""The rule of ratings that only mark disliked event types, by 0. No other replaces it."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """A log of events in input order, with dislikes and repeats kept. `rj.read` makes one.

    Attributes:
        users: The ids of the users who have events.
        items: The ids of the items that have events.
        user: Each event's row in `users`.
        item: Each event's row in `items`.
        rating: Each event's rating; NaN where the cell was empty.
        time: Each event's time, as 64-bit numbers or dates.
        weight: Each event's count, duration or quantity; negative for a return.
        context: Further columns that describe each event.
        user_features: A table indexed by user id.
        item_features: A table indexed by item id. It may hold items that have no events.
        fields: For `"user"`, `"item"` and `"context"`, the features in that table and their types.
        titles: By item id, what the log calls each item, if it has a column for that.
        rule: What the ratings mean.
        name: Where the events came from.
        notes: What reading assumed, and which rows it left out.
        numbering: If the times are row numbers, a fingerprint of the source that they count in.
    """

    users: Vocabulary
    items: Vocabulary
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None = None
    time: np.ndarray | None = None
    weight: np.ndarray | None = None
    context: pd.DataFrame | None = None
    user_features: pd.DataFrame | None = None
    item_features: pd.DataFrame | None = None
    fields: dict[str, tuple[Field, ...]] = dataclasses.field(default_factory=dict)
    titles: pd.Series | None = None
    rule: LikeRule | None = None
    name: str = "events"
    notes: tuple[str, ...] = ()
    numbering: str | None = None

    def __len__(self) -> int:
        return len(self.user)

    @property
    def num_users(self) -> int:
        return len(self.users)

    @property
    def num_items(self) -> int:
        return len(self.items)

    @property
    def clock(self) -> str:
        """Equal for two logs whose times can be compared."""
        if self.time is None:
            return "none"
        return self.numbering or ("dates" if self.time.dtype.kind == "M" else "numbers")

    def ids(self, role: str) -> Vocabulary:
        """The ids of `"user"` or `"item"`."""
        return self.users if role == "user" else self.items

    def features(self, role: str) -> pd.DataFrame | None:
        """The feature table of `"user"` or `"item"`."""
        return self.user_features if role == "user" else self.item_features

    def liked(self, rule: LikeRule | None = None) -> np.ndarray:
        """Which events are likes under `rule`, by default the data's own."""
        rule = self.rule if rule is None or self.rule == BY_TYPE else rule
        if self.rating is None or rule is None:
            return np.ones(len(self), bool)
        return rule.liked(self.rating)

    def rated(self, rule: LikeRule | None = None) -> np.ndarray:
        """Which events have a rating under `rule`, by default the data's own."""
        rule = rule or self.rule
        if self.rating is None or self.rule == BY_TYPE:
            return np.zeros(len(self), bool)
        return ~np.isnan(self.rating) & (self.rating != (rule and rule.unrated))

    def likes(self) -> "Interactions":
        """The events without the dislikes."""
        return self.take(self.liked())

    def pair_keys(self) -> np.ndarray:
        """One 64-bit number for each event that is equal for equal user and item."""
        keys = np.multiply(self.user, self.num_items, dtype=np.int64)
        keys += self.item
        return keys

    def num_repeats(self) -> int:
        """How many events have the user and the item of another, beyond the first of each."""
        return len(self) - int(sorting.firsts(np.sort(self.pair_keys())).sum())

    def contexts(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The distinct contexts in sorted order, and each event's row among them."""
        frame = pd.DataFrame(self.context, range(len(self)))
        codes = np.zeros(len(self), np.int64)
        for _, column in frame.items():
            codes = codes << 32 | Vocabulary.encode(column, from_text=False)[1] + 1
            codes = pd.factorize(codes, sort=True)[0]
        return frame.iloc[np.unique(codes, return_index=True)[1]], codes

    def item_rows_in(self, catalogue: Vocabulary) -> np.ndarray:
        """The row in a model's catalogue of each of these items, -1 if none. Some must have one."""
        rows = catalogue.rows(self.items.ids)
        if len(rows) and (rows < 0).all():
            raise RecjaxError(
                f"No item of {self.name} is known to the model: it has ids such as "
                f"{self.items.ids[:3].tolist()}, the model {catalogue.ids[:3].tolist()}."
            )
        return rows

    def take(self, events: np.ndarray) -> "Interactions":
        """The events that a mask or a list of positions selects. Ids left with none are dropped."""
        events = np.asarray(events)
        if events.dtype == bool and len(events) == len(self):
            events = np.flatnonzero(events)  # a mask would be searched again for each column
        names = [name for name in _COLUMNS if getattr(self, name) is not None]

        def taken(name: str) -> dict[str, Any]:
            column = getattr(self, name)
            if name == "context":
                return {name: column.iloc[events].reset_index(drop=True)}
            if name not in ("user", "item"):
                return {name: column[events]}
            ids, rows = _compact(self.ids(name), column[events])
            return {f"{name}s": ids, name: rows}

        parts = cores.each(taken, names, size=len(events))
        return dataclasses.replace(self, **{k: v for part in parts for k, v in part.items()})

    def to_pandas(self) -> pd.DataFrame:
        """The events with their raw ids: `user`, `item` and whichever other columns there are."""
        columns = {
            "user": self.users.ids[self.user],
            "item": self.items.ids[self.item],
            "rating": self.rating,
            "time": self.time,
            "weight": self.weight,
        }
        frame = pd.DataFrame({name: c for name, c in columns.items() if c is not None})
        if self.context is None:
            return frame
        context = self.context.rename(columns={name: f"{name}_context" for name in frame})
        return pd.concat([frame, context], axis=1)

    def __repr__(self) -> str:
        lines = [
            f"{self.name}: {len(self):,} events, {self.num_users:,} users, {self.num_items:,} items"
        ]
        if self.rule == BY_TYPE:
            lines.append(f"{len(self) - self.liked().sum():,} events are dislikes by their type.")
        elif self.rule is not None:
            likes = int(self.liked().sum())
            lines.append(
                f"Ratings of {self.rule.like:g} or more are likes: "
                f"{likes:,} likes, {len(self) - likes:,} dislikes."
            )
            if self.rule.unrated is not None:
                lines.append(f"Rating {self.rule.unrated:g} means unrated, and counts as a like.")
        if self.weight is not None and (returns := np.count_nonzero(self.weight < 0)):
            lines.append(f"{returns:,} events are returns, and net against their purchases.")
        if repeats := self.num_repeats():
            lines.append(f"{repeats:,} events repeat a user's item, and add to its weight.")
        if self.time is None:
            lines.append("There are no times, so the events have no order.")
        return "\n  ".join([*lines, *self.notes])


def _compact(vocabulary: Vocabulary, rows: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    used = np.zeros(len(vocabulary), bool)
    used[rows] = True
    if used.all():
        return vocabulary, rows
    return Vocabulary(vocabulary.ids[used]), (np.cumsum(used, dtype=np.int32) - 1)[rows]


def check_events(name: str, data: object, *, allow_empty: bool = False) -> None:
    """Refuses an argument that is not the result of `rj.read` or of a split."""
    if not isinstance(data, Interactions):
        raise RecjaxError(
            f"{name} must come from rj.read, rj.datasets or a split, "
            f"but is a {type(data).__name__}."
        )
    if not len(data) and not allow_empty:
        raise RecjaxError(f"{name} has no events.")
