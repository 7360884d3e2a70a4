"""Users and items that a model knows by their features."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from recjax.data.features.tables import read_later
from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions
from recjax.errors import RecjaxError
from recjax.models.sides import ROLES
from recjax.serving import sequences
from recjax.serving.fitted import AnyFitted, Fitted
from recjax.serving.queries import Queries


def table(model: Fitted, role: str, source: Any, **options: Any) -> pd.DataFrame:
    """A feature table that arrives after training, indexed by id. Options are `read_later`'s."""
    if not model.reads(role):
        name = type(model.config).__name__
        raise RecjaxError(
            f"This {name} was fitted without {role}_features, so it cannot use any."
            if model.content
            else f"{name} does not read {role}_features. Hybrid, FM, ACCM, TwoTower and CDN do."
        )
    return read_later(source, role, model.content[role].encoder.fields, model.ids(role), **options)


def strangers(model: Fitted, role: str, events: Interactions) -> pd.DataFrame | None:
    """The rows of the events' feature table for ids of which the model has no features."""
    frame = events.features(role)
    if frame is None or not model.reads(role):
        return None
    rows = model.ids(role).rows(frame.index)
    bare = np.append(np.diff(model.content[role].matrix.indptr) == 0, True)[rows]
    return frame[bare] if bare.any() else None


def visitors(
    model: Fitted, events: Interactions, anonymous: bool, source: Any
) -> tuple[Interactions, bool, pd.DataFrame | None]:
    """The events with the users of a feature table, whether they are still anonymous, and it."""
    if source is None:
        return events, anonymous, strangers(model, "user", events)
    frame = table(model, "user", source, lone=events.num_users == 1)
    if frame.index[0] is None:
        return events, anonymous, frame.set_axis(events.users.ids.rename("user"))
    if anonymous and len(events) and len(frame) > 1:
        raise RecjaxError("A list of items is one user's, so user_features takes one row.")
    users = Vocabulary(frame.index)
    users = users if anonymous else events.users.extended(users)[0]
    return dataclasses.replace(events, users=users), False, frame


def met(model: AnyFitted, events: Interactions, roles: Any = ROLES) -> AnyFitted:
    """The model with the features that came with these events, for ids that had none."""
    for role in roles:
        if (frame := strangers(model, role, events)) is not None:
            model = described(model, role, frame)
    return model


def described(model: AnyFitted, role: str, frame: pd.DataFrame) -> AnyFitted:
    """The model with these features, and with their new ids among its own."""
    ids, rows = model.ids(role).extended(Vocabulary(frame.index))
    earlier = grown(model, role, ids)
    before, content = earlier.content[role], earlier.content[role].updated(rows, frame)
    model = dataclasses.replace(earlier, content={**earlier.content, role: content})
    if role == "item":
        return embedded(model, role, rows)
    if model.timeline is not None:
        # Features serve only the users whose history gives no query.
        return sequences.encoded(model, rows)
    liking = model.likes is not None and np.diff(model.likes.indptr) > 0
    model = dataclasses.replace(model, trained=content.usable | liking)
    if model.likes is None or not model.params.tables:
        return embedded(model, role, rows)
    # What the users' likes added to their vectors stays.
    vectors = embedded(earlier, role, rows[:0]).params.tables[role].copy()
    vectors[rows] += model.embed(role, content.take(rows)) - model.embed(role, before.take(rows))
    return model.with_tables(user=vectors)


def grown(model: AnyFitted, role: str, ids: Vocabulary) -> AnyFitted:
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


def embedded(model: AnyFitted, role: str, rows: np.ndarray | None = None) -> AnyFitted:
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
    return model.with_tables(**{role: vectors})


def asking(
    model: Fitted,
    queries: Queries,
    ids: pd.Index,
    rows: np.ndarray,
    frame: pd.DataFrame | None,
) -> Queries:
    """The queries of the users `ids`, whose rows are `rows`, with the features in `frame`."""
    if not model.reads("user") or (frame is None and model.timeline is None):
        return queries
    content = model.content["user"].take(rows)
    if frame is not None:
        place = Vocabulary(frame.index).rows(ids)
        given = np.flatnonzero(place >= 0)
        content = content.updated(given, frame.iloc[place[given]])
    if model.timeline is not None:
        return sequences.described(model, queries, content)
    vectors, warm = model.embed("user", content), content.usable
    if model.likes is not None:
        # What the user's likes added to their vector stays.
        liking = queries.rows >= 0
        before = model.embed("user", model.content["user"].take(rows[liking]))
        vectors[liking] += queries.personal.queries[queries.rows[liking]] - before
        warm |= liking
    return queries.asking(vectors, np.where(warm, np.arange(len(rows)), -1))
