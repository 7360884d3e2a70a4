"""Queries from likes that a model has not trained on."""

import dataclasses
from typing import cast

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data.histories import Histories, rows_of
from recjax.data.timeline import Timeline, comparable
from recjax.models.interface import FoldInModel
from recjax.serving.fitted import AnyFitted, Fitted
from recjax.serving.queries import Queries


def asking(
    model: Fitted,
    queries: Queries,
    rows: np.ndarray,
    later: Timeline,
    users: np.ndarray,
    cuts: np.ndarray,
) -> Queries:
    """The queries of `rows[users]`, after their later events before `cuts`."""
    before = _likes(model, rows)
    histories = Histories.of(before, _valued(model, later, rows), users, cuts)
    asked: np.ndarray | Histories
    if "user" in model.params.tables:
        asked, warm = _vectors(model, histories, before, rows, users)
    else:
        sizes = [np.diff(histories[part].indptr) for part in histories.parts()]
        asked, warm = histories, np.concatenate(sizes) > 0
    return queries.asking(asked, np.where(warm, np.arange(len(warm)), -1))


def joined(model: AnyFitted, later: Timeline) -> AnyFitted:
    """The model with these events, which go by its user rows, in its likes and its queries."""
    rows, user = np.unique(later.user, return_inverse=True)
    later, users = dataclasses.replace(later, user=user.astype(np.int32)), np.arange(len(rows))
    before = _likes(model, rows)
    histories = Histories.of(before, _valued(model, later, rows), users, later.span(users)[1])
    source = np.arange(len(model.users))
    source[rows] = len(source) + users
    likes = sp.vstack([model.likes, histories[users]], "csr")[source]
    trained = model.trained.copy()
    trained[rows] = np.diff(likes.indptr)[rows] > 0
    if (table := model.params.tables.get("user")) is not None:
        table = np.pad(table, ((0, len(source) - len(table)), (0, 0)))
        table[rows], trained[rows] = _vectors(model, histories, before, rows, users)
        model = model.with_tables(user=table)
    return dataclasses.replace(model, likes=likes, trained=trained)


def _valued(model: Fitted, later: Timeline, rows: np.ndarray) -> Timeline:
    """For a model that counts events: each weighs 1, and nothing if the model has it already."""
    if not hasattr(model.config, "counts"):  # a check against the protocol takes 0.1 ms
        return later
    weight, keys = np.sign(later.weight), [rows[later.user], later.item, later.time]
    for log in model.log:
        if log.time is not None and len(later) and len(log) and comparable(log, later):
            near = np.flatnonzero(log.time >= later.time.min())
            if len(near):
                user, item = (model.ids(role).rows(log.ids(role).ids) for role in ("user", "item"))
                had = pd.MultiIndex.from_arrays(
                    [user[log.user[near]], item[log.item[near]], log.time[near]]
                )
                weight = weight * ~pd.MultiIndex.from_arrays(keys).isin(had)
    return dataclasses.replace(later, weight=weight)


def _likes(model: Fitted, rows: np.ndarray) -> sp.csr_array:
    """The stored likes of user rows. The row -1 has none."""
    return rows_of(cast(sp.csr_array, model.likes), rows)


def _vectors(
    model: Fitted,
    histories: Histories,
    before: sp.csr_array,
    rows: np.ndarray,
    users: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The vector of each history, and whether it has anything to go by."""
    config, table = cast(FoldInModel, model.config), model.params.tables["user"]
    stored = (rows >= 0) & (rows < len(table))
    vectors = (table[np.where(stored, rows, 0)] * (stored & model.trained[rows])[:, None])[users]
    warm = np.zeros(len(users), bool)
    if "user" in model.content:
        blank = model.content["user"].take(rows)
        warm = (np.diff(blank.matrix.indptr) > 0)[users]
        idle = ~(stored & model.trained[rows])[users]
        vectors[idle] = model.embed("user", blank.take(np.array([-1])))
    for part in histories.parts():
        likes, earlier = histories[part], rows_of(before, users[part])
        if len(changed := np.flatnonzero(np.diff((likes != earlier).indptr))):
            new, old = (m if len(changed) == len(part) else m[changed] for m in (likes, earlier))
            vectors[part[changed]] = config.fold_in(model.params, new, old, vectors[part[changed]])
        warm[part] |= np.diff(likes.indptr) > 0
    return vectors, warm
