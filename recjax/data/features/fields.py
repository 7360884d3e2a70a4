"""The type of each feature column: inferred from its cells, unless the user names it."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recjax.data import columns
from recjax.data.features import cells
from recjax.errors import RecjaxError, unknown_name

TYPES = ("category", "list", "number", "date", "text", "vector", "ignore")
_SAMPLE = 2000
_MOSTLY = 0.9
_LEAST_VECTOR = 4
_CODE = r"(^|[\W_])(?i:id|code|zip|type)$|[a-z](Id|ID|Code)$|(?i:^(zip|post(al)?).?code$)"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d{{4}}-[01]\d"
    r"|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|(\d\d?[- .]*)?{_MONTH}[- .]+(\d\d?,? )?\d\d(\d\d)?)([t ]\d\d?:.*)?"
)


@dataclasses.dataclass(frozen=True)
class Field:
    """One feature.

    Attributes:
        name: What summaries and explanations call it.
        type: One of `TYPES`, `"year"` for the year that ends a title, or `"id"`.
        columns: The columns that hold it. Only a vector has more than one.
        separators: What stands between the values of a list, besides `|`.
        day_first: Whether a date such as 1/2/2020 is in February.
        decimal_comma: Whether 1,250 is less than two.
    """

    name: str
    type: str
    columns: tuple[Any, ...]
    separators: str = ""
    day_first: bool = False
    decimal_comma: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({'ignored' if self.type == 'ignore' else self.type})"


def chosen_types(types: Mapping[Any, str] | None, role: str, names: Any) -> dict[Any, str]:
    """The user's types for these columns. A key such as `item.name` applies to one table."""
    if not isinstance(types, Mapping | None):
        raise RecjaxError(f'feature_types takes a dict such as {{"zip": "category"}}: {types!r}.')
    chosen: dict[Any, str] = {}
    for key, kind in (types or {}).items():
        if kind not in TYPES:
            raise unknown_name("feature type", kind, TYPES)
        spelled = columns.plain(key)
        alike = [n for n in names if spelled in (columns.plain(n), role + columns.plain(n))]
        chosen |= dict.fromkeys([key] if key in alike else alike, kind)
    return chosen


