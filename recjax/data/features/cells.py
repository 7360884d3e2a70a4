"""What the cells of a feature column hold. Each reader takes a column of any dtype."""

import contextlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recjax.data import values
from recjax.data.ids import MISSING, as_text
from recjax.errors import RecjaxError

NUMBER = r"[-+\x{2212}]?(\d[\d.,' ]*|\.\d+)([eE][-+]?\d+)?"
YEAR = r"\((?P<year>1[5-9]\d\d|20\d\d)[-\x{2013}\d ]*\)$"
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
"""Scripts that put no spaces between words."""
BRACKETS = r"^[\[{(]\s*|\s*[\]})]$"
_EMPTY = (*MISSING, "-", "?", "<na>", "nat", "[]", "{}")
_LONGEST_TEXT = 600
_LAST_SHORT_YEAR = 2035
_SEQUENCES = (list, tuple, set, frozenset, np.ndarray)


def is_nested(column: pd.Series) -> bool:
    """Whether any cell is a list or an array."""
    kind = getattr(column.dtype, "pyarrow_dtype", None)
    if kind is not None:
        return pa.types.is_nested(kind) and hasattr(kind, "value_type")
    return column.dtype == object and any(isinstance(cell, _SEQUENCES) for cell in column)


def texts(column: pd.Series) -> pd.Series:
    """The cells that are not empty, as text in one case and spelling, under their positions."""
    column = column.reset_index(drop=True).dropna()
    if is_nested(column):
        column = column.astype(object).map(_joined)
    elif not pd.api.types.is_string_dtype(column):
        column = column.astype(object).map(as_text)
    cells = pa.array(column.astype("string[pyarrow]"), pa.large_string())
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
    found = pd.Series(pd.arrays.ArrowExtensionArray(cells), column.index)
    return found[~found.isin(_EMPTY)]


def _joined(cell: object) -> str:
    if not isinstance(cell, _SEQUENCES):
        return as_text(cell)
    return "|".join(sorted(map(as_text, cell)) if isinstance(cell, set) else map(as_text, cell))


def labels(column: pd.Series) -> pd.Series:
    """A label for each cell. `7`, `7.0` and a spreadsheet's `007` are one, as are true and 1."""
    return _label(texts(column))


def members(column: pd.Series, separators: str) -> pd.Series:
    """The labels in each cell's list. A list in brackets may also be separated by commas."""
    cells = texts(column)
    bracketed = cells.str.fullmatch(r"\[.*\]|\{.*\}")
    inner = cells.str.replace(BRACKETS, "", regex=True).str.replace(r",|' +'", "|", regex=True)
    parts = _split(cells.mask(bracketed, inner), f"[|{separators}]").str.strip(" '\"")
    return _label(parts[~parts.isin(_EMPTY)])


def words(column: pd.Series) -> pd.Series:
    """The words that each cell begins with. In a script without spaces, each character is one."""
    spaced = (
        texts(column).str.slice(0, _LONGEST_TEXT).str.replace(f"({UNSPACED})", r" \1 ", regex=True)
    )
    parts = _split(spaced, r"[^\p{L}\p{N}\p{M}]+")
    return parts[parts != ""]


def _label(cells: pd.Series) -> pd.Series:
    cells = cells.str.replace(r"(.)\.$", r"\1", regex=True).replace({"true": "1", "false": "0"})
    return cells.str.replace(r"^0*(\d+)(\.0+)?$", r"\1", regex=True)


def _split(cells: pd.Series, pattern: str) -> pd.Series:
    lists = pc.split_pattern_regex(pa.array(cells, pa.large_string()), pattern)
    owner = cells.index[pc.list_parent_indices(lists).to_numpy()]
    return pd.Series(pd.arrays.ArrowExtensionArray(pc.list_flatten(lists)), owner)


