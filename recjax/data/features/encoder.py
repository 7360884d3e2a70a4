"""Feature tables as sparse matrices. Each field fills its own columns, with about unit length."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax import limits
from recjax.data import columns
from recjax.data.features import cells
from recjax.data.features.fields import Field

_BUMPS = 10
_WIDTH = 1.2
_TEXT_LENGTH = 1.6
_MOST_TOKENS = 2**17
_MOST_AXES = 96


@dataclasses.dataclass(frozen=True, eq=False)
class Coder:
    """One field's columns: first the dense ones of a number or vector, then one for each token.

    Attributes:
        field: What it reads.
        tokens: The labels or words that have a column. Any other adds nothing.
        weights: Each token's weight; for a word, its inverse document frequency.
        basis: For a number, its quantiles. For a vector, the mean and then the principal axes.
    """

    field: Field
    tokens: pd.Index
    weights: np.ndarray
    basis: np.ndarray

    @classmethod
    def fit(cls, field: Field, frame: pd.DataFrame) -> "Coder":
        tokens, numbers = _parsed(field, frame)
        counts = _distinct(tokens).value_counts().sort_index()
        counts = counts[counts >= (2 if field.type == "number" else 1)]
        counts = counts.nlargest(_MOST_TOKENS).sort_index()
        weights = np.log1p(len(frame) / counts.to_numpy(float))
        if field.type != "text":
            weights[:] = (max(len(tokens), 1) / max(tokens.index.nunique(), 1)) ** -0.5
        basis = _axes(numbers) if field.type == "vector" else _quantiles(numbers)
        return cls(field, pd.Index(counts.index, dtype=str), weights.astype(np.float32), basis)

    @property
    def size(self) -> int:
        return self._num_dense + len(self.tokens)

    def encode(self, frame: pd.DataFrame) -> sp.csr_array:
        """`[len(frame), size]`. A row is empty if its value is missing or new."""
        size = self.basis.shape[-1] if self.field.type == "vector" else None
        tokens, numbers = _parsed(self.field, frame, size)
        if self.field.type == "list":
            # A later table may separate its values otherwise than the training table did.
            new = ~tokens.isin(self.tokens)
            parts = cells.members(tokens[new], ",;")
            tokens = pd.concat([tokens[~new], parts.set_axis(tokens.index[new][parts.index])])
        tokens = _distinct(tokens)
        row = tokens.index.to_numpy(np.int32)
        column = self.tokens.get_indexer(pd.Index(tokens, dtype=str))
        # A new token is as rare as any, and takes its part of the length away from the known ones.
        weights = np.append(self.weights, self.weights.max(initial=1e-3))[column]
        length = np.sqrt(np.bincount(row, weights**2))[row]
        # How many values a list has is information too, so only a long one is scaled down.
        weights *= _TEXT_LENGTH / length if self.field.type == "text" else np.minimum(2 / length, 1)
        row, column, weights = (x[column >= 0] for x in (row, column, weights))
        weights = weights * (0.5 if self._num_dense else 1)
        sparse = sp.coo_array((weights, (row, column)), (len(frame), len(self.tokens)))
        dense = np.zeros((len(frame), 0), np.float32)
        if self._num_dense and self.field.type == "vector":
            centred = np.nan_to_num(numbers - self.basis[0])
            dense = centred @ self.basis[1:].T
        elif self._num_dense:
            dense = _bumps(numbers, self.basis)
        return sp.hstack([sp.coo_array(dense), sparse], "csr", np.float32)

    @property
    def _num_dense(self) -> int:
        return max(len(self.basis) - (self.field.type == "vector"), 0)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """The coders of one table's fields, whose columns lie side by side.

    Attributes:
        fields: All fields of the training table.
        coders: One for each field that is used.
    """

    fields: tuple[Field, ...] = ()
    coders: tuple[Coder, ...] = ()

    @classmethod
    def fit(cls, fields: tuple[Field, ...], frame: pd.DataFrame) -> "Encoder":
        """Learns from these rows alone. A field that has nothing to learn from is left out."""
        used = [field for field in fields if field.type not in ("ignore", "id")]
        coders = [
            Coder.fit(field, part) for field in used if (part := _columns(field, frame)) is not None
        ]
        return cls(fields, tuple(coder for coder in coders if coder.size))

    @property
    def size(self) -> int:
        return sum(coder.size for coder in self.coders)

    @property
    def names(self) -> list[str]:
        return [coder.field.name for coder in self.coders]

    def owners(self) -> np.ndarray:
        """The number of the field that each column belongs to."""
        return np.repeat(np.arange(len(self.coders)), [coder.size for coder in self.coders])

    def absent(self, frame: pd.DataFrame) -> list[str]:
        """The fields whose columns a table lacks."""
        return [c.field.name for c in self.coders if _columns(c.field, frame) is None]

    def unknown(self, frame: pd.DataFrame) -> list[Any]:
        """The columns of a table that the training table did not have."""
        known = {columns.plain(name) for field in self.fields for name in field.columns}
        return [name for name in frame if columns.plain(name) not in known]

    def encode(self, frame: pd.DataFrame) -> sp.csr_array:
        """`[len(frame), size]`. An absent column counts as missing values."""
        # A number has at least three entries, and a vector one for each axis.
        entries = sum(
            c.size if c.field.type == "vector" else min(len(c.basis), 3) for c in self.coders
        )
        advice = "Give some columns the type ignore in feature_types."
        limits.check_memory(8 * entries * len(frame), "The encoded features", advice)
        parts = [sp.csr_array((len(frame), 0), dtype=np.float32)]
        for coder in self.coders:
            part = _columns(coder.field, frame)
            empty = sp.csr_array((len(frame), coder.size), dtype=np.float32)
            parts.append(empty if part is None else coder.encode(part))
        return sp.hstack(parts, "csr", np.float32)


def _columns(field: Field, frame: pd.DataFrame) -> pd.DataFrame | None:
    """A field's columns, found in any letter case."""
    if all(name in frame for name in field.columns):
        return frame[list(field.columns)]
    names: dict[Any, Any] = {columns.plain(name): name for name in frame}
    found = [name if name in frame else names.get(columns.plain(name)) for name in field.columns]
    return None if None in found else frame[found]


