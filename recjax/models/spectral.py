"""A warm start for matrix factorisation from a few power iterations."""

import functools
import operator

import numpy as np
import scipy.sparse as sp

from recjax import cores

_MOST_PARTS = 4  # on any number of cores, so that the sums are rounded alike


@cores.one_blas_thread()
def spectral_vectors(
    likes: sp.csr_array,
    dim: int,
    rng: np.random.Generator,
    *,
    iterations: int = 3,
    smoothing: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """User and item vectors from the leading singular vectors of the degree-normalised matrix.

    It runs on the host, so it needs no compilation and overlaps with that of the training step.
    Stopping early is deliberate: converged vectors of a sparse log describe its small, isolated
    corners. `smoothing`, added to each item's degree, makes those count less. Factors beyond the
    matrix's rank are zero.
    """
    user_degree = np.maximum(np.diff(likes.indptr), 1).astype(np.float32)
    item_degree = np.maximum(np.bincount(likes.indices, minlength=likes.shape[1]), 1).astype("f")
    item_degree += smoothing

    def normalised(part: slice) -> sp.csr_array:
        offsets = likes.indptr[part.start : part.stop + 1]
        columns = likes.indices[offsets[0] : offsets[-1]]
        values = np.repeat(user_degree[part] ** -0.5, np.diff(offsets))
        values *= (item_degree**-0.5)[columns]
        shape = (len(offsets) - 1, likes.shape[1])
        return sp.csr_array((values, columns, offsets - offsets[0]), shape)

    size = max(likes.nnz // _MOST_PARTS + 1, 2**17)
    parts = cores.each(normalised, cores.blocks(np.diff(likes.indptr), size))
    items = rng.standard_normal((likes.shape[1], dim), np.float32)
    for _ in range(iterations):
        items = functools.reduce(operator.iadd, cores.each(functools.partial(_gram, items), parts))
        rotation, lengths = _principal_axes(items)
        items = items @ (rotation / lengths)
    users = np.concatenate(cores.each(lambda part: part @ items, parts))
    rotation, singular = _principal_axes(users)
    users = users @ (rotation / np.sqrt(singular))
    items = items @ (rotation * np.sqrt(np.nan_to_num(singular, posinf=0)))
    # Trained user vectors are of like length, and item vectors grow with popularity.
    users *= user_degree[:, None] ** -0.3
    items *= item_degree[:, None] ** 0.4
    return users, items


def warm_start(
    likes: sp.csr_array, dim: int, rng: np.random.Generator, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """User and item vectors of about this length. Noise lets factors at zero be trained."""
    users, items = spectral_vectors(likes, dim, rng)
    for rows in (users, items):
        rows *= length / np.sqrt(np.vecdot(rows, rows).mean())
        for part in np.array_split(rows, rows.size // 2**20 + 1):
            part += (rng.random(part.shape, np.float32) - 0.5) * (0.035 / dim**0.5)
    return users, items


def _gram(items: np.ndarray, part: sp.csr_array) -> np.ndarray:
    return part.T @ (part @ items)


def _principal_axes(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The right singular vectors and values; infinite values for axes that hold only rounding."""
    squares, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    lengths = np.where(squares > 1e-6 * squares[-1], np.sqrt(np.abs(squares)), np.inf)
    return axes.astype(np.float32), lengths.astype(np.float32)
