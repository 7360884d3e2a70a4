"""The highest entries of sparse rows, in time that follows the entries and not the catalogue."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from recjax import cores

_PRODUCTS = 2**21


def top_k(scores: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`ranking.top_k` among the entries above zero of a float32 matrix, `[n, k]` each."""
    if isinstance(scores, np.ndarray):
        scores = _contenders(scores, k)
    # Positive floats are ordered like their bits. The item's row below them settles ties.
    keys = np.zeros((scores.nnz + 1, 2), "<i4")
    keys[:-1, 0], keys[:-1, 1] = ~scores.indices, scores.data.view(np.int32)
    packed, start, end = keys.view("<i8")[:, 0], scores.indptr[:-1], scores.indptr[1:]
    long = end - start > k
    for first, last in zip(start[long].tolist(), end[long].tolist(), strict=True):
        packed[first:last].partition(-k)
    places = end[:, None] + np.arange(-k, 0)
    best = np.sort(packed[np.where(places >= start[:, None], places, -1)])[:, ::-1]
    values, items = (best >> 32).astype(np.int32).view(np.float32), ~best.astype(np.int32)
    return np.where(values > 0, values, -np.inf), np.where(values > 0, items, -1)


def _contenders(scores: np.ndarray, k: int) -> sp.csr_array:
    """The entries that reach the k-th highest of some groups' maxima, as the best k all do."""
    (height, width), groups = scores.shape, max(8 * k, 256)
    least = np.full((height, 1), np.finfo(np.float32).tiny)
    if width >= groups:
        maxima = scores[:, : width - width % groups].reshape(height, -1, groups).max(axis=1)
        least = np.maximum(least, np.partition(maxima, -k)[:, -k, None])
    cells = np.flatnonzero(scores >= least)
    offsets = np.searchsorted(cells, np.arange(height + 1) * width)
    return sp.csr_array((scores.ravel()[cells], cells % width, offsets), scores.shape)


def product(left: sp.csr_array, right: sp.csr_array) -> Any:
    """The product, which is dense if that is faster."""
    if 6 * np.diff(right.indptr)[left.indices].sum() < left.shape[0] * right.shape[1]:
        return left @ right
    terms, shape = right[left.indices], (left.shape[0], right.shape[1])
    if (left.data != 1).any():
        terms.data *= np.repeat(left.data, np.diff(terms.indptr))
    return sp.csr_array((terms.data, terms.indices, terms.indptr[left.indptr]), shape).toarray()


def dense(scores: Any) -> np.ndarray:
    """A `product` as an array."""
    return scores if isinstance(scores, np.ndarray) else scores.toarray()


def in_blocks(run: Callable[[slice], Any], costs: np.ndarray) -> list[np.ndarray]:
    """The arrays that `run` gives for all rows, in blocks of like cost and on every core."""
    results = cores.each(run, cores.blocks(costs, _PRODUCTS))
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
