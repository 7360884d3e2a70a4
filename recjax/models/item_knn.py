"""Item-to-item neighbours by the cosine."""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from recjax import limits, sparse_ranking
from recjax.data.feedback import pattern
from recjax.data.training_set import TrainingSet
from recjax.errors import check_real, check_whole
from recjax.models.interface import Neighbours
from recjax.models.settings import Space
from recjax.training import Monitor, Params, Trained

_FLOOR = 2.0**-80  # so far below any cosine that adding it changes none


@dataclasses.dataclass(frozen=True)
class ItemKNN:
    """Scores an item by the sum of its cosines with the user's likes (Deshpande and Karypis 2004).

    Weights and repeats add nothing. Items that neighbour none of the likes follow by popularity.

    Attributes:
        neighbours: How many of its most similar items each like gives a score to.
        shrinkage: What is added to the cosine's denominator, so that rare items match less easily.
            By default it grows as the log gets sparser.
    """

    reads_likes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = {"neighbours": (5, 1000), "shrinkage": (0.1, 300.0)}

    neighbours: int = 40
    shrinkage: float | None = None

    def __post_init__(self) -> None:
        check_whole("neighbours", self.neighbours, least=1, most=10_000)
        if self.shrinkage is not None:
            check_real("shrinkage", self.shrinkage, zero=True, below=1e9)

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        likes = pattern(data.feedback.likes).astype(np.float32)
        fans, counts = likes.T.tocsr(), data.feedback.item_counts()
        lengths = np.sqrt(np.maximum(counts, 1), dtype=np.float32)
        k, items = min(self.neighbours, len(counts)), np.arange(len(counts), dtype=np.int32)
        limits.check_memory(16 * k * len(items), "The neighbours", "Lower neighbours.")
        density = likes.nnz / likes.shape[0] / likes.shape[1]
        shrinkage = min(0.7 * density**-0.5, 30) if self.shrinkage is None else self.shrinkage

        def nearest(part: slice) -> tuple[np.ndarray, np.ndarray]:
            common = sparse_ranking.product(fans[part], likes)
            if isinstance(common, np.ndarray):
                common /= np.outer(lengths[part], lengths) + np.float32(shrinkage)
                np.fill_diagonal(common[:, part], 0)
            else:
                sizes = np.diff(common.indptr)
                both = np.repeat(lengths[part], sizes) * lengths.take(common.indices)
                common.data /= both + np.float32(shrinkage)
                common.data[common.indices == np.repeat(items[part], sizes)] = 0
            return sparse_ranking.top_k(common, k)

        costs = fans @ np.diff(likes.indptr).astype(float) + k
        cosines, neighbours = sparse_ranking.in_blocks(nearest, costs)
        found = neighbours >= 0
        entries = (cosines[found], neighbours[found], np.append(0, np.cumsum(found.sum(axis=1))))
        floor = (counts + 1).astype(np.float32) * np.float32(_FLOOR)
        return Trained(Params({}, packed(sp.csr_array(entries, (len(counts),) * 2), floor)), [])

    def user_vectors(self, params: Params) -> Neighbours:
        return unpacked(params.dense)

    neighbour_vectors = user_vectors


def packed(weights: sp.csr_array, floor: np.ndarray) -> dict[str, np.ndarray]:
    """Sparse `Neighbours` as arrays to store."""
    arrays = (weights.data, weights.indices, weights.indptr, floor)
    return dict(zip(("cosines", "neighbours", "offsets", "floor"), arrays, strict=True))


def unpacked(dense: dict[str, np.ndarray]) -> Neighbours:
    size = len(dense["floor"])
    offsets = dense["offsets"].astype(sp.get_index_dtype(maxval=dense["offsets"][-1]))
    neighbours = dense["neighbours"].astype(offsets.dtype, copy=False)
    weights = sp.csr_array((dense["cosines"], neighbours, offsets), (size, size))
    weights.check_format()
    return Neighbours(weights, dense["floor"])
