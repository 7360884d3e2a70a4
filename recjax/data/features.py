"""Tables of user or item features, joined to the events by id."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from recjax.data import columns, sources
from recjax.data.ids import Vocabulary
from recjax.errors import RecjaxError


def read_features(
    source: Any,
    role: str,
    id_name: object,
    vocabulary: Vocabulary,
    encoding: str | None,
    note: Callable[[str], None],
) -> pd.DataFrame:
    """A feature table indexed by id, in the order of the vocabulary and then of the other ids.

    Args:
        source: Anything that `rj.read` opens.
        role: `"user"` or `"item"`.
        id_name: The name of the events' id column. The feature column of that name holds the ids;
            without one, the first column does.
        vocabulary: The ids that have events.
        encoding: The encoding of a text file.
        note: Takes each line for the summary.
    """
    table = columns.with_header(
        sources.load(source, encoding=encoding), [id_name, "id", *columns.USUAL_NAMES[role]]
    )
    if table.frame.empty:
        raise RecjaxError(f"{table.name} ({role}_features) has no rows.")
    names = [columns.plain(name) if isinstance(name, str) else None for name in table.frame]
    place = names.index(columns.plain(id_name)) if columns.plain(id_name) in names else 0
    ids, codes = Vocabulary.encode(columns.cells(table, place), from_text=table.is_text)
    joined, rows = vocabulary.extended(ids)
    matched = int((rows < len(vocabulary)).sum())
    if not matched:
        raise RecjaxError(
            f"No id in column {table.frame.columns[place]!r} of {table.name} ({role}_features) "
            f"matches an id of the events, such as {vocabulary.ids[:3].tolist()}."
        )
    others = [other for other in range(len(names)) if other != place]
    frame = table.frame.iloc[codes >= 0, others].set_axis(rows[codes[codes >= 0]])
    repeated = frame[frame.index.duplicated(keep=False)].astype("string").reset_index(names="\0")
    conflicts = repeated.drop_duplicates()["\0"].loc[lambda row: row.duplicated()]
    if len(conflicts):
        raise RecjaxError(
            f"{table.name} ({role}_features) has differing rows for the id "
            f"{joined.ids.tolist()[conflicts.iloc[0]]!r}. Keep one row for each id."
        )
    frame = frame[~frame.index.duplicated()].sort_index()
    note(
        f"Features {list(frame.columns)} cover {matched:,} of the {len(vocabulary):,} {role}s "
        f"read; {len(frame) - matched:,} more {role}s have features but no events."
    )
    if (codes < 0).any():
        note(f"Left out {int((codes < 0).sum()):,} rows of {role} features with no id.")
    return frame.set_axis(joined.ids[frame.index].rename(role))
