"""Queries from likes that a model has not trained on."""

import dataclasses
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data.histories import Histories
from recjax.data.timeline import Timeline, comparable
from recjax.models.interface import FoldInModel
from recjax.queries import Queries
from recjax.training import Params

if TYPE_CHECKING:
    from recjax.recommender import Recommender


def asking(
    model: "Recommender",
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
    places = np.where(warm, np.arange(len(warm)), -1)
    return dataclasses.replace(queries, personal=queries.personal.asking(asked), rows=places)


def joined(model: "Recommender", later: Timeline) -> "Recommender":
    """The model with these events, which go by its user rows, in its likes and its queries."""
    rows, user = np.unique(later.user, return_inverse=True)
    later, users = dataclasses.replace(later, user=user.astype(np.int32)), np.arange(len(rows))
    before = _likes(model, rows)
    histories = Histories.of(before, _valued(model, later, rows), users, later.span(users)[1])
    source = np.arange(len(model.users))
    source[rows] = len(source) + users
    likes = sp.vstack([model.likes, histories[users]], "csr")[source]
    trained, tables = model.trained.copy(), dict(model.params.tables)
    trained[rows] = np.diff(likes.indptr)[rows] > 0
    if "user" in tables:
        tables["user"] = np.pad(tables["user"], ((0, len(source) - len(tables["user"])), (0, 0)))
        tables["user"][rows], trained[rows] = _vectors(model, histories, before, rows, users)
    params = Params(tables, model.params.dense)
    return dataclasses.replace(model, params=params, likes=likes, trained=trained)


def _valued(model: "Recommender", later: Timeline, rows: np.ndarray) -> Timeline:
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


def _likes(model: "Recommender", rows: np.ndarray) -> sp.csr_array:
    """The stored likes of user rows. The row -1 has none."""
    likes = cast(sp.csr_array, model.likes)[rows[rows >= 0]]
    offsets = likes.indptr[np.append(0, np.cumsum(rows >= 0))]
    return sp.csr_array((likes.data, likes.indices, offsets), (len(rows), likes.shape[1]))


def _vectors(
    model: "Recommender",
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
        likes, earlier = histories[part], before[users[part]]
        changed = np.flatnonzero(np.diff((likes != earlier).indptr))
        if len(changed):
            old = (earlier[changed], vectors[part[changed]])
            vectors[part[changed]] = config.fold_in(model.params, likes[changed], *old)
        warm[part] |= np.diff(likes.indptr) > 0
    return vectors, warm