def _parsed(
    field: Field, frame: pd.DataFrame, size: int | None = None
) -> tuple[pd.Series, np.ndarray]:
    """A field's tokens, under the positions of their rows, and its numbers."""
    column = frame.iloc[:, 0]
    tokens, numbers = cells.texts(column.iloc[:0]), np.zeros(0)
    match field.type:
        case "category":
            tokens = cells.labels(column)
        case "list":
            tokens = cells.members(column, field.separators)
        case "text":
            tokens = cells.words(column)
        case "vector":
            numbers = cells.vectors(frame, size)
        case "date":
            numbers = cells.dates(column, field.day_first)
        case "year":
            numbers = cells.years(column)
        case _:
            numbers = cells.numbers(column, field.decimal_comma)
            # Whole numbers may be codes, whose neighbours have nothing in common with them.
            tokens = cells.labels(pd.Series(numbers).where(numbers % 1 == 0))
    return tokens, numbers


def _distinct(tokens: pd.Series) -> pd.Series:
    """Each token once for each row."""
    keys = tokens.index.to_numpy(np.int64) << 32 | pd.factorize(tokens)[0]
    return tokens[~pd.Index(keys).duplicated()]


def _quantiles(numbers: np.ndarray) -> np.ndarray:
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers):
        return numbers
    count = int(np.clip(np.sqrt(len(numbers)), 2, _BUMPS))
    return np.unique(np.quantile(numbers, np.linspace(0, 1, count)))


def _bumps(numbers: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """A Gaussian around each number's place among the quantiles, so scale and outliers are moot."""
    steps = np.arange(len(quantiles), dtype=np.float32)
    place = np.interp(numbers, quantiles, steps).astype(np.float32)
    bumps = np.exp(-np.square((place[:, None] - steps) / _WIDTH))
    bumps /= np.sqrt(np.vecdot(bumps, bumps))[:, None]
    return np.where((bumps > 0.01) & ~np.isnan(numbers)[:, None], bumps, 0)


def _axes(vectors: np.ndarray) -> np.ndarray:
    """The mean, then the leading principal axes, scaled so that the variances add up to one."""
    vectors = vectors[~np.isnan(vectors).all(axis=1)]
    if not len(vectors):
        return vectors
    mean = np.nansum(vectors, axis=0, dtype=float) / np.maximum((~np.isnan(vectors)).sum(axis=0), 1)
    step = max(len(vectors) // 50_000, vectors.size // 2**26) + 1
    centred = np.nan_to_num(vectors[::step] - mean)
    # Power iterations find a space around the axes in time that is linear in the vectors' length.
    span = np.random.default_rng(0).standard_normal((len(mean), min(len(mean), 2 * _MOST_AXES)))
    for _ in range(3):
        span = np.linalg.qr(centred.T @ (centred @ span))[0]
    centred = centred @ span
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variances > 1e-9 * variances[-1])[::-1][:_MOST_AXES]
    scale = np.sqrt(variances[kept].sum())
    return np.vstack([mean, (span @ axes[:, kept]).T / scale]).astype(np.float32)
