"""One half of alternating least squares: every row's weighted ridge regression at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax import lax

from recjax import cores, sharding
from recjax.data.timeline import ranges
from recjax.indexing import add, take, take_rows
from recjax.models.blocks import full_precision

_STEPS = 2
_WIDTH = 16
_LEAST_CHUNKS = 128


class Blocks(NamedTuple):
    """Whole rows of a sparse matrix, cut into chunks of one width, in blocks of one size.

    Attributes:
        columns: Each entry's column, `[blocks, chunks, width]`.
        weights: Each entry's weight; zero for padding.
        owners: Which of its block's rows each chunk belongs to, `[blocks, chunks]`.
        rows: The rows of each block, `[blocks, n]`.
    """

    columns: jax.Array
    weights: jax.Array
    owners: jax.Array
    rows: jax.Array


class Layout(NamedTuple):
    """A share of the blocks for each thread, and where among all their rows each row lies."""

    shares: list[Blocks]
    places: np.ndarray

    @classmethod
    def of(cls, matrix: sp.csr_array) -> "Layout":
        """Lays out a matrix of weights above zero."""
        sizes = np.diff(matrix.indptr)
        chunks = -(-sizes // _WIDTH)
        before = np.append(0, np.cumsum(chunks))
        size = max(_LEAST_CHUNKS, 2 ** int(chunks.max() - 1).bit_length())
        height = size // (4 if before[-1] > 4 * len(sizes) else 2 if before[-1] > len(sizes) else 1)
        edges = [0]
        while (first := edges[-1]) < len(sizes):
            full = int(before.searchsorted(before[first] + size, "right")) - 1
            edges.append(min(full, first + height))
        block, row = ranges(np.array(edges[:-1]), np.diff(edges))
        first_row = np.array(edges)[block]
        threads = min(cores.COUNT, len(edges) - 1) if jax.default_backend() == "cpu" else 1
        count = -(-(len(edges) - 1) // threads) * threads
        first_chunk = block.astype(np.int64) * size + before[:-1] - before[first_row]
        entries = np.repeat(first_chunk * _WIDTH - matrix.indptr[:-1], sizes)
        entries += np.arange(matrix.nnz)
        columns, weights = (np.zeros((count, size, _WIDTH), kind) for kind in "if")
        columns.reshape(-1)[entries], weights.reshape(-1)[entries] = matrix.indices, matrix.data
        owners, rows = np.zeros((count, size), np.int32), np.zeros((count, height), np.int32)
        owners.flat[ranges(first_chunk, chunks)[1]] = np.repeat(row - first_row, chunks)
        places = (block * height + row - first_row).astype(np.int32)
        rows.flat[places] = row
        shares = zip(*(np.split(x, threads) for x in (columns, weights, owners, rows)), strict=True)
        return cls(jax.device_put([Blocks(*share) for share in shares]), places)


def solve(
    layout: Layout,
    rows: jax.Array,
    columns: jax.Array,
    variances: jax.Array,
    strength: float,
    overshoot: float,
) -> jax.Array:
    """Improves each row x by two steps of conjugate gradients.

    With y the columns' vectors, it minimises the sum of (1 + weight) (1 - x . y)^2 over the row's
    entries, of (x . y)^2 over the other columns, and `strength` |x|^2.

    Args:
        layout: The weights.
        rows: Where to start, `[num_rows, d]`.
        columns: The fixed vectors, `[num_columns, d]`, on their principal axes.
        variances: Their sums of squares on each axis, `[d]`.
        strength: The L2 strength.
        overshoot: How much further than its steps each row moves, as a share of them.
    """

    def run(blocks: Blocks) -> jax.Array:
        with full_precision():
            return _solve(blocks, rows, columns, variances, strength, overshoot).block_until_ready()

    # A block is too small for XLA to spread over the cores, so each core takes blocks of its own.
    return _gathered(cores.each(sharding.on_this_device(run), layout.shares), layout.places)


@jax.jit
def _gathered(shares: list[jax.Array], places: jax.Array) -> jax.Array:
    return take_rows(jnp.concatenate(shares).reshape(-1, shares[0].shape[-1]), places)


@jax.jit
def _solve(
    blocks: Blocks,
    rows: jax.Array,
    columns: jax.Array,
    variances: jax.Array,
    strength: float,
    overshoot: float,
) -> jax.Array:
    # On principal axes, all but a row's own entries add a diagonal, which also preconditions.
    diagonal = variances + strength

    def one(block: Blocks) -> jax.Array:
        vectors, start = take_rows(columns, block.columns), take_rows(rows, block.rows)

        def times(x: jax.Array, target: jax.Array) -> jax.Array:
            """The normal equations' matrix times x, less `target` times their right side."""
            scores = jnp.einsum("cwd,cd->cw", vectors, take(x, block.owners))
            errors = block.weights * scores - target * (block.weights + (block.weights > 0))
            sums = jnp.einsum("cwd,cw->cd", vectors, lax.optimization_barrier(errors))
            return add(x * diagonal, block.owners, sums)

        def step(number: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            # Step 0 only finds the residual, so that the products are compiled once.
            x, residual, direction, size = carry
            first = number == 0
            image = times(direction, first)
            length = size / (_inner(direction, image) + 1e-30)
            x += jnp.where(first, 0, length) * direction
            residual -= jnp.where(first, 1, length) * image
            new = _inner(residual, residual / diagonal)
            direction *= jnp.where(first, 0, new / (size + 1e-30))
            return x, residual, direction + residual / diagonal, new

        carry = (start, jnp.zeros_like(start), start, jnp.zeros_like(start[:, :1]))
        found = lax.fori_loop(0, _STEPS + 1, step, carry)[0]
        return found + overshoot * (found - start)

    return lax.map(one, blocks)


def _inner(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.vecdot(a, b)[:, None]
