"""What the cells of a rating or weight column mean."""

import numpy as np
import pandas as pd

from recjax.data.ids import MISSING, factorized
from recjax.errors import RecjaxError


def numbers(column: pd.Series, source: str, *, lenient: bool = False) -> np.ndarray:
    """A column as float64, NaN where a cell is empty. Text may be spelled as in any locale.

    If `lenient`, a cell that is no number counts as empty, and `1,200` as twelve hundred.
    """
    # Through its text, a float32 0.7 stays 0.7 and does not fall below that threshold.
    if column.dtype.kind in "biu" or (column.dtype.kind == "f" and column.dtype.itemsize == 8):
        values = column.astype("Float64").to_numpy(np.float64, copy=True, na_value=np.nan)
    else:
        codes, texts = distinct_texts(column)
        values = np.append(_parse_numbers(texts, column, codes, source, lenient), np.nan)[codes]
    if lenient:
        return np.where(np.isinf(values), np.nan, values)
    refuse(np.isinf(values), column, source, "is not a finite number")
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
        refuse(spread(grouped[","].to_numpy(bool), codes), column, source, problem)
    values = pd.to_numeric(texts.str.replace(",", ".").astype(object), errors="coerce")
    if not lenient:
        refuse(spread(values.isna().to_numpy(), codes), column, source, "is not a number")
    return values.to_numpy(np.float64)


def distinct_texts(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place (-1 if empty) among the distinct texts, so that each is parsed once."""
    codes, distinct = factorized(column)
    if distinct.dtype.kind == "f":
        distinct = np.asarray(distinct).astype(str)
    texts = pd.Series(distinct).astype("string[pyarrow]").str.strip()
    present = ~texts.str.lower().isin(MISSING).to_numpy(bool)
    places = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).astype(np.int32)
    return codes if present.all() else places[codes], texts[present].reset_index(drop=True)


def spread(flags: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The flag of each cell, from those of the distinct texts."""
    return np.append(flags, False)[codes]


def refuse(bad: np.ndarray, column: pd.Series, source: str, problem: str) -> None:
    """Raises an error that names the first bad cell, if there is one."""
    if bad.any():
        first = int(bad.argmax())
        cell = column.iloc[first]
        shown = "the cell" if pd.isna(cell) else repr(str(cell))
        raise RecjaxError(
            f"{source}, row {column.index[first]}, column {column.name!r}: {shown} {problem}."
        )
