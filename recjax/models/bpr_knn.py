"""Item-to-item weights that are learned by Bayesian personalised ranking."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from recjax import losses, scorers
from recjax.data.feedback import pattern
from recjax.data.training_set import TrainingSet
from recjax.errors import RecjaxError, check_real
from recjax.indexing import below, take, take_rows
from recjax.models.interface import Factorization, Neighbours, Vectors
from recjax.models.pairwise import Scoring
from recjax.models.pairwise_model import PairwiseModel
from recjax.models.settings import check_square_fits
from recjax.models.spectral import warm_start
from recjax.seen import ItemSets
from recjax.training import Params

_DENSE_BY_DEFAULT = 10_000
_MOST_DENSE = 30_000
_READ = 32
_DENSE_STRENGTH = 0.2  # a like's term is one number here, and `dim` products in BPR
_READ_TO_SAMPLE = 8


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sums:
    """What both forms share: a score is a sum over the user's other likes.

    Attributes:
        likes: Each user's likes, once each.
        normalization: The sum is divided by their number to this power.
    """

    likes: ItemSets
    normalization: float

    def history(self, key: jax.Array, users: jax.Array, width: int) -> tuple[jax.Array, jax.Array]:
        """Up to `width` evenly spaced likes, and weights with which they stand for all."""
        start, size = (x[:, None] for x in self.likes.span(users))
        column, count = jnp.arange(width, dtype=jnp.int32), jnp.minimum(size, width)
        first = below(jax.random.bits(key, size.shape, jnp.uint32), size)
        place = start + (first + column * size // count) % size
        weights = (column < size) * size.astype(jnp.float32) ** (1 - self.normalization) / count
        return take(self.likes.items, place), weights.astype(jnp.float32)

    def summed(self, key: jax.Array, table: jax.Array, users: jax.Array) -> jax.Array:
        history, weights = self.history(key, users, _READ_TO_SAMPLE)
        return jnp.einsum("bmd,bm->bd", take_rows(table, history), weights)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairs(Sums):
    """The `Scoring` of the dense matrix. The table `pairs` has a row for each of its cells.

    Those above the diagonal are used. A sampler sees the matrix projected on `basis`.
    """

    basis: jax.Array

    def item_vectors(self, params: Params) -> jax.Array:
        upper = params.tables["pairs"].reshape(len(self.basis), -1)
        return upper @ self.basis + (self.basis.T @ upper).T

    def query_vectors(self, key: jax.Array, params: Params, queries: jax.Array) -> jax.Array:
        return self.summed(key, self.basis, queries)

    def read(self, key: jax.Array, queries: jax.Array, items: jax.Array) -> tuple[Any, jax.Array]:
        history, weights = (x[:, None] for x in self.history(key, queries, _READ))
        items = items[..., None]
        cells = jnp.minimum(items, history) * len(self.basis) + jnp.maximum(items, history)
        return {"pairs": cells}, weights * (items != history)

    def scores(self, vectors: dict[str, Any], inputs: jax.Array) -> jax.Array:
        return jnp.sum(vectors["pairs"][..., 0] * inputs, axis=-1)

    def penalty(self, vectors: dict[str, Any], inputs: Any, query: Any, items: Any) -> jax.Array:
        return losses.l2(vectors["pairs"], _DENSE_STRENGTH * items[:, None] * inputs).sum()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Products(Sums):
    """The `Scoring` of the factorised matrix, whose cells are products of rows of `item`."""

    def item_vectors(self, params: Params) -> jax.Array:
        return params.tables["item"]

    def query_vectors(self, key: jax.Array, params: Params, queries: jax.Array) -> jax.Array:
        return self.summed(key, params.tables["item"], queries)

    def read(self, key: jax.Array, queries: jax.Array, items: jax.Array) -> tuple[Any, Any]:
        history, weights = self.history(key, queries, _READ // 2)
        own = jnp.sum(weights[:, None] * (items[..., None] == history[:, None]), axis=-1)
        return {"item": (history, items)}, (weights, own)

    def scores(self, vectors: dict[str, Any], inputs: Any) -> jax.Array:
        (history, items), (weights, own) = vectors["item"], inputs
        queries = jnp.sum(history * weights[..., None], axis=1)
        return scorers.dot(queries, items) - own * jnp.sum(jnp.square(items), axis=-1)

    def penalty(self, vectors: dict[str, Any], inputs: Any, query: Any, items: Any) -> jax.Array:
        shares = inputs[0] / inputs[0].sum(axis=1, keepdims=True)
        history, scored = vectors["item"]
        return losses.l2(history, query * shares).sum() + losses.l2(scored, items).sum()


@dataclasses.dataclass(frozen=True)
class BPRkNN(PairwiseModel, Factorization):
    """Scores an item by a sum of learned, symmetric weights over the user's likes.

    It is the BPR-kNN of Rendle et al. 2009. Weights and repeats make a like more likely to be a
    positive, as in `BPR`; in the sum each like counts once. Besides those of `PairwiseModel`:

    Attributes:
        factorized: Whether the matrix is H H^T, with `dim` columns, instead of a weight for each
            pair. By default it is, above 10,000 items.
        normalization: In training, a sum is divided by the user's number of likes to this power.
            That changes no user's ranking, and keeps heavy users from saturating the loss.
    """

    factorized: bool | None = None
    normalization: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        check_real("normalization", self.normalization, zero=True, below=2)
        if self.factorized not in (None, True, False):
            raise RecjaxError(f"factorized must be True, False or None, not {self.factorized!r}.")

    def user_vectors(self, params: Params) -> Any:
        dense = "weights" in params.dense
        return Neighbours(params.dense["weights"]) if dense else super().user_vectors(params)

    def neighbour_vectors(self, params: Params) -> Vectors | Neighbours:  # type: ignore[override]
        dense = "weights" in params.dense
        return self.user_vectors(params) if dense else super().neighbour_vectors(params)

    def fold_in(
        self, params: Params, likes: sp.csr_array, before: sp.csr_array, vectors: np.ndarray
    ) -> np.ndarray:
        return pattern(likes).astype(np.float32) @ params.tables["item"]

    def terms(self, params: Params, likes: sp.csr_array) -> np.ndarray:
        return params.tables["item"][likes.indices]

    def continued(self, params: Params) -> "BPRkNN":
        return dataclasses.replace(self, factorized=True) if params.tables else self

    def _is_dense(self, num_items: int) -> bool:
        return num_items <= _DENSE_BY_DEFAULT if self.factorized is None else not self.factorized

    def _epochs(self, likes: sp.csr_array) -> int:
        budget, least = (3_000_000, 8) if self._is_dense(likes.shape[1]) else (15_000_000, 20)
        return min(max(budget // likes.nnz, least), 4 * least)

    def scoring(self, data: TrainingSet) -> tuple[Scoring, dict[str, tuple[int, int]]]:
        size, likes = data.events.num_items, data.feedback.likes
        shared = (ItemSets.from_csr(likes), float(self.normalization))
        if not self._is_dense(size):
            return Products(*shared), {"item": (size, self.dim)}
        check_square_fits("BPRkNN(factorized=False)", size, _MOST_DENSE, "Let it be factorized.")
        items = warm_start(likes, self.dim, np.random.default_rng(0), 1.0)[1]
        return Pairs(*shared, jax.device_put(np.linalg.qr(items)[0])), {"pairs": (size**2, 1)}

    def start(self, data: TrainingSet, rng: np.random.Generator) -> dict[str, np.ndarray]:
        size = data.events.num_items
        if self._is_dense(size):
            return {"pairs": np.zeros((size**2, 1), np.float32)}
        if self.init == "spectral":
            return {"item": warm_start(data.feedback.likes, self.dim, rng, 0.6)[1]}
        return {"item": rng.standard_normal((size, self.dim), np.float32) * (0.3 / self.dim**0.5)}

    def finished(self, data: TrainingSet, params: Params) -> Params:
        if "pairs" in params.tables:
            upper = params.tables["pairs"].reshape(data.events.num_items, -1)
            return Params({}, {"weights": upper + upper.T})
        users = pattern(data.feedback.likes).astype(np.float32) @ params.tables["item"]
        return Params({**params.tables, "user": users}, {})
