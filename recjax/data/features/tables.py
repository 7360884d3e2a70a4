"""Tables of user or item features, joined to the events by id."""

import dataclasses
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from recjax import limits
from recjax.data import columns, sources
from recjax.data.features import cells
from recjax.data.features.fields import Field, chosen_types, infer
from recjax.data.ids import Vocabulary, as_text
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
    table = load(source, role, [id_name], encoding)
    place = _place(table, [id_name])
    if place is None:
        place = _first_with_ids(table, role, vocabulary)
        if _has_ids_as_index(source, table.frame.iloc[:, place], vocabulary):
            table, place = load(source.rename_axis(role), role, [], None), 0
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
        if field.type == "vector" and len(field.columns) == 1:
            cells.vectors(frame[list(field.columns)])  # refuses a bad one before any training
        if odd := _odd_cells(field, frame, refuse_all=True):
            note(odd)
    if left_out := int(table.frame.iloc[:, place].isna().sum()):
        note(f"Left out {left_out:,} rows of {role} features with no id.")
    name = table.frame.columns[place]
    return frame, (*fields, Field(str(name), "id", (name,)))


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

    Its ids are in the column that had them in training, else in one with a usual name. If `lone`,
    a table of one row may have neither, and its id is then `None`.
    """
    table = load(source, role, [name for field in fields for name in field.columns], encoding)
    id_names = [field.columns[0] for field in fields if field.type == "id"]
    features = [field for field in fields if field.type not in ("id", "year")]
    taken = {columns.plain(name) for field in features for name in field.columns}
    place = _place(table, id_names)
    if place is None:
        place = _place(table, {"id", *columns.USUAL_NAMES[role]} - taken)
    if place is None and id_names == [0] == list(table.frame)[:1]:
        place = 0
    if place is None and not (lone and len(table.frame) == 1):
        raise RecjaxError(f"{table.name} has no column of ids. Name it {[*id_names, role][0]!r}.")
    if place is None:
        frame = table.frame.set_axis(pd.Index([None], name=role))
    else:
        types = {name: field.type for field in features for name in field.columns}
        chosen = chosen_types(types, role, table.frame.columns)
        frame = _by_id(table, place, role, vocabulary, chosen)[0]
        if frame.index.empty:
            raise RecjaxError(f"No row of {table.name} has an id.")
    for field in features:
        if field.columns[0] in frame and (odd := _odd_cells(field, frame)):
            warnings.warn(odd, stacklevel=2)
    return frame


def alike_records(source: Any) -> list[Any]:
    """Records grouped by their keys, so that a key left out is no empty cell. Else the source."""
    if not (_is_records(source) and source):
        return [source]
    groups: dict[frozenset[Any], list[Any]] = {}
    for record in source:
        groups.setdefault(frozenset(record), []).append(record)
    return list(groups.values())


def _is_records(source: Any) -> bool:
    return isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source)


def load(
    source: Any, role: str, named: list[Any], encoding: str | None, option: str = ""
) -> sources.Table:
    """A table of features, or a single row of them. Errors call it by its `option`."""
    if isinstance(source, pd.Series):
        source = [source.to_dict()]
    if isinstance(source, Mapping) and any(map(pd.api.types.is_scalar, source.values())):
        source = [source]  # one row, as a server has it: {"age": 31, "genres": ["Drama"]}
    if _is_records(source):
        source = pd.DataFrame(list(source))
    named = [*named, "id", *columns.USUAL_NAMES[role]]
    table = sources.load(source, encoding=encoding)
    name = f"{table.name} ({option or role + '_features'})"
    limits.check_columns(table.frame.shape[1], name)
    table = columns.with_header(table, named)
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


def _has_ids_as_index(source: Any, column: pd.Series, vocabulary: Vocabulary) -> bool:
    """Whether a frame's own index has ids of the events, and the column has none."""
    if not isinstance(source, pd.DataFrame) or source.index.names != [None]:
        return False
    in_index, in_column = (vocabulary.rows(x.dropna().map(as_text)) for x in (source.index, column))
    numbered = source.index.equals(pd.RangeIndex(len(source))) and column.dtype.kind != "f"
    return bool(not numbered and (in_index >= 0).any() and (in_column < 0).all())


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


def _odd_cells(field: Field, frame: pd.DataFrame, *, refuse_all: bool = False) -> str | None:
    """A sentence on the cells of a number or date column that hold something else."""
    column = frame[field.columns[0]]
    if field.type not in ("number", "date") or column.dtype.kind in "biufmM":
        return None
    texts = cells.texts(column)
    found = cells.dates(column, field.day_first) if field.type == "date" else cells.numbers(column)
    odd = texts[np.isnan(found)[texts.index]]
    if not len(odd):
        return None
    problem = f"{len(odd):,} cells of {field.name!r}, such as {odd.iloc[0]!r}, hold no {field.type}"
    if refuse_all and len(odd) == len(texts):
        raise RecjaxError(f"{problem}. Give the column another type.")
    return f"{problem}, and count as missing."
