"""Users and items that a model knows by their features."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recjax.data.features.content import Content
from recjax.data.features.tables import read_later
from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions
from recjax.errors import RecjaxError
from recjax.models.sides import ROLES
from recjax.queries import Queries
from recjax.training import Params

if TYPE_CHECKING:
    from recjax.recommender import Recommender


def reads(model: "Recommender", role: str) -> bool:
    """Whether the model uses features of `"user"` or `"item"`."""
    return role in model.content and model.content[role].encoder.size > 0


def table(model: "Recommender", role: str, source: Any, **options: Any) -> pd.DataFrame:
    """A feature table that arrives after training, indexed by id. Options are `read_later`'s."""
    if not reads(model, role):
        name = type(model.config).__name__
        raise RecjaxError(
            f"This {name} was fitted without {role}_features, so it cannot use any."
            if model.content
            else f"{name} does not read {role}_features. Hybrid, FM, ACCM, TwoTower and CDN do."
        )
    return read_later(source, role, model.content[role].encoder.fields, model.ids(role), **options)


def strangers(model: "Recommender", role: str, events: Interactions) -> pd.DataFrame | None:
    """The rows of the events' feature table for ids of which the model has no features."""
    frame = events.features(role)
    if frame is None or not reads(model, role):
        return None
    rows = model.ids(role).rows(frame.index)
    bare = np.append(np.diff(model.content[role].matrix.indptr) == 0, True)[rows]
    return frame[bare] if bare.any() else None


def met(model: "Recommender", events: Interactions, roles: Any = ROLES) -> "Recommender":
    """The model with the features that came with these events, for ids that had none."""
    for role in roles:
        if (frame := strangers(model, role, events)) is not None:
            model = described(model, role, frame)
    return model


def described(model: "Recommender", role: str, frame: pd.DataFrame) -> "Recommender":
    """The model with these features, and with their new ids among its own."""
    ids, rows = model.ids(role).extended(Vocabulary(frame.index))
    model = grown(model, role, ids)
    content = model.content[role].updated(rows, frame)
    changes: dict[str, Any] = {"content": {**model.content, role: content}}
    if role == "user" and model.timeline is not None:
        # Features serve only the users whose history gives no query.
        model = dataclasses.replace(model, **changes)
        return model.encoded(rows) if model.params.tables else model
    if role == "user":
        changes["trained"] = content.usable | _liking(model)
    if role == "user" and model.likes is not None and model.params.tables:
        vectors = embedded(model, role, rows[:0]).params.tables[role].copy()
        vectors[rows] += model.embed(role, content.take(rows))
        vectors[rows] -= model.embed(role, model.content[role].take(rows))
        changes["params"] = Params({**model.params.tables, role: vectors}, model.params.dense)
        return dataclasses.replace(model, **changes)
    return embedded(dataclasses.replace(model, **changes), role, rows)


def _liking(model: "Recommender") -> Any:
    """Which users have likes that were folded into their vectors, or trained on."""
    return model.likes is not None and np.diff(model.likes.indptr) > 0


def grown(model: "Recommender", role: str, ids: Vocabulary) -> "Recommender":
    """The model with more ids after its own, of which it knows nothing."""
    known = len(model.ids(role))
    if len(ids) == known:
        return model
    counted = "trained" if role == "user" else "popularity"
    padded = np.pad(getattr(model, counted), (0, len(ids) - known))
    changes: dict[str, Any] = {f"{role}s": ids, counted: padded}
    if model.content:
        changes["content"] = {**model.content, role: model.content[role].grown(len(ids))}
    shape = (len(changes.get("users", model.users)), len(changes.get("items", model.items)))
    for name in ("seen", "likes"):
        if (matrix := getattr(model, name)) is not None:
            changes[name] = matrix.copy()
            changes[name].resize(shape)
    return dataclasses.replace(model, **changes)


def embedded(model: "Recommender", role: str, rows: np.ndarray | None = None) -> "Recommender":
    """The model with the vectors of these rows, by default all, made afresh from its content."""
    if (
        not model.content
        or not model.params.tables
        or (role == "user" and model.timeline is not None)
    ):
        return model
    content, stored = model.content[role], model.params.tables.get(role)
    if rows is None or stored is None:
        vectors = model.embed(role, content)
    else:
        rows = np.union1d(rows, np.arange(len(stored), len(content)))
        vectors = np.pad(stored, ((0, len(content) - len(stored)), (0, 0)))
        vectors[rows] = model.embed(role, content.take(rows))
    params = Params({**model.params.tables, role: vectors}, model.params.dense)
    return dataclasses.replace(model, params=params)


def asking(
    model: "Recommender",
    queries: Queries,
    ids: pd.Index,
    rows: np.ndarray,
    frame: pd.DataFrame | None,
) -> Queries:
    """The queries of the users `ids`, whose rows are `rows`, with the features in `frame`."""
    content = model.content["user"].take(rows)
    if frame is not None:
        place = Vocabulary(frame.index).rows(ids)
        given = np.flatnonzero(place >= 0)
        content = content.updated(given, frame.iloc[place[given]])
    if model.timeline is not None:
        return filled(model, queries, content)
    vectors, warm = model.embed("user", content), content.usable
    if model.likes is not None:
        # What the user's likes added to their vector stays.
        liking = queries.rows >= 0
        before = model.embed("user", model.content["user"].take(rows[liking]))
        vectors[liking] += queries.personal.queries[queries.rows[liking]] - before
        warm |= liking
    personal, rows = queries.personal.asking(vectors), np.where(warm, np.arange(len(rows)), -1)
    return dataclasses.replace(queries, personal=personal, rows=rows)


def filled(model: "Recommender", queries: Queries, content: Content) -> Queries:
    """A sequence model's queries, with one from its row of `content` for each that has none."""
    idle = np.flatnonzero((queries.rows < 0) & content.described & bool(model.params.dense))
    if not len(idle):
        return queries
    vectors, rows = queries.personal.queries, queries.rows.copy()
    rows[idle] = len(vectors) + np.arange(len(idle))
    vectors = np.vstack([vectors, model.embed("user", content.take(idle))])
    return dataclasses.replace(queries, personal=queries.personal.asking(vectors), rows=rows)
