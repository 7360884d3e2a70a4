"""One log from an earlier and a later one."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recjax.data.interactions import BY_TYPE, Interactions
from recjax.data.timeline import comparable


def joined(logs: Sequence[Interactions]) -> Interactions:
    """The events of all logs, with the ids' types and the like rule of the first that has one.

    An event that a later log has too, at the same time, is kept once. Events whose times cannot be
    compared with the earlier ones come after them, and replace them only if they hold them all.
    """
    return functools.reduce(_two, logs)


def without(log: Interactions, events: Interactions) -> Interactions:
    """The log without the events that the other has too."""
    both = _two(log, events, always=True)
    return both.take(np.arange(len(both) - len(events)))


def _two(earlier: Interactions, later: Interactions, *, always: bool = False) -> Interactions:
    rule = earlier.rule or later.rule
    if later.rule == BY_TYPE != rule and rule is not None:
        later = dataclasses.replace(later, rating=np.where(later.liked(), np.nan, rule.a_dislike))
    users, user = earlier.users.extended(later.users)
    items, item = earlier.items.extended(later.items)
    columns: dict[str, Any] = {
        "user": np.append(earlier.user, user[later.user]).astype(np.int32),
        "item": np.append(earlier.item, item[later.item]).astype(np.int32),
    }
    if earlier.rating is not None or later.rating is not None:
        columns["rating"] = _filled("rating", np.nan, earlier, later)
    if earlier.weight is not None or later.weight is not None:
        columns["weight"] = _filled("weight", 1.0, earlier, later)
    same = dict(columns)
    if earlier.time is not None:
        if later.time is not None and comparable(earlier, later):
            same["time"] = columns["time"] = np.append(earlier.time, later.time)
        elif earlier.numbering is None:
            columns["time"] = np.append(earlier.time, np.full(len(later), earlier.time.max()))
        else:
            order = np.zeros(len(later)) if later.time is None else later.time
            ranks = [np.unique(time, return_inverse=True)[1] for time in (earlier.time, order)]
            columns["time"] = np.append(ranks[0], ranks[1] + len(earlier))
            columns["numbering"] = f"{earlier.clock} and {len(later)} more"
    if earlier.context is not None:
        context = pd.DataFrame(later.context, range(len(later))).reindex(
            columns=earlier.context.columns
        )
        columns["context"] = pd.concat([earlier.context, context], ignore_index=True)
    both = dataclasses.replace(
        earlier, users=users, items=items, name=later.name, rule=rule, **columns
    )
    resent = _resent(both.pair_keys(), same, len(earlier))
    # Without a time, the same user and item are as likely to be a repeat.
    return both.take(~(resent & (always or "time" in same or resent[: len(earlier)].all())))


def _filled(name: str, missing: float, *logs: Interactions) -> np.ndarray:
    parts = ((getattr(log, name), len(log)) for log in logs)
    return np.concatenate([np.full(n, missing) if part is None else part for part, n in parts])


def _resent(pairs: np.ndarray, columns: dict[str, np.ndarray], first_later: int) -> np.ndarray:
    """Which earlier events have a later twin. Of several that are the same, as many as it has."""
    rows = np.flatnonzero(pd.Index(pairs).isin(pairs[first_later:]))
    frame = pd.DataFrame({name: column[rows] for name, column in columns.items()})
    frame["copy"] = frame.groupby([*columns, rows >= first_later], dropna=False).cumcount()
    resent = np.zeros(len(pairs), bool)
    resent[rows] = frame.duplicated(keep="last")
    return resent
