"""Weighted regularised matrix factorisation."""

import concurrent.futures
import dataclasses
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from recjax import cores, limits, sharding
from recjax.data.training_set import TrainingSet
from recjax.errors import check_real, check_whole
from recjax.models import least_squares
from recjax.models.blocks import full_precision
from recjax.models.interface import Factorization
from recjax.models.settings import Space
from recjax.models.spectral import spectral_vectors
from recjax.training import Monitor, Params, Progress, Trained

_OVERSHOOT = 0.35  # over-relaxation, which saves about one epoch in four
_PATIENCE = 5


@dataclasses.dataclass(frozen=True)
class WRMF(Factorization):
    """Least squares over all pairs, in which likes count more (Hu, Koren and Volinsky 2008).

    It is also called iALS. A like of total weight (or number of repeats) w has the confidence
    1 + alpha log2(1 + w / median), and any other pair 1. `None` lets the data decide.

    Attributes:
        dim: The length of the vectors.
        epochs: Each solves for all items, then all users, with two conjugate-gradient steps.
        alpha: What a like of the median weight adds to its confidence.
        regularization: The L2 strength.
    """

    reads_likes: ClassVar[bool] = True
    SPACE: ClassVar[Space] = {
        "dim": [32, 64, 128],
        "alpha": (0.5, 200.0),
        "regularization": (1.0, 500.0),
    }

    dim: int = 64
    epochs: int = 6
    alpha: float | None = None
    regularization: float | None = None

    def __post_init__(self) -> None:
        check_whole("dim", self.dim, least=1, most=4096)
        check_whole("epochs", self.epochs, least=0, most=100_000)
        for name in ("alpha", "regularization"):
            if getattr(self, name) is not None:
                check_real(name, getattr(self, name), below=1e9)

    @cores.one_blas_thread()
    def fit(self, data: TrainingSet, *, seed: int, monitor: Monitor) -> Trained:
        likes = data.feedback.likes
        num_users, num_items = likes.shape
        limits.check_tables(sum(likes.shape) * self.dim)
        alpha = self.alpha or max(0.1 * (likes.nnz / num_users / num_items) ** -0.8, 2.5)
        usual = 1.6 * (1 + alpha) ** 0.6 * (likes.nnz / sum(likes.shape)) ** 0.7
        strength = float(self.regularization or usual)
        constants = {"alpha": alpha, "regularization": strength, "median": np.median(likes.data)}
        dense = {name: np.array(value, np.float32) for name, value in constants.items()}
        served = functools.partial(_served, dense)
        progress = Progress(monitor.seeing(served), self.epochs, _PATIENCE)
        weights = sp.csr_array((_added(likes, dense), likes.indices, likes.indptr), likes.shape)
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            laid = sharding.on_this_device(lambda matrix: least_squares.Layout.of(matrix.tocsr()))
            layouts = pool.map(laid, (weights, weights.T))
            start = _start(likes, self.dim, strength, np.random.default_rng(seed))
            tables = {"user": np.zeros((num_users, self.dim), np.float32), "item": start}
            params = jax.device_put(monitor.warm(Params(tables, {})))
        by_user, by_item = layouts

        def half(
            layout: least_squares.Layout, rows: jax.Array, columns: jax.Array, overshoot: float
        ) -> Any:
            rows, columns, variances = _on_principal_axes(rows, columns)
            return least_squares.solve(
                layout, rows, columns, variances, strength, overshoot
            ), columns

        with progress:
            done, params, _ = progress.resumed(params, None)
            for epoch in range(done + bool(done), self.epochs + 1):
                if progress.stopped or (epoch and progress.affordable(epoch - 1) < epoch):
                    break
                users, items = params.tables["user"], params.tables["item"]
                if epoch:
                    items, users = half(by_item, items, users, _OVERSHOOT * (epoch > 1))
                users, items = half(by_user, users, items, _OVERSHOOT * (1 < epoch < self.epochs))
                params = jax.block_until_ready(Params({"user": users, "item": items}, {}))
                progress.record(epoch, params, {})
                if epoch:
                    progress.keep(epoch, params, None)
        params, history = progress.result(params)
        return Trained(served(params), history)

    def fold_in(
        self, params: Params, likes: sp.csr_array, before: sp.csr_array, vectors: np.ndarray
    ) -> np.ndarray:
        added, table = _added(likes, params.dense), params.tables["item"]
        vectors = np.empty_like(vectors)
        for row, part in enumerate(map(slice, likes.indptr, likes.indptr[1:])):
            items = table[likes.indices[part]]
            matrix = _normal_matrix(params, items, added[part])
            vectors[row] = np.linalg.solve(matrix, (1 + added[part]) @ items)
        return vectors

    def terms(self, params: Params, likes: sp.csr_array) -> np.ndarray:
        added, items = _added(likes, params.dense), params.tables["item"][likes.indices]
        return np.linalg.solve(_normal_matrix(params, items, added), (1 + added) * items.T).T


def _start(likes: sp.csr_array, dim: int, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Item vectors from two power iterations, which save three epochs, and a little noise."""
    items = spectral_vectors(likes, dim, rng, iterations=2, smoothing=5.0)[1]
    items *= (strength * dim) ** 0.5 / np.linalg.norm(items)
    return items + (rng.random(items.shape, np.float32) - 0.5) * (0.1 * items.std())


def _served(constants: dict[str, np.ndarray], params: Params) -> Params:
    items = params.tables["item"]
    return Params(params.tables, {**constants, "variances": np.einsum("id,id->d", items, items)})


def _normal_matrix(params: Params, items: np.ndarray, added: np.ndarray) -> np.ndarray:
    """That of a user who likes these items. The table of all is stored on its principal axes."""
    diagonal = params.dense["variances"] + params.dense["regularization"]
    return (added * items.T) @ items + np.diag(diagonal)


@jax.jit
def _on_principal_axes(rows: jax.Array, columns: jax.Array) -> tuple[jax.Array, ...]:
    with full_precision():
        variances, axes = jnp.linalg.eigh(columns.T @ columns)
        return rows @ axes, columns @ axes, jnp.maximum(variances, 0)


def _added(likes: sp.csr_array, dense: dict[str, np.ndarray]) -> np.ndarray:
    """What each like adds to the confidence of 1."""
    ratios = (likes.data / dense["median"]).astype(np.float32)
    return np.maximum(dense["alpha"] * np.log2(1 + ratios), 1e-20)
