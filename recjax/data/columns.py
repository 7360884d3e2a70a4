"""Finding the header of a table, and the column that plays each role."""

import dataclasses
import numbers
import re
from collections.abc import Iterable

import pandas as pd

from recjax.data.sources import Table
from recjax.errors import RecjaxError, unknown_name

Column = str | int
"""A column's name in any letter case, or its position from 0."""


def _with_id(*stems: str) -> frozenset[str]:
    return frozenset(stem + suffix for stem in stems for suffix in ("", "id"))


USUAL_NAMES = {
    "user": _with_id("user", "customer", "client", "member", "visitor", "session", "reviewer")
    | {"uid"},
    "item": _with_id("item", "movie", "product", "book", "article", "song", "track", "artist")
    | {"iid", "sku", "asin", "isbn", "stockcode", "videoid", "gameid", "businessid", "venueid"},
    "rating": frozenset({"rating", "ratings", "stars", "score", "bookrating", "userrating"}),
    "time": frozenset({"time", "timestamp", "date", "datetime", "ts", "createdat"})
    | {"eventtime", "eventdate", "invoicedate", "orderdate", "purchasedate", "unixreviewtime"},
    "weight": frozenset({"weight"}),
}
_ROWS_ABOVE_HEADER = 30
_NUMBER = r"[-+]?[0-9][0-9.,]*"


def plain(name: object) -> str:
    """A name without case, spaces or punctuation, so that `User-ID` equals `user_id`."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def with_header(table: Table, named: Iterable[object]) -> Table:
    """Takes the header out of a table of text, with any title above it, and trims the cells.

    Args:
        table: Any table; one with types of its own already has its header.
        named: The columns that the user asked for.
    """
    if table.has_header:
        return table
    cells = table.frame.apply(lambda column: column.str.strip())
    frame = cells.mask(cells == "")
    frame = frame[frame.notna().any(axis=1)]
    known = {plain(name) for name in named if isinstance(name, str)}
    header = _header_row(frame.head(_ROWS_ABOVE_HEADER), known)
    if header is None:
        names = list(range(frame.shape[1]))
    else:
        top, frame = frame.iloc[header], frame.iloc[header + 1 :]
        names = [place if pd.isna(cell) else cell for place, cell in enumerate(top)]
        spilled = frame.iloc[:, cells.loc[top.name].count() :].notna().any(axis=1)
        if spilled.any():
            raise RecjaxError(
                f"{table.name}, row {spilled.idxmax()} has more cells than the header. Put quotes "
                "around any value that holds the separator."
            )
        # Files that were joined end to end repeat their header.
        again = (frame.loc[:, top.notna()] == top.dropna()).fillna(False).all(axis=1)
        frame = frame[~again] if again.any() else frame
    return dataclasses.replace(table, frame=frame.set_axis(names, axis=1), has_header=True)


def _header_row(top: pd.DataFrame, named: set[str]) -> int | None:
    """The row with the most known names. A lone usual name may be an id, such as `book`."""
    known = named.union(*USUAL_NAMES.values())
    words = [{plain(cell) for cell in row} for row in top.to_numpy()]
    matches = [len(row & known) for row in words]
    if max(matches, default=0) > 1:
        return matches.index(max(matches))
    # A title fills a single cell.
    first = next((row for row, count in enumerate(top.count(axis=1)) if count > 1), 0)
    return first if words and (words[first] & named or _heads_numbers(top.iloc[first:])) else None


def _heads_numbers(rows: pd.DataFrame) -> bool:
    """Whether the first row has no number in it, and some column under it has nothing else."""
    number = rows.apply(lambda column: column.str.fullmatch(_NUMBER)).astype("boolean")
    below = number.iloc[1:]
    return not number.iloc[0].any() and bool((below.all() & below.any()).any())


def position(table: Table, column: object) -> int:
    """The position of a column that the user chose."""
    names = list(table.frame.columns)
    if isinstance(column, numbers.Integral) and not isinstance(column, bool):
        if not 0 <= int(column) < len(names):
            raise RecjaxError(
                f"{table.name} has no column {column}: its positions are 0 to {len(names) - 1}."
            )
        return int(column)
    exact = [place for place, name in enumerate(names) if name == column]
    found = exact or [place for place, name in enumerate(names) if plain(name) == plain(column)]
    if not found:
        raise unknown_name(f"column of {table.name} named", column, names)
    if len(found) > 1:
        raise RecjaxError(
            f"{table.name} has {column!r} at positions {found}. Choose one by its position."
        )
    return found[0]


def usual_position(table: Table, role: str, taken: Iterable[int]) -> int | None:
    """The one column with a usual name for `role`. Only the user and the item must have one."""
    names = list(table.frame.columns)
    free = sorted(set(range(len(names))) - set(taken))
    found = [place for place in free if plain(names[place]) in USUAL_NAMES[role]]
    required = role in ("user", "item")
    if len(found) > 1 or (required and not found):
        candidates = ", ".join(repr(names[place]) for place in found or free)
        ignore = "" if required else f", or {role}=False to use none"
        raise RecjaxError(
            f"Cannot tell which column of {table.name} holds the {role}. Pass {role}= with its "
            f"name or position{ignore}. Candidates: {candidates or 'none is left'}."
        )
    return found[0] if found else None
