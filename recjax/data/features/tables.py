"""Tables of user or item features, joined to the events by id."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from recjax.data import columns, sources
from recjax.data.features import cells
from recjax.data.features.fields import Field, chosen_types, infer
from recjax.data.ids import Vocabulary
from recjax.errors import RecjaxError


def read_features(
    source: Any,
    role: str,
    id_name: object,
    vocabulary: Vocabulary,
    types: Mapping[Any, str] | None,
    encoding: str | None,
    note: Callable[[str], None],
) -> tuple[pd.DataFrame, tuple[Field, ...]]:
    """A feature table indexed by id, and its fields. Ids with events come first, in their order.

    Args:
        source: Anything that `rj.read` opens.
        role: `"user"` or `"item"`.
        id_name: The name of the events' id column. The feature column of that name holds the ids;
            without one, the first column does.
        vocabulary: The ids that have events.
        types: The types that the user chose, by column.
        encoding: The encoding of a text file.
        note: Takes each line for the summary.
    """
    table = _table(source, role, [id_name], encoding)
    place = _place(table, [id_name])
    if place is None:
        place = _first_with_ids(table, role, vocabulary)
    chosen = chosen_types(types, role, table.frame.columns)
    frame, gathered = _by_id(table, place, role, vocabulary, chosen)
    matched = int((vocabulary.rows(frame.index) >= 0).sum())
    if not matched:
        raise RecjaxError(
            f"No id in column {table.frame.columns[place]!r} of {table.name} matches an id of the "
            f"events, such as {vocabulary.ids[:3].tolist()}."
        )
    fields = infer(frame, gathered | chosen)
    note(f"{role.capitalize()} features: {', '.join(map(str, fields)) or 'none'}.")
    note(
        f"They cover {matched:,} of the {len(vocabulary):,} {role}s read; "
        f"{len(frame) - matched:,} more {role}s have features but no events."
    )
    for field in fields:
        _check(field, frame, note)
    if left_out := int(table.frame.iloc[:, place].isna().sum()):
        note(f"Left out {left_out:,} rows of {role} features with no id.")
    return frame, fields


def read_later(
    source: Any,
    role: str,
    fields: Collection[Field],
    vocabulary: Vocabulary,
    *,
    lone: bool = False,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A table of the fields that a model was fitted with, indexed by id.

    Its ids are in the column with a usual name, else in the first that is no feature. If `lone`, a
    table of one row may have no column with a usual name, and its id is then `None`.
    """
    known = [name for field in fields for name in field.columns]
    table = _table(source, role, known, encoding)
    taken = {columns.plain(name) for name in known}
    free = [name for name in table.frame if columns.plain(name) not in taken]
    usual = [name for name in free if columns.plain(name) in {"id", *columns.USUAL_NAMES[role]}]
    if lone and not usual and len(table.frame) == 1:
        return table.frame.set_axis(pd.Index([None], name=role))
    if not free:
        raise RecjaxError(f"{table.name} has no column of ids. Add one named {role!r}.")
    place = list(table.frame).index((usual or free)[0])
    types = {name: field.type for field in fields for name in field.columns if field.type != "year"}
    return _by_id(table, place, role, vocabulary, chosen_types(types, role, table.frame.columns))[0]


def _table(source: Any, role: str, named: list[Any], encoding: str | None) -> sources.Table:
    if isinstance(source, Mapping) and any(map(pd.api.types.is_scalar, source.values())):
        source = [source]  # one row, as a server has it: {"age": 31, "genres": ["Drama"]}
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        source = pd.DataFrame(list(source))
    named = [*named, "id", *columns.USUAL_NAMES[role]]
    table = columns.with_header(sources.load(source, encoding=encoding), named)
    name = f"{table.name} ({role}_features)"
    if table.frame.empty:
        raise RecjaxError(f"{name} has no rows.")
    names = pd.Series(table.frame.columns, dtype=object)
    copy = names.groupby(names.astype(str)).cumcount()
    names = names.where(copy == 0, names.astype(str) + "." + copy.astype(str))
    return dataclasses.replace(table, name=name, frame=table.frame.set_axis(names, axis=1))


def _place(table: sources.Table, wanted: Collection[object]) -> int | None:
    names = {columns.plain(name) for name in wanted}
    found = (isinstance(name, str) and columns.plain(name) in names for name in table.frame)
    return next((place for place, fits in enumerate(found) if fits), None)


def _first_with_ids(table: sources.Table, role: str, vocabulary: Vocabulary) -> int:
    """The first column; or one with a usual name, if the first has no name or none of the ids."""
    usual = _place(table, {"id", *columns.USUAL_NAMES[role]})
    name, first = table.frame.columns[0], table.frame.iloc[:, 0]
    unnamed = not isinstance(name, str) or name.startswith("Unnamed: ")
    if usual and (unnamed or (vocabulary.rows(first.dropna().astype(str)) < 0).all()):
        return usual
    return 0


def _by_id(
    table: sources.Table, place: int, role: str, vocabulary: Vocabulary, chosen: dict[Any, str]
) -> tuple[pd.DataFrame, dict[Any, str]]:
    """A row for each id, and the columns in which several rows of an id became a list."""
    ids, codes = Vocabulary.encode(columns.cells(table, place), from_text=table.is_text)
    joined, rows = vocabulary.extended(ids)
    others = [other for other in range(table.frame.shape[1]) if other != place]
    every = table.frame.iloc[codes >= 0, others].set_axis(rows[codes[codes >= 0]])
    frame, gathered = every[~every.index.duplicated()].sort_index(), {}
    repeated = every[every.index.duplicated(keep=False)]
    for name in every if len(repeated) else ():
        texts = cells.texts(repeated[name])
        values = texts.groupby(repeated.index[texts.index]).nunique()
        if chosen.get(name) == "ignore" or values.max() <= 1 or not len(values):
            frame[name] = every[name].groupby(level=0).first()
        elif (
            chosen.get(name, "list" if len(others) == 1 and _is_long(every[name]) else "") == "list"
        ):
            texts = cells.texts(every[name])
            frame[name] = texts.groupby(every.index[texts.index]).agg("|".join)
            gathered[name] = "list"
        else:
            raise RecjaxError(
                f"{table.name} has differing rows for the id "
                f"{joined.ids.tolist()[values.idxmax()]!r}, in column {name!r}. Keep one row for "
                "each id, or give that column the type list or ignore in feature_types."
            )
    return frame.set_axis(joined.ids[frame.index].rename(role)), gathered


def _is_long(column: pd.Series) -> bool:
    """Whether ids have a row for each of their labels, and not a few rows by mistake."""
    many = column.index.nunique() < 0.9 * len(column) and column.nunique() < len(column)
    return bool(many and not (cells.numbers(column) % 1 > 0).any())


def _check(field: Field, frame: pd.DataFrame, note: Callable[[str], None]) -> None:
    """Refuses a column that is not of its type, and counts the odd cells of one that is."""
    column = frame[field.columns[0]]
    if field.type == "vector" and len(field.columns) == 1:
        cells.vectors(column.to_frame())
    if field.type in ("number", "date") and column.dtype.kind not in "biufM":
        texts = cells.texts(column)
        is_date = field.type == "date"
        found = cells.dates(column, field.day_first) if is_date else cells.numbers(column)
        odd = texts[np.isnan(found)[texts.index]]
        if len(odd):
            problem = f"{len(odd):,} cells of {field.name!r}, such as {odd.iloc[0]!r}, hold no"
            if len(odd) == len(texts):
                raise RecjaxError(f"{problem} {field.type}. Give the column another type.")
            note(f"{problem} {field.type}, and count as missing.")
