"""Encoded features on the device, in the shapes that a training step reads."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from recjax.indexing import below, take, take_rows
from recjax.nn import Bag

_COMMON_SHARE = 0.01
_MOST_COMMON = 256
_MOST_VALUES = 2**27
_MOST_RARE = 32
_FEW = 8
_LEAST_OWNERS = 5


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bags:
    """Common features as a dense matrix, which a product reads fastest, and rare ones as lists.

    Attributes:
        common: The columns of the common features.
        values: Their values for each user or item, `[n, len(common)]`.
        offsets: Where each list of rare features starts and ends.
        rare: Those lists' columns, end to end.
        weights: Their values.
        dropout: The rate on rare features.
        width: How many rare features a step reads of each list.
    """

    common: jax.Array
    values: jax.Array
    offsets: jax.Array
    rare: jax.Array
    weights: jax.Array
    dropout: float
    width: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, matrix: sp.csr_array, dropout: float | None = None) -> "Bags":
        """By default, dropout grows with the share of values that nearly identify their owner."""
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        most = min(_MOST_COMMON, _MOST_VALUES // matrix.shape[0])
        common = np.argsort(-counts, kind="stable")[:most]
        common = np.sort(common[counts[common] > max(_COMMON_SHARE * matrix.shape[0], 1)])
        others = np.setdiff1d(np.arange(matrix.shape[1]), common)
        rare = matrix[:, others]
        sizes = np.diff(rare.indptr)
        width = int(min(np.ceil(np.quantile(sizes[sizes > 0], 0.9)), _MOST_RARE)) if rare.nnz else 0
        arrays: tuple[Any, Any, Any, Any, Any] = (
            common.astype(np.int32),
            matrix[:, common].toarray(),
            rare.indptr.astype(np.int32),
            np.pad(others[rare.indices], (0, 1)).astype(np.int32),
            np.pad(rare.data, (0, 1)),
        )
        if dropout is None:
            dropout = np.clip(0.85 * telling_share(rare), 0.1, 0.7)
        return jax.device_put(cls(*arrays, float(dropout), width))

    def read(self, key: jax.Array, ids: jax.Array) -> tuple[Bag, Bag]:
        """The feature rows to gather for these users or items, and their values.

        Of a list that is longer than the width, a random stretch stands for the whole.
        """
        start = take(self.offsets, ids)[:, None]
        size = take(self.offsets, ids + 1)[:, None] - start
        column = jnp.arange(self.width, dtype=jnp.int32)
        place = below(jax.random.bits(key, size.shape, jnp.uint32), size) + column
        place = start + jnp.where(column < size, jnp.where(place < size, place, place - size), 0)
        scale = (column < size) * jnp.maximum(size.astype(jnp.float32) / max(self.width, 1), 1)
        values = Bag(take_rows(self.values, ids), take(self.weights, place) * scale)
        return Bag(self.common, take(self.rare, place)), values


def shared(matrix: sp.csr_array) -> sp.csr_array:
    """Without the features that few have. Their ids say as much, so their vectors stay zero."""
    least = min(_LEAST_OWNERS, matrix.shape[0] // 200 + 2)
    kept = np.bincount(matrix.indices, minlength=matrix.shape[1]) >= least
    matrix = matrix.copy()
    matrix.data *= kept[matrix.indices]
    matrix.eliminate_zeros()
    return matrix


def telling_share(matrix: sp.csr_array) -> float:
    """The share of the values that so few have that they nearly identify their owner."""
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return float(counts[counts < _FEW].sum() / max(matrix.nnz, 1))