def numbers(column: pd.Series, decimal_comma: bool = False) -> np.ndarray:
    """Each cell's number, without a currency, percent sign or common unit; NaN if it holds none."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf" or (pd.api.types.is_string_dtype(column) and not decimal_comma):
        with contextlib.suppress(ValueError):
            found = column.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
            return np.where(np.isfinite(found), found, np.nan)
    cells = texts(column).str.replace(r"\s*[\p{Sc}%]\s*", "", regex=True)
    measured = cells[cells.str.fullmatch(rf"{NUMBER} ?\p{{L}}{{1,7}}")]
    if measured.str.replace(f"^{NUMBER} ?", "", regex=True).nunique() == 1:
        cells = cells.str.replace(r" ?\p{L}+$", "", regex=True)
    cells = cells[cells.str.fullmatch(NUMBER)]
    # One more cell settles what `1.250` means, which a table of one row cannot show.
    hinted = pd.concat([cells, pd.Series(["0,5"] * decimal_comma, dtype=cells.dtype)])
    found = np.full(len(column), np.nan)
    found[cells.index] = values.numbers(hinted, "", lenient=True)[: len(cells)]
    return found


def years(column: pd.Series) -> np.ndarray:
    """The year in brackets that ends a title; NaN if there is none."""
    cells, found = texts(column), np.full(len(column), np.nan)
    year = pc.struct_field(pc.extract_regex(pa.array(cells, pa.large_string()), YEAR), "year")
    found[cells.index] = pc.cast(year, pa.float64()).to_numpy(zero_copy_only=False)
    return found


def dates(column: pd.Series, day_first: bool) -> np.ndarray:
    """Each cell's date in years, such as 1995.5; NaN if it holds none."""
    column = column.reset_index(drop=True)
    found, short = np.full(len(column), np.nan), np.zeros(0, int)
    if column.dtype.kind != "M":
        cells = texts(column).astype(object).str.upper()
        # Told that the day is first, pandas would read 2020-01-02 as the first of February.
        leading_year = cells.str.match(r"\d{4}")
        parts = [
            pd.to_datetime(part, format="mixed", dayfirst=first, utc=True, errors="coerce")
            for part, first in ((cells[leading_year], False), (cells[~leading_year], day_first))
        ]
        column, short = pd.concat(parts), cells.index[~cells.str.contains(r"\d{4}")].to_numpy()
    moments = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
    found[column.index] = moments.year + (moments.day_of_year - 1) / 366
    # A year of two digits is a past one, such as that of a birth.
    found[short] -= 100 * (found[short] > _LAST_SHORT_YEAR)
    return found


def vectors(frame: pd.DataFrame, size: int | None = None) -> np.ndarray:
    """A row of numbers for each row, from several columns or one of lists. NaN where empty.

    Args:
        frame: The columns, indexed by id.
        size: The length that every vector must have; by default the commonest one.
    """
    if frame.shape[1] > 1:
        return np.column_stack([numbers(frame[name]).astype(np.float32) for name in frame])
    column = frame.iloc[:, 0]
    if is_nested(column):
        rows = np.flatnonzero(column.notna())
        lists = [np.ravel(np.asarray(cell)) for cell in column.iloc[rows].to_numpy()]
        sizes = np.array([len(cell) for cell in lists], int)
        flat = pd.Series(np.concatenate([np.zeros(0, np.float32), *lists]))
    else:
        flat = _split(texts(column).str.replace(BRACKETS, "", regex=True), r"[\s,;|]+")
        rows, sizes = np.unique(flat.index, return_counts=True)
    rows, sizes = rows[sizes > 0], sizes[sizes > 0]
    size = size or int(np.bincount(sizes, minlength=1).argmax())
    where = f"Column {column.name!r} of the {column.index.name} features"
    if (sizes != size).any():
        wrong = int((sizes != size).argmax())
        raise RecjaxError(
            f"{where} has {sizes[wrong]} numbers for the id {column.index.tolist()[rows[wrong]]!r},"
            f" and its vectors have {size}. If they are lists of labels, say so in feature_types."
        )
    found = np.full((len(column), size), np.nan, np.float32)
    try:
        found[rows] = (
            flat.astype("float32[pyarrow]").to_numpy("f", na_value=np.nan).reshape(len(rows), size)
        )
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise RecjaxError(f"{where} has a vector that is not all numbers: {error}.") from error
    return np.where(np.isfinite(found), found, np.nan)
