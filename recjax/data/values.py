"""What the cells of a rating, weight or time column mean."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from recjax.data.ids import MISSING
from recjax.errors import RecjaxError

_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?"


def numbers(column: pd.Series, source: str, *, lenient: bool = False) -> np.ndarray:
    """A column as float64, NaN where a cell is empty. Text may be spelled as in any locale.

    If `lenient`, a cell that is no number counts as empty, and `1,200` as twelve hundred.
    """
    # Through its text, a float32 0.7 stays 0.7 and does not fall below that threshold.
    if column.dtype.kind in "biu" or (column.dtype.kind == "f" and column.dtype.itemsize == 8):
        values = column.astype("Float64").to_numpy(np.float64, copy=True, na_value=np.nan)
    else:
        codes, texts = _distinct_texts(column)
        values = np.append(_parse_numbers(texts, column, codes, source, lenient), np.nan)[codes]
    if lenient:
        return np.where(np.isinf(values), np.nan, values)
    _refuse(np.isinf(values), column, source, "is not a finite number")
    return values


def _parse_numbers(
    texts: pd.Series, column: pd.Series, codes: np.ndarray, source: str, lenient: bool
) -> np.ndarray:
    texts = texts.str.normalize("NFKC").str.lower().replace({"true": "1", "false": "0"})
    texts = texts.str.replace("\N{MINUS SIGN}", "-").str.replace(
        r"(\d)[ '](\d{3})", r"\1\2", regex=True
    )
    if texts.str.endswith("%").all():
        texts = texts.str.replace(r"\s*%$", "", regex=True)
    texts = texts.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    texts = texts.str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    # A mark is the decimal one if it stands anywhere that a thousands separator could not.
    grouped = {
        mark: texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?")
        for mark, other in (".,", ",.")
    }
    comma, point = ((texts.str.contains(m, regex=False) & ~grouped[m]).any() for m in ",.")
    if comma and not point:
        texts = texts.str.replace(".", "")
    elif (point or lenient) and not comma:
        texts = texts.str.replace(",", "")
    elif not lenient:
        problem = "may have a decimal or a thousands comma; write it without one"
        _refuse(_spread(grouped[","].to_numpy(bool), codes), column, source, problem)
    values = pd.to_numeric(texts.str.replace(",", ".").astype(object), errors="coerce")
    if not lenient:
        _refuse(_spread(values.isna().to_numpy(), codes), column, source, "is not a number")
    return values.to_numpy(np.float64)


def times(
    columns: list[pd.Series], source: str, time_format: str | None, note: Callable[[str], None]
) -> np.ndarray:
    """One or more columns as 64-bit numbers or dates in UTC. No cell may be empty.

    A date and a time of day add up. Other columns order the events from the first column to the
    last, and give each event its rank in that order.
    """
    if len(columns) > 1 and time_format is not None:
        joined = columns[0].astype("string").str.cat([c.astype("string") for c in columns[1:]], " ")
        columns = [joined]
    parts = [_time(column, source, time_format, note) for column in columns]
    if len(parts) == 1:
        return parts[0]
    if sorted(part.dtype.kind for part in parts) == ["M", "m"]:
        return parts[0] + parts[1]
    return pd.DataFrame(dict(enumerate(parts))).groupby(list(range(len(parts)))).ngroup().to_numpy()


def _time(
    column: pd.Series, source: str, time_format: str | None, note: Callable[[str], None]
) -> np.ndarray:
    empty = "is empty; fill it in, or pass time=False to read the events without times"
    _refuse(column.isna().to_numpy(), column, source, empty)
    if column.dtype.kind == "M":
        return _naive(pd.to_datetime(column, utc=True))
    if column.dtype.kind in "iu" and time_format is None:
        return column.to_numpy(np.int64, copy=True)
    if column.dtype.kind == "f" and time_format is None:
        return numbers(column, source)
    codes, texts = _distinct_texts(column)
    _refuse(codes < 0, column, source, empty)
    if time_format is None:
        if texts.str.fullmatch(r"-?(\d{1,18}|[1-8]\d{18})").all():
            return texts.astype("int64[pyarrow]").to_numpy(np.int64)[codes]
        if texts.str.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?").mean() > 0.5:
            return numbers(column, source)
        if texts.str.fullmatch(_CLOCK).all():
            with_seconds = texts.where(texts.str.count(":") == 2, texts + ":00")
            return pd.to_timedelta(with_seconds).to_numpy()[codes]
    formats = [time_format] if time_format else _formats(texts.iloc[0])
    try:
        readings = {f: pd.to_datetime(texts, format=f, utc=True, errors="coerce") for f in formats}
    except ValueError as error:
        raise RecjaxError(f"time_format={time_format!r} is not a valid format: {error}") from error
    complete = {f: dates for f, dates in readings.items() if dates.notna().all()}
    if not complete:
        best, dates = max(readings.items(), key=lambda reading: reading[1].notna().sum())
        unread = _spread(dates.isna().to_numpy(), codes)
        _refuse(unread, column, source, f"is not a time in the format {best}; pass time_format=")
    # Five days of one month are likelier than the same day of five months.
    best, dates = min(complete.items(), key=lambda reading: reading[1].max() - reading[1].min())
    if any(f != best and not other.rank().equals(dates.rank()) for f, other in complete.items()):
        raise RecjaxError(
            f"In column {column.name!r} of {source}, day and month cannot be told apart (as in "
            f"{texts.iloc[0]!r}) and the order of events depends on it. Pass time_format= with one "
            f"of {list(complete)}."
        )
    note(f"Times in {column.name!r} were read as {best}.")
    return _naive(dates)[codes]


def _formats(example: str) -> list[str]:
    """The formats that one time might have. A leading year is always followed by the month."""
    if re.match(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[^aApP]*$)", example):
        return ["ISO8601"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas warns where `dayfirst` cannot hold
        guesses = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    formats = [f for f in guesses if f and not (f.startswith("%Y") and f.find("%d") < f.find("%m"))]
    # May is its own abbreviation, so it does not show how the other months are spelled.
    formats += [f.replace("%B", "%b") for f in formats] + [f.replace("%b", "%B") for f in formats]
    # pandas guesses neither two-digit years nor a 12-hour clock without seconds.
    short = [
        f"{first}{mark}{second}{mark}{year}{clock}"
        for mark in "/.-"
        if not formats and mark in example
        for first, second in (("%m", "%d"), ("%d", "%m"), ("%d", "%b"))
        for year in ("%y", "%Y")
        for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    ]
    short += [f.replace("%d-%m-%y", "%y-%m-%d") for f in short if f.startswith("%d-%m-%y")]
    return list(dict.fromkeys(["ISO8601", *formats, *short]))


def _naive(dates: pd.Series) -> np.ndarray:
    return pd.DatetimeIndex(dates).tz_localize(None).to_numpy(copy=True)


def _distinct_texts(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place (-1 if empty) among the distinct texts, so that each is parsed once."""
    codes, distinct = pd.factorize(column)
    if distinct.dtype.kind == "f":
        distinct = np.asarray(distinct).astype(str)
    texts = pd.Series(distinct).astype("string[pyarrow]").str.strip()
    present = ~texts.str.lower().isin(MISSING).to_numpy(bool)
    places = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
    return places[codes], texts[present].reset_index(drop=True)


def _spread(flags: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.append(flags, False)[codes]


def _refuse(bad: np.ndarray, column: pd.Series, source: str, problem: str) -> None:
    if bad.any():
        first = int(bad.argmax())
        cell = column.iloc[first]
        shown = "the cell" if pd.isna(cell) else repr(str(cell))
        raise RecjaxError(
            f"{source}, row {column.index[first]}, column {column.name!r}: {shown} {problem}."
        )
