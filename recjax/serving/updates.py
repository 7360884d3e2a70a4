"""Events that a model has not trained on, as part of its users' histories."""

import dataclasses

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data import sorting
from recjax.data.interactions import BY_TYPE, Interactions
from recjax.data.timeline import Timeline, check_ordered, ranges
from recjax.serving import folding, newcomers, sequences
from recjax.serving.fitted import AnyFitted, Fitted
from recjax.serving.queries import Queries, seen_on_device


def joined(model: AnyFitted, events: Interactions) -> AnyFitted:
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
        model = sequences.joined(model, later)
    return dataclasses.replace(model, log=model.log and (*model.log, events))


def queries_after(model: Fitted, events: Interactions, rows: np.ndarray) -> Queries:
    """A query for each user of `events`, whose rows in the model are `rows`, after all of them."""
    users = np.arange(len(rows))
    later = _timeline(model, events, users)
    return _queries(model, rows, later, users, later.span(users)[1])


def queries_before(model: Fitted, events: Interactions) -> tuple[Queries, np.ndarray]:
    """A query before each moment at which a user has events, and each event's query.

    A moment's events share a query that knows none of them, so a basket does not leak.
    """
    time = check_ordered(events, "rolling=True")
    rows = model.users.rows(events.users.ids)
    later = _timeline(model, events, np.arange(len(rows)))
    new = sorting.firsts(later.user, later.time)
    moment = np.empty(len(events), np.int32)
    moment[sorting.order(events.user, time)] = np.cumsum(new) - 1
    users, cuts = later.user[new], np.flatnonzero(new)
    queries = _queries(model, rows, later, users, cuts)
    if model.timeline is not None and model.reads("user"):
        queries = sequences.described(model, queries, model.content["user"].take(rows[users]))
    return queries, moment


def check_readable(model: Fitted, events: Interactions) -> None:
    """Refuses events without times where the model needs their order."""
    if (
        model.timeline is not None
        and model.timeline.clock != "none"
        and len(events) > events.num_users
    ):
        check_ordered(events, type(model.config).__name__)


def _timeline(model: Fitted, events: Interactions, user_rows: np.ndarray) -> Timeline:
    """The events in the model's terms. To one that was fitted without ratings, all are likes."""
    check_readable(model, events)
    liked = (
        events.liked(model.rule)
        if model.rule or events.rule == BY_TYPE
        else np.ones(len(events), bool)
    )
    items = events.item_rows_in(model.items)[events.item]
    return Timeline.of(events, user_rows[events.user], items, liked)


def _queries(
    model: Fitted,
    rows: np.ndarray,
    later: Timeline,
    users: np.ndarray,
    cuts: np.ndarray,
) -> Queries:
    """The queries of `rows[users]`, after their later events before `cuts`."""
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
    queries = Queries(
        stored.personal, stored.popular, stored.rows[users], seen_on_device(lists), spans
    )
    if model.likes is not None:
        return folding.asking(model, queries, rows, later, users, cuts)
    if model.timeline is not None:
        return sequences.asking(model, queries, rows, later, users, cuts)
    return queries
