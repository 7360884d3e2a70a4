"""The encoded features of a model's users or items."""

import dataclasses
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp

from recjax.data.features.encoder import Encoder
from recjax.errors import RecjaxError


@dataclasses.dataclass(frozen=True, eq=False)
class Content:
    """A row for each id of a vocabulary.

    Attributes:
        encoder: What the columns mean. It was fitted on the ids that have training events.
        matrix: The features. The row of an id without any is empty.
        trained: Each id's row in the model's table of id vectors, or -1 if it has none.
    """

    encoder: Encoder
    matrix: sp.csr_array
    trained: np.ndarray

    def __len__(self) -> int:
        return len(self.trained)

    @property
    def usable(self) -> np.ndarray:
        """Which ids have a trained vector, or a feature value that the encoder knows."""
        return (self.trained >= 0) | self.described

    @property
    def described(self) -> np.ndarray:
        """Which ids have such a value."""
        return np.diff(self.matrix.indptr) > 0

    def trained_on(self, rows: np.ndarray) -> "Content":
        """With an id vector for these rows alone."""
        trained = np.full(len(self), -1)
        trained[rows] = self.trained[rows]
        return Content(self.encoder, self.matrix, trained)

    def take(self, rows: np.ndarray) -> "Content":
        """The content of some rows. The row -1 gives that of an unknown id."""
        known = np.flatnonzero(rows >= 0)
        matrix = _placed(self.matrix[rows[known]], known, len(rows))
        trained = np.full(len(rows), -1)
        trained[known] = self.trained[rows[known]]
        return Content(self.encoder, matrix, trained)

    def grown(self, size: int) -> "Content":
        """With empty rows added, up to `size`."""
        matrix = _placed(self.matrix, np.arange(len(self)), size)
        trained = np.pad(self.trained, (0, size - len(self)), constant_values=-1)
        return Content(self.encoder, matrix, trained)

    def updated(self, rows: np.ndarray, frame: pd.DataFrame) -> "Content":
        """With the fields that `frame` has, set at these distinct rows. The others stay."""
        absent = self._absent(frame)
        order = np.argsort(rows)
        new = _placed(self.encoder.encode(frame)[order], rows[order], len(self))
        given = np.zeros(len(self), bool)
        given[rows] = True
        old = self.without(given, ~np.isin(self.encoder.names, absent)).matrix
        return Content(self.encoder, old + new, self.trained)

    def without(self, rows: np.ndarray, fields: np.ndarray) -> "Content":
        """With the fields of one mask missing in the rows of another."""
        matrix = self.matrix.copy()
        in_rows = np.repeat(rows, np.diff(matrix.indptr))
        matrix.data[in_rows & fields[self.encoder.owners()[matrix.indices]]] = 0
        matrix.eliminate_zeros()
        return Content(self.encoder, matrix, self.trained)

    def _absent(self, frame: pd.DataFrame) -> list[str]:
        """The fields that a table lacks. Beside unknown columns, that may be a misspelling."""
        absent, unknown = self.encoder.absent(frame), self.encoder.unknown(frame)
        message = f"The {frame.index.name} features lack {absent}, and have the columns {unknown}"
        if len(absent) == len(self.encoder.coders) and unknown:
            raise RecjaxError(f"{message}. Name them as in training.")
        if absent and unknown:
            warnings.warn(f"{message}, which the model does not know.", stacklevel=2)
        return absent


def _placed(matrix: sp.csr_array, rows: np.ndarray, size: int) -> sp.csr_array:
    """A matrix of `size` rows that has those of `matrix` at the ascending `rows`."""
    offsets = np.zeros(size + 1, matrix.indptr.dtype)
    offsets[rows + 1] = np.diff(matrix.indptr)
    entries = (matrix.data, matrix.indices, np.cumsum(offsets, dtype=offsets.dtype))
    return sp.csr_array(entries, shape=(size, matrix.shape[1]))
