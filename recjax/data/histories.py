"""What users liked at given moments, as rows of a sparse matrix."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from recjax import cores
from recjax.data import sorting
from recjax.data.feedback import entry_rows
from recjax.data.timeline import COLUMNS, Timeline, ranges


def rows_of(matrix: sp.csr_array, rows: np.ndarray) -> sp.csr_array:
    """`matrix[rows]`, in which the row -1 is empty."""
    start = matrix.indptr[rows]
    sizes = (matrix.indptr[rows + 1] - start) * (rows >= 0)
    places, offsets = ranges(start, sizes)[1], np.zeros(len(rows) + 1, matrix.indices.dtype)
    np.cumsum(sizes, out=offsets[1:])
    entries = (matrix.data[places], matrix.indices[places], offsets)
    return sp.csr_array(entries, (len(rows), matrix.shape[1]))


@dataclasses.dataclass(frozen=True)
class Histories:
    """Spans of one timeline. They may overlap, so their rows are built only when asked for.

    Attributes:
        timeline: The events.
        undone: Its `undone_at`, with 0 for any event that is no like of a known item.
        start: Where each span starts.
        end: Where each span ends.
        num_items: The size of the catalogue.
    """

    timeline: Timeline
    undone: np.ndarray
    start: np.ndarray
    end: np.ndarray
    num_items: int

    @classmethod
    def of(
        cls, likes: sp.csr_array, later: Timeline, users: np.ndarray, cuts: np.ndarray
    ) -> "Histories":
        """For each of `users`, their row of `likes` and their later events before its cut."""
        # As in training, a like wins against a dislike at the same time.
        later = later.take(sorting.order(later.user, later.time, later.liked))
        ones = np.ones(likes.nnz, bool)
        stored = (entry_rows(likes), likes.indices, ones, likes.data, np.zeros(likes.nnz))
        added = dataclasses.replace(later, time=np.arange(1, len(later) + 1))
        columns: Any = map(np.append, stored, (vars(added)[name] for name in COLUMNS))
        both = Timeline(*columns, "order")  # type: ignore[call-arg]
        both = both.take(sorting.order(both.user))
        undone = np.where((both.item >= 0) & both.liked, both.undone_at(), 0)
        return cls(
            both, undone, both.span(users)[0], likes.indptr[users + 1] + cuts, likes.shape[1]
        )

    def __getitem__(self, rows: np.ndarray) -> sp.csr_array:
        """The likes at the end of some spans, each with its net weight."""
        start, end = self.start[rows], self.end[rows]
        owner, places = ranges(start, end - start)
        items, shape = np.maximum(self.timeline.item[places], 0), (len(start), self.num_items)
        weights = self.timeline.weight[places] * (self.timeline.item[places] >= 0)
        # The imaginary part counts the events that still stand, so that one matrix sums both.
        values = weights + 1j * (self.undone[places] >= end[owner])
        offsets = np.append(0, np.cumsum(end - start))
        net = sp.csr_array((values.astype(np.complex64), items, offsets.astype(items.dtype)), shape)
        net.sum_duplicates()
        net.data = np.maximum(net.data.real, 0) * (net.data.imag > 0)
        net.eliminate_zeros()
        return net

    def parts(self) -> list[np.ndarray]:
        """The spans in groups of a few million events."""
        parts = cores.blocks(self.end - self.start + 64, 2**22)
        return [np.arange(part.start, part.stop) for part in parts]
