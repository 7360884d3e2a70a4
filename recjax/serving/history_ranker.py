"""Ranking for models whose score is a sum of item-to-item weights over a user's likes."""

import functools
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from recjax import sparse_ranking
from recjax.data.feedback import entry_rows
from recjax.data.timeline import ranges
from recjax.models.interface import Neighbours, Vectors
from recjax.serving.ranker import Ranker


def ranker_of(vectors: Vectors | Neighbours, histories: sp.csr_array | None) -> Ranker:
    """The ranker of what a model serves. Item-to-item weights are summed over `histories`."""
    if isinstance(vectors, Vectors):
        return Ranker(*vectors)
    kind = SparseRanker if sp.issparse(vectors.weights) else HistoryRanker
    return kind(histories, vectors)


class HistoryRanker(Ranker):
    """Its queries are rows of likes: a sparse matrix, or `Histories`."""

    def __init__(self, queries: Any, neighbours: Neighbours) -> None:
        self.weights, self._floor, self._power = neighbours
        super().__init__(queries, np.empty((self.weights.shape[1], 0), np.float32))

    def pair_scores(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(rows), np.float32)
        for part in np.array_split(np.arange(len(rows)), len(rows) // 2**13 + 1):
            likes = self._counted(rows[part])
            if likes.nnz:
                owner = entry_rows(likes)
                terms = self.weights[likes.indices, items[part][owner]] * likes.data
                scores[part] = np.bincount(owner, terms, len(part))
        return scores if self._floor is None else np.maximum(scores, self._floor[items])

    def factors(self, likes: sp.csr_array) -> np.ndarray:
        """The factor of each like in a sum."""
        values = np.ones(likes.nnz) if self._power is None else likes.data**self._power
        return values.astype(np.float32)

    def _counted(self, rows: np.ndarray) -> sp.csr_array:
        likes = self.queries[rows]
        likes.data = self.factors(likes)
        return likes

    def _checked(self, queries: Any) -> Any:
        return queries

    @functools.cached_property
    def _factors(self) -> None:
        return None

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        return self._counted(rows) @ self.weights


class SparseRanker(HistoryRanker):
    """For sparse weights above zero. Lists come from the neighbours of a user's likes alone."""

    def top_k(
        self,
        rows: np.ndarray,
        k: int,
        excluded: jax.Array,
        spans: np.ndarray,
        allowed: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        lists, weights, num_items = np.asarray(excluded), self._with_masks, len(self.items)
        order = self._by_floor
        if allowed is not None:
            entries = (np.zeros_like(weights.data), weights.indices, weights.indptr)
            weights, order = sp.csr_array(entries, weights.shape), order[allowed[order]]
            np.copyto(weights.data, self._with_masks.data, where=allowed[weights.indices])

        def run(part: slice) -> tuple[np.ndarray, np.ndarray]:
            (start, size), likes = spans[part].T, self.queries[rows[part]]
            # After a query's likes come its seen items, as columns beyond the catalogue.
            owner, places = ranges(start, size)
            place = np.argsort(np.append(entry_rows(likes), owner), kind="stable")
            values = np.append(self.factors(likes), np.ones(len(places), np.float32))
            columns = np.append(likes.indices, lists[places] + num_items)
            offsets = likes.indptr.copy()
            offsets[1:] += np.cumsum(size, dtype=offsets.dtype)
            entries = (values[place], columns[place], offsets)
            queries = sp.csr_array(entries, (len(size), 2 * num_items))
            scores = sparse_ranking.product(queries, weights)
            values, items = sparse_ranking.top_k(scores, k)
            if len(short := np.flatnonzero(items[:, -1] < 0)):
                fill = order[: k + size[short].max()]
                offsets = np.arange(len(short) + 1) * len(fill)
                fill = np.tile(fill, len(short))
                filled = sp.csr_array(scores[short]) + sp.csr_array(
                    (self._floor[fill], fill, offsets), (len(short), num_items)
                )
                values[short], items[short] = sparse_ranking.top_k(filled, k)
            return values, items

        width = self.weights.nnz // num_items + 1
        return sparse_ranking.in_blocks(run, (spans[:, 1] + 10.0) * width + k)

    @functools.cached_property
    def _with_masks(self) -> sp.csr_array:
        """The weights, then a row for each item that rules it out."""
        masks = sp.diags_array(np.full(len(self.items), -np.inf, np.float32), format="csr")
        return sp.vstack([self.weights, masks], "csr")

    @functools.cached_property
    def _by_floor(self) -> np.ndarray:
        return np.argsort(-self._floor, kind="stable").astype(np.int32)

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        scores = sparse_ranking.product(self._counted(rows), self.weights)
        return np.maximum(sparse_ranking.dense(scores), self._floor)
