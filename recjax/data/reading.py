"""`rj.read`: from a source to events."""

import dataclasses
import hashlib
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from recjax.data import columns, event_types, sources, times, values
from recjax.data.columns import Column
from recjax.data.features.fields import chosen_types, infer
from recjax.data.features.tables import read_features
from recjax.data.ids import Vocabulary
from recjax.data.interactions import BY_TYPE, Interactions, LikeRule
from recjax.errors import RecjaxError, unknown_name


def read(
    source: Any,
    *,
    user: Column | None = None,
    item: Column | None = None,
    rating: Column | Literal[False] | None = None,
    like: float | LikeRule | None = None,
    unrated: float | None = None,
    weight: Column | Literal[False] | None = None,
    event: Column | Literal[False] | None = None,
    event_weights: event_types.Meanings | None = None,
    time: Column | Sequence[Column] | Literal[False] | None = None,
    time_format: str | None = None,
    context: Column | Sequence[Column] | None = None,
    user_features: Any = None,
    item_features: Any = None,
    feature_types: Mapping[Column, str] | None = None,
    encoding: str | None = None,
) -> Interactions:
    """Reads an interaction log. Print the result to see what was assumed and left out.

    Columns go by name in any letter case, or by position from 0. One that is not given is found by
    its usual names; `False` ignores it.

    Args:
        source: A file (delimited text, gzipped or not, Parquet, JSON Lines, xlsx), a pandas, Polars
            or Arrow table, or a SciPy sparse users x items matrix of weights.
        user: The column of user ids.
        item: The column of item ids.
        rating: The column of ratings.
        like: The lowest rating that is a like. By default the median, or the higher of two values.
            A fitted model's `rule` sets both this and `unrated`.
        unrated: A rating, such as 0, that marks an event with no rating.
        weight: The column of counts, hours or quantities. Negative values are returns.
        event: The column of event types, such as view, cart, purchase and skip.
        event_weights: For any of those types a weight, `"dislike"` or `"ignore"`. The usual types
            have defaults, which the summary shows.
        time: The column or columns of times, or `"row"` if the rows are in order.
        time_format: A `strptime` format, for dates that could be read in more than one way.
        context: Columns that describe each event's circumstances, such as a place or an hour.
        user_features: A source with a row for each user.
        item_features: A source with a row for each item.
        feature_types: Types to use instead of the inferred ones, by column: `"category"`,
            `"list"`, `"number"`, `"date"`, `"text"`, `"vector"` or `"ignore"`.
        encoding: The encoding of text files that are not UTF-8, UTF-16 or Windows-1252.
    """
    in_order = isinstance(time, str) and time == "row"
    chosen = {
        "user": user,
        "item": item,
        "rating": rating,
        "weight": weight,
        "time": False if in_order else time,
        "context": False if context is None else context,
        "event": event,
    }
    named = [column for choice in chosen.values() for column in _listed(choice)]
    table = columns.with_header(sources.load(source, encoding=encoding), named)
    if table.frame.empty:
        raise RecjaxError(f"{table.name} has no rows of events.")
    places = _places(table, chosen, wants_event=event_weights is not None)
    frame = table.frame
    for place in (place for role in places for place in places[role]):
        columns.cells(table, place)
    roles = (f"{role}={frame.columns[place]!r}" for role in places for place in places[role])
    notes = [f"Columns: {', '.join(roles)}."]
    for place in columns.usual_places(table, "event", [p for role in places for p in places[role]]):
        if event is None:
            notes.append(
                f"{frame.columns[place]!r} has no usual event type. To use it, pass event=."
            )
    if table.above_header:
        notes.append(f"Left out {table.above_header:,} rows above the header.")

    frame, events = _with_ids(frame, places, table.is_text)
    if not len(events):
        raise RecjaxError(f"No row of {table.name} has both a user and an item.")
    if left_out := len(table.frame) - len(events):
        notes.append(f"Left out {left_out:,} rows with no user or no item.")

    fields: dict[str, Any] = {}
    judged = None
    if places["event"]:
        judged = event_types.judge(frame.iloc[:, places["event"][0]], table.name, event_weights)
        notes.append(judged.note)
        if ignored := len(events) - int(judged.kept.sum()):
            if ignored == len(events):
                raise RecjaxError(f"Every event of {table.name} has a type that is ignored.")
            notes.append(f"Left out {ignored:,} rows of the types that are ignored.")
            frame, events = sources.kept_rows(frame, judged.kept), events.take(judged.kept)
    if places["rating"]:
        ratings = values.numbers(frame.iloc[:, places["rating"][0]], table.name)
        if (rating, like, unrated) == (None, None, None) and _zero_is_unrated(ratings):
            unrated = 0
        if not isinstance(like, LikeRule):
            like = LikeRule.choose(ratings, _rating("like", like), _rating("unrated", unrated))
        fields |= {"rating": ratings, "rule": like}
        if missing := int(np.isnan(ratings).sum()):
            notes.append(f"{missing:,} events read have no rating, and count as likes.")
    elif not isinstance(like, LikeRule | None) or unrated is not None:
        raise RecjaxError(f"like= and unrated= need ratings. Name their column of {table.name}.")
    if places["weight"]:
        weights = values.numbers(frame.iloc[:, places["weight"][0]], table.name)
        fields["weight"] = np.nan_to_num(weights, nan=1.0)
        if missing := int(np.isnan(weights).sum()):
            notes.append(f"{missing:,} events read have no weight, and count as 1.")
    if judged is not None:
        fields |= _typed(judged, fields)
    if places["time"]:
        parts = [frame.iloc[:, place] for place in places["time"]]
        fields["time"] = times.read(parts, table.name, time_format, notes.append)
    elif time_format is not None:
        raise RecjaxError(f"time_format= needs times. Name their column of {table.name}.")
    elif in_order:
        fields["time"] = np.arange(len(events))
        fields["numbering"] = _fingerprint(events)
    fields["fields"], feature_names = {}, []
    if places["context"]:
        kept = fields["context"] = frame.iloc[:, places["context"]].reset_index(drop=True).copy()
        fields["fields"]["context"] = infer(kept, chosen_types(feature_types, "context", kept))
        notes.append(f"Context: {', '.join(map(str, fields['fields']['context']))}.")
        feature_names += [("context", name) for name in kept]
    for role, ids, features in (
        ("user", events.users, user_features),
        ("item", events.items, item_features),
    ):
        if features is not None:
            id_name = frame.columns[places[role][0]]
            fields[f"{role}_features"], fields["fields"][role] = read_features(
                features, role, id_name, ids, feature_types, encoding, notes.append
            )
            feature_names += [(role, name) for name in fields[f"{role}_features"]]
    _check_typed(feature_types or {}, feature_names)
    if titled := columns.usual_places(table, "title", places["item"]):
        fields["titles"] = _titles(frame.iloc[:, titled[0]], events)
    name = table.name if table.name != sources.IN_MEMORY else "events"
    return dataclasses.replace(events, name=name, notes=tuple(notes), **fields)


