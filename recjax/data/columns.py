"""Finding the header of a table, and the column that plays each role."""

import dataclasses
import functools
import numbers
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recjax import cores
from recjax.data import times
from recjax.data.sources import Table, kept_rows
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
    | {"eventtime", "eventdate", "invoicedate", "orderdate", "purchasedate", "unixreviewtime"}
    | {"ordertime", "eventtimestamp", "transactiondate", "purchasetime", "orderedat"},
    "weight": frozenset({"weight", "quantity", "qty", "playcount"}),
    "event": frozenset({"event", "eventtype", "eventname", "action", "interactiontype"}),
    "title": frozenset({"title", "description", "itemname", "productname", "producttitle"})
    | {"movietitle", "booktitle", "trackname", "artistname"},
}
_ROWS_ABOVE_HEADER = 30
_NUMBER = r"[-+]?[0-9][0-9.,]*"


def plain(name: object) -> str:
    """A name without case, spaces or punctuation, so that `User-ID` equals `user_id`."""
    return _plain(str(name))


@functools.lru_cache(2**16)  # each field of a wide table looks through all of its names
def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def with_header(table: Table, named: Iterable[object]) -> Table:
    """Takes the header out of a table of text, with any title above it, and trims the cells.

    Args:
        table: Any table; one with types of its own already has its header.
        named: The columns that the user asked for.
    """
    if table.has_header:
        return table
    frame = table.frame.apply(_trimmed)
    filled = frame.notna().to_numpy().any(axis=1)
    frame = kept_rows(frame, filled)
    known = {plain(name) for name in named if isinstance(name, str)}
    header = _header_row(frame.head(_ROWS_ABOVE_HEADER), known)
    if header is None:
        names = list(range(frame.shape[1]))
    else:
        top, frame = frame.iloc[header], frame.iloc[header + 1 :]
        names = [place if pd.isna(cell) else cell for place, cell in enumerate(top)]
        spilled = frame.iloc[:, table.frame.loc[top.name].count() :]
        if spilled.count().any():
            raise RecjaxError(
                f"{table.name}, row {spilled.first_valid_index()} has more cells than the header. "
                "Put quotes around any value that holds the separator."
            )
        # Files that were joined end to end repeat their header.
        again = np.ones(len(frame), bool)
        for place, name in top.dropna().items():
            if again.any():
                again &= (frame[place] == name).to_numpy(bool, na_value=False)
        frame = kept_rows(frame, ~again)
    frame = frame.set_axis(pd.Index(names, dtype=object), axis=1)
    return dataclasses.replace(table, frame=frame, has_header=True, above_header=header or 0)


def _trimmed(column: pd.Series) -> pd.Series:
    """The cells without outer spaces, and null if empty. Tidy chunks are not copied."""
    cells = pa.chunked_array(pa.array(column))

    def trimmed(chunk: pa.Array) -> pa.Array:
        bare = pc.utf8_trim_whitespace(chunk)
        empty = pc.equal(bare, "")
        tidy = not empty.true_count and bare.equals(chunk)
        return chunk if tidy else pc.if_else(empty, None, bare)

    chunks = cores.each(trimmed, cells.chunks, size=len(cells))
    return pd.Series(
        pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks, cells.type)), column.index
    )


def _header_row(top: pd.DataFrame, named: set[str]) -> int | None:
    """Which row is the header. Usual names alone say little, since `book` may be an id."""
    if top.empty:
        return None
    words = [{plain(cell) for cell in row} for row in top.to_numpy()]
    number = top.apply(lambda column: column.str.fullmatch(_NUMBER)).astype("boolean")
    users, items = (USUAL_NAMES[role] | named for role in ("user", "item"))
    for row, (names, has_number) in enumerate(zip(words, number.any(axis=1), strict=True)):
        both = names & users and names & items and len(names & (users | items)) > 1
        if both and (names & named or not has_number):
            return row
    # A title fills a single cell.
    first = next((row for row, count in enumerate(top.count(axis=1)) if count > 1), 0)
    below = number.iloc[first + 1 :]
    heads_numbers = (top.iloc[first].notna() & below.all() & below.any()).any()
    return (
        first if words[first] & named or (heads_numbers and not number.iloc[first].any()) else None
    )


def cells(table: Table, place: int) -> pd.Series:
    """A column that has to hold one plain value in each cell."""
    column = table.frame.iloc[:, place]
    kind = getattr(column.dtype, "pyarrow_dtype", None)
    nested = kind is not None and pa.types.is_nested(kind)
    if nested or (column.dtype == object and not column.map(pd.api.types.is_hashable).all()):
        raise RecjaxError(
            f"Column {column.name!r} of {table.name} holds lists or records. Give each event a row."
        )
    return column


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


def usual_places(table: Table, role: str, taken: Iterable[int] = ()) -> list[int]:
    """The positions of all columns with a usual name for `role`, but those that are taken."""
    names = enumerate(map(plain, table.frame.columns))
    return [place for place, name in names if name in USUAL_NAMES[role] and place not in taken]


def usual_position(table: Table, role: str, taken: list[int]) -> list[int]:
    """The one column with a usual name for `role`. Only the user and the item must have one.

    A column of dates and one of times of day are one time.
    """
    names, found = list(table.frame.columns), usual_places(table, role, taken)
    required = role in ("user", "item")
    if role == "time" and len(found) == 2:
        clocks = [times.is_clock(table.frame.iloc[:100, place]) for place in found]
        if sum(clocks) == 1:
            return found[::-1] if clocks[0] else found
    if len(found) > 1 or (required and not found):
        free = sorted(set(range(len(names))) - set(taken))
        candidates = ", ".join(repr(names[place]) for place in found or free)
        ignore = "" if required else f", or {role}=False to use none"
        raise RecjaxError(
            f"Cannot tell which column of {table.name} holds the {role}. Pass {role}= with its "
            f"name or position{ignore}. Candidates: {candidates or 'none is left'}."
        )
    return found
