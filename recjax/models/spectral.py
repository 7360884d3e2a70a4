"""A warm start for matrix factorisation from a few power iterations."""

import numpy as np
import scipy.sparse as sp

from recjax.data.feedback import entry_rows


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
    values = (user_degree**-0.5)[entry_rows(likes)] * (item_degree**-0.5)[likes.indices]
    matrix = sp.csr_array((values, likes.indices, likes.indptr), shape=likes.shape)
    items = rng.standard_normal((likes.shape[1], dim), np.float32)
    for _ in range(iterations):
        items = matrix.T @ (matrix @ items)
        rotation, lengths = _principal_axes(items)
        items = items @ (rotation / lengths)
    users = matrix @ items
    rotation, singular = _principal_axes(users)
    users = users @ (rotation / np.sqrt(singular))
    items = items @ (rotation * np.sqrt(np.nan_to_num(singular, posinf=0)))
    # Trained user vectors are of like length, and item vectors grow with popularity.
    return users * user_degree[:, None] ** -0.3, items * item_degree[:, None] ** 0.4


def warm_start(
    likes: sp.csr_array, dim: int, rng: np.random.Generator, length: float
) -> list[np.ndarray]:
    """User and item vectors of about this length. Noise lets factors at zero be trained."""
    noise = [rng.standard_normal((size, dim), np.float32) / dim**0.5 for size in likes.shape]
    return [
        length * rows / np.sqrt(np.vecdot(rows, rows).mean()) + 0.01 * jitter
        for rows, jitter in zip(spectral_vectors(likes, dim, rng), noise, strict=True)
    ]


def _principal_axes(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The right singular vectors and values; infinite values for axes that hold only rounding."""
    squares, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    lengths = np.where(squares > 1e-6 * squares[-1], np.sqrt(np.abs(squares)), np.inf)
    return axes.astype(np.float32), lengths.astype(np.float32)