def _zero_is_unrated(ratings: np.ndarray) -> bool:
    """Whether most are 0 and the rest whole stars that lean high, with hardly any just above 0."""
    if 2 * np.count_nonzero(ratings == 0) <= len(ratings) or np.nanmin(ratings) < 0:
        return False
    stars = ratings[ratings > 0]
    if len(stars) < 100 or (stars % 1).any() or not 5 <= stars.max() <= 10:
        return False
    return bool(np.median(stars) > 0.6 * stars.max() and np.mean(stars == 1) < 0.1)


def _typed(judged: event_types.Judged, fields: dict[str, Any]) -> dict[str, Any]:
    """The weights, and the ratings in which disliked types are below the threshold."""
    weight, disliked = judged.weight[judged.kept], judged.disliked[judged.kept]
    own = fields.get("weight", np.ones(1))
    own = np.where(own == 0, 1, own)  # as exports have it for a view
    # A refund is a return whether or not its quantity is negative too.
    found: dict[str, Any] = {"weight": weight * np.where(weight < 0, np.abs(own), own)}
    if disliked.any():
        rule = fields.get("rule", BY_TYPE)
        found |= {
            "rule": rule,
            "rating": np.where(disliked, rule.a_dislike, fields.get("rating", rule.like)),
        }
    return found


