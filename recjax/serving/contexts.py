"""The circumstances in which a list is asked for, such as a place or an hour."""

import warnings
from typing import Any

import numpy as np

from recjax.data import columns
from recjax.data.features import tables
from recjax.data.ids import Vocabulary
from recjax.data.interactions import Interactions
from recjax.errors import RecjaxError, unknown_name
from recjax.serving.fitted import Fitted
from recjax.serving.queries import Queries


def given(model: Fitted, queries: Queries, users: Any, source: Any) -> Queries:
    """The queries of `users` in the context that `recommend` was given, if any."""
    if source is None:
        return queries
    if "context" not in model.content:
        name = type(model.config).__name__
        raise RecjaxError(
            f"This {name} does not read context. FM does, if its events were read with context=."
        )
    encoder = model.content["context"].encoder
    names = [name for field in encoder.fields for name in field.columns]
    table = tables.load(source, "user", names, None, option="context")
    frame, others = table.frame, encoder.unknown(table.frame)
    named = [name for name in others if columns.plain(name) in columns.USUAL_NAMES["user"]]
    for name in others:
        if name not in named[:1]:
            raise unknown_name("context column", name, ["user", *names])
    if named:
        ids, rows = Vocabulary.encode(frame[named[0]], from_text=table.is_text)
        if len(ids) < len(frame):
            raise RecjaxError("context needs one row for each user, and an id in each row.")
        place = np.append(np.argsort(rows), -1)[ids.rows(users)]
    elif len(frame) in (1, len(queries)):
        place = np.arange(len(queries)) % len(frame)
    else:
        raise RecjaxError(
            f"context has {len(frame):,} rows for {len(queries):,} users. Give one row for all, "
            "one for each, or a column named user."
        )
    matrix = encoder.encode(frame)
    if unknown := np.count_nonzero(np.diff(matrix.indptr) == 0):
        warnings.warn(
            f"context: {unknown:,} rows have no value that the model knows.", stacklevel=4
        )
    return _shifted(model, queries, matrix, place)


def of_events(
    model: Fitted, queries: Queries, asked: np.ndarray, events: Interactions
) -> tuple[Queries, np.ndarray]:
    """Each query once for each context in which it is asked, and each event's query among them."""
    if events.context is None:
        return queries, asked
    frame, codes = events.contexts()
    keys, asked = np.unique(asked.astype(np.int64) << 32 | codes, return_inverse=True)
    queries = queries.take(keys >> 32)
    if "context" not in model.content:
        return queries, asked
    encoder = model.content["context"].encoder
    if encoder.absent(frame) == encoder.names:
        raise RecjaxError(
            f"{events.name} has the context {list(frame)}, and the model reads {encoder.names}."
        )
    return _shifted(model, queries, encoder.encode(frame), keys.astype(np.int32)), asked


def _shifted(model: Fitted, queries: Queries, matrix: Any, place: np.ndarray) -> Queries:
    """The queries plus the vectors of their rows of encoded contexts; -1 stands for none."""
    vectors = queries.personal.queries[queries.rows]
    shifts = np.pad(matrix @ model.params.tables["context_features"], ((0, 1), (0, 0)))
    vectors[:, : shifts.shape[1]] += shifts[place]
    rows = np.where(queries.rows >= 0, np.arange(len(queries)), -1)
    return queries.asking(vectors, rows)
