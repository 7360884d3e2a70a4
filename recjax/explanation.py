"""Why a model that reads features scores a pair as it does."""

import dataclasses
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data.features.content import Content
from recjax.errors import RecjaxError
from recjax.models import ContentModel
from recjax.models.sides import ROLES
from recjax.ranker import pair_scores

if TYPE_CHECKING:
    from recjax.recommender import Recommender


def explain(model: "Recommender", user: Any, item: Any) -> pd.DataFrame:
    """The table of `Recommender.explain`."""
    config = content_model(model, "explain")
    variants = {
        role: _variants(model.content[role], _row(model, role, raw))
        for role, raw in zip(ROLES, (user, item), strict=True)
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


def content_model(model: "Recommender", method: str) -> ContentModel:
    """The model's settings, if they read features."""
    if not model.content:
        name = type(model.config).__name__
        raise RecjaxError(f"{method} needs a model that reads features, such as ACCM, not {name}.")
    return cast(ContentModel, model.config)


def _row(model: "Recommender", role: str, raw: Any) -> np.ndarray:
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
