"""Files that list items, as the `allow` and `deny` filters come."""

from typing import Any

import pandas as pd

from recjax.data import columns, sources
from recjax.data.ids import Vocabulary
from recjax.errors import RecjaxError

_NAMES = columns.USUAL_NAMES["item"] | {"id"}


def read_item_ids(source: Any, catalogue: Vocabulary) -> list[Any]:
    """The ids in a file that has one a line, all on one line, or a column named like an item."""
    table = sources.load(source)
    if table.frame.empty:
        return []
    if len(table.frame) == 1 and not table.has_header:
        ids = _cells(table.frame.iloc[0])
    elif table.frame.shape[1] == 1:
        ids = _cells(table.frame.iloc[:, 0])
    else:
        frame = columns.with_header(table, _NAMES).frame
        named = [place for place, name in enumerate(frame) if _names_items(name)]
        if len(named) > 1:
            raise RecjaxError(f"{table.name} has several columns that may hold items. Keep one.")
        ids = _cells(frame.iloc[:, named[0] if named else 0])
    if table.frame.shape[1] > 1 and not table.has_header:
        # Titles as ids hold commas, which make a plain list look like a table.
        lines = _cells(sources.load(source, separator="\x1f").frame.iloc[:, 0])
        ids = max(ids, lines, key=lambda reading: (catalogue.rows(reading) >= 0).sum())
    has_header = ids and _names_items(ids[0]) and catalogue.rows(ids[0])[0] < 0
    return ids[1:] if has_header else ids


def _cells(column: pd.Series) -> list[Any]:
    cells = (cell.strip() if isinstance(cell, str) else cell for cell in column.dropna().tolist())
    return [cell for cell in cells if cell != ""]


def _names_items(name: object) -> bool:
    return columns.plain(name) in _NAMES
