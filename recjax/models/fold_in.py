"""Fold-in for vectors that were trained by gradient descent, whatever the loss and the sampler.

A regression learns, from the trained users, what each like adds to a user's vector. That moves a
known user by their new likes. It places a new user too, but too broadly in a large catalogue, so a
few steps against that user's hardest negatives follow.
"""

import numpy as np
import scipy.sparse as sp
import scipy.special

from recjax.data.feedback import entry_rows

_POWER = 0.8
_MOST_USERS = 5000
_LENGTH = 1.25  # the usual length of BPR's vectors, for which the steps were chosen
_STEPS, _RATE = 2, 0.7
_SCORES_AT_ONCE = 2**22


def regression(likes: sp.csr_array, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The matrix that turns a description of a liked item into its term of the user's vector."""
    rows = np.flatnonzero(np.diff(likes.indptr))
    rows = rows[:: len(rows) // _MOST_USERS + 1]
    inputs = _sums(likes[rows], items)
    gram = (inputs.T @ inputs).astype(float)
    gram.flat[:: len(gram) + 1] += 1e-3 * np.trace(gram) / len(gram)
    return np.linalg.solve(gram, inputs.T @ users[rows]).astype(np.float32)


def terms(likes: sp.csr_array, items: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """What each like of one user adds to their vector, `[n, d]`."""
    return _described(items[likes.indices]) @ matrix * max(likes.nnz, 1) ** -_POWER


def moved(
    likes: sp.csr_array,
    before: sp.csr_array,
    vectors: np.ndarray,
    items: np.ndarray,
    matrix: np.ndarray,
) -> np.ndarray:
    """The vectors of users whose likes were `before`. Columns beyond the matrix's stay."""
    vectors, dim = vectors.copy(), matrix.shape[1]
    vectors[:, :dim] += (_sums(likes, items) - _sums(before, items)) @ matrix
    new = np.flatnonzero((np.diff(before.indptr) == 0) & (np.diff(likes.indptr) > 0))
    if len(new):
        length = np.linalg.norm(items[:: len(items) // 1000 + 1, :dim], axis=1).mean() + 1e-20
        for rows in np.array_split(new, len(new) * len(items) // _SCORES_AT_ONCE + 1):
            vectors[rows] = _sharpened(likes[rows], vectors[rows], items, dim, _LENGTH / length)
    return vectors


def _sharpened(
    likes: sp.csr_array, queries: np.ndarray, items: np.ndarray, dim: int, scale: float
) -> np.ndarray:
    """Gradient steps of BPR between the mean like and a softmax over all other items."""
    hardness = np.float32(3.3 * (len(items) / 3000) ** 0.22 * scale**2)
    positives = _weighted(likes, -1.0) @ items
    for _ in range(_STEPS):
        scores = (hardness * queries) @ items.T
        scores[entry_rows(likes), likes.indices] = -1e30
        scores -= scores.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(scores, -50, out=scores), out=scores)
        gaps = positives - weights @ items / weights.sum(axis=1, keepdims=True)
        magnitude = scipy.special.expit(-np.vecdot(queries, gaps) * scale**2)
        queries[:, :dim] += _RATE * magnitude[:, None] * gaps[:, :dim]
    return queries


def _sums(likes: sp.csr_array, items: np.ndarray) -> np.ndarray:
    used = np.zeros(len(items), bool)
    used[likes.indices] = True
    weights = _weighted(likes, -_POWER)
    entries = (weights.data, (np.cumsum(used, dtype=np.int32) - 1)[likes.indices], likes.indptr)
    return sp.csr_array(entries, (likes.shape[0], used.sum())) @ _described(items[used])


def _weighted(likes: sp.csr_array, power: float) -> sp.csr_array:
    """Each like as its user's number of likes to this power."""
    sizes = np.diff(likes.indptr)
    weights = np.repeat(np.maximum(sizes, 1).astype(np.float32) ** power, sizes)
    return sp.csr_array((weights, likes.indices, likes.indptr), likes.shape)


def _described(items: np.ndarray) -> np.ndarray:
    """An item's vector, its direction and a constant."""
    lengths = np.sqrt(np.vecdot(items, items))[:, None]
    return np.hstack([items, items / (lengths + 1e-20), np.ones_like(lengths)])
