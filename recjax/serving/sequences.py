"""Queries from histories in order, for a sequence model."""

import dataclasses
from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd

from recjax.data.features.content import Content
from recjax.data.timeline import Timeline, ranges
from recjax.models import SequenceModel
from recjax.serving.fitted import AnyFitted, Fitted
from recjax.serving.queries import Queries

_CHUNK = 2**15  # histories that are laid out at once


def asking(
    model: Fitted,
    queries: Queries,
    rows: np.ndarray,
    later: Timeline,
    users: np.ndarray,
    cuts: np.ndarray,
) -> Queries:
    """The queries of `rows[users]`, after their later events before `cuts`."""
    timeline, positions = cast(Timeline, model.timeline).of_users(rows).merged(later)
    start, end = timeline.span(users)
    # A cut after all of a user's later events takes in any stored ones that follow them.
    inside = cuts < later.span(users)[1]
    end[inside] = positions[cuts[inside]]
    return queries.asking(*_vectors(model, timeline, start, end))


def joined(model: AnyFitted, later: Timeline) -> AnyFitted:
    """The model with these events, which go by its user rows, in its histories and its queries."""
    timeline = cast(Timeline, model.timeline).merged(later.take(later.item >= 0))[0]
    return encoded(dataclasses.replace(model, timeline=timeline), np.unique(later.user))


def encoded(model: AnyFitted, users: np.ndarray) -> AnyFitted:
    """The model with the queries of these user rows made afresh, if it reads histories."""
    if model.timeline is None or not model.params.tables:
        return model
    timeline = model.timeline.of_users(users)
    vectors, rows = _vectors(model, timeline, *timeline.span(np.arange(len(users))))
    if model.reads("user"):
        vectors, rows = _filled(model, vectors, rows, model.content["user"].take(users))
    table = model.params.tables.get("user", vectors[:0])
    table = np.pad(table, ((0, len(model.users) - len(table)), (0, 0)))
    trained = model.trained.copy()
    table[users[rows >= 0]], trained[users] = vectors[rows[rows >= 0]], rows >= 0
    return dataclasses.replace(model.with_tables(user=table), trained=trained)


def described(model: Fitted, queries: Queries, content: Content) -> Queries:
    """The queries, with one from its row of `content` for each whose history gave none."""
    return queries.asking(*_filled(model, queries.personal.queries, queries.rows, content))


def last_read(model: Fitted, user: np.ndarray) -> np.ndarray:
    """The items that a sequence model's query of one user row is made from, oldest first."""
    timeline = cast(Timeline, model.timeline).of_users(user)
    items, _ = next(_read(model, timeline, *timeline.span(np.arange(1))))
    return items[-cast(SequenceModel, model.config).window(model.params) :]


def _filled(
    model: Fitted, vectors: np.ndarray, rows: np.ndarray, content: Content
) -> tuple[np.ndarray, np.ndarray]:
    idle = np.flatnonzero((rows < 0) & content.described & bool(model.params.dense))
    if not len(idle):
        return vectors, rows
    rows = rows.copy()
    rows[idle] = len(vectors) + np.arange(len(idle))
    return np.vstack([vectors, model.embed("user", content.take(idle))]), rows


def _vectors(
    model: Fitted, timeline: Timeline, start: np.ndarray, end: np.ndarray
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
    model: Fitted, timeline: Timeline, start: np.ndarray, end: np.ndarray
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
