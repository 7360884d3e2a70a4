"""Events that a model has not trained on, as part of its users' histories."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax import folding, newcomers
from recjax.data import sorting
from recjax.data.interactions import BY_TYPE, Interactions
from recjax.data.timeline import Timeline, check_ordered, ranges
from recjax.models import SequenceModel
from recjax.queries import Queries, seen_on_device
from recjax.training import Params

if TYPE_CHECKING:
    from recjax.recommender import Recommender

_CHUNK = 2**15  # histories that are laid out at once


def joined(model: "Recommender", events: Interactions) -> "Recommender":
    """The model with the events in its histories, and their new users among its own."""
    model = newcomers.met(model, events)
    users, user_rows = model.users.extended(events.users)
    model = newcomers.embedded(newcomers.grown(model, "user", users), "user", user_rows[:0])
    later = _timeline(model, events, user_rows)
    known = later.item >= 0
    added = sp.coo_array((known[known], (later.user[known], later.item[known])), model.seen.shape)
    model = dataclasses.replace(model, seen=model.seen + added.tocsr())
    if model.likes is not None:
        model = folding.joined(model, later)
    elif model.timeline is not None:
        timeline = model.timeline.merged(later.take(known))[0]
        model = encoded(dataclasses.replace(model, timeline=timeline), np.unique(user_rows))
    return dataclasses.replace(model, log=model.log and (*model.log, events))


def encoded(model: "Recommender", users: np.ndarray) -> "Recommender":
    """The model with the queries of these user rows made afresh, if it reads histories."""
    if model.timeline is None:
        return model
    timeline = model.timeline.of_users(users)
    vectors, rows = _vectors(model, timeline, *timeline.span(np.arange(len(users))))
    table = model.params.tables.get("user", vectors[:0])
    table = np.pad(table, ((0, len(model.users) - len(table)), (0, 0)))
    trained = model.trained.copy()
    table[users[rows >= 0]], trained[users] = vectors, rows >= 0
    if newcomers.reads(model, "user") and model.params.dense and len(idle := users[rows < 0]):
        content = model.content["user"].take(idle)
        table[idle], trained[idle] = model.embed("user", content), content.described
    params = Params({**model.params.tables, "user": table}, model.params.dense)
    return dataclasses.replace(model, params=params, trained=trained)


def queries_after(model: "Recommender", events: Interactions, rows: np.ndarray) -> Queries:
    """A query for each user of `events`, whose rows in the model are `rows`, after all of them."""
    users = np.arange(len(rows))
    later = _timeline(model, events, users)
    cuts = later.span(users)[1]
    queries = _with_seen(model, rows, later, users, cuts)
    if model.likes is not None:
        return folding.asking(model, queries, rows, later, users, cuts)
    if model.timeline is None:
        return queries
    timeline = model.timeline.of_users(rows).merged(later)[0]
    return _with_vectors(queries, *_vectors(model, timeline, *timeline.span(users)))


def queries_before(model: "Recommender", events: Interactions) -> tuple[Queries, np.ndarray]:
    """A query before each moment at which a user has events, and each event's query.

    A moment's events share a query that knows none of them, so a basket does not leak.
    """
    time = check_ordered(events, "rolling=True")
    rows = model.users.rows(events.users.ids)
    later = _timeline(model, events, np.arange(len(rows)))
    new = np.append(True, (later.user[1:] != later.user[:-1]) | (later.time[1:] != later.time[:-1]))
    moment = np.empty(len(events), np.int32)
    moment[sorting.order(events.user, time)] = np.cumsum(new) - 1
    users, cuts = later.user[new], np.flatnonzero(new)
    queries = _with_seen(model, rows, later, users, cuts)
    if model.likes is not None:
        queries = folding.asking(model, queries, rows, later, users, cuts)
    if model.timeline is not None:
        timeline, positions = model.timeline.of_users(rows).merged(later)
        found = _vectors(model, timeline, timeline.span(users)[0], positions[cuts])
        queries = _with_vectors(queries, *found)
        if newcomers.reads(model, "user"):
            queries = newcomers.filled(model, queries, model.content["user"].take(rows[users]))
    return queries, moment


def last_read(model: "Recommender", user: np.ndarray) -> np.ndarray:
    """The items that a sequence model's query of one user row is made from, oldest first."""
    timeline = cast(Timeline, model.timeline).of_users(user)
    items, _ = next(_read(model, timeline, *timeline.span(np.arange(1))))
    return items[-cast(SequenceModel, model.config).window(model.params) :]


