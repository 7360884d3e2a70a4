"""A linear item-to-item model with a closed form."""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.linalg

from recjax import sparse_ranking
from recjax.data.feedback import pattern
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real, check_whole
from recjax.models.interface import Neighbours
from recjax.models.settings import Space, check_square_fits
from recjax.training import Monitor, Params, Trained

_BLOCK = 512


@dataclasses.dataclass(frozen=True)
class EASE:
    """Predicts each item's likes from those of all other items by ridge regression (Steck 2019).

    Weights and repeats add nothing. Memory grows with the square of the catalogue, time with the
    cube.

    Attributes:
        regularization: The L2 strength. `None` lets the data decide.
        max_items: The largest catalogue that it accepts. The matrix takes 4 bytes a pair.
    """

    reads_likes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = {"regularization": (3.0, 30_000.0)}

    regularization: float | None = None
    max_items: int = 30_000

    def __post_init__(self) -> None:
        if self.regularization is not None:
            check_real("regularization", self.regularization, below=1e12)
        check_whole("max_items", self.max_items, least=1, most=46_000)

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        size = data.events.num_items
        check_square_fits("EASE", size, self.max_items, "Use ItemKNN or WRMF, or raise max_items.")
        likes = pattern(data.feedback.likes).astype(np.float32)
        fans, gram = likes.T.tocsr(), np.empty((size, size), np.float32)

        def count(part: slice) -> list[np.ndarray]:
            gram[part] = sparse_ranking.dense(sparse_ranking.product(fans[part], likes))
            return []

        sparse_ranking.in_blocks(count, fans @ np.diff(likes.indptr).astype(float) + size)
        strength = self.regularization or 40 * (likes.nnz / size) ** 0.5
        gram.flat[:: size + 1] += strength
        weights = _inverse(gram)
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        return Trained(Params({}, {"weights": weights}), [])

    def user_vectors(self, params: Params) -> Neighbours:
        return Neighbours(params.dense["weights"])

    neighbour_vectors = user_vectors


def _inverse(gram: np.ndarray) -> np.ndarray:
    """The inverse of a positive definite matrix, in its own memory."""
    factor, failed = scipy.linalg.lapack.spotrf(gram.T, overwrite_a=True, clean=True)
    if failed:
        raise RecjaxError("EASE's matrix is singular in float32. Raise regularization.")
    lower = scipy.linalg.lapack.spotri(factor, overwrite_c=True)[0].T
    for start in range(0, len(lower), _BLOCK):
        rows = slice(start, start + _BLOCK)
        lower[rows, start:] += np.tril(lower[start:, rows], -1).T
    return lower
