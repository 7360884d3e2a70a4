"""What the cells of a time column mean."""

import contextlib
import functools
import re
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from recjax import cores
from recjax.data.values import distinct_texts, numbers, refuse, spread
from recjax.errors import RecjaxError

_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[aApP][mM])?"
_ZONES = {
    **dict.fromkeys(["UTC", "GMT", "WET"], "+0000"),
    **dict.fromkeys(["BST", "CET", "WEST"], "+0100"),
    **dict.fromkeys(["CEST", "EET"], "+0200"),
    **dict.fromkeys(["EEST", "MSK"], "+0300"),
    **{"IST": "+0530", "SGT": "+0800", "JST": "+0900", "KST": "+0900"},
    **{"AEST": "+1000", "AEDT": "+1100", "NZST": "+1200", "NZDT": "+1300"},
    **{"EDT": "-0400", "EST": "-0500", "CDT": "-0500", "CST": "-0600"},
    **{"MDT": "-0600", "MST": "-0700", "PDT": "-0700", "PST": "-0800"},
}
_REGION = r" ([A-Z][a-z]+/[\w/-]+)$"
_MOST_FORMATS = 8


def read(
    columns: list[pd.Series], source: str, time_format: str | None, note: Callable[[str], None]
) -> np.ndarray:
    """One or more columns as 64-bit numbers or dates in UTC. No cell may be empty.

    A date and a time of day add up. Other columns order the events from the first column to the
    last, and give each event its rank in that order.
    """
    clocks = [len(columns) > 1 and is_clock(column.head(100)) for column in columns]
    if any(clocks) and time_format is not None and not re.search("%[HIXT]", time_format):
        formats = [None if clock else time_format for clock in clocks]
    elif len(columns) > 1 and time_format is not None:
        joined = columns[0].astype("string").str.cat([c.astype("string") for c in columns[1:]], " ")
        columns, formats = [joined], [time_format]
    else:
        formats = [time_format] * len(columns)
    parts = [_time(column, source, f, note) for column, f in zip(columns, formats, strict=True)]
    if len(parts) == 1:
        return parts[0]
    if sorted(part.dtype.kind for part in parts) == ["M", "m"]:
        return parts[0] + parts[1]
    return pd.DataFrame(dict(enumerate(parts))).groupby(list(range(len(parts)))).ngroup().to_numpy()


def is_clock(column: pd.Series) -> bool:
    """Whether the cells are times of day."""
    return bool(column.dropna().astype(str).str.fullmatch(_CLOCK).all())


def _time(
    column: pd.Series, source: str, time_format: str | None, note: Callable[[str], None]
) -> np.ndarray:
    empty = "is empty; fill it in, or pass time=False to read the events without times"
    refuse(column.isna().to_numpy(), column, source, empty)
    if column.dtype.kind == "M":
        # pandas would make an object of each of Arrow's dates. Both keep them in UTC.
        moments = np.array(pa.chunked_array(pa.array(column)).to_numpy())
        return moments.astype("M8[s]") if moments.dtype == "M8[D]" else moments
    if time_format is None:
        _refuse_packed_dates(column, source)
        if column.dtype.kind in "iu":
            return column.to_numpy(np.int64, copy=True)
        if column.dtype.kind == "f":
            return numbers(column, source)
        if (plain := _plain(column)) is not None:
            return plain
    codes, texts = distinct_texts(column)
    refuse(codes < 0, column, source, empty)
    if time_format is None:
        if (plain := _plain(texts)) is not None:
            return plain[codes]
        if texts.str.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?").mean() > 0.5:
            return numbers(column, source)
        if is_clock(texts.head(100)) and is_clock(texts):
            return _since_midnight(texts)[codes]
    regions = pd.Series(dtype=str)
    if time_format is None and re.search(_REGION, texts.iloc[0]):
        regions = texts.astype(object).str.extract(_REGION)[0].dropna()
        texts = texts.str.replace(_REGION, "", regex=True)
    readings = _given(texts, time_format) if time_format else _readings(_tidied(texts))
    complete = {f: dates for f, dates in readings.items() if dates.notna().all()}
    if not complete:
        best, dates = max(readings.items(), key=lambda reading: reading[1].notna().sum())
        unread = spread(dates.isna().to_numpy(), codes)
        refuse(unread, column, source, f"is not a time in the format {best}; pass time_format=")
    # Five days of one month are likelier than the same day of five months.
    best, dates = min(complete.items(), key=lambda reading: reading[1].max() - reading[1].min())
    if any(f != best and not other.rank().equals(dates.rank()) for f, other in complete.items()):
        raise RecjaxError(
            f"In column {column.name!r} of {source}, day and month cannot be told apart (as in "
            f"{texts.iloc[0]!r}) and the order of events depends on it. Pass time_format= with one "
            f"of {list(complete)}."
        )
    note(f"Times in {column.name!r} were read as {best}.")
    moments = _naive(dates)
    for region, rows in regions.groupby(regions).groups.items():
        try:
            # Of an hour that occurs twice, the first is taken.
            local = pd.DatetimeIndex(moments[rows]).tz_localize(
                region, ambiguous=np.ones(len(rows), bool), nonexistent="shift_forward"
            )
        except (KeyError, ValueError) as error:
            raise RecjaxError(
                f"Column {column.name!r} of {source} has an unknown zone, {region!r}."
            ) from error
        moments[rows] = _naive(local.tz_convert("UTC"))
    return moments[codes]