def check_readable(model: "Recommender", events: Interactions) -> None:
    """Refuses events without times where the model needs their order."""
    if (
        model.timeline is not None
        and model.timeline.clock != "none"
        and len(events) > events.num_users
    ):
        check_ordered(events, type(model.config).__name__)


def _timeline(model: "Recommender", events: Interactions, user_rows: np.ndarray) -> Timeline:
    """The events in the model's terms. To one that was fitted without ratings, all are likes."""
    check_readable(model, events)
    liked = (
        events.liked(model.rule)
        if model.rule or events.rule == BY_TYPE
        else np.ones(len(events), bool)
    )
    items = events.item_rows_in(model.items)[events.item]
    return Timeline.of(events, user_rows[events.user], items, liked)


def _with_seen(
    model: "Recommender",
    rows: np.ndarray,
    later: Timeline,
    users: np.ndarray,
    cuts: np.ndarray,
) -> Queries:
    """The stored queries of `rows[users]`, which have also seen the later events before `cuts`."""
    stored = model.queries(rows)
    owner, positions = ranges(*stored.spans.T)
    owner = np.append(owner, later.user).astype(np.int64)
    items = np.append(model.seen.indices[positions], later.item)
    kept = (items >= 0) & ~pd.Index(owner << 32 | items).duplicated()
    lists = items[kept][sorting.order(owner[kept])]
    sizes = np.bincount(owner[kept], minlength=len(rows))
    added = np.append(0, np.cumsum(kept[len(positions) :]))
    size = stored.spans[users, 1] + added[cuts] - added[later.span(users)[0]]
    spans = np.column_stack([(np.cumsum(sizes) - sizes)[users], size]).astype(np.int32)
    return dataclasses.replace(stored.take(users), seen=seen_on_device(lists), spans=spans)


def _vectors(
    model: "Recommender", timeline: Timeline, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The vectors of the spans that have an event to read, and each span's row in them, or -1."""
    config = cast(SequenceModel, model.config)
    vectors, warm = [], []
    for items, sizes in _read(model, timeline, start, end):
        vectors.append(config.encode(model.params, items, sizes[sizes > 0]))
        warm.append(sizes > 0)
    rows = np.cumsum(np.concatenate(warm)) - 1
    return np.concatenate(vectors), np.where(np.concatenate(warm), rows, -1)


def _read(
    model: "Recommender", timeline: Timeline, start: np.ndarray, end: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For some spans at a time, the items that their queries may read, and how many each has."""
    config = cast(SequenceModel, model.config)
    undone = timeline.undone_at()
    read = config.reads(model.params, timeline) & (timeline.item >= 0)
    read = np.flatnonzero(read & (undone > np.arange(len(timeline))))
    first, last = np.searchsorted(read, start), np.searchsorted(read, end)
    if len(read):
        # Twice the window leaves a full one unless most of it was undone.
        first = np.maximum(first, last - 2 * config.window(model.params))
    tokens = timeline.item
    if getattr(config, "reads_dislikes", False):
        tokens = np.where(timeline.liked, tokens, ~tokens)
        # Dislikes alone are nothing to go by.
        until = np.where(timeline.liked[read], undone[read], 0)
        longest = pd.Series(until).groupby(timeline.user[read]).cummax().to_numpy()
        first = np.where(np.append(0, longest)[last] >= end, first, last)
    for part in np.array_split(np.arange(len(end)), len(end) // _CHUNK + 1):
        owner, places = ranges(first[part], (last - first)[part])
        standing = undone[read[places]] >= end[part][owner]
        sizes = np.bincount(owner[standing], minlength=len(part))
        yield tokens[read[places[standing]]], sizes


def _with_vectors(queries: Queries, vectors: np.ndarray, rows: np.ndarray) -> Queries:
    return dataclasses.replace(queries, personal=queries.personal.asking(vectors), rows=rows)
