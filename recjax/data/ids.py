"""Raw ids and the rows that stand for them."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recjax import cores
from recjax.errors import RecjaxError

_WHOLE = r"^(0|-?[1-9][0-9]*)(\.0+)?$"
_FEW = 1000  # ids, as in a request, for which setting up a hash table is most of the work
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n")
"""How exports spell an empty cell, in lower case."""


def as_text(value: Any) -> str:
    """An id as text, with `17850.0` spelled like `17850`."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_ids(values: Any) -> pd.Index:
    """One id or a collection of them as an index, without passing any through a float."""
    if isinstance(values, pd.Index):
        return values
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = values.to_pylist()
    if hasattr(values, "__array__"):
        if np.ndim(values) > 1:
            raise RecjaxError(f"Expected a list of ids, not a table of shape {np.shape(values)}.")
        return pd.Index(np.atleast_1d(values))
    values = list(values)
    if all(isinstance(value, int | np.integer) and abs(int(value)) < 2**63 for value in values):
        return pd.Index(np.array(values, np.int64))
    if all(isinstance(value, str) for value in values):
        return pd.Index(values, dtype=str)
    return pd.Index(values, dtype=object, tupleize_cols=False)


def factorized(column: pd.Series | pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Each cell's place among the distinct values, -1 if it is empty, and those values."""
    cells = pd.Series(column, dtype=column.dtype, copy=False)
    # The time goes into waiting for memory, which several cores do at once.
    size = max(len(cells) // min(cores.COUNT, 4) + 1, 2**20)
    parts = [cells.iloc[start : start + size] for start in range(0, len(cells) or 1, size)]
    codes, found = zip(*cores.each(pd.factorize, parts), strict=True)
    if len(parts) == 1:
        return codes[0], found[0]
    # Joined as indexes, objects would get a common type, and 2^53 + 1 that of 7.0.
    places, distinct = pd.factorize(pd.concat([pd.Series(f, dtype=f.dtype) for f in found]))
    places = np.split(places.astype(np.int32), np.cumsum([len(values) for values in found]))
    joined = [np.append(own, np.int32(-1))[part] for own, part in zip(places, codes, strict=False)]
    return np.concatenate(joined), distinct


def _whole_numbers(ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Which texts are plain whole numbers that fit 64 bits, and their values (else 0)."""
    texts = pa.array(ids, pa.string())
    digits = pc.replace_substring_regex(texts, r"\.0+$", "")
    unsigned = pc.utf8_ltrim(digits, "-")
    length, small = pc.utf8_length(unsigned), pc.less_equal(unsigned, str(2**63 - 1))
    fits = pc.or_(pc.less(length, 19), pc.and_(pc.equal(length, 19), small))
    whole = pc.and_(pc.match_substring_regex(texts, _WHOLE), fits)
    values = pc.cast(pc.if_else(whole, digits, "0"), pa.int64())
    return whole.to_numpy(zero_copy_only=False), values.to_numpy()


class Vocabulary:
    """Distinct ids, integers or text. An id's position is its row in every table."""

    def __init__(self, ids: Any) -> None:
        self.ids = ids if isinstance(ids, pd.Index) else pd.Index(ids)

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def is_text(self) -> bool:
        return self.ids.dtype.kind not in "iu"

    @functools.cached_property
    def _as_texts(self) -> pd.Index:
        return _texts(self.ids)

    @classmethod
    def encode(
        cls, column: pd.Series | pd.Index, *, from_text: bool
    ) -> tuple["Vocabulary", np.ndarray]:
        """The sorted ids of a column, and each cell's row (-1 where the cell is empty).

        Sorting makes rows, and so fitted models, independent of the order of the input.

        Args:
            column: The ids.
            from_text: Whether the source has no types of its own, so that `7` means a number.
        """
        if column.dtype == np.int64 and len(column) < _FEW:
            distinct, rows = np.unique(column.to_numpy(), return_inverse=True)
            return cls(distinct), rows.astype(np.int32)
        codes, distinct = factorized(column)
        distinct = pd.Index(np.asarray(distinct)) if distinct.dtype == "category" else distinct
        values, present = _typed(distinct, from_text)
        rows = np.full(len(distinct) + 1, -1, np.int32)
        rows[:-1][present], ids = pd.factorize(values[present], sort=True)
        return cls(ids), rows[codes]

    def rows(self, values: Any) -> np.ndarray:
        """The rows of ids that arrive later, matched in this vocabulary's type; -1 if unknown."""
        # A server asks for one known id at a time, which is not worth an index of its own.
        one = values[0] if isinstance(values, list | tuple) and len(values) == 1 else values
        if isinstance(one, str if self.is_text else (int, np.integer)):
            with contextlib.suppress(KeyError, OverflowError):
                return np.array([self.ids.get_loc(one)])
        ids = as_ids(values)
        if ids.dtype == self.ids.dtype != object:
            return self.ids.get_indexer(ids)
        texts = _texts(ids)
        if self.is_text:
            return self._as_texts.get_indexer(texts)
        whole, numbers = _whole_numbers(texts)
        return np.where(whole, self.ids.get_indexer(numbers), -1)

    def match(self, values: Any) -> tuple[pd.Index, np.ndarray]:
        """The ids, in this vocabulary's type where they have such a spelling, and their rows."""
        ids = as_ids(values)
        rows = self.rows(ids)
        if ids.dtype == self.ids.dtype != object:
            return ids, rows
        if (rows >= 0).all():
            return self.ids[rows], rows
        spelled = np.where(rows >= 0, self.ids[rows].astype(object), self._retyped(ids))
        return as_ids(spelled.tolist()), rows

    def _retyped(self, ids: pd.Index) -> np.ndarray:
        """Ids as objects of this vocabulary's type. Text that is no number stays text."""
        texts = _texts(ids)
        whole, numbers = _whole_numbers(texts)
        numbered = not pd.api.types.is_string_dtype(self.ids)
        return np.where(whole & numbered, numbers.astype(object), texts.to_numpy(object))

    def extended(self, other: "Vocabulary") -> tuple["Vocabulary", np.ndarray]:
        """This vocabulary with the new ids of `other` after its own, and the rows of `other`."""
        rows = self.rows(other.ids)
        new = other.ids[rows < 0]
        if not len(new):
            return self, rows
        joined = Vocabulary(self.ids.append(as_ids(self._retyped(new).tolist()).unique()))
        return joined, joined.rows(other.ids)


def _texts(ids: pd.Index) -> pd.Index:
    if pd.api.types.is_string_dtype(ids) and not ids.hasnans:
        return ids.astype(str)
    return pd.Index([as_text(value) for value in ids.tolist()], dtype=str)


def _typed(distinct: pd.Index, from_text: bool) -> tuple[pd.Index, np.ndarray]:
    """Distinct cells as int64 or as text, and which of them hold an id."""
    if distinct.dtype.kind in "iu" and (distinct <= 2**63 - 1).all():
        return pd.Index(distinct.to_numpy(np.int64)), np.ones(len(distinct), bool)
    texts = _texts(distinct)
    present = np.asarray(texts != "")
    if from_text or not pd.api.types.is_string_dtype(distinct):
        whole, numbers = _whole_numbers(texts)
        # `NA` among numbers is an empty cell. Among other text it may well be an id.
        missing = texts.str.lower().isin(MISSING)
        if (whole | missing).all() and whole.any():
            return pd.Index(numbers), whole
    return texts, present