def _refuse_packed_dates(column: pd.Series, source: str) -> None:
    """`31122023` and `12.2023` are numbers, but not in the order of their dates."""
    day = r"(?:0?[1-9]|[12]\d|3[01])"
    packed = rf"(?:{day}(?:0[1-9]|[12]\d|3[01])|(?:0?[1-9]|1[0-2])\.)(?:19[7-9]\d|20\d\d)"
    chosen = np.zeros(len(column), bool)  # a slice with steps would copy the whole column first
    chosen[:: len(column) // 1000 + 1] = True
    sample = pd.Series(column.array[chosen]).astype(str)
    if (
        sample.str.fullmatch(packed).all()
        and not sample.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d").all()
    ):
        problem = "looks like a date that ends in its year; pass time_format=, such as %d%m%Y"
        refuse(np.ones(1, bool), column, source, problem)


def _given(texts: pd.Series, time_format: str) -> dict[str, pd.Series]:
    """The dates under the user's format, or under several that are joined by ` or `."""
    try:
        dates, *others = (_parsed(texts, f) for f in time_format.split(" or "))
        if dates.hasnans:
            others += [_parsed(_tidied(texts), f) for f in time_format.split(" or ")]
    except (ValueError, re.error) as error:
        raise RecjaxError(f"time_format={time_format!r} is not a valid format: {error}") from error
    return {time_format: functools.reduce(pd.Series.fillna, others, dates)}


def _plain(column: pd.Series) -> np.ndarray | None:
    """The cells, if all are whole numbers or all are ISO 8601. They have no other reading."""
    if column.dtype != object and pd.api.types.is_string_dtype(column.dtype):
        cells = pa.chunked_array(pa.array(column))
        for kind in (pa.int64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with contextlib.suppress(pa.ArrowInvalid):
                cells[:1].cast(kind)  # a cast goes through all cells before it fails
                cast = functools.partial(pc.cast, target_type=kind)
                return pa.chunked_array(cores.each(cast, cells.chunks, size=len(cells))).to_numpy()
    return None


def _since_midnight(texts: pd.Series) -> np.ndarray:
    parts = texts.str.lower().str.extract(r"(\d+):(\d+):?([\d.]*) ?([ap]?)")
    hours, minutes, seconds = (parts[n].replace("", "0").astype(float) for n in range(3))
    hours = hours.where(parts[3] == "", hours % 12 + 12 * (parts[3] == "p").astype(float))
    return np.rint(1e6 * (3600 * hours + 60 * minutes + seconds).to_numpy()).astype("m8[us]")


def _tidied(texts: pd.Series) -> pd.Series:
    """Without ordinals and remarks, and with offsets for the zones that have abbreviations."""
    if not texts.str.contains(r"[^-\d/.: ]").any():
        return texts
    for pattern, replacement in (
        (r"(\d)(st|nd|rd|th)\b", r"\1"),
        (r"(:\d\d) \(([A-Z]{3,4})\)$", r"\1 \2"),
        (r" ?[(\[].*[)\]]$", ""),
        (r"(GMT|UTC)([-+])(\d)\b", r"\1\2 \3"),
        (r"(GMT|UTC)([-+]) ", r"\1\g<2>0"),
        (r"(GMT|UTC)([-+]\d\d):?(\d\d)", r"\2\3"),
        (r"(GMT|UTC)([-+]\d\d)", r"\g<2>00"),
        (r",? at |\x{202f}", " "),
        (r"(?i)(:\d\d) ?a\.?m\b\.?", r"\1 AM"),
        (r"(?i)(:\d\d) ?p\.?m\b\.?", r"\1 PM"),
        (r"\bSept\b", "Sep"),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"^(\d+)年(\d+)月(\d+)日", r"\1/\2/\3"),
    ):
        texts = texts.str.replace(pattern, replacement, regex=True)
    if texts.str.contains(rf"\b(?:{'|'.join(_ZONES)})\b").any():
        for zone, offset in _ZONES.items():
            texts = texts.str.replace(rf"\b{zone}\b", offset, regex=True)
    return texts


def _readings(texts: pd.Series) -> dict[str, pd.Series]:
    """The dates under each format that the first cell may have.

    If none fits all cells, as where midnight is left out, each goes on with further formats that
    keep its order of day and month.
    """
    readings = {f: _parsed(texts, f) for f in _formats(texts.iloc[0])}
    if any(dates.notna().all() for dates in readings.values()):
        return readings
    longer = {}
    for first, dates in readings.items():
        used = [first]
        while dates.notna().any() and dates.hasnans and len(used) < _MOST_FORMATS:
            left = texts[dates.isna()]
            orders = {_order(f) for f in used} - {""}
            fits = [
                f
                for f in _formats(left.iloc[0])
                if len(orders | {_order(f)} - {""}) < 2 and _parsed(left.head(1), f).notna().all()
            ]
            counts = {f: _parsed(left, f).count() for f in fits}
            fits = [f for f in fits if counts[f] == max(counts.values())]
            if not fits or len({_order(f) for f in fits}) > 1:
                break
            used.append(fits[0])
            dates = dates.fillna(_parsed(left, fits[0]))
        longer[" or ".join(used)] = dates
    return longer


def _order(time_format: str) -> str:
    """The order of day, month and year, where the digits of a date do not show it."""
    order = "".join(re.findall("%([dmyY])", time_format))
    return order.lower() if "m" in order and order[0] != "Y" else ""


def _parsed(texts: pd.Series, time_format: str) -> pd.Series:
    return pd.to_datetime(texts, format=time_format, utc=True, errors="coerce").dt.as_unit("us")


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
    if not formats:
        # pandas guesses neither two-digit years nor every 12-hour clock.
        days = [
            f"{first}{mark}{second}{mark}{year}"
            for mark in "/.- "
            for first, second in (("%m", "%d"), ("%d", "%m"), ("%d", "%b"), ("%d", "%B"))
            for year in ("%y", "%Y")
        ]
        days += [
            "%y-%m-%d",
            "%y/%m/%d",
            "%y.%m.%d",
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%b %d, %Y",
            "%B %d, %Y",
        ]
        clocks = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p")
        ends = [f"{gap}{c}{zone}" for gap in (" ", ", ") for c in clocks for zone in ("", " %z")]
        others = [day + end for day in days for end in ("", *ends)]
        others += ["%d/%b/%Y:%H:%M:%S %z", "%a %b %d %H:%M:%S %z %Y", "%b %Y", "%B %Y"]
        formats = [f for f in others if _fits(example, f)]
    return list(dict.fromkeys(["ISO8601", *formats]))


def _fits(example: str, time_format: str) -> bool:
    try:
        return bool(time.strptime(example, time_format))
    except ValueError:
        return False


def _naive(dates: pd.Series) -> np.ndarray:
    return pd.DatetimeIndex(dates).tz_localize(None).to_numpy(copy=True)