def infer(frame: pd.DataFrame, chosen: dict[Any, str]) -> tuple[Field, ...]:
    """The fields of a table, with the types of `chosen` for the columns that it names."""
    sample = frame.iloc[:: len(frame) // _SAMPLE + 1]
    fields, groups = [], _numbered_groups(sample, chosen)
    for name in frame:
        if group := next((group for group in groups if name in group), None):
            if name == group[0]:
                fields.append(Field(f"{group[0]} to {group[-1]}", "vector", group))
            continue
        column = frame[name].dropna()
        column = column.iloc[:: len(column) // _SAMPLE + 1]
        texts = cells.texts(column)
        kind = chosen.get(name) or _type(column, texts)
        field = Field(str(name), kind, (name,))
        if kind == "list" and not cells.is_nested(column):
            field = dataclasses.replace(
                field,
                separators=_separator(texts, name in chosen or _share(texts, r"[\d, ]+") == 1)
                or "",
            )
        elif kind == "date":
            day_first = cells.texts(frame[name]).str.match(r"(1[3-9]|[23]\d)[-/.]|\d\d?\.").any()
            field = dataclasses.replace(field, day_first=bool(day_first))
        elif kind == "number" and column.dtype.kind not in "biufm":
            comma = cells.texts(frame[name]).str.contains(r",(?:\d\d?|\d{4,})\D*$|^-?0,").any()
            field = dataclasses.replace(field, decimal_comma=bool(comma))
        fields.append(field)
        if kind in ("text", "category") and len(texts) and _share(texts, f".*{cells.YEAR}") > 0.5:
            fields.append(Field(f"{name} year", "year", (name,)))
    return tuple(fields)


def _numbered_groups(sample: pd.DataFrame, chosen: dict[Any, str]) -> list[tuple[Any, ...]]:
    """Columns such as `e0, e1, ...` that hold fractions: a vector, a number in each."""
    stems: dict[str, dict[Any, float]] = {}
    for name in sample:
        numbered = re.fullmatch(r"(.*?)\d+", str(name))
        if numbered and chosen.get(name, "vector") == "vector":
            found = pd.Series(cells.numbers(sample[name])).dropna()
            if (found % 1).any() or (name in chosen and len(found)):
                stems.setdefault(numbered[1], {})[name] = 1 if name in chosen else found.std(ddof=0)
    # Measurements on scales of their own are no vector: the largest would hide the others.
    return [
        tuple(spreads)
        for spreads in stems.values()
        if len(spreads) >= _LEAST_VECTOR
        and max(spreads.values()) <= 30 * np.quantile(list(spreads.values()), 0.25)
    ]


def _type(column: pd.Series, texts: pd.Series) -> str:
    if not len(texts) or _share(texts, r"(https?://|www\.)\S.*|\{.*:.*\}") > _MOSTLY:
        return "ignore"
    if column.dtype.kind == "M" or _share(texts, _DATE) > _MOSTLY:
        return "date"
    if column.dtype.kind == "m":
        return "number"
    if _is_vector(column, texts):
        return "vector"
    if cells.is_nested(column):
        return "list"
    found = cells.numbers(texts)
    found = found[~np.isnan(found)]
    # A few words such as `unknown` among many numbers are empty cells.
    others = texts.nunique() - len(np.unique(found))
    if len(found) > _MOSTLY * len(texts) or (others <= 2 and len(np.unique(found)) > 10):
        spaced = _share(texts, r"\d+([ ,]+\d+)*[ ,]+(\d\d?|\d{4,})([ ,]+\d+)+") > 0
        named = re.search(r"(?i)(ids|codes|tags)$", str(column.name)) and _share(texts, ".*[, ].*")
        return "list" if spaced or named else _numeric_type(str(column.name), texts, found)
    if _separator(texts, False) is not None:
        return "list"
    wordy = _share(texts, rf".*(\S\s+\S|{cells.UNSPACED}{{4}}).*") > 0.3
    return "text" if wordy and texts.nunique() > len(texts) / 2 else "category"


def _is_vector(column: pd.Series, texts: pd.Series) -> bool:
    """Lists of numbers with fractions. Lists of whole numbers are far more often ids."""
    number = r"([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|none|null)"
    nested = cells.is_nested(column)
    inner = texts.str.replace(cells.BRACKETS, "", regex=True)
    if _share(inner, rf"{number}([\s,;|]+{number})+") <= _MOSTLY:
        return False
    sizes = (inner.str.count(r"[\s,;|]+") + 1).value_counts(normalize=True)
    least = 2 if nested or texts.str.startswith("[").all() else _LEAST_VECTOR
    fractions = inner.str.contains(r"\.|\de-").any() or (
        nested and any(isinstance(x, float | np.floating) for x in column.iloc[:1].explode())
    )
    return bool(fractions and sizes.index[0] >= least and sizes.iloc[0] > _MOSTLY)


def _numeric_type(name: str, texts: pd.Series, found: np.ndarray) -> str:
    distinct = np.unique(found)
    if (distinct % 1).any():
        return "number"
    if re.match(r"\d+$|Unnamed: |index$", name) and len(distinct) == len(found) > 10:
        return "ignore"  # the row numbers that pandas writes
    counted = len(distinct) <= 32 and distinct[0] in (0, 1) and distinct[-1] <= len(distinct)
    coded = re.search(_CODE, name) or _share(texts, r"0\d+") > 0
    return "category" if counted or coded else "number"


def _separator(texts: pd.Series, is_list: bool) -> str | None:
    """What separates values, if the cells are lists. The parts of prose rarely recur."""
    if _share(texts, r"\[.*\]|\{.*\}") > _MOSTLY:
        return ""
    for mark in "|;,>/" + " " * is_list:
        several = texts[texts.str.contains(mark, regex=False)].drop_duplicates()
        if len(several):
            parts = cells.members(several, mark)
            recurring = parts.duplicated(keep=False) | parts.isin(texts)
            common = len(several) > texts.nunique() / (10 if mark == "|" else 4)
            if is_list or (common and (mark == "|" or recurring.mean() > 0.6)):
                return mark.strip("|")
    return None


def _share(texts: pd.Series, pattern: str) -> float:
    return float(texts.str.fullmatch(f"(?s:{pattern})").mean())
