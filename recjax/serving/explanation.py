"""Why a model scores a pair as it does."""

import dataclasses
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data.features.content import Content
from recjax.errors import RecjaxError
from recjax.models import SequenceModel
from recjax.models.interface import FoldInModel, GatedModel, Vectors
from recjax.models.sides import ROLES
from recjax.serving import frames, sequences
from recjax.serving.fitted import Fitted
from recjax.serving.history_ranker import HistoryRanker
from recjax.serving.ranker import pair_scores

_COLUMNS = pd.Index(["item", "effect"])


def explain(model: Fitted, user: Any, item: Any) -> pd.DataFrame:
    """The table of `Recommender.explain`."""
    rows = [_row(model, role, raw) for role, raw in zip(ROLES, (user, item), strict=True)]
    if model.likes is not None:
        items, effects = _by_likes(model, model.likes[rows[0]], rows[1])
    elif isinstance(model.config, GatedModel):
        return _by_features(model, model.config, rows)
    elif isinstance(model.config, SequenceModel):
        items, effects = _by_events(model, model.config, *rows)
    else:
        name = type(model.config).__name__
        raise RecjaxError(f"{name} has no history or features to explain by, as BPR and ACCM have.")
    order = np.argsort(-effects, kind="stable")
    return frames.frame(_COLUMNS, model.items.ids.values.take(items[order]), effects[order])


def _by_likes(
    model: Fitted, likes: sp.csr_array, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The user's likes, and the term that each adds to the score."""
    vectors = model.config.user_vectors(model.params)
    if isinstance(vectors, Vectors):
        terms = cast(FoldInModel, model.config).terms(model.params, likes)
        return likes.indices, terms @ vectors.items[item[0]]
    factors = HistoryRanker(likes, vectors).factors(likes)
    return likes.indices, vectors.weights[likes.indices, item.repeat(likes.nnz)] * factors


def _by_events(
    model: Fitted, config: SequenceModel, user: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The items that a query reads, and how much lower the score would be without each."""
    history = sequences.last_read(model, user)
    items = np.unique(history)
    kept = np.vstack([np.ones(len(history), bool), items[:, None] != history])
    sizes, scores = kept.sum(axis=1), np.zeros(len(kept), np.float32)
    queries = config.encode(model.params, history[kept.nonzero()[1]], sizes[sizes > 0])
    scores[sizes > 0] = queries @ cast(Vectors, config.user_vectors(model.params)).items[item[0]]
    return np.maximum(items, ~items), scores[0] - scores[1:]


def _by_features(model: Fitted, config: GatedModel, rows: list[np.ndarray]) -> pd.DataFrame:
    variants = {
        role: _variants(model.content[role], row) for role, row in zip(ROLES, rows, strict=True)
    }
    found = {role: config.embed(model.params, role, variants[role]) for role in ROLES}
    # Whatever attention falls on an id without a vector, all of the result comes from the content.
    own = (float(found[role].id_weight[0] * (variants[role].trained[0] >= 0)) for role in ROLES)
    weights = config.id_weights(*own)
    scorer = config.user_vectors(model.params).scorer
    tables = []
    for role, weight in zip(ROLES, weights, strict=True):
        sides = [found[side].vectors[: None if side == role else 1] for side in ROLES]
        scores = pair_scores(scorer, *sides)
        names = model.content[role].encoder.names
        table = {
            "side": role,
            "part": ["id", *["content"] * (len(names) + 1)],
            "field": ["", "", *names],
            "attention": [weight, 1 - weight, *[np.nan] * len(names)],
            "effect": scores[0] - scores[1:],
        }
        order = np.append([0, 1], 2 + np.argsort(-np.abs(table["effect"][2:]), kind="stable"))
        tables.append(pd.DataFrame(table).iloc[order])
    return pd.concat(tables, ignore_index=True)


def gated_model(model: Fitted) -> GatedModel:
    """The model's settings, if they weigh ids against features."""
    if not isinstance(model.config, GatedModel):
        name = type(model.config).__name__
        raise RecjaxError(f"id_weights needs ACCM, TwoTower or CDN, not {name}.")
    return model.config


def _row(model: Fitted, role: str, raw: Any) -> np.ndarray:
    rows = model.ids(role).rows(raw)
    if len(rows) != 1:
        raise RecjaxError(f"explain takes one {role}, not {len(rows):,}.")
    if role == "item" and rows[0] < 0:
        raise RecjaxError(f"{raw!r} is not an item of the model. add_items brings in new ones.")
    if role == "user" and (rows[0] < 0 or not model.trained[rows[0]]):
        raise RecjaxError(
            f"The model has neither likes nor features of the user {raw!r}, who therefore gets "
            "the most popular items."
        )
    return rows


def _variants(content: Content, row: np.ndarray) -> Content:
    """One id as it is, without its id vector, without any field, then without each field."""
    one, count = content.take(row), len(content.encoder.coders)
    hidden = np.vstack([np.zeros((2, count)), np.ones((1, count)), np.eye(count)]) > 0
    matrix = sp.vstack([one.without(np.ones(1, bool), mask).matrix for mask in hidden], "csr")
    trained = np.where(np.arange(len(hidden)) == 1, -1, one.trained)
    return dataclasses.replace(one, matrix=matrix, trained=trained)