def _titles(column: pd.Series, events: Interactions) -> pd.Series:
    """The first title of each item that has one."""
    rows, first = np.flatnonzero(column.notna())[::-1], np.full(events.num_items, -1)
    first[events.item[rows]] = rows
    return column.iloc[first[first >= 0]].set_axis(events.items.ids[first >= 0])


def _check_typed(types: Mapping[Column, str], names: list[tuple[str, Any]]) -> None:
    """Refuses a type for a column that no feature table has."""
    spellings = {side + columns.plain(name) for role, name in names for side in ("", role)}
    for name in types:
        if not names:
            raise RecjaxError("feature_types needs user_features, item_features or context.")
        if columns.plain(name) not in spellings:
            raise unknown_name("feature column", name, (name for _, name in names))


def _with_ids(
    frame: pd.DataFrame, places: dict[str, list[int]], from_text: bool
) -> tuple[pd.DataFrame, Interactions]:
    """The rows that have a user and an item, and their events."""
    users, user = Vocabulary.encode(frame.iloc[:, places["user"][0]], from_text=from_text)
    items, item = Vocabulary.encode(frame.iloc[:, places["item"][0]], from_text=from_text)
    kept = (user >= 0) & (item >= 0)
    if kept.all():
        return frame, Interactions(users, items, user, item)
    # The ids are typed again, so that a row such as `Total` does not turn the others into text.
    return _with_ids(sources.kept_rows(frame, kept), places, from_text)


def _fingerprint(events: Interactions) -> str:
    digest = hashlib.sha256()
    for vocabulary, rows in ((events.users, events.user), (events.items, events.item)):
        digest.update(pd.util.hash_pandas_object(vocabulary.ids).to_numpy().tobytes())
        digest.update(rows.tobytes())
    return f"rows {digest.hexdigest()[:16]}"


def _places(
    table: sources.Table, chosen: dict[str, Any], *, wants_event: bool
) -> dict[str, list[int]]:
    """The positions of each role's columns: those that were named, then the usual ones."""
    places = {
        role: [columns.position(table, column) for column in _listed(choice)]
        for role, choice in chosen.items()
    }
    for role, choice in chosen.items():
        if choice is None:
            taken = [place for role_places in places.values() for place in role_places]
            if role == "event" and not wants_event:
                # A column of this name may as well hold concerts or a log's message.
                named = columns.usual_places(table, role, taken)
                taken += [p for p in named if not event_types.are_usual(columns.cells(table, p))]
            places[role] = columns.usual_position(table, role, taken)
    if wants_event and not places["event"]:
        raise RecjaxError(f"event_weights= needs event types. Name their column of {table.name}.")
    for role in ("user", "item", "rating", "weight", "event"):
        if len(places[role]) > 1 or (role in ("user", "item") and not places[role]):
            raise RecjaxError(f"{role}= takes one column, not {chosen[role]!r}.")
    if places["user"] == places["item"]:
        raise RecjaxError(f"user= and item= name the same column of {table.name}.")
    return places


def _listed(choice: Any) -> list[Any]:
    if choice is None or choice is False:
        return []
    return list(choice) if isinstance(choice, list | tuple) else [choice]


def _rating(name: str, value: object) -> float | None:
    if value is not None and not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise RecjaxError(f"{name} must be a number, not {value!r}.")
    return None if value is None else float(value)
