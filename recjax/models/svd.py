"""The truncated singular value decomposition of the likes."""

import dataclasses
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg

from recjax import limits
from recjax.data.feedback import pattern
from recjax.data.training_set import TrainingSet
from recjax.errors import check_whole
from recjax.models.interface import Factorization
from recjax.models.settings import Space
from recjax.training import Monitor, Params, Trained

_RANKS = (1, 2, 4, 8, 12, 16, 24, 32, 64, 128)
_HIDDEN_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class SVD(Factorization):
    """The best approximation of rank `dim` to the 0/1 matrix of likes (Cremonesi et al. 2010).

    Weights and repeats add nothing.

    Attributes:
        dim: The rank. By default the one up to 128 that best recovers a hidden tenth of the likes.
    """

    reads_likes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = {"dim": (2, 256)}

    dim: int | None = None

    def __post_init__(self) -> None:
        if self.dim is not None:
            check_whole("dim", self.dim, least=1, most=4096)

    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        likes, rng = pattern(data.feedback.likes).astype(np.float32), np.random.default_rng(seed)
        limits.check_tables(sum(likes.shape) * min(self.dim or _RANKS[-1], *likes.shape))
        items = _axes(likes, self.dim or _best_rank(likes, rng), rng)
        return Trained(Params({"user": likes @ items, "item": items}, {}), [])

    def fold_in(
        self, params: Params, likes: sp.csr_array, before: sp.csr_array, vectors: np.ndarray
    ) -> np.ndarray:
        return pattern(likes).astype(np.float32) @ params.tables["item"]

    def terms(self, params: Params, likes: sp.csr_array) -> np.ndarray:
        return params.tables["item"][likes.indices]


def _axes(likes: sp.csr_array, dim: int, rng: np.random.Generator) -> np.ndarray:
    """The leading right singular vectors as columns; fewer than `dim` if the rank is lower."""
    if min(likes.shape) <= 2 * dim:
        _, values, axes = np.linalg.svd(likes.toarray(), full_matrices=False)
    else:
        start = rng.standard_normal(min(likes.shape), np.float32)
        _, values, axes = scipy.sparse.linalg.svds(
            likes, dim, v0=start, tol=0.03, return_singular_vectors="vh"
        )
    order = np.argsort(-values, kind="stable")[:dim]
    return np.ascontiguousarray(axes[order[values[order] > 1e-4 * values.max()]].T)


def _best_rank(likes: sp.csr_array, rng: np.random.Generator) -> int:
    """The rank that lists hidden likes highest, for a sample of the users."""
    hidden = rng.random(likes.nnz) < _HIDDEN_SHARE
    hidden[0] = False
    shown = sp.csr_array((likes.data * ~hidden, likes.indices, likes.indptr), likes.shape)
    items, hits = _axes(shown, _RANKS[-1], rng), np.zeros(len(_RANKS))
    sample = rng.permutation(likes.shape[0])[: max(2**25 // len(items), 500)]
    for rows in np.array_split(sample, min(len(sample) * len(items) // 2**21 + 1, len(sample))):
        users, targets = shown[rows] @ items, (likes[rows] - shown[rows]).nonzero()
        scores = np.where(shown[rows].toarray() > 0, np.float32(-np.inf), 0)
        for number, factors in enumerate(map(slice, (0, *_RANKS), _RANKS)):
            scores += users[:, factors] @ items[:, factors].T
            # Rounding errors are all that a full rank leaves, and they must not count.
            rivals = scores[targets[0]] > np.maximum(scores[targets], 0)[:, None] - 1e-4
            hits[number] += np.sum((scores[targets] > 1e-4) / (2 + rivals.sum(axis=1)))
    return _RANKS[int(np.argmax(hits))]
